package bgp

import (
	"net/netip"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"
)

// defaultNews is all that matters of a received UPDATE, for each family.
type defaultNews [families]struct {
	// changed is true if the default route was announced, through nextHop, or withdrawn.
	changed  bool
	nextHop  netip.Addr
	endOfRIB bool
}

// scanUpdate looks for default routes and End-of-RIB markers, and skips all else. It finds
// nothing in a malformed UPDATE: a route that we would not use is no reason to withdraw ours.
func scanUpdate(body []byte) (news defaultNews) {
	in := fields{rest: body}
	withdrawn := in.block(2)
	attributes := in.block(2)
	otherRoutes := withdrawn.more() || in.more()
	news[ipv4].endOfRIB = !otherRoutes && !attributes.more()
	news[ipv4].changed = hasDefault(&withdrawn)

	var nextHop netip.Addr
	for first := true; attributes.more(); first = false {
		lengthSize := 1
		if wire.BGPAttrFlag(attributes.number(1))&wire.BGP_ATTR_FLAG_EXTENDED_LENGTH != 0 {
			lengthSize = 2
		}
		kind := wire.BGPAttrType(attributes.number(1))
		value := attributes.block(lengthSize)
		switch kind {
		case wire.BGP_ATTR_TYPE_NEXT_HOP:
			nextHop, _ = netip.AddrFromSlice(value.rest)
		case wire.BGP_ATTR_TYPE_MP_UNREACH_NLRI:
			family := value.family()
			news[family].endOfRIB = first && !attributes.more() && !otherRoutes && !value.more()
			news[family].changed = hasDefault(&value) || news[family].changed
		case wire.BGP_ATTR_TYPE_MP_REACH_NLRI:
			family := value.family()
			hops := value.block(1).rest
			value.take(1) // reserved
			if hasDefault(&value) {
				news[family].changed, news[family].nextHop = true, preferredHop(hops)
			}
		}
	}
	if hasDefault(&in) {
		news[ipv4].changed, news[ipv4].nextHop = true, nextHop
	}
	if in.short || withdrawn.short || attributes.short {
		return defaultNews{}
	}
	return news
}

// hasDefault reads a list of prefixes, and reports whether one of them has the length 0.
func hasDefault(prefixes *fields) (found bool) {
	for prefixes.more() {
		bits := int(prefixes.number(1))
		prefixes.take((bits + 7) / 8)
		found = found || bits == 0
	}
	return found && !prefixes.short
}

// preferredHop returns the link-local one of a pair of IPv6 next hops (RFC 2545).
func preferredHop(hops []byte) netip.Addr {
	const pair = 32
	if len(hops) == pair {
		if linkLocal := netip.AddrFrom16([16]byte(hops[16:])); linkLocal.IsLinkLocalUnicast() {
			return linkLocal
		}
		hops = hops[:16]
	}
	hop, _ := netip.AddrFromSlice(hops) // An invalid next hop withdraws the route (RFC 7606).
	return hop.Unmap()
}

// maxStaleTime bounds the wait for End-of-RIB from a peer that has restarted.
const maxStaleTime = 5 * time.Minute

// defaults are the next hops of a peer's default routes. They outlast the peer's graceful
// restart as stale routes (RFC 4724, 4.2).
type defaults struct {
	gateway [families]netip.Addr
	stale   [families]bool
	// staleUntil is when the stale routes go.
	staleUntil time.Time
}

// learn applies an UPDATE from peer.
func (d *defaults) learn(news defaultNews, peer netip.Addr) {
	for family, n := range news {
		if n.changed {
			d.gateway[family], d.stale[family] = gatewayFor(ipFamily(family), n.nextHop, peer), false
		}
		if n.endOfRIB {
			d.dropStale(ipFamily(family))
		}
	}
}

func gatewayFor(family ipFamily, nextHop, peer netip.Addr) netip.Addr {
	switch {
	case !nextHop.IsValid() || family == ipv6 && nextHop.Is4():
		return netip.Addr{}
	case nextHop.Is4() == peer.Is4():
		// The peer itself is on the link for sure; a next hop that it passes on may not be.
		return peer.WithZone("")
	case nextHop.IsUnspecified():
		return netip.Addr{}
	}
	return nextHop
}

func (d *defaults) dropStale(family ipFamily) {
	if d.stale[family] {
		d.gateway[family], d.stale[family] = netip.Addr{}, false
	}
}

func (d *defaults) dropAllStale() {
	d.dropStale(ipv4)
	d.dropStale(ipv6)
}

// sessionEnded keeps the routes of the families in offer, which is empty unless the peer may be restarting.
func (d *defaults) sessionEnded(now time.Time, offer restartOffer) {
	d.dropAllStale() // They are from the restart before.
	d.staleUntil = now.Add(offer.time)
	for family, listed := range offer.listed {
		d.stale[family] = true
		if !listed {
			d.dropStale(ipFamily(family))
		}
	}
}

// sessionBegan keeps a stale route only if the peer has kept forwarding.
func (d *defaults) sessionBegan(now time.Time, offer restartOffer) {
	d.expire(now)
	d.staleUntil = now.Add(maxStaleTime)
	for family, forwarded := range offer.forwarded {
		if !forwarded {
			d.dropStale(ipFamily(family))
		}
	}
}

func (d *defaults) expire(now time.Time) {
	if !now.Before(d.staleUntil) {
		d.dropAllStale()
	}
}
