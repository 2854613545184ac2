package decide

import "maps"

// PrefixLimit is how many routes of each IP family a peer takes. Zero stands for any number.
type PrefixLimit struct {
	IPv4 int `json:"ipv4,omitempty"`
	IPv6 int `json:"ipv6,omitempty"`
	// Stated is the BGPPeer's maxPrefixes. A limit that was learned holds until that changes.
	Stated int `json:"stated,omitempty"`
}

// limitSessions gives each session the limit that was learned, or else the one that is stated.
func (m *PeerMemory) limitSessions(sessions []Session) {
	for i, s := range sessions {
		stated := s.Peer.MaxPrefixes
		sessions[i].Limit = PrefixLimit{stated, stated, stated}
		if learned, ok := m.Limits[limitKey(s)]; ok && learned.Stated == stated {
			sessions[i].Limit = learned
		}
	}
}

// learnLimits reports whether a session has learned a new limit, or a BGPPeer has replaced one.
// The next agent must know too: a switch that has ended a session for its limit may refuse new ones for long.
func (m *PeerMemory) learnLimits(sessions []Session, announced Announced) (changed bool) {
	for _, s := range sessions {
		key, learned := limitKey(s), announced.Of(s).Learned
		old, known := m.Limits[key]
		isNew := learned != PrefixLimit{} && learned.Stated == s.Peer.MaxPrefixes && learned != old
		if !isNew && (!known || old.Stated == s.Peer.MaxPrefixes) {
			continue
		}
		limits := map[string]PrefixLimit{} // The old map may be on its way to the disk.
		maps.Copy(limits, m.Limits)
		delete(limits, key)
		if isNew {
			limits[key] = learned
		}
		m.Limits, changed = limits, true
	}
	return changed
}

func limitKey(s Session) string { return s.Peer.Name + " " + s.Remote.String() }
