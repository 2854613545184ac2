package bgp

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"math"
	"net/netip"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
)

// open dials a peer and establishes a session. If restarting, it tells the peer
// that it may be resuming a predecessor's.
func open(ctx context.Context, p decide.Session, o Options, restarting bool) (*conn, error) {
	// A switch takes a second connection from one address for a restart, and drops the first.
	if rival := o.Rival(p.Local, netip.AddrPortFrom(p.Remote, p.Peer.Port)); rival != "" {
		return nil, &fault{Why: reason.Because(reason.SessionClash,
			"%s already has a session with %v from this address: pick a second address with sourceSubnet, or peer with that speaker", rival, p.Remote)}
	}
	c, err := dial(ctx, p)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { c.tcp.Close() })()
	if err := c.handshake(p, routerID(c.local, o.Node), restarting); err != nil {
		c.close(err)
		return nil, err
	}
	return c, nil
}

// routerID is the session's own IPv4 address or, failing that, a stable hash
// in a range that every switch accepts.
func routerID(local netip.Addr, node string) netip.Addr {
	if local.Is4() && !local.IsLoopback() {
		return local
	}
	var id [4]byte
	binary.BigEndian.PutUint32(id[:], crc32.ChecksumIEEE(append(local.AsSlice(), node...)))
	id[0] = 1 + id[0]%126
	return netip.AddrFrom4(id)
}

func (c *conn) handshake(p decide.Session, id netip.Addr, restarting bool) error {
	c.localASN, c.ibgp = p.Peer.LocalASN, p.Peer.IBGP()
	ours, err := openMessage(p, id, restarting)
	if err == nil {
		err = c.send(ours)
	}
	if err != nil {
		return err
	}
	m, err := c.read(c.holdTime)
	if err != nil {
		return err
	}
	theirs, ok := m.(*wire.BGPOpen)
	if !ok {
		return errOutOfOrder
	}
	asn, err := wire.ValidateOpenMsg(theirs, 0, p.Peer.LocalASN, id)
	if err != nil {
		return err
	}
	if why := wrongASN(asn, p); !why.OK() {
		return &fault{why, wire.BGP_ERROR_OPEN_MESSAGE_ERROR, wire.BGP_ERROR_SUB_BAD_PEER_AS}
	}
	c.capabilities = readCapabilities(theirs, asn)
	c.capabilities.GracefulRestart = c.capabilities.GracefulRestart && p.Peer.GracefulRestartTime > 0

	// A peer that rejects our OPEN says so next, and that is the error to report.
	sendErr := c.send(wire.NewBGPKeepAliveMessage())
	m, err = c.read(c.holdTime)
	if err != nil {
		return err
	}
	if _, ok := m.(*wire.BGPKeepAlive); !ok {
		return errOutOfOrder
	}
	c.keepaliveTime = p.Peer.KeepaliveTime
	if theirs := time.Duration(theirs.HoldTime) * time.Second; theirs == 0 {
		c.holdTime, c.keepaliveTime = 0, math.MaxInt64
	} else if theirs < c.holdTime {
		c.holdTime, c.keepaliveTime = theirs, min(c.keepaliveTime, theirs/3)
	}
	return sendErr
}

func wrongASN(asn uint32, p decide.Session) reason.Why {
	switch want := p.Peer.PeerASN; {
	case want == 0 && asn == p.Peer.LocalASN:
		return reason.Because(reason.WrongPeerASN, "the peer is in our own AS %d: for iBGP, set peerASN to it", asn)
	case want != 0 && asn != want:
		return reason.Because(reason.WrongPeerASN, "the peer is in AS %d, but peerASN is %d", asn, want)
	}
	return reason.Why{}
}

// openMessage always offers both families, so that a VIP of a new family needs no reset.
func openMessage(p decide.Session, id netip.Addr, restarting bool) (*wire.BGPMessage, error) {
	caps := []wire.ParameterCapabilityInterface{
		wire.NewCapMultiProtocol(wire.RF_IPv4_UC),
		wire.NewCapMultiProtocol(wire.RF_IPv6_UC),
		wire.NewCapRouteRefresh(),
		wire.NewCapFourOctetASNumber(p.Peer.LocalASN),
	}
	if p.Remote.Is6() {
		caps = append(caps, wire.NewCapExtendedNexthop([]*wire.CapExtendedNexthopTuple{
			wire.NewCapExtendedNexthopTuple(wire.RF_IPv4_UC, wire.AFI_IP6),
		}))
	}
	if t := p.Peer.GracefulRestartTime; t > 0 {
		// Without RFC 8538's notification bit, so that any NOTIFICATION removes our routes at once.
		caps = append(caps, wire.NewCapGracefulRestart(restarting, false, uint16(t/time.Second), []*wire.CapGracefulRestartTuple{
			wire.NewCapGracefulRestartTuple(wire.RF_IPv4_UC, true),
			wire.NewCapGracefulRestartTuple(wire.RF_IPv6_UC, true),
		}))
	}
	return wire.NewBGPOpenMessage(twoByte(p.Peer.LocalASN), uint16(p.Peer.HoldTime/time.Second), id,
		[]wire.OptionParameterInterface{wire.NewOptionParameterCapability(caps)})
}

func twoByte(asn uint32) uint16 {
	if asn > math.MaxUint16 {
		return wire.AS_TRANS
	}
	return uint16(asn)
}

func readCapabilities(m *wire.BGPOpen, asn uint32) decide.Capabilities {
	o := decide.Capabilities{ASN: asn}
	multiprotocol := false
	for _, param := range m.OptParams {
		caps, ok := param.(*wire.OptionParameterCapability)
		if !ok {
			continue
		}
		for _, c := range caps.Capability {
			switch c := c.(type) {
			case *wire.CapMultiProtocol:
				multiprotocol = true
				o.IPv4 = o.IPv4 || c.CapValue == wire.RF_IPv4_UC
				o.IPv6 = o.IPv6 || c.CapValue == wire.RF_IPv6_UC
			case *wire.CapFourOctetASNumber:
				o.FourByteASN = true
			case *wire.CapGracefulRestart:
				o.GracefulRestart = true
			case *wire.CapExtendedNexthop:
				for _, t := range c.Tuples {
					o.ExtendedNextHop = o.ExtendedNextHop ||
						*t == wire.CapExtendedNexthopTuple{NLRIAFI: wire.AFI_IP, NLRISAFI: wire.SAFI_UNICAST, NexthopAFI: wire.AFI_IP6}
				}
			}
		}
	}
	o.IPv4 = o.IPv4 || !multiprotocol
	return o
}
