package decide

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// Node is what the cluster, or the agent's flags, say of a node.
type Node struct {
	Name   string
	Labels labels.Set
	// FlagLabels are those of --node-labels, once the Node's have replaced them in Labels.
	FlagLabels labels.Set
	// Annotations has only those with short values.
	Annotations map[string]string
	// IP is the Node's first internal address.
	IP       netip.Addr
	PodCIDRs []netip.Prefix
	// Drain says why the cluster has drained the node.
	Drain reason.Why
	// Deleted is true if the Node is gone, and the drain is for that.
	Deleted bool
}

// value looks up a label or an annotation. A label in the agent's flags stands in for one that the
// Node lacks, so that a session from day 0 survives the Node's registration.
func (n Node) value(v spec.NodeValue) string {
	return strings.TrimSpace(cmp.Or(n.Labels[v.Label], n.FlagLabels[v.Label], n.Annotations[v.Annotation]))
}

// Host is a node's network, less the link that holds the VIPs.
type Host struct {
	Links []Link
	// MACs are those of the physical links, sorted.
	MACs []string
	// Routing is nil for a host of which only Links is known.
	Routing Routing
}

// Routing answers questions on a host's routes, and changes nothing.
type Routing interface {
	// OnLink reports whether a packet from one of the host's addresses leaves by this link, with no gateway.
	OnLink(link int, from, to netip.Addr) bool
}

// reaches reports whether the kernel sends a session's packets straight to the peer, on the session's link.
func (h Host) reaches(s Session) bool {
	return h.Routing != nil && h.Routing.OnLink(s.Link.Index, s.Local, s.Remote)
}

// Link is one network interface.
type Link struct {
	Name     string
	Index    int
	Up       bool
	Loopback bool
	// MAC is zero unless the link is Ethernet, and uses ARP.
	MAC MAC
	// Ports names the NICs whose place this Open vSwitch bridge has taken. A peer on one of them is found here.
	Ports []string
	// Addrs are the usable addresses with their prefix lengths, best source first.
	Addrs []netip.Prefix
	// OnLink are the prefixes that some routing table puts here, with no gateway.
	OnLink []netip.Prefix
	// Gateways are those of the default routes that others installed.
	Gateways []netip.Addr
	// Router is the link-local address of the router heard on an unnumbered link.
	Router netip.Addr
	// StrictRPFilter is true if IPv4 is dropped unless replies would leave here.
	StrictRPFilter bool
	// StrictIPv6Filter is true if firewalld does the same to IPv6.
	StrictIPv6Filter bool
	// Clients is the kernel's word on which clients pass those filters, for each VIP that the host
	// has, and for AnyAddress. It is nil if no link has a strict filter. Read it through Admits.
	Clients map[netip.Addr]Reach
	// SourceRules are the prefixes whose packets the host's rules may route apart.
	SourceRules []netip.Prefix
	// Reach is how much of IPv4 the main table routes through this link.
	Reach Reach
}

// MAC is an Ethernet address.
type MAC [6]byte

func (m MAC) String() string { return strings.ReplaceAll(fmt.Sprintf("% x", m[:]), " ", ":") }

// Reach grades a set of addresses by how far it goes beyond a link.
type Reach int

// The grades of Reach, in rising order.
const (
	ReachOwnSubnet Reach = iota
	ReachSomeRoutes
	ReachDefault
)

// find returns the link's first address that passes keep.
func (l Link) find(keep func(netip.Prefix) bool) netip.Addr {
	if i := slices.IndexFunc(l.Addrs, keep); i >= 0 {
		return l.Addrs[i].Addr()
	}
	return netip.Addr{}
}

// routable returns the link's best address of one family for use as a next hop.
func (l Link) routable(is4 bool) netip.Addr {
	return l.find(func(p netip.Prefix) bool {
		a := p.Addr()
		return a.Is4() == is4 && (a.IsGlobalUnicast() || is4 && a.IsLinkLocalUnicast())
	})
}

// Primary returns the node's own address of one family: that of the link with
// the default route if it has one. It is invalid if the node has none.
func (h Host) Primary(is4 bool) netip.Addr {
	var best netip.Addr
	bestScore := -1
	for _, l := range h.Links {
		score := int(l.Reach) + len(l.Gateways)
		a := l.routable(is4)
		if l.Up && a.IsGlobalUnicast() && score > bestScore {
			best, bestScore = a, score
		}
	}
	return best
}

// Has reports whether addr is one of the host's own addresses.
func (h Host) Has(addr netip.Addr) bool {
	return slices.ContainsFunc(h.Links, func(l Link) bool { return l.has(addr) })
}

// linkWith returns the link that has an address, or a zero Link if there is none.
func (h Host) linkWith(addr netip.Addr) Link {
	if i := slices.IndexFunc(h.Links, func(l Link) bool { return l.has(addr) }); i >= 0 {
		return h.Links[i]
	}
	return Link{}
}

func (l Link) has(addr netip.Addr) bool {
	return l.find(func(p netip.Prefix) bool { return p.Addr() == addr }).IsValid()
}

// Source returns the address from which the node asks its neighbours about addr. It is invalid if the link has none.
func (l Link) Source(addr netip.Addr) netip.Addr {
	if addr.Is6() {
		return l.find(func(p netip.Prefix) bool { return p.Addr().Is6() && p.Addr() != addr })
	}
	return l.find(func(p netip.Prefix) bool { return p.Contains(addr) && p.Addr() != addr })
}

// Subnets lists the host's subnets, for a person to compare with the peers.
func (h Host) Subnets() string {
	var subnets []string
	for _, l := range h.Links {
		for _, p := range l.Addrs {
			if p.Addr().IsGlobalUnicast() && len(subnets) < 8 {
				subnets = append(subnets, p.String())
			}
		}
	}
	if subnets == nil {
		return "no addresses"
	}
	return strings.Join(subnets, ", ")
}

// SharesSubnet reports whether other IPv4 hosts may be on the link. A pod's link has no such address.
func (l Link) SharesSubnet() bool {
	return !l.Loopback && (l.Reach > ReachOwnSubnet || l.find(func(p netip.Prefix) bool { return p.Addr().Is4() && !p.IsSingleIP() }).IsValid())
}

// Link returns the link with an index, or a zero Link if there is none.
func (h Host) Link(index int) Link {
	if i := slices.IndexFunc(h.Links, func(l Link) bool { return l.Index == index }); i >= 0 {
		return h.Links[i]
	}
	return Link{}
}
