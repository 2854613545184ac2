package decide

import (
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
)

// stragglers are the switches that have yet to follow an edit which another switch of the same
// BGPPeer has taken. While the session with one is down, it alternates between the two versions.
type stragglers struct {
	// former is the version before the edit. It is nil once all sessions are up in the latest.
	former *peerVersion
	// bySwitch has an entry for each neighbour's address.
	bySwitch map[string]straggler
}

type straggler struct {
	usesFormer bool
	// since is when the session was last up, or last changed its version.
	since time.Time
}

// observe takes the sessions' states, and reports whether one of the named peer's must change its version.
func (s *stragglers) observe(c *clock, peer string, sessions []v1alpha1.SessionStatus) (switched bool) {
	if s.former == nil {
		return false
	}
	next, caughtUp := map[string]straggler{}, true
	for _, session := range sessions {
		if session.Peer != peer {
			continue
		}
		state, known := s.bySwitch[session.Address]
		up := session.State == v1alpha1.SessionEstablished
		if up || !known {
			state.since = c.now
		}
		if !up && c.reached(state.since.Add(laterTrial)) {
			state, switched = straggler{!state.usesFormer, c.now}, true
		}
		next[session.Address], caughtUp = state, caughtUp && up && !state.usesFormer
	}
	s.bySwitch = next
	if caughtUp {
		*s = stragglers{}
	}
	return switched
}

// spareStragglers gives the former version to each session that is to use it.
func (r *rollback) spareStragglers(sessions []Session, node Node, host Host) {
	for i, s := range sessions {
		p := r.peers[s.Peer.Name]
		if p == nil || !p.stragglers.bySwitch[s.Remote.String()].usesFormer {
			continue
		}
		peer, secrets := p.stragglers.former.withPassword(nil)
		former := Sessions([]spec.Peer{peer}, secrets, node, host)
		if same := slices.IndexFunc(former, func(f Session) bool { return f.ID() == s.ID() }); same >= 0 && s.Blocked.OK() {
			sessions[i] = former[same]
		}
	}
}
