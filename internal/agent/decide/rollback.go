package decide

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	// proveAfter is how long a session must last for its peer's version to count as working.
	proveAfter = 2 * time.Second
	// firstTrial is how long an edit may leave the node with no session. If the old
	// version has none either, the two take turns of laterTrial.
	firstTrial = 10 * time.Second
	laterTrial = 4 * time.Second
)

// peerVersion is a BGPPeer with the password that it had.
type peerVersion struct {
	Object   v1alpha1.BGPPeer `json:"object"`
	Password []byte           `json:"password,omitempty"`
}

func versionOf(obj v1alpha1.BGPPeer, secrets spec.Secrets) peerVersion {
	v := peerVersion{Object: v1alpha1.BGPPeer{Spec: obj.Spec}}
	v.Object.Name, v.Object.Labels, v.Object.Generation = obj.Name, obj.Labels, obj.Generation
	if ref := obj.Spec.PasswordSecretRef; ref != nil {
		v.Password = secrets[ref.Name][ref.Key]
	}
	return v
}

func (v peerVersion) fingerprint() string {
	data, _ := json.Marshal([]any{v.Object.Name, v.Object.Spec, v.Password}) // all are plain data
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

// essentials leaves out the settings that have no part in opening a session.
func (v peerVersion) essentials() peerVersion {
	s := &v.Object.Spec
	s.KeepaliveTime, s.MED, s.MaxPrefixes, s.AcceptDefaultRoute = "", nil, nil, false
	if s.BFD == nil || s.BFD.Enabled == nil || *s.BFD.Enabled {
		s.BFD = nil // Only turning BFD off matters, to a peer in strict mode.
	}
	return v
}

// PeerMemory is what an agent has learned of its peers, and leaves to the next.
type PeerMemory struct {
	// Working has the versions that last had sessions.
	Working statedir.Lenient[peerVersion] `json:"working"`
	// Undone identifies the edits that are undone now, and Cause says how they failed.
	Undone string `json:"undone,omitempty"`
	Cause  string `json:"cause,omitempty"`
	// Limits has the prefix limits that were learned, by peer and address.
	Limits map[string]PrefixLimit `json:"limits,omitempty"`
}

// rollback undoes, on this node, an edit to peers that costs it its last session.
// Deleting a peer is not an edit.
type rollback struct {
	PeerMemory
	rollout
	latest    map[string]peerVersion
	edits     string // identifies how latest differs from Working
	switched  time.Time
	downSince time.Time
	trial     time.Duration
}

// setLatest takes the peers as the user wants them.
func (r *rollback) setLatest(now time.Time, peers []v1alpha1.BGPPeer, secrets spec.Secrets) {
	r.latest = map[string]peerVersion{}
	for _, p := range peers {
		r.latest[p.Name] = versionOf(p, secrets)
	}
	edits := r.identifyEdits()
	if edits != r.edits || r.switched.IsZero() {
		r.edits, r.switched, r.trial = edits, now, firstTrial
		r.hold(now)
	}
	if r.Undone != edits {
		r.Undone, r.Cause = "", ""
	}
}

func (r *rollback) identifyEdits() (edits string) {
	for _, old := range r.edited() {
		edits += r.latest[old.Object.Name].fingerprint()
	}
	return edits
}

func (r *rollback) setWorking(versions []peerVersion) {
	r.Working = versions
	r.edits = r.identifyEdits()
}

// edited returns the working versions of the peers that have since changed in a way that can keep a session from opening.
func (r *rollback) edited() []peerVersion {
	return slices.DeleteFunc(slices.Clone(r.Working), func(old peerVersion) bool {
		latest, ok := r.latest[old.Object.Name]
		return !ok || latest.essentials().fingerprint() == old.essentials().fingerprint()
	})
}

// inForce returns config without the edits that are undone, or that await the node's turn.
func (r *rollback) inForce(config spec.Config) spec.Config {
	if r.Undone == "" && len(r.held) == 0 {
		return config
	}
	config.Peers, config.Secrets = slices.Clone(config.Peers), maps.Clone(config.Secrets)
	for _, old := range r.edited() {
		if peer, errs := spec.ParsePeer(&old.Object); errs == nil && (r.Undone != "" || r.held[peer.Name]) {
			// Peers may share a Secret and yet be at different versions of it.
			if peer.PasswordRef != nil {
				peer.PasswordRef = &v1alpha1.SecretKeyRef{Name: "the last working password of " + peer.Name, Key: peer.PasswordRef.Key}
			}
			config.Peers[slices.IndexFunc(config.Peers, func(p spec.Peer) bool { return p.Name == peer.Name })] = peer
			if peer.PasswordRef != nil {
				config.Secrets.Set(*peer.PasswordRef, old.Password)
			}
		}
	}
	return config
}

// observe takes the sessions' states. It reports whether the PeerMemory
// changed, and when to call again.
func (r *rollback) observe(now time.Time, sessions []v1alpha1.SessionStatus) (changed bool, wake time.Time) {
	var proven []peerVersion
	cause, up := "it applies to this node no more", false
	for _, s := range sessions {
		if s.State != v1alpha1.SessionEstablished {
			cause = fmt.Sprintf("%s: %s", s.Reason, s.Message)
			continue
		}
		up = true
		old := slices.IndexFunc(r.Working, func(v peerVersion) bool { return v.Object.Name == s.Peer })
		at := later(s.Since.Time, r.switched).Add(proveAfter)
		switch {
		case r.held[s.Peer] && old >= 0:
			proven = append(proven, r.Working[old])
		case now.Before(at):
			wake = at
		default:
			proven = append(proven, r.latest[s.Peer])
		}
	}
	if up {
		r.downSince = time.Time{}
		same := slices.EqualFunc(proven, r.Working, func(a, b peerVersion) bool { return a.fingerprint() == b.fingerprint() })
		if r.Undone != "" || proven == nil || same {
			return false, wake
		}
		r.setWorking(proven)
		return true, wake
	}

	if r.downSince.IsZero() {
		r.downSince = now
	}
	if r.edits == "" {
		return false, time.Time{}
	}
	if r.Undone != "" {
		r.trial = laterTrial
	}
	if end := later(r.downSince, r.switched).Add(r.trial); now.Before(end) {
		return false, end
	}
	r.switched = now
	if r.Undone == "" {
		r.Undone, r.Cause = r.edits, cause
	} else {
		r.Undone, r.Cause = "", ""
	}
	return true, now.Add(laterTrial)
}

func (r *rollback) problems() []v1alpha1.Problem {
	if r.Undone == "" {
		return r.heldProblems()
	}
	var problems []v1alpha1.Problem
	for _, old := range r.edited() {
		problems = append(problems, v1alpha1.Problem{
			Reason:  reason.RolledBack,
			Message: fmt.Sprintf("the edit left this node with no session (%s), so the version before it is in force", r.Cause),
			Kind:    v1alpha1.KindBGPPeer, Name: old.Object.Name, Generation: r.latest[old.Object.Name].Object.Generation,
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
