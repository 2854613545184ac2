package bgp

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"unicode/utf8"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
)

// notification is the content of a NOTIFICATION. The code 0 stands for none.
type notification struct {
	code, subcode uint8
	data          []byte
}

func (n notification) is(code, subcode uint8) bool { return n.code == code && n.subcode == subcode }

func cease(subcode uint8) notification {
	return notification{code: wire.BGP_ERROR_CEASE, subcode: subcode}
}

// fault is why a session ends.
type fault struct {
	reason.Why
	// notify is for the peer, and received came from it.
	notify, received notification
}

func (f *fault) Error() string { return f.Message }

// because returns a fault of which the peer is told nothing.
func because(r v1alpha1.Reason, format string, args ...any) *fault {
	return &fault{Why: reason.Because(r, format, args...)}
}

var (
	errHandOver     = &fault{}
	errShutdown     = &fault{notify: cease(wire.BGP_ERROR_SUB_ADMINISTRATIVE_SHUTDOWN)}
	errRemoved      = &fault{notify: cease(wire.BGP_ERROR_SUB_PEER_DECONFIGURED)}
	errCollision    = &fault{notify: cease(wire.BGP_ERROR_SUB_CONNECTION_COLLISION_RESOLUTION)}
	errRedialled    = because(reason.PeerClosed, "the peer has restarted, and dialled again")
	errReconfigured = &fault{
		Why:    reason.Because(reason.Connecting, "connecting with changed settings"),
		notify: cease(wire.BGP_ERROR_SUB_OTHER_CONFIGURATION_CHANGE),
	}
	errBFDDown = &fault{Why: reason.Because(reason.BFDDown, "BFD lost the peer"), notify: cease(wire.BGP_ERROR_SUB_BFD_DOWN)}
)

// The states in which a message can be out of order, numbered as the subcodes of RFC 6608.
const (
	inOpenSent = 1 + iota
	inOpenConfirm
	inEstablished
)

func outOfOrder(state uint8, m message) *fault {
	return malformed(wire.BGP_ERROR_FSM_ERROR, state, []byte{m.kind}, "type %d came out of order", m.kind)
}

func asFault(err error) *fault {
	if f, ok := errors.AsType[*fault](err); ok {
		return f
	}
	if m, ok := errors.AsType[*wire.MessageError](err); ok {
		return malformed(m.TypeCode, m.SubTypeCode, m.Data, "%.200s", m.Message)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return because(reason.PeerClosed,
			"the peer closed the connection: unless it is restarting, it has no neighbour or listen range for this node")
	}
	return because(reason.PeerUnreachable, "%v", withoutPorts(err))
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
		return because(reason.PeerRefused, "connection refused: nothing speaks BGP on port %d of %v", p.Peer.Port, p.Remote)
	case !ok || !netErr.Timeout():
		return err
	case p.Password != "":
		// A wrong signature gets no reply at all.
		return because(reason.PeerUnreachable, "no answer from %v: it is down or filtered, or its password differs", p.Remote)
	}
	return because(reason.PeerUnreachable, "no answer from %v: it is down or filtered, or it wants a password", p.Remote)
}

// notificationFault explains a NOTIFICATION that the peer sent.
func notificationFault(n notification, localASN uint32) *fault {
	var f *fault
	switch {
	case n.is(wire.BGP_ERROR_OPEN_MESSAGE_ERROR, wire.BGP_ERROR_SUB_BAD_PEER_AS):
		f = because(reason.WrongLocalASN, "the peer expects another AS than localASN %d", localASN)
	case n.is(wire.BGP_ERROR_CEASE, wire.BGP_ERROR_SUB_BFD_DOWN):
		f = because(reason.BFDDown, "the peer's BFD lost this node")
	case n.code == wire.BGP_ERROR_HOLD_TIMER_EXPIRED:
		f = because(reason.HoldTimeExpired, "the peer heard nothing from this node for the hold time")
	default:
		f = because(reason.PeerRejected, "the peer ended the session: %v", wire.NewNotificationErrorCode(n.code, n.subcode))
	}
	if text := n.shutdownMessage(); text != "" {
		f.Message += fmt.Sprintf(", saying %q", text) // The quoting keeps control characters out of logs and terminals.
	}
	f.received = n
	return f
}

// shutdownMessage returns the text that the peer's administrator gave, if it is valid (RFC 9003).
func (n notification) shutdownMessage() string {
	byAdministrator := n.is(wire.BGP_ERROR_CEASE, wire.BGP_ERROR_SUB_ADMINISTRATIVE_SHUTDOWN) ||
		n.is(wire.BGP_ERROR_CEASE, wire.BGP_ERROR_SUB_ADMINISTRATIVE_RESET)
	data := fields{rest: n.data}
	text := data.block(1).rest
	if !byAdministrator || !utf8.Valid(text) {
		return ""
	}
	return string(text)
}

// withGatewayAdvice adds a common cause to the fault of a session with a default gateway.
func withGatewayAdvice(why reason.Why, p decide.Session) reason.Why {
	unanswered := why.Reason == reason.PeerUnreachable || why.Reason == reason.PeerRefused || why.Reason == reason.PeerClosed
	if p.Peer.DefaultGateway && unanswered {
		why.Message += "; if switches share this gateway address, as with MLAG or VRRP, give each one's own address in a BGPPeer"
	}
	return why
}
