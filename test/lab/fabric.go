package lab

import (
	"cmp"
	"fmt"
	"net/netip"
	"strings"
)

// Addresses that no fabric uses, for tests to announce. So is the rest of 10.200.0.0/16 and
// 2001:db8:ff::/48.
const (
	VIP  = "10.200.0.1"
	VIP6 = "2001:db8:ff::1"
)

// Options describe a fabric, whose leaves run what internal/cli/switchconf renders.
// The zero value is one FRR switch that speaks eBGP with BFD and graceful
// restart, over IPv4 and IPv6, to any node on its subnet, and accepts any route.
type Options struct {
	Router Router
	// Racks is the number of racks. More than one are joined by a spine.
	Racks int
	// DualToR gives each rack two leaves, on two subnets, with BFD between them and the spine.
	DualToR bool
	// Reflector hangs an iBGP route reflector off the first leaf, in that leaf's AS.
	Reflector bool
	// Unnumbered makes AddServers use routed ports with no addresses. Render must peer on them.
	Unnumbered bool
	// DownwardDefault makes the spine send the leaves nothing but a default route.
	DownwardDefault bool
	// IBGP puts nodes in their leaf's AS.
	IBGP bool
	// LeafASN and NodeASN, if set, are shared by all racks. Otherwise rack R has 65000+R for its
	// leaves (65050+R for the second) and 65100+R for its nodes.
	LeafASN, NodeASN uint32
	// AllowOwnAS makes leaves accept routes that have passed a leaf of the same AS.
	AllowOwnAS bool

	NoBFD             bool
	NoGracefulRestart bool
	// Password is the TCP MD5 key that leaves demand of nodes.
	Password string
	// IPv4Only leaves the IPv6 family off the sessions with nodes.
	IPv4Only bool
	// FeedNodes makes leaves send nodes a default route and all else they know. Otherwise they send
	// nothing.
	FeedNodes bool

	// Render, if set, supplies what anyvip adds to each switch, and the five options above are unused.
	// A spine that gives a downward default does so with the route-map DOWN.
	Render func(s *Switch) string
}

// Fabric is a routed network of racks.
//
// Leaf P (0 or 1) of rack R (from 1) is 10.R.P.1/24 and 2001:db8:R:P::1/64, and its nodes count from
// .11. Nodes have a static default route through the first leaf.
type Fabric struct {
	*Lab
	// Spine is the top switch. With one rack and one leaf, it is that leaf.
	Spine *Switch
	// Reflector is nil unless asked for. It sends the leaf every path.
	Reflector *Switch
	Racks     []*Rack
	// Client is a host outside the racks, behind Spine.
	Client *Node

	options Options
}

// Rack is one or two leaves and the nodes below them.
type Rack struct {
	// Leaf is Leaves[0].
	Leaf   *Switch
	Leaves []*Switch
	// NodeASN is the AS that Peers gives the rack's nodes.
	NodeASN uint32

	nodes int
}

// Node is a host plugged into a fabric. Its uplinks are eth0 and, with two leaves, eth1.
type Node struct {
	*Host
	// Addr and Addr6 are on eth0.
	Addr, Addr6 netip.Addr
}

const spineASN = 65000

// outside is the clients' subnet.
var outside = subnet{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("2001:db8:c::/64")}

// NewFabric makes a lab with a fabric in it, and returns once the fabric carries traffic.
func NewFabric(t T, options Options) *Fabric {
	t.Helper()
	options.Router = cmp.Or(options.Router, FRR)
	f := &Fabric{Lab: New(t), options: options}
	for r := 1; r <= max(options.Racks, 1); r++ {
		f.Racks = append(f.Racks, f.newRack(r))
	}

	leaves := f.Leaves()
	f.Spine = leaves[0]
	if len(leaves) > 1 {
		f.Spine = f.newSwitch("spine", spineASN, outside)
		for i, leaf := range leaves {
			f.join(f.Spine, leaf, i+1)
		}
		f.Spine.Start()
	} else {
		f.Spine.addBridge("outside", outside)
	}
	if options.Reflector {
		f.Reflector = f.newSwitch("reflector", leaves[0].ASN, newSubnet("10.%d.0.0/24", "2001:db8:%d::/64", 250))
		f.join(f.Reflector, leaves[0], 250)
		f.Reflector.Start()
	}
	f.Client = f.addClient(f.Spine)

	for _, leaf := range leaves {
		leaf.Start()
	}
	for _, leaf := range leaves {
		if leaf != f.Spine {
			f.Spine.WaitVia(leaf.subnet.v4.String(), leaf.Name)
			f.Spine.WaitVia(leaf.subnet.v6.String(), leaf.Name)
			leaf.WaitVia("0.0.0.0/0", "spine")
			leaf.WaitVia("::/0", "spine")
		}
	}
	return f
}

func (f *Fabric) addClient(top *Switch) *Node {
	f.t.Helper()
	client := f.newNode("client", 10, outside)
	top.plug(client.Host, "eth0", outside, 10)
	client.defaultRoutes(outside)
	return client
}

func (f *Fabric) newRack(r int) *Rack {
	f.t.Helper()
	rack := &Rack{NodeASN: cmp.Or(f.options.NodeASN, uint32(65100+r))}
	names := []string{fmt.Sprintf("leaf%d", r)}
	if f.options.DualToR {
		names = []string{names[0] + "a", names[0] + "b"}
	}
	for p, name := range names {
		asn := uint32(65000 + r)
		if !f.options.IBGP {
			asn += uint32(50 * p)
		}
		leaf := f.newSwitch(name, cmp.Or(f.options.LeafASN, asn), newSubnet("10.%d.%d.0/24", "2001:db8:%d:%d::/64", r, p))
		leaf.Rack = rack
		rack.Leaves = append(rack.Leaves, leaf)
	}
	rack.Leaf = rack.Leaves[0]
	if f.options.IBGP {
		rack.NodeASN = rack.Leaf.ASN
	}
	return rack
}

// join links a leaf to a switch above it, with a session for each family.
func (f *Fabric) join(top, leaf *Switch, number int) {
	f.t.Helper()
	link := newSubnet("10.%d.%d.0/24", "2001:db8:%d:%d::/64", 0, number)
	f.Link(top.Host, leaf.Name, leaf.Host, top.Name)
	top.AddAddress(leaf.Name, link.host(1)...)
	leaf.AddAddress(top.Name, link.host(2)...)
	for family := range 2 {
		top.neighbours = append(top.neighbours, neighbour{link.host(2)[family].Addr(), leaf.ASN})
		leaf.neighbours = append(leaf.neighbours, neighbour{link.host(1)[family].Addr(), top.ASN})
	}
}

// Leaves returns the leaves of all racks.
func (f *Fabric) Leaves() (leaves []*Switch) {
	for _, rack := range f.Racks {
		leaves = append(leaves, rack.Leaves...)
	}
	return leaves
}

// Peers returns a BGPPeer manifest for each leaf's IPv4 address, named after the leaf. Each of spec
// is a further line of the spec, such as "holdTime: 3s".
func (f *Fabric) Peers(spec ...string) string {
	var manifests strings.Builder
	for _, leaf := range f.Leaves() {
		manifests.WriteString(Manifest("BGPPeer", leaf.Name, append([]string{
			fmt.Sprint("address: ", leaf.Addr), fmt.Sprint("peerASN: ", leaf.ASN), fmt.Sprint("localASN: ", leaf.Rack.NodeASN),
		}, spec...)...))
	}
	return manifests.String()
}

// Manifest returns one YAML document of an anyvip resource, given the lines of its spec. Documents
// can be joined with +.
func Manifest(kind, name string, spec ...string) string {
	return fmt.Sprintf("---\napiVersion: anyvip.dev/v1alpha1\nkind: %s\nmetadata: {name: %s}\nspec:\n  %s\n",
		kind, name, strings.Join(spec, "\n  "))
}

// AddNode plugs a new host into the rack's leaves. The name is at most 13 characters long; it also
// names the leaves' ports to the node.
func (r *Rack) AddNode(name string) *Node {
	l := r.Leaf.lab
	l.t.Helper()
	r.nodes++
	number := 10 + r.nodes
	n := l.newNode(name, number, r.Leaf.subnet)
	for p, leaf := range r.Leaves {
		leaf.plug(n.Host, fmt.Sprintf("eth%d", p), leaf.subnet, number)
	}
	n.defaultRoutes(r.Leaf.subnet)
	return n
}

// addUnnumberedNode is AddNode for a host on routed ports that have only link-local addresses. Its own
// addresses are on its loopback link, and it has no routes.
func (r *Rack) addUnnumberedNode(name string) *Node {
	l := r.Leaf.lab
	l.t.Helper()
	r.nodes++
	n := l.newNode(name, 10+r.nodes, r.Leaf.subnet)
	n.AddAddress("lo", n.prefix(n.Addr.String()), n.prefix(n.Addr6.String()))
	for p, leaf := range r.Leaves {
		l.Link(n.Host, fmt.Sprintf("eth%d", p), leaf.Host, name)
	}
	return n
}

func (l *Lab) newNode(name string, number int, s subnet) *Node {
	l.t.Helper()
	addresses := s.host(number)
	return &Node{Host: l.Host(name), Addr: addresses[0].Addr(), Addr6: addresses[1].Addr()}
}

func (n *Node) defaultRoutes(s subnet) {
	n.lab.t.Helper()
	gateway := s.host(1)
	n.IP("route add default via %s\nroute add default via %s", gateway[0].Addr(), gateway[1].Addr())
}

// subnet is a dual-stack segment.
type subnet struct{ v4, v6 netip.Prefix }

func newSubnet(v4, v6 string, numbers ...any) subnet {
	return subnet{netip.MustParsePrefix(fmt.Sprintf(v4, numbers...)), netip.MustParsePrefix(fmt.Sprintf(v6, numbers...))}
}

// host returns the subnet's nth IPv4 address and nth IPv6 address.
func (s subnet) host(n int) (addresses []netip.Prefix) {
	for _, prefix := range []netip.Prefix{s.v4, s.v6} {
		addr := prefix.Addr()
		for range n {
			addr = addr.Next()
		}
		addresses = append(addresses, netip.PrefixFrom(addr, prefix.Bits()))
	}
	return addresses
}
