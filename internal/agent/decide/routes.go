package decide

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

var everything = labels.Everything()

const (
	// prependsPerRank outweighs any difference in distance: across a five-stage
	// Clos the farthest node's path is four ASes longer than the nearest's.
	prependsPerRank = 6
	// gracefulShutdown is the community of RFC 8326.
	gracefulShutdown = 0xffff0000
	// bandwidthPerWeight makes a weight of 1 read as 100 Mbit/s, in bytes a second.
	bandwidthPerWeight = 100e6 / 8
)

// Announcement is a prefix that the node wants in the fabric now.
type Announcement struct {
	Prefix netip.Prefix
	*spec.Advertisement
	Rank   int
	Weight int
	// Easing asks for the path that Eased gives.
	Easing bool
}

// Path holds a route's attributes. Routes with equal attributes share one Path.
type Path struct {
	// NextHop is invalid for the session's own address.
	NextHop          netip.Addr
	ASPath           []uint32
	LocalPreference  uint32 // sent over iBGP only
	Communities      []uint32
	LargeCommunities [][3]uint32
	Bandwidth        float32 // bytes a second; 0 for none
}

// Equal reports whether a peer would see no difference.
func (p *Path) Equal(q *Path) bool {
	return p == q || p != nil && q != nil && p.NextHop == q.NextHop && p.LocalPreference == q.LocalPreference &&
		p.Bandwidth == q.Bandwidth && slices.Equal(p.ASPath, q.ASPath) &&
		slices.Equal(p.Communities, q.Communities) && slices.Equal(p.LargeCommunities, q.LargeCommunities)
}

// Weighted returns a copy of p with a weight, of which 0 is none.
func (p *Path) Weighted(weight int) *Path {
	q := *p
	q.Bandwidth = float32(weight) * bandwidthPerWeight
	return &q
}

// Table is all that one session should carry.
type Table map[netip.Prefix]*Path

// Routes returns the table of session s, which is one of all.
func Routes(s Session, all []Session, announcements []Announcement) Table {
	type kind struct {
		adv          *spec.Advertisement
		is4, easing  bool
		rank, weight int
	}
	paths := map[kind]*Path{}
	table := make(Table, len(announcements))
	for _, a := range announcements {
		k := kind{a.Advertisement, a.Prefix.Addr().Is4(), a.Easing, a.Rank, a.Weight}
		path, ok := paths[k]
		if !ok {
			if path = s.Path(k.adv, k.is4, k.rank, all); path != nil {
				if path = path.Weighted(k.weight); k.easing {
					path = s.Eased(*path)
				}
			}
			paths[k] = path
		}
		if path != nil {
			table[a.Prefix] = path
		}
	}
	return table
}

// Selected reports whether adv is meant for this session's peer.
func (s Session) Selected(adv *spec.Advertisement) bool { return adv.Peers.Matches(s.Peer.Labels) }

// Withholds says why the routes of adv in one family must not go over this
// session, although it is selected.
func (s Session) Withholds(adv *spec.Advertisement, is4 bool, all []Session) reason.Why {
	if !is4 {
		if !s.NextHop6.IsValid() && (s.Remote.Is4() || s.Remote.IsLoopback()) {
			return reason.Because(reason.NoNextHop, "the node has no routable IPv6 address to give BGPPeer %s as next hop", s.Peer.Name)
		}
		return reason.Why{}
	}
	if !s.NextHop4.IsValid() && s.Remote.IsLoopback() {
		return reason.Because(reason.NoNextHop, "the node has no routable IPv4 address to give BGPPeer %s as next hop", s.Peer.Name)
	}
	// Only a better uplink counts against this one, so one always remains.
	for _, other := range all {
		if s.Link.StrictRPFilter && other.Link.Reach > s.Link.Reach && other.Selected(adv) {
			return reason.Because(reason.ReversePathFilter,
				"strict rp_filter on %s would drop IPv4 clients, whose replies leave by %s: set net.ipv4.conf.%[1]s.rp_filter=2, or use acceptDefaultRoute",
				s.Link.Name, other.Link.Name)
		}
	}
	return reason.Why{}
}

// Path returns the path, with no weight, of one family of a's routes at a rank.
// It is nil if the session, which is one of all, must not carry them.
func (s Session) Path(a *spec.Advertisement, is4 bool, rank int, all []Session) *Path {
	if !s.Selected(a) || !s.Withholds(a, is4, all).OK() {
		return nil
	}
	p := &Path{
		NextHop:          s.NextHop6,
		Communities:      a.Communities,
		LargeCommunities: a.LargeCommunities,
	}
	if is4 {
		p.NextHop = s.NextHop4
	}
	if s.Peer.IBGP() {
		p.LocalPreference = a.LocalPreference
	}
	return s.Ranked(*p, rank)
}

// Ranked returns a path of this session, lowered to a rank.
func (s Session) Ranked(p Path, rank int) *Path {
	p.ASPath = slices.Repeat([]uint32{s.filler()}, rank*prependsPerRank)
	if !s.Peer.IBGP() {
		p.ASPath = append(p.ASPath, s.Peer.LocalASN)
	}
	// No other rank lowers LOCAL_PREF, which would lose to every other rack's route whatever its rank.
	if rank == spec.LeastPreferred {
		p.LocalPreference = 0
		if !slices.Contains(p.Communities, gracefulShutdown) {
			p.Communities = append(slices.Clip(p.Communities), gracefulShutdown)
		}
	}
	return &p
}

// Eased returns a path one AS longer: the first of two steps down. The switches
// above stop using it, while the node's own still prefers it to theirs. In one
// step, that switch would send traffic up while they still sent it down.
func (s Session) Eased(p Path) *Path {
	p.ASPath = append(slices.Clip(p.ASPath), s.filler())
	return &p
}

// filler is the AS that lengthens a path. Over iBGP our own would look like a loop.
func (s Session) filler() uint32 {
	if s.Peer.IBGP() {
		return s.Peer.PrependASN
	}
	return s.Peer.LocalASN
}
