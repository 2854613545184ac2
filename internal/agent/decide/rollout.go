package decide

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"anyvip.dev/anyvip/internal/agent/announce"
)

const (
	// claimTime is how long a node says that it wants its turn, so that it hears of the siblings that want one too.
	claimTime = 300 * time.Millisecond
	// nodesPerTurn is how many siblings there must be for each further one that tries an edit at the same time.
	nodesPerTurn = 10
	// maxHarmful bounds the versions that an Edit names.
	maxHarmful = 8
)

// Edit is what a node tells its siblings of the edits to its peers. Agents of different versions meet here.
type Edit struct {
	Stage EditStage `json:"stage"`
	// Harmful has the ids of the versions that have cost the node a session.
	Harmful [maxHarmful]uint32 `json:"peers,omitzero"`
}

// EditStage is how far a node is with an edit. It is empty if no sibling need wait for the node.
type EditStage string

const (
	// EditWaiting is the stage of a node that wants its turn.
	EditWaiting EditStage = "waiting"
	// EditTrying is the stage from then until its sessions are back.
	EditTrying EditStage = "trying"
)

// rollout takes edits to peers through the siblings in turn, and stops at the first that they harm.
// A turn is for one peer, so a node with two switches keeps a session throughout.
type rollout struct {
	// edit is what the siblings are told, and claimedAt is since when its stage has been EditWaiting.
	edit      Edit
	claimedAt time.Time
	// removedAt is when a peer was last taken from the node.
	removedAt time.Time
	wasIdle   bool
}

// situation is what a node's turn depends on.
type situation struct {
	name     string
	siblings *Siblings
	// idle reports whether the node has nothing to announce, as after a drain.
	idle func() bool
	// duties lists what the node would stop announcing without the peer.
	duties func(peer *peerVersion) []duty
}

// duty is something that a node announces, or would if it were well.
type duty struct {
	group     Group
	announced bool
	// podNetwork is true of the node's own pod network, which no sibling can announce.
	podNetwork bool
}

// takeTurn works out what to tell the siblings, and reports whether the sessions must change.
func (r *rollback) takeTurn(c *clock, s situation) (changed bool) {
	r.retryOnceIdle(s)
	busy := false
	for name, p := range r.peers {
		if p.drain != nil && r.followDrain(c, name, p) {
			changed = true
		}
		busy = busy || p.inTurn(c)
	}
	busy = busy || !c.reached(r.removedAt.Add(proveAfter))
	wants := false
	for _, name := range r.names() {
		p := r.peers[name]
		if p.stage != peerHeld || p.drain != nil {
			continue
		}
		var mustWait bool
		p.blocked, mustWait = s.obstacle(p)
		if p.blocked != "" || busy {
			continue
		}
		wants = true
		r.claimedAt = cmp.Or(r.claimedAt, c.now)
		if mustWait || s.heard() > 0 && !c.reached(r.claimedAt.Add(claimTime)) {
			continue
		}
		p.drain, p.step = new(announce.StartDrain(c.now, announce.StepTime)), announce.Lengthened
		changed, busy = true, true
	}

	r.edit = Edit{Harmful: r.harmful()}
	switch {
	case busy:
		r.edit.Stage = EditTrying
	case wants:
		r.edit.Stage = EditWaiting
	}
	if r.edit.Stage != EditWaiting {
		r.claimedAt = time.Time{}
	}
	return changed
}

// followDrain lets the fabric turn away from a peer's sessions before the edit ends them. A switch that loses
// its only route would otherwise drop what the spines still send it. It reports whether the sessions must change.
func (r *rollback) followDrain(c *clock, name string, p *peerState) (changed bool) {
	if !c.reached(p.drain.Converged()) {
		step, next := p.drain.Step(c.now)
		c.wakeAt(next)
		changed, p.step = step != p.step, step
		return changed
	}
	if p.removed {
		delete(r.peers, name)
		r.removedAt = c.now
	} else {
		p.beginTrial(c.now, firstTrial)
		p.tookTurn = true
	}
	return true
}

func (r *rollback) lowerSessions(sessions []Session) {
	for i, s := range sessions {
		if p := r.peers[s.Peer.Name]; p != nil {
			sessions[i].Step = p.step
		}
	}
}

// retryOnceIdle gives the edits that were undone one more turn when the node is drained.
func (r *rollback) retryOnceIdle(s situation) {
	idle := r.Undone != "" && s.idle()
	for _, p := range r.peers {
		if p.stage == peerUndone && idle && !r.wasIdle {
			p.stage, p.harm = peerHeld, ""
		}
	}
	r.wasIdle = idle || r.wasIdle && s.idle()
}

// inTurn is true from the start of a peer's turn until one of its versions has a session again.
// The time is bounded, since a switch that is down must not hold up the other edits.
func (p *peerState) inTurn(c *clock) bool {
	unsettled := p.stage == peerTrying || p.stage == peerUndone && p.proven == 0
	return p.drain != nil || unsettled && !c.reached(p.began.Add(firstTrial+laterTrial))
}

func (r *rollback) harmful() (ids [maxHarmful]uint32) {
	n := 0
	for _, name := range r.names() {
		if p := r.peers[name]; p.harm != "" && n < maxHarmful {
			ids[n] = p.latest.id
			n++
		}
	}
	return ids
}

// obstacle says what keeps a held peer from its turn: a cause that lasts, or siblings that go first.
func (s situation) obstacle(p *peerState) (blocked string, mustWait bool) {
	if s.idle() {
		return "", false
	}
	ahead, trying := 0, false
	for _, sibling := range s.siblings.Nodes {
		if sibling.Heard && !p.removed && slices.Contains(sibling.Edit.Harmful[:], p.latest.id) {
			return fmt.Sprintf("it has cost %s a session", sibling.Status.Name), false
		}
		if s.goesFirst(sibling) {
			ahead++
			trying = trying || sibling.Edit.Stage == EditTrying
		}
	}
	mustWait = ahead > s.heard()/nodesPerTurn
	stays := func(i int) bool { return !s.goesFirst(s.siblings.Nodes[i]) }
	for _, d := range s.duties(p.working) {
		view, shared := s.siblings.Groups[d.group]
		switch {
		case !p.removed && (d.podNetwork || !d.announced || !shared):
			// A session is reset only for a moment, and a VIP's only node must be able to take an edit.
		case d.podNetwork:
			return "it would leave this node's pod network with no route", false
		case slices.ContainsFunc(view.Announcers, stays):
		case view.Announcers != nil || trying:
			mustWait = true // A sibling may announce it when its own turn is over.
		default:
			return "no sibling announces one of this node's VIPs", false
		}
	}
	return "", mustWait
}

func (s situation) goesFirst(sibling Sibling) bool {
	stage := sibling.Edit.Stage
	return sibling.Heard && (stage == EditTrying || stage == EditWaiting && sibling.Status.Name < s.name)
}

func (s situation) heard() (n int) {
	for _, sibling := range s.siblings.Nodes {
		if sibling.Heard {
			n++
		}
	}
	return n
}
