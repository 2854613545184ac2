package bgp

import (
	"cmp"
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

// offer is what varies in our OPEN from one attempt to the next.
type offer struct {
	// restarting tells the peer that the session may be resuming a predecessor's.
	restarting bool
	// bare leaves out all capabilities, for a peer that has refused them as such (RFC 5492, 3).
	bare bool
}

// open establishes a session.
func (s *session) open(p decide.Session, o offer) (*conn, error) {
	tcp, err := s.connect(p)
	if err != nil {
		return nil, err
	}
	c := newConn(tcp, p)
	defer context.AfterFunc(s.ctx, func() { tcp.Close() })()
	if err := c.handshake(p, cmp.Or(p.Peer.RouterID, routerID(c.local, s.Node)), o); err != nil {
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

// handshake goes through the states OpenSent and OpenConfirm.
func (c *conn) handshake(p decide.Session, id netip.Addr, o offer) error {
	ours, err := openMessage(p, id, o)
	if err == nil {
		err = c.send(ours)
	}
	if err != nil {
		return err
	}
	m, err := c.read()
	if err != nil {
		return err
	}
	if m.kind != wire.BGP_MSG_OPEN {
		return outOfOrder(inOpenSent, m)
	}
	theirs, err := parseOpen(m.body)
	if err != nil {
		return err
	}
	if why := wrongASN(theirs.ASN, p); !why.OK() {
		return &fault{Why: why, notify: notification{code: wire.BGP_ERROR_OPEN_MESSAGE_ERROR, subcode: wire.BGP_ERROR_SUB_BAD_PEER_AS}}
	}
	if c.ibgp && theirs.id == id {
		return malformed(wire.BGP_ERROR_OPEN_MESSAGE_ERROR, wire.BGP_ERROR_SUB_BAD_BGP_IDENTIFIER, nil, "the peer has this node's router ID, %v", id)
	}
	c.agree(p, theirs, o)

	// A peer that rejects our OPEN says so next, and that is the error to report.
	sendErr := c.send(wire.NewBGPKeepAliveMessage())
	m, err = c.read()
	if err != nil {
		return err
	}
	if m.kind != wire.BGP_MSG_KEEPALIVE {
		return outOfOrder(inOpenConfirm, m)
	}
	if theirs.holdTime == 0 {
		c.holdTime, c.keepaliveLimit = 0, 0
	}
	return sendErr
}

// agree keeps what both OPENs allow. A hold time of 0 applies only once the session is established.
func (c *conn) agree(p decide.Session, theirs peerOpen, o offer) {
	c.capabilities = theirs.Capabilities
	if o.bare {
		c.capabilities = decide.Capabilities{ASN: theirs.ASN, IPv4: true}
	}
	c.capabilities.GracefulRestart = c.capabilities.GracefulRestart && p.Peer.GracefulRestartTime > 0
	if c.capabilities.GracefulRestart {
		c.peerRestart = theirs.restart
	}
	c.keepaliveLimit = math.MaxInt64
	if theirs.holdTime > 0 && theirs.holdTime < c.holdTime {
		c.holdTime, c.keepaliveLimit = theirs.holdTime, theirs.holdTime/3
	}
}

// keepaliveTime is the time between KEEPALIVEs, given the one that is configured.
func (c *conn) keepaliveTime(configured time.Duration) time.Duration {
	if c.keepaliveLimit == 0 {
		return math.MaxInt64
	}
	return min(configured, c.keepaliveLimit)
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
func openMessage(p decide.Session, id netip.Addr, o offer) (*wire.BGPMessage, error) {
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
		caps = append(caps, wire.NewCapGracefulRestart(o.restarting, false, uint16(t/time.Second), []*wire.CapGracefulRestartTuple{
			wire.NewCapGracefulRestartTuple(wire.RF_IPv4_UC, true),
			wire.NewCapGracefulRestartTuple(wire.RF_IPv6_UC, true),
		}))
	}
	var parameters []wire.OptionParameterInterface
	if !o.bare {
		parameters = append(parameters, wire.NewOptionParameterCapability(caps))
	}
	return wire.NewBGPOpenMessage(twoByte(p.Peer.LocalASN), uint16(p.Peer.HoldTime/time.Second), id, parameters)
}

func twoByte(asn uint32) uint16 {
	if asn > math.MaxUint16 {
		return wire.AS_TRANS
	}
	return uint16(asn)
}
