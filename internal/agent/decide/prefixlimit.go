package decide

import (
	"maps"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// PrefixLimit is how many routes of each IP family a peer takes. Zero stands for any number.
type PrefixLimit struct {
	IPv4 int `json:"ipv4,omitempty"`
	IPv6 int `json:"ipv6,omitempty"`
	// Stated is the BGPPeer's maxPrefixes. A limit that was learned holds until that changes.
	Stated int `json:"stated,omitempty"`
}

// LeftOut is what a peer has no room for.
type LeftOut struct {
	// Addresses has the static VIPs and Services' addresses that lack a route, in order. So that there are
	// few, a range also spans addresses that the node does not serve.
	Addresses []netipx.IPRange
	Networks  []netip.Prefix
}

func (l *LeftOut) status() (ranges []string) {
	if l == nil {
		return nil
	}
	for _, r := range l.Addresses[:min(len(l.Addresses), v1alpha1.MaxLeftOut)] {
		ranges = append(ranges, r.String())
	}
	return ranges
}

// LeavesOut says so if the peer has no room for the static VIP or the network of a verdict.
func (s Session) LeavesOut(state SessionState, v Verdict) reason.Why {
	if state.LeftOut == nil {
		return reason.Why{}
	}
	// A verdict on Services is neither, and an invalid value matches nothing.
	addr, _ := netip.ParseAddr(v.Address)
	network, _ := netip.ParsePrefix(v.Address)
	if slices.Contains(state.LeftOut.Networks, network) || slices.ContainsFunc(state.LeftOut.Addresses, func(r netipx.IPRange) bool { return r.Contains(addr) }) {
		return reason.NoRoomAt(s.Peer.Name)
	}
	return reason.Why{}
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
