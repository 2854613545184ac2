package bgp

import (
	"cmp"
	"net/netip"
	"slices"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"anyvip.dev/anyvip/internal/agent/decide"
)

// update encodes one UPDATE.
func (c *conn) update(b batch, nlris []wire.PathNLRI) (*wire.BGPMessage, error) {
	if b.path == nil && b.family == wire.RF_IPv4_UC {
		return wire.NewBGPUpdateMessage(nlris, nil, nil), nil
	}
	if b.path == nil {
		unreach, err := wire.NewPathAttributeMpUnreachNLRI(b.family, nlris)
		return wire.NewBGPUpdateMessage(nil, []wire.PathAttributeInterface{unreach}, nil), err
	}
	var reach wire.PathAttributeInterface
	var err error
	if hop := cmp.Or(b.path.nextHop, c.local).WithZone(""); hop.Is4() {
		reach, err = wire.NewPathAttributeNextHop(hop)
	} else {
		// A link-local next hop fills the place of the global one too, as on any unnumbered link.
		reach, err = wire.NewPathAttributeMpReachNLRI(b.family, nlris, hop, hop)
		nlris = nil
	}
	if err != nil {
		return nil, err
	}
	attrs := append(c.attributes(b.path), reach)
	slices.SortFunc(attrs, func(a, b wire.PathAttributeInterface) int { return cmp.Compare(a.GetType(), b.GetType()) })
	return wire.NewBGPUpdateMessage(nil, attrs, nlris), nil
}

func (c *conn) attributes(p *path) []wire.PathAttributeInterface {
	attrs := append(c.asPath(p.asPath), wire.NewPathAttributeOrigin(wire.BGP_ORIGIN_ATTR_TYPE_IGP))
	if c.ibgp {
		attrs = append(attrs, wire.NewPathAttributeLocalPref(p.localPreference))
	}
	if len(p.communities) > 0 {
		attrs = append(attrs, wire.NewPathAttributeCommunities(p.communities))
	}
	if len(p.largeCommunities) > 0 {
		var large []*wire.LargeCommunity
		for _, community := range p.largeCommunities {
			large = append(large, wire.NewLargeCommunity(community[0], community[1], community[2]))
		}
		attrs = append(attrs, wire.NewPathAttributeLargeCommunities(large))
	}
	if p.bandwidth > 0 {
		bandwidth := wire.NewLinkBandwidthExtended(twoByte(c.localASN), p.bandwidth)
		attrs = append(attrs, wire.NewPathAttributeExtendedCommunities([]wire.ExtendedCommunityInterface{bandwidth}))
	}
	return attrs
}

// asPath encodes a path; for a peer with 2-byte AS numbers, as RFC 6793 says.
func (c *conn) asPath(path []uint32) []wire.PathAttributeInterface {
	if len(path) == 0 {
		return []wire.PathAttributeInterface{wire.NewPathAttributeAsPath(nil)}
	}
	wide := wire.NewAs4PathParam(wire.BGP_ASPATH_ATTR_TYPE_SEQ, path)
	if c.capabilities.FourByteASN {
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
func noteDefaults(u *wire.BGPUpdate, peer netip.Addr, state *decide.SessionState) {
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
				state.Gateway4 = nextHop
			} else if !nextHop.Is4() && !nextHop.Is4In6() {
				state.Gateway6 = nextHop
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
