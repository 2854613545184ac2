package siblings

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
)

// view sums up the roster for the agent's decisions.
func (r *roster) view() *decide.Siblings {
	if len(r.roles) == 0 {
		return &decide.Siblings{}
	}
	view := &decide.Siblings{Searched: map[decide.Group]bool{}, Groups: map[decide.Group]decide.GroupView{}, Why: r.why()}
	for group := range r.own.Roles {
		view.Searched[group] = !r.searching
	}
	bestRank := map[decide.Group]uint8{}
	for i, m := range r.siblings() {
		why := m.why()
		status := v1alpha1.SiblingStatus{Name: m.Name, Address: m.address.String(), Shared: int32(len(m.roles)), Reason: why.Reason, Message: why.Message}
		for group, role := range m.roles {
			if !m.heard {
				break
			}
			g := view.Groups[group]
			if role.Announces {
				if g.Announcers == nil || role.Rank < g.BestRank {
					g.BestRank = role.Rank
				}
				g.Announcers = append(g.Announcers, i)
				status.Announced++
			}
			switch {
			case !role.Takes || m.state() != decide.TunnelUp:
			case g.Takers == nil || role.Rank < bestRank[group]:
				g.Takers, bestRank[group] = []int{i}, role.Rank
			case role.Rank == bestRank[group]:
				g.Takers = append(g.Takers, i)
			}
			view.Groups[group] = g
		}
		sibling := decide.Sibling{ID: m.ID, Address: m.address, Addresses: m.Addresses, Tunnel: m.state(), Heard: m.heard, Edit: m.edit, Status: status}
		if m.heard {
			sibling.Bids = m.bids
		}
		view.Nodes = append(view.Nodes, sibling)
	}
	return view
}

func (m *member) why() reason.Why {
	switch state := m.state(); {
	case m.heard && state == decide.TunnelDown, m.outlivesTunnel() && m.silence >= downAfter:
		return reason.Because(reason.SiblingTunnelFiltered, "its messages arrive, but probes through the tunnel on UDP port %d do not come back", v1alpha1.SiblingTunnelPort)
	case state == decide.TunnelDown:
		return reason.Because(reason.SiblingUnreachable, "it does not answer")
	case !m.heard && state == decide.TunnelUp:
		return reason.Because(reason.SiblingAgentSilent, "its kernel passes packets, but its agent sends no messages")
	}
	return reason.Why{}
}

// why says what keeps the node from finding siblings.
func (r *roster) why() reason.Why {
	for _, c := range slices.SortedFunc(maps.Values(r.challenged), func(a, b *challenged) int { return cmp.Compare(a.name, b.name) }) {
		if c.last-c.first >= reportAfter && len(r.members) < maxSiblings {
			return reason.Because(reason.SiblingPortFiltered, "%s greets this node, but gets no answer on UDP port %d of %v", c.name, v1alpha1.SiblingMessagePort, c.address)
		}
	}
	if r.full > 0 && r.now-r.full < forgetAfter {
		return reason.Because(reason.TooManySiblings, "the node has the limit of %d siblings, and has turned others away", maxSiblings)
	}
	other := slices.IndexFunc(r.own.Seeds, func(seed netip.Addr) bool { return !slices.Contains(r.own.Addresses, seed) })
	if r.overdue && other >= 0 && len(r.siblings()) == 0 {
		return reason.Because(reason.NoSiblingAnswers, "neither %v nor any other node answers on UDP port %d", r.own.Seeds[other], v1alpha1.SiblingMessagePort)
	}
	return reason.Why{}
}

// records returns what the state folder should have.
func (r *roster) records() (records []record) {
	for _, m := range r.siblings() {
		records = append(records, m.record)
	}
	return records
}
