package bgp

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
)

// fault is why a session ends, with the NOTIFICATION to send if code is not 0.
type fault struct {
	reason.Why
	code, subcode uint8
}

func (f *fault) Error() string { return f.Message }

var (
	errHandOver     = &fault{}
	errShutdown     = &fault{code: wire.BGP_ERROR_CEASE, subcode: wire.BGP_ERROR_SUB_ADMINISTRATIVE_SHUTDOWN}
	errRemoved      = &fault{code: wire.BGP_ERROR_CEASE, subcode: wire.BGP_ERROR_SUB_PEER_DECONFIGURED}
	errReconfigured = &fault{
		reason.Because(reason.Connecting, "connecting with changed settings"),
		wire.BGP_ERROR_CEASE, wire.BGP_ERROR_SUB_OTHER_CONFIGURATION_CHANGE,
	}
	errBFDDown = &fault{
		reason.Because(reason.BFDDown, "BFD lost the peer"),
		wire.BGP_ERROR_CEASE, wire.BGP_ERROR_SUB_BFD_DOWN,
	}
	errOutOfOrder = &fault{
		reason.Because(reason.ProtocolError, "the peer sent a message out of order"),
		wire.BGP_ERROR_FSM_ERROR, 0,
	}
)

func asFault(err error) *fault {
	if f, ok := errors.AsType[*fault](err); ok {
		return f
	}
	if m, ok := errors.AsType[*wire.MessageError](err); ok {
		return &fault{reason.Because(reason.ProtocolError, "bad message: %.200s", m.Message), m.TypeCode, m.SubTypeCode}
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return &fault{Why: reason.Because(reason.PeerClosed,
			"the peer closed the connection: unless it is restarting, it has no neighbour or listen range for this node")}
	}
	return &fault{Why: reason.Because(reason.PeerUnreachable, "%v", withoutPorts(err))}
}

// withoutPorts keeps a message the same from one attempt to the next.
func withoutPorts(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	if sys, ok := errors.AsType[*os.SyscallError](err); ok {
		err = sys.Err
	}
	return err
}

func dialFault(err error, p decide.Session) error {
	netErr, ok := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return &fault{Why: reason.Because(reason.PeerRefused, "connection refused: nothing speaks BGP on port %d of %v", p.Peer.Port, p.Remote)}
	case !ok || !netErr.Timeout():
		return err
	case p.Password != "":
		// A wrong signature gets no reply at all.
		return &fault{Why: reason.Because(reason.PeerUnreachable, "no answer from %v: it is down or filtered, or its password differs", p.Remote)}
	}
	return &fault{Why: reason.Because(reason.PeerUnreachable, "no answer from %v: it is down or filtered, or it wants a password", p.Remote)}
}

// notificationFault explains a NOTIFICATION that the peer sent.
func notificationFault(n *wire.BGPNotification, localASN uint32) error {
	switch [2]uint8{n.ErrorCode, n.ErrorSubcode} {
	case [2]uint8{wire.BGP_ERROR_OPEN_MESSAGE_ERROR, wire.BGP_ERROR_SUB_BAD_PEER_AS}:
		return &fault{Why: reason.Because(reason.WrongLocalASN, "the peer expects another AS than localASN %d", localASN)}
	case [2]uint8{wire.BGP_ERROR_CEASE, wire.BGP_ERROR_SUB_BFD_DOWN}:
		return &fault{Why: reason.Because(reason.BFDDown, "the peer's BFD lost this node")}
	case [2]uint8{wire.BGP_ERROR_HOLD_TIMER_EXPIRED, 0}:
		return &fault{Why: reason.Because(reason.HoldTimeExpired, "the peer heard nothing from this node for the hold time")}
	}
	return &fault{Why: reason.Because(reason.PeerRejected, "the peer ended the session: %v", wire.NewNotificationErrorCode(n.ErrorCode, n.ErrorSubcode))}
}
