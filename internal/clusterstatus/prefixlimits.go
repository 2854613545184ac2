package clusterstatus

import (
	"cmp"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// peerLimits has, for each BGPPeer of a node, the addresses that each of its established sessions leaves out.
// It is nil if none leaves any out.
type peerLimits map[string][][]netipx.IPRange

func readLimits(sessions []v1alpha1.SessionStatus) peerLimits {
	if !slices.ContainsFunc(sessions, func(s v1alpha1.SessionStatus) bool { return len(s.LeftOut) > 0 }) {
		return nil
	}
	limits := peerLimits{}
	for _, s := range sessions {
		if s.State != v1alpha1.SessionEstablished {
			continue
		}
		var leftOut []netipx.IPRange
		for _, text := range s.LeftOut {
			r, _ := netipx.ParseIPRange(text) // An invalid range holds no address.
			leftOut = append(leftOut, r)
		}
		limits[s.Peer] = append(limits[s.Peer], leftOut)
	}
	return limits
}

// withRoomFor returns those of the peers that have the route to addr, or else says why none has.
func (l peerLimits) withRoomFor(addr netip.Addr, peers []string) (withRoom []string, whyNone reason.Why) {
	if l == nil {
		return peers, reason.Why{}
	}
	for _, peer := range peers {
		for _, leftOut := range l[peer] {
			why := whyLeftOut(addr, peer, leftOut)
			if why.OK() {
				withRoom = append(withRoom, peer)
				break
			}
			whyNone = cmp.Or(whyNone, why)
		}
	}
	if withRoom != nil {
		return withRoom, reason.Why{}
	}
	return nil, whyNone
}

func whyLeftOut(addr netip.Addr, peer string, leftOut []netipx.IPRange) reason.Why {
	switch {
	case slices.ContainsFunc(leftOut, func(r netipx.IPRange) bool { return r.Contains(addr) }):
		return reason.NoRoomAt(peer)
	case len(leftOut) == v1alpha1.MaxLeftOut && leftOut[len(leftOut)-1].To().Less(addr):
		return reason.Because(reason.Progressing, "the prefix limit of BGPPeer %s leaves out more addresses than the node lists", peer)
	}
	return reason.Why{}
}
