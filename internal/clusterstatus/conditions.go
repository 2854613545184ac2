package clusterstatus

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// Condition is a verdict on an object.
type Condition struct {
	Status  metav1.ConditionStatus `json:"status"`
	Reason  v1alpha1.Reason        `json:"reason"`
	Message string                 `json:"message"`
}

const notApplied = "the agent has not applied this version yet"

func judgePeer(o *Object) {
	up := 0
	for _, e := range o.Entries {
		if e.Up() {
			up++
		}
	}
	o.Summary = fmt.Sprintf("%d/%d sessions", up, len(o.Entries))
	o.judge(o.Entries, [][]Entry{o.Entries}, reason.Established,
		"no selected node is on a link with this peer; check its address and nodeSelector, or set multihop")
}

func judgeAdvertisement(o *Object) {
	var selected []Entry
	announcing := map[string]bool{}
	byAddress := map[string][]Entry{}
	var addresses []string
	// Nodes that are excluded from load balancers count only if there are no others.
	others := slices.ContainsFunc(o.Entries, func(e Entry) bool {
		return e.Reason != reason.NotSelected && e.Reason != reason.NodeExcluded
	})
	for _, e := range o.Entries {
		if e.Address != "" && !slices.Contains(addresses, e.Address) {
			addresses = append(addresses, e.Address)
		}
		if e.Reason == reason.NotSelected || e.Reason == reason.Removed || others && e.Reason == reason.NodeExcluded {
			continue
		}
		selected = append(selected, e)
		all, seen := announcing[e.Node]
		announcing[e.Node] = e.Up() && (all || !seen)
		byAddress[e.Address] = append(byAddress[e.Address], e)
	}
	if o.FromFile {
		o.Addresses = addresses
	}
	up := 0
	for _, all := range announcing {
		if all {
			up++
		}
	}
	o.Summary = fmt.Sprintf("%d/%d nodes announcing", up, len(announcing))
	var needs [][]Entry
	for _, a := range addresses {
		if entries := byAddress[a]; entries != nil {
			needs = append(needs, entries)
		}
	}
	if needs == nil {
		needs = [][]Entry{selected}
	}
	o.judge(selected, needs, reason.Announced, "the nodeSelector matches no node")
}

// judge sets the conditions. The object is ready if each of needs has an entry
// that works, and degraded if any of all does not.
func (o *Object) judge(all []Entry, needs [][]Entry, good v1alpha1.Reason, whyEmpty string) {
	o.Ready = Condition{metav1.ConditionTrue, good, o.Summary}
	o.Degraded = Condition{metav1.ConditionFalse, good, o.Summary}
	if faults := faults(all); len(faults) > 0 {
		o.Degraded = explain(metav1.ConditionTrue, faults)
	}
	switch {
	case len(o.Refusals) > 0:
		o.Ready = explain(metav1.ConditionFalse, o.Refusals)
		o.Degraded = explain(metav1.ConditionTrue, o.Refusals)
	case len(all) == 0:
		o.Ready = Condition{metav1.ConditionFalse, reason.NoNodes, whyEmpty}
		o.Degraded = Condition{metav1.ConditionFalse, reason.NoNodes, whyEmpty}
	default:
		for _, entries := range needs {
			if slices.ContainsFunc(entries, func(e Entry) bool { return e.Up() && !e.Outdated }) {
				continue
			}
			o.Ready = explain(metav1.ConditionFalse, faults(entries))
			if reason.Lookup(o.Ready.Reason).Class != reason.Transient {
				return
			}
			o.Ready.Status = metav1.ConditionUnknown
		}
	}
}

// faults returns the entries that do not work as the current version asks.
func faults(entries []Entry) []Entry {
	var out []Entry
	for _, e := range entries {
		if e.Outdated {
			e.Reason, e.Message = reason.Progressing, notApplied
		}
		if !e.Up() || e.Reason != "" {
			out = append(out, e)
		}
	}
	return out
}
