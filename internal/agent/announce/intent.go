// Package announce describes what a node asks of its announcers. An announcer makes
// the network send a prefix's traffic to this node; package bgp is one.
package announce

import (
	"time"

	"anyvip.dev/anyvip/internal/spec"
)

// Intent asks for a route to this node.
type Intent struct {
	// Advertisement selects the peers, and gives the route's attributes.
	Advertisement *spec.Advertisement
	// Rank is how far below normal the node ranks, by standby and preferredNodes.
	Rank int
	// Weight is the node's share of the traffic, or 0 for an equal share.
	Weight int
	Step   Step
	// Covered is true if the node serves the address, but a shorter prefix draws its traffic. It needs no route of its own.
	Covered bool
}

// EffectiveRank is the rank that the intent has at its step.
func (i Intent) EffectiveRank() int {
	if i.Step == LeastPreferred {
		return spec.LeastPreferred
	}
	return i.Rank
}

// Step is how far a route has been lowered on its way out.
type Step int

const (
	// Normal is a route that has not been lowered.
	Normal Step = iota
	// Lengthened is only a little worse than Normal. The switches above stop using
	// the route, while the node's own switch still prefers it to theirs.
	Lengthened
	// LeastPreferred draws traffic only if no other node has a route.
	LeastPreferred
)

// StepTime is long enough for a fabric to converge after one step of a Drain.
const StepTime = 500 * time.Millisecond

// Drain lowers a route in two steps: first Lengthened, then LeastPreferred. In one
// step, the node's switch would send traffic up while the spines still sent it down.
type Drain struct{ firstStepEnd time.Time }

// StartDrain begins a Drain whose first step lasts for the given time, which may be 0.
func StartDrain(now time.Time, firstStep time.Duration) Drain {
	return Drain{now.Add(firstStep)}
}

// Step returns the present step, and when the next begins. That time is zero at the last step.
func (d Drain) Step(now time.Time) (Step, time.Time) {
	if now.Before(d.firstStepEnd) {
		return Lengthened, d.firstStepEnd
	}
	return LeastPreferred, time.Time{}
}

// Converged returns when the fabric has had time to follow both steps.
func (d Drain) Converged() time.Time { return d.firstStepEnd.Add(StepTime) }
