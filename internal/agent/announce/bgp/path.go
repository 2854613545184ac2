package bgp

import (
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	// prependsPerRank outweighs any difference in distance: across a five-stage
	// Clos the farthest node's path is four ASes longer than the nearest's.
	prependsPerRank = 6
	// gracefulShutdown is the community of RFC 8326.
	gracefulShutdown = 0xffff0000
	// bandwidthPerWeight makes a weight of 1 read as 100 Mbit/s, in bytes a second.
	bandwidthPerWeight = 100e6 / 8
)

// path holds a route's attributes. Routes with equal attributes share one path.
type path struct {
	// nextHop is invalid for the session's own address.
	nextHop          netip.Addr
	asPath           []uint32
	localPreference  uint32 // It is sent over iBGP only.
	med              spec.MED
	communities      []uint32
	largeCommunities [][3]uint32
	bandwidth        float32 // In bytes a second, or 0 for none.
}

// equal reports whether a peer would see no difference.
func (p *path) equal(q *path) bool {
	if p == nil || q == nil {
		return p == q
	}
	return p.nextHop == q.nextHop && p.localPreference == q.localPreference && p.med == q.med && p.bandwidth == q.bandwidth &&
		slices.Equal(p.asPath, q.asPath) && slices.Equal(p.communities, q.communities) &&
		slices.Equal(p.largeCommunities, q.largeCommunities)
}

// pathFor returns the attributes of an intent's route to a static VIP, or to decide.AnyAddress. It
// returns nil if the session, which is one of all, must not carry the route.
func pathFor(s decide.Session, all []decide.Session, intent announce.Intent, addr netip.Addr) *path {
	adv := intent.Advertisement
	if !s.Selected(adv) || !s.Withholds(adv, addr, all).OK() {
		return nil
	}
	p := &path{
		nextHop:          s.NextHop6,
		med:              s.Peer.MED,
		communities:      adv.Communities,
		largeCommunities: adv.LargeCommunities,
		bandwidth:        float32(intent.Weight) * bandwidthPerWeight,
	}
	if addr.Is4() {
		p.nextHop = s.NextHop4
	}
	prepends := intent.EffectiveRank() * prependsPerRank
	if intent.Step == announce.Lengthened {
		prepends++
	}
	if s.Peer.IBGP() {
		// The node's own AS would look like a loop.
		p.asPath = slices.Repeat([]uint32{s.Peer.PrependASN}, prepends)
		p.localPreference = adv.LocalPreference
	} else {
		p.asPath = slices.Repeat([]uint32{s.Peer.LocalASN}, prepends+1)
	}
	// No other rank lowers LOCAL_PREF, which would lose to every other rack's route whatever its rank.
	if intent.Step == announce.LeastPreferred {
		p.localPreference = 0
		if !slices.Contains(p.communities, gracefulShutdown) {
			p.communities = append(slices.Clip(p.communities), gracefulShutdown)
		}
	}
	return p
}
