package lab

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// Router is the routing software of a switch.
type Router string

// The routers that a fabric can run.
const (
	FRR  Router = "frr"
	BIRD Router = "bird"
)

// Routers lists every Router, for tests to range over.
var Routers = []Router{FRR, BIRD}

// Switch is a host that routes, hashing flows by address and port.
type Switch struct {
	*Host
	ASN uint32
	// Addr and Addr6 are on the bridge "rack", which faces the nodes.
	Addr, Addr6 netip.Addr
	// Rack is nil for all but a leaf.
	Rack *Rack
	// Options take effect at the next Start.
	Options Options

	subnet     subnet
	bridges    map[subnet]string
	neighbours []neighbour
	daemons    []*Process
}

// neighbour is another switch.
type neighbour struct {
	Addr netip.Addr
	ASN  uint32
}

// Path is one of a switch's BGP routes to a prefix.
type Path struct {
	// From names the host that sent it.
	From    string
	NextHop netip.Addr
	ASPath  []uint32
	// Communities are written "65535:0", and large ones "65000:1:2".
	Communities []string
	LocalPref   uint32
}

// driver runs and questions one kind of Router.
type driver interface {
	start(config string) []*Process
	ask(command string) string
	paths(prefix netip.Prefix) []Path
	established() []netip.Addr
	bfdUp() []netip.Addr
}

func (s *Switch) driver() driver {
	if s.Options.Router == BIRD {
		return bird{s.Host}
	}
	return frr{s.Host}
}

func (f *Fabric) newSwitch(name string, asn uint32, below subnet) *Switch {
	f.t.Helper()
	addresses := below.host(1)
	s := &Switch{
		Host: f.Host(name), ASN: asn, Addr: addresses[0].Addr(), Addr6: addresses[1].Addr(),
		Options: f.options, subnet: below, bridges: map[subnet]string{},
	}
	s.Sysctl("net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1",
		"net.ipv4.fib_multipath_hash_policy=3", "net.ipv6.fib_multipath_hash_policy=3",
		// Addresses, protocol and ports. Policy 1 would reuse the hash that the sender's socket left on
		// the packet, which is the same at every hop and changes when TCP retransmits.
		"net.ipv4.fib_multipath_hash_fields=0x37", "net.ipv6.fib_multipath_hash_fields=0x37",
		fmt.Sprint("net.ipv4.fib_multipath_hash_seed=", f.next()),
		"net.ipv4.conf.all.send_redirects=0", "net.ipv4.conf.default.send_redirects=0")
	// IPv6 has no switch for redirects, which would pin a client in the rack to one node.
	s.Nft("table ip6 redirects { chain out { type filter hook output priority 0; icmpv6 type nd-redirect drop; }; }")
	s.addBridge("rack", below)
	return s
}

func (s *Switch) addBridge(name string, below subnet) {
	s.lab.t.Helper()
	s.bridges[below] = name
	// The idle port keeps the bridge's carrier up while the rack is empty.
	s.IP(`link add name %[1]s type bridge mcast_snooping 0
		link add name %[1]s-idle master %[1]s up type veth peer name %[1]s-stub
		link set dev %[1]s-stub addrgenmode none
		link set dev %[1]s-stub arp off up`, name)
	s.raise(name)
	s.AddAddress(name, below.host(1)...)
}

func (s *Switch) plug(h *Host, link string, below subnet, number int) {
	s.lab.t.Helper()
	s.lab.Link(h, link, s.Host, h.Name)
	s.IP("link set dev %s master %s", h.Name, s.bridges[below])
	h.AddAddress(link, below.host(number)...)
}

// Start runs the routing software again after Stop.
func (s *Switch) Start() {
	s.lab.t.Helper()
	s.daemons = s.driver().start(s.config())
}

// Stop kills the routing software and clears its routes, as a reboot does.
func (s *Switch) Stop() {
	s.lab.t.Helper()
	for _, daemon := range s.daemons {
		daemon.Kill()
	}
	s.IP("nexthop flush") // FRR's routes go with their next hops.
	for _, family := range []string{"-4", "-6"} {
		s.Run("ip", family, "route", "flush", "proto", "bird")
	}
}

// Ask runs a command of vtysh or birdc and returns its output.
func (s *Switch) Ask(command string) string {
	s.lab.t.Helper()
	return s.driver().ask(command)
}

// Paths returns the switch's BGP routes to exactly this address or prefix, used or not, ordered by
// sender.
func (s *Switch) Paths(destination string) []Path {
	s.lab.t.Helper()
	paths := s.driver().paths(s.prefix(destination))
	slices.SortStableFunc(paths, func(a, b Path) int { return strings.Compare(a.From, b.From) })
	return paths
}

// Established names the hosts with which the switch has a BGP session, once for each session.
func (s *Switch) Established() []string {
	s.lab.t.Helper()
	return s.lab.names(s.driver().established())
}

// BFDUp names the hosts with which the switch has a BFD session that is up.
func (s *Switch) BFDUp() []string {
	s.lab.t.Helper()
	return s.lab.names(s.driver().bfdUp())
}

// WaitBFD waits until the switch has BFD up with each of the named hosts.
func (s *Switch) WaitBFD(names ...string) {
	s.lab.t.Helper()
	for _, name := range names {
		s.lab.Until(s.Name+" has BFD up with "+name, func() bool { return slices.Contains(s.BFDUp(), name) })
	}
}

// Connections lists the far ends of the switch's BGP connections. A session that was reset shows as a
// new port.
func (s *Switch) Connections() (peers []string) {
	s.lab.t.Helper()
	for line := range strings.Lines(s.Run("ss", "-Htn", "state", "established", "sport", "179")) {
		peers = append(peers, strings.Fields(line)[3])
	}
	slices.Sort(peers)
	return peers
}

// HoldSessions returns a function that fails the test if a BGP session has come, gone or been reset since.
func (s *Switch) HoldSessions() func() {
	s.lab.t.Helper()
	before := s.Connections()
	return func() {
		s.lab.t.Helper()
		if after := s.Connections(); !slices.Equal(before, after) {
			s.lab.t.Errorf("the sessions of %s changed from %v to %v", s.Name, before, after)
		}
	}
}

func (l *Lab) names(addrs []netip.Addr) (names []string) {
	for _, addr := range addrs {
		names = append(names, l.owner(addr))
	}
	slices.Sort(names)
	return names
}
