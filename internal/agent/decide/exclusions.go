package decide

import (
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// maxProbeRate keeps later advertisements from starving the checks of earlier ones.
const maxProbeRate = 5000

// exclusions says why each of advs is not for node, if it is not. Static addresses get their probes first.
func exclusions(advs []spec.Advertisement, node Node) []reason.Why {
	why, budget := make([]reason.Why, len(advs)), probeBudget{running: map[spec.Check]bool{}}
	for _, static := range []bool{true, false} {
		for i := range advs {
			if static == (len(advs[i].Addresses) > 0) {
				why[i] = budget.excludes(&advs[i], node)
			}
		}
	}
	return why
}

type probeBudget struct {
	running map[spec.Check]bool
	rate    float64
}

// excludes says why adv is not for node, or else takes on its checks.
func (b *probeBudget) excludes(adv *spec.Advertisement, node Node) reason.Why {
	if !adv.Nodes.Matches(node.Labels) {
		return reason.Because(reason.NotSelected, "the node's labels do not match the nodeSelector %q", adv.Nodes)
	}
	if !b.admit(adv.Checks) {
		return reason.Because(reason.TooManyProbes, "its checks would take the node past the limit of %d probes a second", maxProbeRate)
	}
	return reason.Why{}
}

// admit takes on all of checks, or none.
func (b *probeBudget) admit(checks []spec.Check) bool {
	rate := b.rate
	for _, c := range checks {
		if !b.running[c] {
			rate += 1 / c.Interval.Seconds()
		}
	}
	if rate > maxProbeRate {
		return false
	}
	for _, c := range checks {
		b.running[c] = true
	}
	b.rate = rate
	return true
}
