package decide

import (
	"net/netip"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// Inputs is all that a decision depends on, besides the earlier decisions.
type Inputs struct {
	Now   time.Time
	Phase Phase
	// Config and Host are new pointers whenever they change.
	Config *Config
	Host   *Host
	// LocalDrain is the reason given to "anyvip drain --state-dir".
	LocalDrain string
	// Missing has the addresses that the kernel has refused, and why.
	Missing map[netip.Addr]error

	Health    Health
	Announced Announced
	Services  ServiceNews
	// Siblings is a new pointer whenever it changes.
	Siblings *Siblings
	Rules    Rules
	Reach    ReachFindings
	// Listeners asks the kernel, and changes nothing. It may be nil.
	Listeners func() Listeners
}

// Phase is how far the agent is from ending its work.
type Phase int

const (
	// Running is the normal phase.
	Running Phase = iota
	// HandingOver leaves the addresses and routes to another agent.
	HandingOver
	// Stopping drains the node.
	Stopping
	// Stopped follows Stopping, once the sessions are closed.
	Stopped
)

// Config is the configuration in force: the files with the API's objects laid over them.
type Config struct {
	spec.Config
	// PeerObjects are the Peers as they were written, in the same order.
	PeerObjects []v1alpha1.BGPPeer
	// PeerOrigins and AdvertisementOrigins say where each object came from, by name.
	PeerOrigins, AdvertisementOrigins map[string]v1alpha1.Origin
	// FilesAlone is what the node would have without the API's objects. It is nil if either side has none.
	FilesAlone *spec.Config
	Node       Node
	Siblings   SiblingConfig
	// Complete is false while the API may have objects that the agent has never seen.
	Complete bool
}

// Health is what the probes have found.
type Health struct {
	Checks map[spec.Check]CheckResult
	Fabric map[netip.Addr]vip.Fabric
}

// CheckResult is the verdict of a check, with its cause.
type CheckResult struct {
	Health vip.Health
	reason.Why
	// InDoubt is true if a check that still passes has just failed or is much slower than usual.
	InDoubt bool
}

// NoResult is the result of a check whose first probe has not ended.
var NoResult = CheckResult{Health: vip.Pending, Why: reason.Because(reason.CheckPending, "no answer yet")}

// Of returns the result of a check.
func (h Health) Of(check spec.Check) CheckResult {
	if result, ok := h.Checks[check]; ok {
		return result
	}
	return NoResult
}

// worst returns the worst result among checks.
func (h Health) worst(checks []spec.Check) CheckResult {
	var worst CheckResult
	for _, check := range checks {
		result := h.Of(check)
		worst.InDoubt = worst.InDoubt || result.InDoubt
		if result.Health > worst.Health {
			worst.Health, worst.Reason = result.Health, result.Reason
			worst.Message = check.Target() + ": " + result.Message
		}
	}
	return worst
}

// Announced is what the announcers have achieved.
type Announced struct {
	Sessions map[SessionID]SessionState
	// Delivered is the latest Revision that every established peer has received.
	Delivered uint64
	// Claims lacks an address of which nothing is known yet.
	Claims map[netip.Addr]ClaimState
}

// Of returns the state of a session, or why it is not open.
func (a Announced) Of(s Session) SessionState {
	if !s.Blocked.OK() {
		return SessionState{Why: s.Blocked, BFD: v1alpha1.BFDDown}
	}
	if state, ok := a.Sessions[s.ID()]; ok {
		return state
	}
	return Connecting
}
