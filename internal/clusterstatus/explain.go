package clusterstatus

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// Messages stay short, however many nodes there are. An Event takes 1,024 bytes.
const (
	maxNames   = 5
	maxGroups  = 3
	maxMessage = 1000
)

// Group is the nodes that are in one state for one reason.
type Group struct {
	// Entry is the first of them.
	Entry
	Nodes []string
}

// GroupByReason groups entries that are in order of node. The largest group is first.
func GroupByReason(entries []Entry) []Group {
	var groups []Group
	for _, e := range entries {
		i := slices.IndexFunc(groups, func(g Group) bool { return g.State == e.State && g.Reason == e.Reason })
		if i < 0 {
			groups = append(groups, Group{e, []string{e.Node}})
		} else if g := &groups[i]; g.Nodes[len(g.Nodes)-1] != e.Node {
			g.Nodes = append(g.Nodes, e.Node)
		}
	}
	slices.SortStableFunc(groups, func(a, b Group) int { return len(b.Nodes) - len(a.Nodes) })
	return groups
}

// Names lists the first few nodes, and counts the rest.
func (g Group) Names() string {
	if len(g.Nodes) <= maxNames {
		return strings.Join(g.Nodes, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(g.Nodes[:maxNames], ", "), len(g.Nodes)-maxNames)
}

func (g Group) reason() v1alpha1.Reason { return cmp.Or(g.Reason, v1alpha1.Reason(g.State)) }

func (g Group) String() string {
	s := fmt.Sprintf("%s on %s", cmp.Or(g.State, string(g.Reason)), g.Names())
	if g.Message != "" {
		s += ": " + g.Message
	}
	return s
}

// explain gives the most common reason among faults, and a message on the first few.
func explain(status metav1.ConditionStatus, faults []Entry) Condition {
	groups := GroupByReason(faults)
	var parts []string
	for _, g := range groups[:min(len(groups), maxGroups)] {
		parts = append(parts, g.String())
	}
	return Condition{status, groups[0].reason(), clip(strings.Join(parts, "; "))}
}

func clip(s string) string {
	if len(s) <= maxMessage {
		return s
	}
	return strings.ToValidUTF8(s[:maxMessage], "") + "…"
}

// Change is something that has happened to an object on some nodes.
type Change struct {
	Reason  v1alpha1.Reason
	Message string
	// Fault is false of a recovery, and of what someone asked for.
	Fault bool
}

// ChangesSince compares o with an earlier view of it.
func (o Object) ChangesSince(earlier Object) []Change {
	type key struct {
		node, address, state string
		reason               v1alpha1.Reason
	}
	known := make(map[key]bool, len(earlier.Entries))
	for _, e := range earlier.Entries {
		known[key{e.Node, e.Address, e.State, e.Reason}] = true
	}
	var changed []Entry
	for _, e := range o.Entries {
		worthTelling := reason.Lookup(e.Reason).Class != reason.Transient && e.Reason != reason.NotSelected
		if worthTelling && !known[key{e.Node, e.Address, e.State, e.Reason}] {
			changed = append(changed, e)
		}
	}
	var changes []Change
	for _, g := range GroupByReason(changed) {
		changes = append(changes, Change{g.reason(), clip(g.String()), reason.IsFault(g.Reason)})
	}
	return changes
}
