package bgp

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"go4.org/netipx"

	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
)

// keepWithinLimit chooses the routes that the peer has no room for, and queues those whose lot has changed.
func (s *sender) keepWithinLimit() {
	limit, most := s.target.Limit, len(s.sent)+len(s.urgent)+len(s.backlog)
	fits := func(limit int) bool { return limit == 0 || most <= limit }
	if len(s.barred) == 0 && fits(limit.IPv4) && fits(limit.IPv6) {
		return
	}
	var wanted4, wanted6 []netip.Prefix
	paths := map[pathKey]*path{}
	for prefix := range s.target.Intents.Prefixes() {
		switch {
		case s.wanted(prefix, paths) == nil:
		case prefix.Addr().Is4():
			wanted4 = append(wanted4, prefix)
		default:
			wanted6 = append(wanted6, prefix)
		}
	}
	// All changes go out in one round, in which withdrawals come first and make room.
	maps.Copy(s.urgent, s.barred)
	maps.Copy(s.urgent, s.backlog)
	clear(s.backlog)
	s.barred, s.overLimit = map[netip.Prefix]bool{}, reason.Why{}
	s.bar(wanted6, limit.IPv6, "IPv6")
	s.bar(wanted4, limit.IPv4, "IPv4")
	maps.Copy(s.urgent, s.barred)
	if leftOut := s.listLeftOut(); !reflect.DeepEqual(leftOut, s.leftOut) {
		s.leftOut = leftOut
	}
}

func (s *sender) bar(wanted []netip.Prefix, limit int, family string) {
	if limit == 0 || len(wanted) <= limit {
		return
	}
	routes := make([]precedence, len(wanted))
	for i, prefix := range wanted {
		routes[i] = s.precedenceOf(prefix)
	}
	slices.SortFunc(routes, precedence.compare)
	for _, route := range routes[limit:] {
		s.barred[route.prefix] = true
	}
	s.overLimit = reason.Because(reason.PrefixLimit, "the peer takes %d %s routes, so %d more are left out, beginning with %v",
		limit, family, len(wanted)-limit, routes[limit].prefix)
}

// routeKind is in the order in which routes get a peer's room.
type routeKind int

const (
	apiVIP routeKind = iota
	staticVIP
	network
	serviceAddress
)

// kindOf returns the kind of the route for a prefix's intents, of which there is at least one.
func kindOf(prefix netip.Prefix, intents []announce.Intent) routeKind {
	switch adv := intents[0].Advertisement; {
	case adv.Services != nil && prefix.IsSingleIP():
		return serviceAddress
	case len(adv.Addresses) == 0:
		return network
	case adv.Name == decide.BootstrapAdvertisement:
		return apiVIP
	}
	return staticVIP
}

// precedence orders routes by their kind. Static VIPs of small advertisements go before those
// of large ones. Among equals, a route that the peer has stays.
type precedence struct {
	kind       routeKind
	staticVIPs int // How many the route's advertisement has.
	unsent     int // It is 0 if the peer has the route, and otherwise 1.
	prefix     netip.Prefix
}

func (s *sender) precedenceOf(prefix netip.Prefix) precedence {
	intents := s.target.Intents.Get(prefix)
	p := precedence{kind: kindOf(prefix, intents), staticVIPs: len(intents[0].Advertisement.Addresses), prefix: prefix}
	if _, sent := s.sent[prefix]; !sent {
		p.unsent = 1
	}
	return p
}

func (p precedence) compare(q precedence) int {
	return cmp.Or(int(p.kind-q.kind), p.staticVIPs-q.staticVIPs, p.unsent-q.unsent, p.prefix.Compare(q.prefix))
}

// listLeftOut describes the barred routes. It returns nil if there are none.
func (s *sender) listLeftOut() *decide.LeftOut {
	if len(s.barred) == 0 {
		return nil
	}
	out := &decide.LeftOut{}
	var addresses []netip.Prefix
	for _, prefix := range slices.SortedFunc(s.target.Intents.Prefixes(), netip.Prefix.Compare) {
		if prefix.IsSingleIP() {
			addresses = append(addresses, prefix)
		} else if s.barred[prefix] {
			out.Networks = append(out.Networks, prefix)
		}
	}
	var first netip.Addr // The start of the last range, until an address with a route ends that.
	for _, prefix := range addresses {
		addr, lacksRoute := prefix.Addr(), s.barred[prefix]
		if slices.ContainsFunc(s.target.Intents.Get(prefix), func(i announce.Intent) bool { return i.Covered }) {
			lacksRoute = slices.ContainsFunc(out.Networks, func(n netip.Prefix) bool { return n.Contains(addr) })
		}
		switch {
		case !lacksRoute:
			first = netip.Addr{}
		case first.BitLen() == addr.BitLen():
			out.Addresses[len(out.Addresses)-1] = netipx.IPRangeFrom(first, addr)
		default:
			first = addr
			out.Addresses = append(out.Addresses, netipx.IPRangeFrom(addr, addr))
		}
	}
	return out
}

// learnLimit returns the limit that a NOTIFICATION shows, and whether it shows one. Not all peers
// give the number (RFC 4486, 4). Half of the larger family's routes are then taken to fit.
func (s *sender) learnLimit(n notification) (decide.PrefixLimit, bool) {
	limit := s.target.Limit
	if !n.is(wire.BGP_ERROR_CEASE, wire.BGP_ERROR_SUB_MAXIMUM_NUMBER_OF_PREFIXES_REACHED) {
		return limit, false
	}
	sent := map[ipFamily]int{}
	for prefix := range s.sent {
		if prefix.Addr().Is4() {
			sent[ipv4]++
		} else {
			sent[ipv6]++
		}
	}
	data := fields{rest: n.data}
	family := familyOf(data.number(2), data.number(1))
	most := int(data.number(4))
	if most == 0 || most >= sent[family] {
		family = ipv4
		if sent[ipv6] > sent[ipv4] {
			family = ipv6
		}
		most = max(1, sent[family]/2)
	}
	if family == ipv4 {
		limit.IPv4 = most
	} else {
		limit.IPv6 = most
	}
	return limit, true
}
