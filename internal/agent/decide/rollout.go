package decide

import (
	"fmt"
	"hash/crc32"
	"maps"
	"reflect"
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

const (
	// claimTime is how long a node waits after an edit, so that it hears of the siblings that have it too.
	claimTime = 300 * time.Millisecond
	// nodesPerTurn is how many siblings there must be for each further one that tries an edit at the same time.
	nodesPerTurn = 10
	// maxEditedPeers bounds the peers that an Edit names.
	maxEditedPeers = 8
)

// Edit is what a node tells its siblings of an edit to its peers. Agents of different versions meet here.
type Edit struct {
	Stage EditStage `json:"stage"`
	// Peers identifies the new versions that have harmed the node.
	Peers [maxEditedPeers]uint32 `json:"peers,omitzero"`
}

// EditStage is how far a node is with an edit. It is empty if no sibling need take it into account.
type EditStage string

const (
	// EditWaiting is the stage of a node that wants its turn.
	EditWaiting EditStage = "waiting"
	// EditTrying is the stage from then until its sessions are back.
	EditTrying EditStage = "trying"
	// EditHarmed is the stage of a node whose sessions have not come back.
	EditHarmed EditStage = "harmed"
)

// rollout takes an edit to peers through the siblings in turn, and stops at the first that it harms.
// A peer keeps its working version only while that has a session: without one, there is nothing to lose.
type rollout struct {
	// working has the peers that have a session in their working version.
	working map[string]bool
	// held has the edited peers that await the node's turn, and tried those that have had it and are not back.
	held, tried map[string]bool
	arrived     time.Time
	// covered is true if siblings announced all of the node's VIPs when it took its turn.
	covered bool
	// blocked says why the turn does not come.
	blocked string
	edit    Edit
}

// hold begins the rollout of a new edit.
func (r *rollback) hold(now time.Time) {
	r.held, r.tried, r.arrived, r.covered = map[string]bool{}, nil, now, false
	for _, old := range r.edited() {
		if r.working[old.Object.Name] {
			r.held[old.Object.Name] = true
		}
	}
}

// takeTurn reports whether more of the edit comes into force now. The node is called name, and has the given roles.
func (r *rollback) takeTurn(c *clock, name string, roles map[Group]Role, siblings *Siblings) (changed bool) {
	before := len(r.held)
	maps.DeleteFunc(r.held, func(peer string, _ bool) bool { return !r.working[peer] })
	r.blocked = ""
	if len(r.held) == 0 {
		return before > 0
	}
	heard := slices.DeleteFunc(slices.Clone(siblings.Nodes), func(s Sibling) bool { return !s.Heard })
	r.blocked = r.whyBlocked(roles, siblings.Groups, heard)
	if len(heard) > 0 && (r.blocked != "" || !c.reached(r.arrived.Add(claimTime)) || !isTurnOf(name, heard)) {
		return len(r.held) != before
	}
	r.held, r.tried, r.switched = nil, r.held, c.now
	r.covered = len(heard) > 0 && !slices.ContainsFunc(slices.Collect(maps.Keys(roles)), func(g Group) bool { return !siblings.Groups[g].Announced })
	return true
}

func isTurnOf(name string, siblings []Sibling) bool {
	ahead := 0
	for _, s := range siblings {
		if s.Edit.Stage == EditTrying || s.Edit.Stage == EditWaiting && s.Status.Name < name {
			ahead++
		}
	}
	return ahead <= len(siblings)/nodesPerTurn
}

func (r *rollback) whyBlocked(roles map[Group]Role, groups map[Group]GroupView, siblings []Sibling) string {
	trying := false
	for _, s := range siblings {
		trying = trying || s.Edit.Stage == EditTrying
		for peer := range r.held {
			if s.Edit.Stage == EditHarmed && slices.Contains(s.Edit.Peers[:], r.latest[peer].id()) {
				return fmt.Sprintf("it has cost %s a session", s.Status.Name)
			}
		}
	}
	for group, role := range roles {
		// A sibling that is trying the edit announces again in a moment, and the turn waits for that.
		if view, shared := groups[group]; shared && role.Announces && !view.Announced && !trying {
			return "no sibling announces one of this node's VIPs"
		}
	}
	return ""
}

func (v peerVersion) id() uint32 { return crc32.ChecksumIEEE([]byte(v.essentials().fingerprint())) }

// followRollout takes the sessions' states, and works out what to tell the siblings. It reports whether the PeerMemory changed.
func (r *rollback) followRollout(c *clock, sessions []v1alpha1.SessionStatus) (changed bool) {
	applies, up := map[string]bool{}, map[string]bool{}
	for _, s := range sessions {
		applies[s.Peer] = true
		up[s.Peer] = up[s.Peer] || s.State == v1alpha1.SessionEstablished
	}
	r.working = map[string]bool{}
	var kept []peerVersion
	for _, old := range r.Working {
		name := old.Object.Name
		if r.tried[name] && r.covered && !applies[name] && old.differsInNodesAlone(r.latest[name]) {
			// The peer has been taken from this node on purpose, and the VIPs can do without it.
			delete(r.tried, name)
			changed = true
			continue
		}
		kept = append(kept, old)
		r.working[name] = up[name] && r.Undone == "" && (r.held[name] || old.id() == r.latest[name].id())
	}
	if changed {
		r.setWorking(kept)
	}
	maps.DeleteFunc(r.tried, func(peer string, _ bool) bool {
		latest, exists := r.latest[peer]
		return !exists || slices.ContainsFunc(r.Working, func(v peerVersion) bool { return v.id() == latest.id() })
	})

	r.edit = Edit{}
	switch {
	case r.Undone != "":
		r.edit.Stage = EditHarmed
		for i, old := range r.edited() {
			r.edit.Peers[i%maxEditedPeers] = r.latest[old.Object.Name].id()
		}
	case len(r.tried) > 0 && c.reached(r.switched.Add(firstTrial)):
		r.edit.Stage = EditHarmed
		for i, peer := range slices.Sorted(maps.Keys(r.tried)) {
			r.edit.Peers[i%maxEditedPeers] = r.latest[peer].id()
		}
	case len(r.tried) > 0:
		r.edit.Stage = EditTrying
	case len(r.held) > 0 && r.blocked == "":
		r.edit.Stage = EditWaiting
	}
	return changed
}

func (v peerVersion) differsInNodesAlone(other peerVersion) bool {
	if reflect.DeepEqual(v.Object.Spec.NodeSelector, other.Object.Spec.NodeSelector) {
		return false
	}
	v.Object.Spec.NodeSelector = other.Object.Spec.NodeSelector
	return v.id() == other.id()
}

func (r *rollback) heldProblems() (problems []v1alpha1.Problem) {
	if r.blocked == "" {
		return nil
	}
	for _, peer := range slices.Sorted(maps.Keys(r.held)) {
		problems = append(problems, v1alpha1.Problem{
			Reason: reason.EditHeld, Message: "the edit is held back, because " + r.blocked,
			Kind: v1alpha1.KindBGPPeer, Name: peer, Generation: r.latest[peer].Object.Generation,
		})
	}
	return problems
}

// awaitsDeadPeer reports whether a held peer has lost its session, and so needs no turn.
func (r *rollback) awaitsDeadPeer() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(r.held)), func(peer string) bool { return !r.working[peer] })
}
