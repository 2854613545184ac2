package bgp

import (
	"cmp"
	"slices"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"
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
	if p.med.Set {
		attrs = append(attrs, wire.NewPathAttributeMultiExitDisc(p.med.Value))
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
		// Only the transitive form reaches the spine, and some switches read only the other. RFC 10005 allows one of each.
		attrs = append(attrs, wire.NewPathAttributeExtendedCommunities([]wire.ExtendedCommunityInterface{
			&wire.LinkBandwidthExtended{AS: twoByte(c.localASN), Bandwidth: p.bandwidth, IsTransitive: true},
			&wire.LinkBandwidthExtended{AS: twoByte(c.localASN), Bandwidth: p.bandwidth},
		}))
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
