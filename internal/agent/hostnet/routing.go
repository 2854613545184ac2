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

// farClients stand for the clients that only a default route reaches, by whether they have IPv4.
// They are documentation addresses, and are only looked up.
var farClients = map[bool]netip.Addr{true: netip.MustParseAddr("203.0.113.1"), false: netip.MustParseAddr("3fff::1")}

// addReversePaths finds out which clients of one family the reverse-path filter lets in on each uplink.
// The routes are those of all tables, and vips are the VIPs that the host has.
func addReversePaths(links []decide.Link, routes []netlink.Route, vips []netip.Addr, is4 bool) {
	if !slices.ContainsFunc(links, func(l decide.Link) bool { return l.FiltersStrictly(is4) }) {
		return
	}
	family := netlink.FAMILY_V6
	if is4 {
		family = netlink.FAMILY_V4
	}
	routedClients, hasGateway := sampleClients(routes, family)
	sources := ruleSources(family)
	for i := range links {
		l := &links[i]
		if !hasGateway[l.Index] && !l.SharesSubnet() {
			continue // It is a pod's link, or nothing is routed through it.
		}
		if l.Clients == nil {
			l.Clients = map[netip.Addr]decide.Reach{}
		}
		l.SourceRules = append(l.SourceRules, sources...)
		for _, vip := range append([]netip.Addr{decide.AnyAddress(is4)}, vips...) {
			passes := func(client netip.Addr) bool { return passesReversePath(*l, client, vip) }
			switch {
			case vip.Is4() != is4:
			case passes(farClients[is4]):
				l.Clients[vip] = decide.ReachDefault
			case slices.ContainsFunc(routedClients, passes):
				l.Clients[vip] = decide.ReachSomeRoutes
			default:
				l.Clients[vip] = decide.ReachOwnSubnet
			}
		}
	}
}

// sampleClients returns an address behind a gateway for each link and table, and the links that have a gateway.
func sampleClients(routes []netlink.Route, family int) (clients []netip.Addr, hasGateway map[int]bool) {
	hasGateway = map[int]bool{}
	sampled := map[[2]int]bool{}
	for _, r := range routes {
		if r.Family != family || r.Type != unix.RTN_UNICAST {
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

// passesReversePath has the kernel route a client's packet to a VIP, as if it had come in on the link.
// Only for the host's own IPv4 addresses does that apply the filter. For any other, it asks for the way back.
func passesReversePath(l decide.Link, client, vip netip.Addr) bool {
	if vip.Is4() && !vip.IsUnspecified() {
		_, err := netlink.RouteGetWithOptions(vip.AsSlice(), &netlink.RouteGetOptions{SrcAddr: client.AsSlice(), IifIndex: l.Index})
		return err == nil
	}
	options := &netlink.RouteGetOptions{FIBMatch: true}
	if !vip.IsUnspecified() {
		options.SrcAddr = vip.AsSlice()
	}
	back, err := netlink.RouteGetWithOptions(client.AsSlice(), options)
	if err != nil || len(back) == 0 {
		return false
	}
	return !l.FiltersStrictly(vip.Is4()) || slices.ContainsFunc(hops(back[0]), func(h decide.Hop) bool { return h.Link == l.Index })
}

// ruleSources lists the prefixes by which rules choose a table for a packet's source.
func ruleSources(family int) (sources []netip.Prefix) {
	rules, _ := listRules(family) // A kernel may have no rules.
	for _, r := range rules {
		if r.Src != nil {
			sources = append(sources, prefix(r.Src))
		}
	}
	return sources
}
