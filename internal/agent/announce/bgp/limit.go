package bgp

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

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
}

func (s *sender) bar(wanted []netip.Prefix, limit int, family string) {
	if limit == 0 || len(wanted) <= limit {
		return
	}
	slices.SortFunc(wanted, func(a, b netip.Prefix) int {
		return cmp.Or(slices.Compare(s.precedence(a), s.precedence(b)), a.Addr().Compare(b.Addr()), a.Bits()-b.Bits())
	})
	for _, prefix := range wanted[limit:] {
		s.barred[prefix] = true
	}
	s.overLimit = reason.Because(reason.PrefixLimit, "the peer takes %d %s routes, so %d more are left out, beginning with %v",
		limit, family, len(wanted)-limit, wanted[limit])
}

// precedence is lowest for the API's VIP. Other static VIPs follow, those of small advertisements
// first, then networks, and then single Services. Among equals, a route that the peer has stays.
func (s *sender) precedence(prefix netip.Prefix) []int {
	adv := s.target.Intents.Get(prefix)[0].Advertisement
	unless := func(b bool) int {
		if b {
			return 0
		}
		return 1
	}
	static := len(adv.Addresses) > 0
	_, sent := s.sent[prefix]
	return []int{unless(static), unless(adv.Name == decide.BootstrapAdvertisement), len(adv.Addresses), unless(adv.Services == nil || !prefix.IsSingleIP()), unless(sent)}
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
