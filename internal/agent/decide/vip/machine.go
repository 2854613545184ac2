// Package vip is the state machine of one VIP, or one set of routes, on one node. It is
// pure: time and observations come in, and what to hold and announce comes out.
package vip

import (
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce"
)

// Health is the joint verdict of a VIP's checks. Greater is worse.
type Health int

const (
	// Passing means that all checks pass.
	Passing Health = iota
	// Pending means that there is no verdict yet.
	Pending
	// Unready means that the backend answers, but says it is not ready or answers too late.
	Unready
	// Silent means that the backend does not answer.
	Silent
	// Refused means that nothing listens.
	Refused
)

const (
	// A backend that failed must pass for firstHoldDown before it returns, and for
	// twice as long after each further failure, until it has served for forgiveAfter.
	firstHoldDown = time.Second
	maxHoldDown   = 30 * time.Second
	forgiveAfter  = time.Minute

	// The address outlives the switches' receipt of a withdrawal while the fabric
	// converges: amply if the backend can still serve, briefly if it cannot.
	settleHealthy = 2 * time.Second
	settleSick    = 200 * time.Millisecond

	// maxOvertime bounds how long a drain may outlast its time. RFC 4271 lets a switch hold back a change of route for 30 s.
	maxOvertime = 35 * time.Second

	// firstStepUnready shortens the first step of a drain, since the backend may be failing requests.
	firstStepUnready = 150 * time.Millisecond
)

// Input is all that the next state depends on.
type Input struct {
	Health Health
	// Leave is true while the node is told not to serve the VIP.
	Leave bool
	// Unreliable is true if the node may be unable to serve, although its checks pass.
	Unreliable bool
	DrainTime  time.Duration
	// MayReturn is true if the node is told to leave for a while only, as by a drain.
	MayReturn bool
	Siblings  Siblings
	// StillDraws is true if the network is known to send the traffic here, however the route is lowered.
	StillDraws bool
	// Delivered is true if the switches have all that was sent since the last change of state.
	Delivered bool
	// Fabric is the latest finding since ProbesFabric became true.
	Fabric Fabric
	// Bootstrap makes the node a last resort even with no backend, for it serves other ports too.
	Bootstrap bool
}

// Machine is one VIP's state. Start with New.
//
// The state LastResort means that the node has cause to doubt that it can serve, and
// keeps a least preferred route so that it gets traffic only if no other node has one.
type Machine struct {
	State v1alpha1.VIPState
	// Step is how far the route is lowered, unless the state is Withdrawn.
	Step announce.Step
	// HoldsAddress is true while the address must be on the host.
	HoldsAddress bool
	// ProbesFabric is true while the caller must probe the VIP through the fabric.
	ProbesFabric bool

	proven       bool // The checks have passed at some time.
	inherited    bool // The previous agent left the address, and no verdict has come.
	entered      time.Time
	passingSince time.Time
	holdDown     time.Duration // How long the checks must pass before the next return.
	nextHoldDown time.Duration
	deadline     time.Time // The end of Draining, of LastResort, or of the address once Withdrawn.
	settle       time.Duration
	drain        announce.Drain
}

// New returns a withdrawn VIP. If holdsAddress, an earlier agent left the address,
// which stays until the checks decide. If proven, they are known to have passed before.
func New(holdsAddress, proven bool) *Machine {
	return &Machine{
		State:        v1alpha1.VIPWithdrawn,
		HoldsAddress: holdsAddress,
		inherited:    holdsAddress,
		proven:       proven,
		nextHoldDown: firstHoldDown,
	}
}

// Proven reports whether the checks have passed at some time.
func (m *Machine) Proven() bool { return m.proven }

// Idle reports whether nothing of the VIP is left on the host or in the fabric.
func (m *Machine) Idle() bool { return m.State == v1alpha1.VIPWithdrawn && !m.HoldsAddress }

// Advance moves to the state that the input calls for. It returns when to call it again
// if nothing else changes, or the zero time.
func (m *Machine) Advance(now time.Time, in Input) time.Time {
	if in.Health != Passing {
		m.passingSince = time.Time{}
	} else if m.passingSince.IsZero() {
		m.passingSince, m.proven = now, true
	}
	var returnAt time.Time
	if in.Health == Passing && !in.Leave {
		returnAt = m.passingSince.Add(m.holdDown)
	}
	serving := v1alpha1.VIPAnnounced
	if in.Unreliable {
		serving = v1alpha1.VIPLastResort
	}

	switch {
	case m.State != serving && !returnAt.IsZero() && !now.Before(returnAt):
		m.enter(now, serving)
		m.holdDown = 0
	case m.State == serving, m.State == v1alpha1.VIPAnnounced:
		m.advanceServing(now, in)
	case m.State == v1alpha1.VIPDraining:
		// A backend that is passing again waits out its hold-down here.
		if in.Health == Refused || returnAt.IsZero() && !now.Before(m.drainEnd(in)) {
			m.endDrain(now, in)
		}
	case m.State == v1alpha1.VIPLastResort:
		m.advanceLastResort(now, in)
	default:
		m.advanceWithdrawn(now, in)
	}
	m.ProbesFabric = m.Idle() && m.mayBeLastResort(in) && in.Siblings == NoSiblings

	var nextStep, wake time.Time
	m.Step = announce.Normal
	if m.State != v1alpha1.VIPAnnounced {
		m.Step, nextStep = m.drain.Step(now)
	}
	for _, t := range []time.Time{m.deadline, m.drainEnd(in), nextStep, returnAt} {
		if t.After(now) && (wake.IsZero() || t.Before(wake)) {
			wake = t
		}
	}
	return wake
}

// drainEnd is when a drain ends. If a sibling could have the traffic, the drain waits for a slow network to send it there.
func (m *Machine) drainEnd(in Input) time.Time {
	if m.State == v1alpha1.VIPDraining && in.StillDraws && in.Siblings == SiblingAnnounces {
		return m.deadline.Add(maxOvertime)
	}
	return m.deadline
}

func (m *Machine) advanceServing(now time.Time, in Input) {
	sick := in.Health > Pending
	if !sick && !in.Leave {
		return
	}
	if sick {
		if now.Sub(m.entered) >= forgiveAfter {
			m.nextHoldDown = firstHoldDown
		}
		m.holdDown = m.nextHoldDown
		m.nextHoldDown = min(2*m.nextHoldDown, maxHoldDown)
	}
	if in.Health == Refused || in.DrainTime == 0 {
		m.endDrain(now, in)
		return
	}
	m.enter(now, v1alpha1.VIPDraining)
	switch {
	case in.Unreliable: // The route is least preferred already.
	case !sick:
		m.drain = announce.StartDrain(now, announce.StepTime)
	case in.Health == Unready:
		m.drain = announce.StartDrain(now, firstStepUnready)
	}
	m.deadline = now.Add(in.DrainTime)
}

func (m *Machine) advanceWithdrawn(now time.Time, in Input) {
	if m.inherited {
		if in.Health == Pending && !in.Leave {
			return
		}
		m.withdraw(now, in)
	}
	switch {
	case m.needed(in):
		m.becomeLastResort(now, in)
	case !m.HoldsAddress:
	case in.MayReturn && in.Health <= Pending && in.Siblings == SiblingAnnounces:
		m.deadline = time.Time{} // The siblings pass it the packets of the connections that it still has.
	case m.deadline.IsZero():
		if in.Delivered {
			m.deadline = now.Add(m.settle)
		}
	case !now.Before(m.deadline):
		m.HoldsAddress = false
	}
}

func (m *Machine) enter(now time.Time, state v1alpha1.VIPState) {
	m.State, m.entered = state, now
	m.deadline, m.drain = time.Time{}, announce.Drain{}
	m.HoldsAddress, m.inherited = true, false
}

func (m *Machine) withdraw(now time.Time, in Input) {
	m.enter(now, v1alpha1.VIPWithdrawn)
	m.settle = settleSick
	if in.Leave && in.Health <= Pending {
		m.settle = settleHealthy
	}
}
