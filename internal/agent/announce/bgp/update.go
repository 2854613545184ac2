package bgp

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/spec"
)

// stepAsideTime is how long the fabric gets for each of the two steps down before a hand-over.
const stepAsideTime = 500 * time.Millisecond

// prefixesPerUpdate keeps IPv6 host routes and the largest attributes within BGP's 4,096 bytes.
const prefixesPerUpdate = 160

// sender tells one connection the difference between what it has and what it should have.
type sender struct {
	*conn
	sent     decide.Table // a nil path was sent, but must be sent again
	own      decide.Table // the Routes of the last sync
	finished bool         // End-of-RIB was sent
}

func newSender(c *conn) *sender { return &sender{conn: c, sent: decide.Table{}} }

func (s *sender) resend(feed *Feed) {
	feed.rewind()
	for prefix := range s.sent {
		s.sent[prefix] = nil
	}
}

// batch is a set of routes that fit in the same UPDATEs. A nil path withdraws them.
type batch struct {
	path   *decide.Path
	family wire.Family
}

func (s *sender) sync(t Target) error {
	status := Status{Offer: s.offer, Local: s.local}
	batches := map[batch][]wire.PathNLRI{}
	add := func(prefix netip.Prefix, path *decide.Path) {
		b := batch{path, wire.RF_IPv6_UC}
		if prefix.Addr().Is4() {
			b.family = wire.RF_IPv4_UC
		}
		nlri, _ := wire.NewIPAddrPrefix(prefix) // fails only for an invalid prefix
		batches[b] = append(batches[b], wire.PathNLRI{NLRI: nlri})
	}
	// Only what may have changed is looked at, however many routes the feed has.
	due := decide.Table{}
	for prefix := range s.own {
		due[prefix] = nil
	}
	fed := t.Feed.take(due)
	maps.Copy(due, t.Routes)
	s.own = t.Routes
	for prefix, path := range due {
		if sent, ok := s.sent[prefix]; path == nil || !status.Cannot(prefix.Addr().Is4(), path).OK() {
			if ok {
				add(prefix, nil)
				delete(s.sent, prefix)
			}
		} else if !path.Equal(sent) {
			add(prefix, path)
			s.sent[prefix] = path
		}
	}

	var withdrawals, updates []*wire.BGPMessage
	for b, all := range batches {
		for nlris := range slices.Chunk(all, prefixesPerUpdate) {
			m, err := s.update(b, nlris)
			if err != nil {
				return err
			} else if b.path == nil {
				withdrawals = append(withdrawals, m)
			} else {
				updates = append(updates, m)
			}
		}
	}
	if !s.finished && !t.Partial && fed {
		s.finished = true
		if s.offer.IPv4 {
			updates = append(updates, wire.NewEndOfRib(wire.RF_IPv4_UC))
		}
		if s.offer.IPv6 {
			updates = append(updates, wire.NewEndOfRib(wire.RF_IPv6_UC))
		}
	}
	return s.send(append(withdrawals, updates...)...)
}

// stepAside moves traffic to other nodes before a peer with no graceful restart
// drops our routes. Otherwise it would refuse what the fabric still sends it.
func (s *sender) stepAside(session decide.Session) {
	for _, lower := range []func(decide.Path) *decide.Path{
		session.Eased,
		func(p decide.Path) *decide.Path { return session.Ranked(p, spec.LeastPreferred) },
	} {
		table, lowered := decide.Table{}, map[*decide.Path]*decide.Path{}
		for prefix, path := range s.sent {
			if path != nil && lowered[path] == nil {
				lowered[path] = lower(*path)
			}
			table[prefix] = lowered[path]
		}
		if len(table) == 0 || s.sync(Target{Routes: table, Partial: true}) != nil {
			return
		}
		time.Sleep(stepAsideTime)
	}
}

func (s *sender) update(b batch, nlris []wire.PathNLRI) (*wire.BGPMessage, error) {
	if b.path == nil && b.family == wire.RF_IPv4_UC {
		return wire.NewBGPUpdateMessage(nlris, nil, nil), nil
	}
	if b.path == nil {
		unreach, err := wire.NewPathAttributeMpUnreachNLRI(b.family, nlris)
		return wire.NewBGPUpdateMessage(nil, []wire.PathAttributeInterface{unreach}, nil), err
	}
	var reach wire.PathAttributeInterface
	var err error
	if hop := cmp.Or(b.path.NextHop, s.local).WithZone(""); hop.Is4() {
		reach, err = wire.NewPathAttributeNextHop(hop)
	} else {
		// A link-local next hop fills the place of the global one too, as on any unnumbered link.
		reach, err = wire.NewPathAttributeMpReachNLRI(b.family, nlris, hop, hop)
		nlris = nil
	}
	if err != nil {
		return nil, err
	}
	attrs := append(s.attributes(b.path), reach)
	slices.SortFunc(attrs, func(a, b wire.PathAttributeInterface) int { return cmp.Compare(a.GetType(), b.GetType()) })
	return wire.NewBGPUpdateMessage(nil, attrs, nlris), nil
}

func (s *sender) attributes(p *decide.Path) []wire.PathAttributeInterface {
	attrs := append(s.asPath(p.ASPath), wire.NewPathAttributeOrigin(wire.BGP_ORIGIN_ATTR_TYPE_IGP))
	if s.ibgp {
		attrs = append(attrs, wire.NewPathAttributeLocalPref(p.LocalPreference))
	}
	if len(p.Communities) > 0 {
		attrs = append(attrs, wire.NewPathAttributeCommunities(p.Communities))
	}
	if len(p.LargeCommunities) > 0 {
		var large []*wire.LargeCommunity
		for _, c := range p.LargeCommunities {
			large = append(large, wire.NewLargeCommunity(c[0], c[1], c[2]))
		}
		attrs = append(attrs, wire.NewPathAttributeLargeCommunities(large))
	}
	if p.Bandwidth > 0 {
		bandwidth := wire.NewLinkBandwidthExtended(twoByte(s.localASN), p.Bandwidth)
		attrs = append(attrs, wire.NewPathAttributeExtendedCommunities([]wire.ExtendedCommunityInterface{bandwidth}))
	}
	return attrs
}

// asPath encodes a path; for a peer with 2-byte AS numbers, as RFC 6793 says.
func (s *sender) asPath(path []uint32) []wire.PathAttributeInterface {
	if len(path) == 0 {
		return []wire.PathAttributeInterface{wire.NewPathAttributeAsPath(nil)}
	}
	wide := wire.NewAs4PathParam(wire.BGP_ASPATH_ATTR_TYPE_SEQ, path)
	if s.offer.fourByteASN {
		return []wire.PathAttributeInterface{wire.NewPathAttributeAsPath([]wire.AsPathParamInterface{wide})}
	}
	narrow := make([]uint16, len(path))
	for i, asn := range path {
		narrow[i] = twoByte(asn)
	}
	attrs := []wire.PathAttributeInterface{
		wire.NewPathAttributeAsPath([]wire.AsPathParamInterface{wire.NewAsPathParam(wire.BGP_ASPATH_ATTR_TYPE_SEQ, narrow)}),
	}
	if slices.Contains(narrow, wire.AS_TRANS) {
		attrs = append(attrs, wire.NewPathAttributeAs4Path([]*wire.As4PathParam{wide}))
	}
	return attrs
}

// noteDefaults records the default routes in an UPDATE from peer, and ignores the rest.
func noteDefaults(u *wire.BGPUpdate, peer netip.Addr, st *Status) {
	note := func(nlris []wire.PathNLRI, nextHop netip.Addr) {
		for _, n := range nlris {
			p, ok := n.NLRI.(*wire.IPAddrPrefix)
			if !ok || p.Prefix.Bits() != 0 {
				continue
			}
			// The peer itself is on the link for sure; a next hop that it passes on may not be.
			if nextHop.IsValid() && nextHop.Is4() == peer.Is4() {
				nextHop = peer.WithZone("")
			}
			if p.Prefix.Addr().Is4() {
				st.Gateway4 = nextHop
			} else if !nextHop.Is4() && !nextHop.Is4In6() {
				st.Gateway6 = nextHop
			}
		}
	}
	note(u.WithdrawnRoutes, netip.Addr{})
	for _, attr := range u.PathAttributes {
		switch a := attr.(type) {
		case *wire.PathAttributeNextHop:
			note(u.NLRI, a.Value)
		case *wire.PathAttributeMpReachNLRI:
			note(a.Value, cmp.Or(a.LinkLocalNexthop, a.Nexthop))
		case *wire.PathAttributeMpUnreachNLRI:
			note(a.Value, netip.Addr{})
		}
	}
}
