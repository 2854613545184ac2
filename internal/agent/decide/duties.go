package decide

import (
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
)

// situation describes the node to the rollout. Its functions are called only while a peer has an edit.
func (d *Decider) situation(in Inputs) situation {
	return situation{
		name:     in.Config.Node.Name,
		siblings: in.Siblings,
		idle:     func() bool { return !slices.ContainsFunc(d.allServed(), func(s *served) bool { return s.onDuty(in) }) },
		duties:   func(peer *peerVersion) []duty { return d.duties(in, peer) },
	}
}

// onDuty reports whether the node announces s, or will once its backend is well again.
func (s *served) onDuty(in Inputs) bool {
	switch {
	case s.adv == nil:
		return false
	case s.adv.PodCIDRs:
		// A drain leaves this route alone, but says that the node can do without it.
		return s.leave.OK() && in.LocalDrain == "" && in.Config.Node.Drain.OK()
	}
	return s.State != v1alpha1.VIPWithdrawn || s.leave.OK() && (s.Proven() || s.checks.Health == vip.Pending)
}

// duties lists what goes out through the peer, and through no established session with another.
func (d *Decider) duties(in Inputs, peer *peerVersion) (duties []duty) {
	// The address is invalid for a set of routes.
	add := func(s *served, group Group, addr netip.Addr) {
		if !s.onDuty(in) || !s.adv.Peers.Matches(peer.parsed.Labels) {
			return
		}
		carries := func(other Session) bool {
			state := in.Announced.Of(other)
			if other.Peer.Name == peer.parsed.Name || !state.Established || !other.Selected(s.adv) {
				return false
			}
			return !addr.IsValid() || other.Withholds(s.adv, addr, d.plan.sessions).OK() && other.PeerLacks(state, addr.Is4()).OK()
		}
		if !slices.ContainsFunc(d.plan.sessions, carries) {
			duties = append(duties, duty{group: group, announced: s.State == v1alpha1.VIPAnnounced, podNetwork: s.adv.PodCIDRs})
		}
	}
	for addr, s := range d.vips {
		if owned := d.ownership.addresses[addr]; owned == nil || owned.routed {
			add(s, GroupOf(addr), addr)
		}
	}
	for _, s := range d.sets {
		add(s, ServicesGroup, netip.Addr{})
	}
	return duties
}
