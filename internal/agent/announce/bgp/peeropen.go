package bgp

import (
	"net/netip"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"anyvip.dev/anyvip/internal/agent/decide"
)

// peerOpen is what a peer's OPEN said.
type peerOpen struct {
	decide.Capabilities
	id       netip.Addr
	holdTime time.Duration
	restart  restartOffer
	// multiprotocol is true if the peer has named any family. Otherwise it has IPv4 alone.
	multiprotocol bool
}

// restartOffer is a peer's graceful restart capability (RFC 4724).
type restartOffer struct {
	time time.Duration
	// listed has the families whose routes should outlast the peer's restart.
	listed [families]bool
	// forwarded has those for which it kept forwarding through the restart that has just ended.
	forwarded [families]bool
}

const (
	bgpVersion = 4
	// extendedParameters, as the first parameter's type, means that lengths have two bytes (RFC 9072).
	extendedParameters = 255
)

// parseOpen ignores every parameter and capability that it has no use for, whatever is in it (RFC 5492).
func parseOpen(body []byte) (peerOpen, error) {
	refuse := func(subcode uint8, data []byte, format string, args ...any) (peerOpen, error) {
		return peerOpen{}, malformed(wire.BGP_ERROR_OPEN_MESSAGE_ERROR, subcode, data, format, args...)
	}
	in := fields{rest: body}
	if version := in.number(1); version != bgpVersion {
		return refuse(wire.BGP_ERROR_SUB_UNSUPPORTED_VERSION_NUMBER, []byte{0, bgpVersion}, "the peer speaks BGP version %d", version)
	}
	var o peerOpen
	twoByteASN := in.number(2)
	o.ASN = twoByteASN
	o.holdTime = time.Duration(in.number(2)) * time.Second
	o.id, _ = netip.AddrFromSlice(in.take(4)) // The header's check leaves room for it.
	wellFormed := o.readParameters(&in)
	o.IPv4 = o.IPv4 || !o.multiprotocol

	switch {
	case !wellFormed:
		return refuse(0, nil, "the lengths in the OPEN do not add up")
	case twoByteASN == 0 || o.ASN == 0:
		return refuse(wire.BGP_ERROR_SUB_BAD_PEER_AS, nil, "the peer claims AS 0")
	case o.holdTime > 0 && o.holdTime < 3*time.Second:
		return refuse(wire.BGP_ERROR_SUB_UNACCEPTABLE_HOLD_TIME, nil, "the peer's hold time of %v is below 3s", o.holdTime)
	case o.id.IsUnspecified():
		return refuse(wire.BGP_ERROR_SUB_BAD_BGP_IDENTIFIER, nil, "the peer's router ID is 0.0.0.0")
	}
	return o, nil
}

// readParameters reports whether the lengths of the optional parameters fit each other.
func (o *peerOpen) readParameters(in *fields) bool {
	lengthSize := 1
	if len(in.rest) >= 2 && in.rest[0] != 0 && in.rest[1] == extendedParameters {
		in.take(2)
		lengthSize = 2
	}
	parameters := in.block(lengthSize)
	for parameters.more() {
		kind := parameters.number(1)
		capabilities := parameters.block(lengthSize)
		for kind == wire.BGP_OPT_CAPABILITY && capabilities.more() {
			code := wire.BGPCapabilityCode(capabilities.number(1))
			o.readCapability(code, capabilities.block(1))
		}
		if capabilities.short {
			return false
		}
	}
	return !in.short && !in.more() && !parameters.short
}

func (o *peerOpen) readCapability(code wire.BGPCapabilityCode, value fields) {
	size := len(value.rest)
	switch {
	case code == wire.BGP_CAP_MULTIPROTOCOL && size == 4:
		afi := value.number(2)
		value.take(1) // reserved
		family := familyOf(afi, value.number(1))
		o.multiprotocol = true
		o.IPv4 = o.IPv4 || family == ipv4
		o.IPv6 = o.IPv6 || family == ipv6
	case code == wire.BGP_CAP_FOUR_OCTET_AS_NUMBER && size == 4:
		o.FourByteASN, o.ASN = true, value.number(4)
	case code == wire.BGP_CAP_GRACEFUL_RESTART && size >= 2:
		const timeBits, forwardingBit = 0x0fff, 0x80
		o.GracefulRestart = true
		o.restart = restartOffer{time: time.Duration(value.number(2)&timeBits) * time.Second}
		for len(value.rest) >= 4 {
			family := value.family()
			o.restart.listed[family] = true
			o.restart.forwarded[family] = value.number(1)&forwardingBit != 0
		}
	case code == wire.BGP_CAP_EXTENDED_NEXTHOP:
		for len(value.rest) >= 6 {
			afi, safi, nextHopAFI := value.number(2), value.number(2), value.number(2)
			o.ExtendedNextHop = o.ExtendedNextHop || familyOf(afi, safi) == ipv4 && nextHopAFI == wire.AFI_IP6
		}
	}
}
