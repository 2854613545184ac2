package bgp

import (
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"anyvip.dev/anyvip/internal/reason"
)

const (
	firstRetry = 25 * time.Millisecond
	lastRetry  = time.Second
	// The pauses after a peer has said that it does not want the session (RFC 4486, 4).
	firstDampedRetry = 2 * time.Second
	lastDampedRetry  = 16 * time.Second
)

// retries spaces a session's attempts. The zero value is ready for the first failure.
type retries struct {
	pause time.Duration
	// cease is the NOTIFICATION by which the peer has turned the session away, if it has.
	cease *fault
}

// failed takes what ended an attempt, and how long the session was established. It returns
// the pause before the next attempt, and the reason to show meanwhile.
func (r *retries) failed(f *fault, lasted time.Duration) (time.Duration, reason.Why) {
	if lasted > lastDampedRetry || lasted > lastRetry && r.cease == nil {
		*r = retries{}
	}
	switch {
	case f.received.turnsAway():
		// A switch that is shut down says why once, and then only that it rejects the connection.
		if r.cease == nil || lasted > 0 || !f.received.is(wire.BGP_ERROR_CEASE, wire.BGP_ERROR_SUB_CONNECTION_REJECTED) {
			r.cease = f
		}
	case f.Reason != reason.PeerClosed || lasted > 0:
		// The peer no longer turns the session away. It may be rebooting, and wants the routes when it is back.
		r.cease = nil
	}
	if r.cease != nil {
		r.pause = min(max(2*r.pause, firstDampedRetry), lastDampedRetry)
		return r.pause, r.cease.Why
	}
	r.pause = min(max(2*r.pause, firstRetry), lastRetry)
	return r.pause, f.Why
}

// turnsAway reports whether a NOTIFICATION is a Cease that a prompt new attempt would only meet again.
func (n notification) turnsAway() bool {
	switch n.subcode {
	case wire.BGP_ERROR_SUB_ADMINISTRATIVE_RESET, wire.BGP_ERROR_SUB_OTHER_CONFIGURATION_CHANGE,
		wire.BGP_ERROR_SUB_CONNECTION_COLLISION_RESOLUTION, wire.BGP_ERROR_SUB_BFD_DOWN:
		return false
	}
	return n.code == wire.BGP_ERROR_CEASE
}
