package plan

import (
	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/model"
)

// maxProbeRate keeps later advertisements from starving the checks of earlier ones.
const maxProbeRate = 5000

// exclusions says why each of advs is not for node, if it is not. Static addresses get their probes first.
func exclusions(advs []model.Advertisement, node Node) []Why {
	why, budget := make([]Why, len(advs)), probeBudget{running: map[model.Check]bool{}}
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
	running map[model.Check]bool
	rate    float64
}

// excludes says why adv is not for node, or else takes on its checks.
func (b *probeBudget) excludes(adv *model.Advertisement, node Node) Why {
	if !adv.Nodes.Matches(node.Labels) {
		return Because(v1alpha1.ReasonNotSelected, "the node's labels do not match the nodeSelector %q", adv.Nodes)
	} else if !b.admit(adv.Checks) {
		return Because(v1alpha1.ReasonTooManyProbes, "its checks would take the node past the limit of %d probes a second", maxProbeRate)
	}
	return Why{}
}

// admit takes on all of checks, or none.
func (b *probeBudget) admit(checks []model.Check) bool {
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
