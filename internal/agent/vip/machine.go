// Package vip is the state machine of one VIP on one node. It is pure: time and
// observations come in, and what to hold and announce comes out.
package vip

import (
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Health is the joint verdict of a VIP's checks. Greater is worse.
type Health int

// The verdicts.
const (
	Passing Health = iota
	// Pending has no verdict yet.
	Pending
	// Unready answers, but says it is not ready or says so too late.
	Unready
	// Silent does not answer.
	Silent
	// Refused has nothing listening.
	Refused
)

// Fabric is what a look at the VIP through the fabric found.
type Fabric int

// The findings.
const (
	// Unknown has not looked yet.
	Unknown Fabric = iota
	// Served means another node is doing the job.
	Served
	// Unserved means that whoever has the VIP is not ready.
	Unserved
	// Unrouted means that nobody has it.
	Unrouted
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

	// Draining begins with a small step down: long enough for a fabric to converge
	// if there is no hurry, and briefly if the backend may be failing requests.
	easeHealthy = 500 * time.Millisecond
	easeUnready = 150 * time.Millisecond

	// Turns is how many nodes can step out one after another without overlapping.
	Turns = 4
	// A last resort steps out in its own turn of each lookPeriod. Sick nodes behind
	// one switch find only each other that way, so all step out at once each jointPeriod.
	lookPeriod  = 15 * time.Second
	jointPeriod = time.Minute
	// bootstrapLookPeriod is the pace of a bootstrap machine that has no API.
	bootstrapLookPeriod = 5 * time.Second
)

// Input is all that a step depends on.
type Input struct {
	Health Health
	// Leave is true while the node is told not to serve the VIP.
	Leave     bool
	DrainTime time.Duration
	// Turn, below Turns, should differ between nodes.
	Turn int
	// Delivered is true if the switches have all that was sent since the last change of state.
	Delivered bool
	// Fabric is the latest finding since Looking became true.
	Fabric Fabric
	// Bootstrap makes the node a last resort even with no backend, for it serves other ports too.
	Bootstrap bool
}

// Machine is one VIP's state. Start with New.
type Machine struct {
	State v1alpha1.VIPState
	// HoldsAddress is true while the address must be on the host.
	HoldsAddress bool
	// Easing is true at the start of Draining, while the route must be only a little worse than before.
	Easing bool
	// Looking is true while the caller must probe the VIP through the fabric.
	Looking bool
	// Patient is true if other nodes are likely to be covering for this look.
	Patient bool

	proven       bool // the checks have passed at some time
	inherited    bool // the address is a predecessor's, and no verdict has come
	entered      time.Time
	passingSince time.Time
	holdDown     time.Duration // how long the checks must pass before the next return
	nextHoldDown time.Duration
	deadline     time.Time // of Draining, of LastResort, or of the address once Withdrawn
	settle       time.Duration
	easeUntil    time.Time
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

// Idle reports whether nothing of the VIP is left on the host or in the fabric.
func (m *Machine) Idle() bool { return m.State == v1alpha1.VIPWithdrawn && !m.HoldsAddress }

// Step moves to the state that in calls for. It returns when to step again if
// nothing else changes, or the zero time.
func (m *Machine) Step(now time.Time, in Input) time.Time {
	if in.Health != Passing {
		m.passingSince = time.Time{}
	} else if m.passingSince.IsZero() {
		m.passingSince, m.proven = now, true
	}
	var back time.Time
	if in.Health == Passing && !in.Leave {
		back = m.passingSince.Add(m.holdDown)
	}

	switch {
	case m.State != v1alpha1.VIPAnnounced && !back.IsZero() && !now.Before(back):
		m.enter(now, v1alpha1.VIPAnnounced)
		m.holdDown = 0
	case m.State == v1alpha1.VIPAnnounced:
		m.stepAnnounced(now, in)
	case m.State == v1alpha1.VIPDraining:
		// A backend that is passing again waits out its hold-down here.
		if in.Health == Refused || back.IsZero() && !now.Before(m.deadline) {
			m.withdraw(now, in)
		}
	case m.State == v1alpha1.VIPLastResort:
		if !m.eligible(in) || !now.Before(m.deadline) {
			m.withdraw(now, in)
			m.Patient = now.Sub(now.Truncate(jointPeriod)) > time.Second
		}
	default:
		m.stepWithdrawn(now, in)
	}
	m.Easing = now.Before(m.easeUntil)
	m.Looking = m.Idle() && m.eligible(in)

	var wake time.Time
	for _, t := range []time.Time{m.deadline, m.easeUntil, back} {
		if t.After(now) && (wake.IsZero() || t.Before(wake)) {
			wake = t
		}
	}
	return wake
}

func (m *Machine) stepAnnounced(now time.Time, in Input) {
	sick := in.Health > Pending
	if !sick && !in.Leave {
		return
	}
	if sick {
		if now.Sub(m.entered) >= forgiveAfter {
			m.nextHoldDown = firstHoldDown
		}
		m.holdDown, m.nextHoldDown = m.nextHoldDown, min(2*m.nextHoldDown, maxHoldDown)
	}
	if in.Health == Refused || in.DrainTime == 0 {
		m.withdraw(now, in)
		return
	}
	m.enter(now, v1alpha1.VIPDraining)
	m.deadline = now.Add(in.DrainTime)
	if !sick {
		m.easeUntil = now.Add(easeHealthy)
	} else if in.Health == Unready {
		m.easeUntil = now.Add(easeUnready)
	}
	if !in.Leave {
		// After a shared fault every node ends here together. Taking turns leaves a path at all times.
		m.deadline = nextTurn(now.Add(in.DrainTime*3/4), in.DrainTime/2, in.Turn)
	}
}

func (m *Machine) stepWithdrawn(now time.Time, in Input) {
	if m.inherited {
		if in.Health == Pending && !in.Leave {
			return
		}
		m.withdraw(now, in)
	}
	switch {
	case m.Looking && m.eligible(in) && in.Fabric > Served:
		next := m.nextLook(now, in)
		m.enter(now, v1alpha1.VIPLastResort)
		m.deadline = next
	case !m.HoldsAddress:
	case m.deadline.IsZero():
		if in.Delivered {
			m.deadline = now.Add(m.settle)
		}
	case !now.Before(m.deadline):
		m.HoldsAddress = false
	}
}

// nextLook returns when a last resort steps out again.
func (m *Machine) nextLook(now time.Time, in Input) time.Time {
	if in.Bootstrap && in.Health > Unready {
		// Its own calls to the API hang until it lets go, and its other clients retry.
		return now.Add(bootstrapLookPeriod)
	}
	if in.Fabric == Unrouted {
		// Each look by the only survivor is an outage.
		return nextTurn(now.Add(jointPeriod/2), jointPeriod, 0)
	}
	own := nextTurn(now.Add(lookPeriod/2), lookPeriod, in.Turn)
	if joint := nextTurn(now, jointPeriod, 0); m.Patient && joint.Before(own) {
		return joint
	}
	return own
}

// eligible reports whether the node may serve as a last resort.
func (m *Machine) eligible(in Input) bool {
	return m.proven && !in.Leave && (in.Health == Passing || in.Health == Unready || in.Bootstrap && in.Health != Pending)
}

func (m *Machine) enter(now time.Time, state v1alpha1.VIPState) {
	m.State, m.entered, m.deadline, m.inherited, m.Patient = state, now, time.Time{}, false, false
	m.HoldsAddress, m.easeUntil = true, time.Time{}
}

func (m *Machine) withdraw(now time.Time, in Input) {
	m.enter(now, v1alpha1.VIPWithdrawn)
	m.settle = settleSick
	if in.Leave && in.Health <= Pending {
		m.settle = settleHealthy
	}
}

// nextTurn returns the first start of the given turn from t on. Periods are laid
// on the wall clock, which nodes share.
func nextTurn(t time.Time, period time.Duration, turn int) time.Time {
	if period <= 0 {
		return t
	}
	into := t.Sub(t.Truncate(period))
	return t.Add((period*time.Duration(turn)/Turns - into + period) % period)
}
