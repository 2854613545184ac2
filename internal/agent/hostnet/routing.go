package hostnet

import (
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
)

// kernelRouting has the kernel look routes up, so that its answers follow every rule and table.
type kernelRouting struct{}

func (kernelRouting) OnLink(link int, from, to netip.Addr) bool {
	routes, err := netlink.RouteGetWithOptions(to.AsSlice(), &netlink.RouteGetOptions{SrcAddr: from.AsSlice()})
	return err == nil && len(routes) > 0 && slices.Contains(hops(routes[0]), decide.Hop{Link: link})
}

// farClient stands for the clients that only a default route reaches. It is a documentation
// address, and is only looked up.
var farClient = netip.MustParseAddr("203.0.113.1")

// addReversePaths finds out which IPv4 clients the reverse-path filter lets in on each uplink.
// The routes are those of all tables, and vips are the VIPs that the host has.
func addReversePaths(links []decide.Link, routes []netlink.Route, vips []netip.Addr) {
	if !slices.ContainsFunc(links, func(l decide.Link) bool { return l.StrictRPFilter }) {
		return
	}
	routedClients, hasGateway := sampleClients(routes)
	sources := ruleSources()
	for i := range links {
		l := &links[i]
		if !hasGateway[l.Index] && !l.SharesSubnet() {
			continue // It is a pod's link, or nothing is routed through it.
		}
		l.Clients, l.SourceRules = map[netip.Addr]decide.Reach{}, sources
		for _, vip := range append([]netip.Addr{decide.AnyAddress(true)}, vips...) {
			passes := func(client netip.Addr) bool { return passesReversePath(*l, client, vip) }
			switch {
			case passes(farClient):
				l.Clients[vip] = decide.ReachDefault
			case slices.ContainsFunc(routedClients, passes):
				l.Clients[vip] = decide.ReachSomeRoutes
			default:
				l.Clients[vip] = decide.ReachOwnSubnet
			}
		}
	}
}

// sampleClients returns an address behind a gateway for each link and table, and the links that have an IPv4 gateway.
func sampleClients(routes []netlink.Route) (clients []netip.Addr, hasGateway map[int]bool) {
	hasGateway = map[int]bool{}
	sampled := map[[2]int]bool{}
	for _, r := range routes {
		if r.Family != netlink.FAMILY_V4 || r.Type != unix.RTN_UNICAST {
			continue
		}
		for _, hop := range hops(r) {
			dst, key := prefix(r.Dst), [2]int{hop.Link, r.Table}
			hasGateway[hop.Link] = hasGateway[hop.Link] || hop.Gateway.IsValid() || dst.Bits() == 0
			if hop.Gateway.IsValid() && dst.Bits() > 0 && !sampled[key] {
				sampled[key] = true
				clients = append(clients, dst.Addr())
			}
		}
	}
	return clients, hasGateway
}

// passesReversePath has the kernel route a client's packet to a VIP, as if it had come in on the
// link. That works only for the host's own addresses. For any other, it asks for the way back.
func passesReversePath(l decide.Link, client, vip netip.Addr) bool {
	if !vip.IsUnspecified() {
		_, err := netlink.RouteGetWithOptions(vip.AsSlice(), &netlink.RouteGetOptions{SrcAddr: client.AsSlice(), IifIndex: l.Index})
		return err == nil
	}
	back, err := netlink.RouteGetWithOptions(client.AsSlice(), &netlink.RouteGetOptions{FIBMatch: true})
	if err != nil || len(back) == 0 {
		return false
	}
	return !l.StrictRPFilter || slices.ContainsFunc(hops(back[0]), func(h decide.Hop) bool { return h.Link == l.Index })
}

// ruleSources lists the prefixes by which IPv4 rules choose a table for a packet's source.
func ruleSources() (sources []netip.Prefix) {
	rules, _ := dump(func() ([]netlink.Rule, error) { return netlink.RuleList(netlink.FAMILY_V4) }) // A kernel may have no rules.
	for _, r := range rules {
		if r.Src != nil {
			sources = append(sources, prefix(r.Src))
		}
	}
	return sources
}
