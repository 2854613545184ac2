package decide

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	// proveAfter is how long a session must last for its peer's version to count as working.
	proveAfter = 2 * time.Second
	// firstTrial is how long an edit may leave a peer with no session. If the old
	// version has none either, the two alternate, for laterTrial each.
	firstTrial = 10 * time.Second
	laterTrial = 4 * time.Second
)

// PeerMemory is what an agent has learned of its peers, and leaves to the next.
type PeerMemory struct {
	// Working has the versions that last had sessions.
	Working statedir.Lenient[storedPeer] `json:"working"`
	// Undone joins the fingerprints of the versions that are rolled back, and Cause says how one of them failed.
	Undone string `json:"undone,omitempty"`
	Cause  string `json:"cause,omitempty"`
	// Limits has the prefix limits that were learned, by peer and address.
	Limits map[string]PrefixLimit `json:"limits,omitempty"`
}

// rollback chooses, for each peer, between the version that the user wants and the one that last
// had a session on this node. Deleting a peer is not an edit, and takes effect at once.
type rollback struct {
	PeerMemory
	rollout
	peers map[string]*peerState
}

// peerStage says which version of a peer is in force, and why.
type peerStage int

const (
	// peerSettled has the latest version, and no other to go back to.
	peerSettled peerStage = iota
	// peerHeld has the working version until the node's turn comes.
	peerHeld
	// peerTrying has the latest version, which has not had a session yet.
	peerTrying
	// peerUndone has the working version again, since the latest got no session.
	peerUndone
)

// peerState is one peer on this node.
type peerState struct {
	// working is nil until a version has had a session.
	latest, working *peerVersion
	// removed is true if the latest version does not select this node.
	removed bool
	stage   peerStage
	// switched is when the version in force last changed, and began is when the edit's last turn did.
	switched, began time.Time
	trial           time.Duration
	// tookTurn is true if the present trial has ended a session that worked.
	tookTurn bool
	// harm says how the latest version has failed where the working one did not. It is empty if it has not.
	harm string
	// drain moves traffic off a held peer's sessions once its turn has come, and step is how far it is.
	drain *announce.Drain
	step  announce.Step
	// blocked says why a held peer's turn does not come.
	blocked    string
	stragglers stragglers

	// up counts the established sessions, and proven those that have lasted in the version in force.
	up, proven int
	downSince  time.Time
}

func newRollback(memory PeerMemory) rollback {
	r := rollback{PeerMemory: memory, peers: map[string]*peerState{}}
	for _, stored := range memory.Working {
		if parsed, errs := spec.ParsePeer(&stored.Object); errs == nil {
			working := newPeerVersion(stored, parsed)
			r.peers[parsed.Name] = &peerState{latest: working, working: working}
		}
	}
	return r
}

// setLatest takes the peers as the user wants them.
func (r *rollback) setLatest(now time.Time, config *Config) {
	peers := map[string]*peerState{}
	for i, obj := range config.PeerObjects {
		p, parsed := r.peers[obj.Name], config.Peers[i]
		selected := parsed.Nodes.Matches(config.Node.Labels)
		if p == nil || p.working == nil || !p.working.parsed.Nodes.Matches(config.Node.Labels) {
			if !selected {
				continue
			}
			if p == nil || p.working != nil {
				p = &peerState{}
			}
		}
		peers[obj.Name] = p
		before, wasRemoved := p.latest, p.removed
		p.removed = !selected
		if stored := toStoredPeer(obj, config.Secrets); before == nil || !stored.equal(before.storedPeer) {
			p.latest = newPeerVersion(stored, parsed)
		}
		if before == nil || p.latest.id != before.id || p.removed != wasRemoved {
			r.beginEdit(now, p)
		}
	}
	r.peers = peers
}

// beginEdit holds an edit back only if the working version has a session. Without one, there is nothing to lose.
func (r *rollback) beginEdit(now time.Time, p *peerState) {
	p.harm = ""
	switch {
	case p.removed:
		p.enter(now, peerHeld)
	case p.working == nil || p.latest.id == p.working.id:
		p.enter(now, peerSettled)
	case strings.Contains(r.Undone, p.latest.fingerprint):
		p.harm = r.Cause // The previous agent has tried it.
		p.enter(now, peerUndone)
	case p.up > 0 && p.stage != peerTrying:
		p.enter(now, peerHeld)
	default:
		p.beginTrial(now, firstTrial)
	}
}

func (p *peerState) enter(now time.Time, stage peerStage) {
	p.stage, p.switched, p.trial = stage, now, laterTrial
	p.proven, p.tookTurn, p.blocked = 0, false, ""
	p.drain, p.step = nil, announce.Normal
}

func (p *peerState) beginTrial(now time.Time, length time.Duration) {
	p.enter(now, peerTrying)
	p.stragglers = stragglers{}
	p.began, p.trial = now, length
}

func (p *peerState) usesWorking() bool { return p.stage == peerHeld || p.stage == peerUndone }

// inForce returns config without the edits that are undone, or that await the node's turn.
func (r *rollback) inForce(config spec.Config) spec.Config {
	config.Peers = slices.Clone(config.Peers)
	for i, peer := range config.Peers {
		if p := r.peers[peer.Name]; p != nil && p.usesWorking() {
			config.Peers[i], config.Secrets = p.working.withPassword(config.Secrets)
		}
	}
	return config
}

// observe takes the sessions' states, and reports whether another version of a peer comes into force.
func (r *rollback) observe(c *clock, sessions []v1alpha1.SessionStatus) (switched bool) {
	for name, p := range r.peers {
		usedWorking, provenBefore := p.usesWorking(), p.proven
		cause := p.countSessions(c, name, sessions)
		p.advance(c, cause, p.proven < provenBefore)
		straggled := p.stragglers.observe(c, name, sessions)
		switched = switched || straggled || p.usesWorking() != usedWorking
	}
	return switched
}

// countSessions returns why one of the peer's sessions is down.
func (p *peerState) countSessions(c *clock, name string, sessions []v1alpha1.SessionStatus) (cause string) {
	cause = "it applies to this node no more"
	p.up, p.proven = 0, 0
	for _, s := range sessions {
		switch {
		case s.Peer != name:
		case s.State != v1alpha1.SessionEstablished:
			cause = fmt.Sprintf("%s: %s", s.Reason, s.Message)
		default:
			p.up++
			if c.reached(later(s.Since.Time, p.switched).Add(proveAfter)) {
				p.proven++
			}
		}
	}
	if p.up > 0 {
		p.downSince = time.Time{}
	} else if p.downSince.IsZero() {
		p.downSince = c.now
	}
	return cause
}

func (p *peerState) advance(c *clock, cause string, lostSession bool) {
	trialFailed := func() bool { return p.up == 0 && c.reached(later(p.downSince, p.switched).Add(p.trial)) }
	switch p.stage {
	case peerSettled, peerTrying:
		if p.proven > 0 && p.stage == peerTrying {
			p.stragglers = stragglers{former: p.working}
		}
		if p.proven > 0 {
			p.stage, p.working, p.harm = peerSettled, p.latest, ""
		} else if p.stage == peerTrying && trialFailed() {
			if p.tookTurn {
				p.harm = cause
			}
			p.enter(c.now, peerUndone)
		}
	case peerHeld:
		// The switch may just have had its side of the change.
		if p.up == 0 && !p.removed {
			p.beginTrial(c.now, laterTrial)
		}
	case peerUndone:
		// The edit deserves a turn if the switch may have been down when it was tried,
		// or if one of the peer's several switches may have been changed since.
		if p.proven > 0 && (p.harm == "" || lostSession) {
			p.stage, p.harm = peerHeld, ""
		} else if lostSession || trialFailed() {
			p.enter(c.now, peerTrying)
		}
	}
}

// remember brings the PeerMemory up to date, and reports whether that has changed it.
func (r *rollback) remember() (changed bool) {
	var working []storedPeer
	var undone, cause string
	for _, name := range r.names() {
		p := r.peers[name]
		if p.working != nil {
			working = append(working, p.working.storedPeer)
		}
		if p.stage == peerUndone && p.harm != "" {
			undone, cause = undone+p.latest.fingerprint, p.harm
		}
	}
	if undone == r.Undone && slices.EqualFunc(working, r.Working, storedPeer.equal) {
		return false
	}
	r.Working, r.Undone, r.Cause = working, undone, cause
	return true
}

func (r *rollback) names() []string { return slices.Sorted(maps.Keys(r.peers)) }

func (r *rollback) problems() (problems []v1alpha1.Problem) {
	for _, name := range r.names() {
		p := r.peers[name]
		var why reason.Why
		switch {
		case p.stage == peerUndone && p.harm != "":
			why = reason.Because(reason.RolledBack, "the edit left this node with no session (%s), so the version before it is in force", p.harm)
		case p.stage == peerHeld && p.blocked != "":
			why = reason.Because(reason.EditHeld, "the edit is held back, because %s", p.blocked)
		default:
			continue
		}
		problems = append(problems, v1alpha1.Problem{
			Reason: why.Reason, Message: why.Message, Kind: v1alpha1.KindBGPPeer, Name: name, Generation: p.latest.Object.Generation,
		})
	}
	return problems
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
