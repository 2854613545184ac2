package report

import (
	"cmp"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/version"
)

// description is a status in the making.
type description struct {
	Outcome
	sessions []decide.Session
	states   []decide.SessionState
}

func describe(o Outcome) *v1alpha1.NodeStatus {
	d := description{Outcome: o, sessions: o.Desired.Announcements.Sessions}
	for _, s := range d.sessions {
		d.states = append(d.states, o.Inputs.Announced.Of(s))
	}
	status := &v1alpha1.NodeStatus{Node: o.Inputs.Config.Node.Name, Version: version.Version, MACs: o.Inputs.Host.MACs, Problems: o.Problems}
	for _, v := range o.Desired.Verdicts {
		status.VIPs = append(status.VIPs, d.vipStatus(v))
	}
	for i, s := range d.sessions {
		status.Sessions = append(status.Sessions, s.Status(d.states[i]))
		status.Sessions[i].From = o.Inputs.Config.PeerOrigins[s.Peer.Name]
	}
	status.Siblings = d.siblingsStatus()
	return status
}

func (d description) siblingsStatus() v1alpha1.SiblingsStatus {
	why := d.Inputs.Siblings.Why
	if err := d.Inputs.Rules.Err; err != nil {
		why = reason.Because(reason.PassingFailed, "%.500v", err)
	}
	why = cmp.Or(why, d.Desired.NotPassing)
	status := v1alpha1.SiblingsStatus{Reason: why.Reason, Message: why.Message}
	if own := d.Desired.Membership; len(own.Roles) > 0 {
		status.Address = own.Addresses[0].String()
	}
	for _, sibling := range d.Inputs.Siblings.Nodes {
		status.Nodes = append(status.Nodes, sibling.Status)
		if sibling.Tunnel == decide.TunnelUp {
			status.Reachable++
		}
	}
	slices.SortStableFunc(status.Nodes, func(a, b v1alpha1.SiblingStatus) int { return cmp.Compare(a.Name, b.Name) })
	return status
}

// vipStatus tells what the switches have, not only what was decided.
func (d description) vipStatus(v decide.Verdict) v1alpha1.VIPStatus {
	var peers []string
	if v.State != v1alpha1.VIPWithdrawn {
		var whyNone reason.Why
		peers, whyNone = d.carriers(v)
		if v.Ownership != nil {
			whyNone = v.Ownership.Why
		}
		if peers == nil && !whyNone.OK() {
			v.State, v.Why = v1alpha1.VIPWithdrawn, whyNone
		}
	}
	status := v1alpha1.VIPStatus{
		Advertisement: v.Advertisement.Name, Generation: v.Advertisement.Generation, PodNetwork: v.Advertisement.PodCIDRs,
		Address: v.Address, State: v.State, Reason: v.Why.Reason, Message: v.Why.Message, Peers: peers, Held: v.Held,
		From: d.Inputs.Config.AdvertisementOrigins[v.Advertisement.Name], AnnouncingSiblings: int32(v.AnnouncingSiblings),
	}
	if v.Ownership != nil {
		status.Owner = v.Ownership.Owner
		for _, subnet := range v.Ownership.Subnets {
			status.Subnets = append(status.Subnets, subnet.String())
		}
	}
	for _, i := range v.PassesTo[:min(len(v.PassesTo), 3)] {
		status.PassesTo = append(status.PassesTo, d.Inputs.Siblings.Nodes[i].Status.Name)
	}
	slices.Sort(status.PassesTo)
	if v.Served == nil {
		return status
	}
	if v.State == v1alpha1.VIPAnnounced {
		status.Rank = int32(v.Served.Rank(d.Inputs.Config.Node.Name))
	}
	for _, check := range v.Served.Checks {
		result := d.Inputs.Health.Of(check)
		status.Checks = append(status.Checks, v1alpha1.CheckStatus{
			Target: check.Target(), Passing: result.Health == vip.Passing, Reason: result.Reason, Message: result.Message,
		})
	}
	return status
}

// carriers names the peers that have a verdict's routes, or says why none has. An established
// session that cannot carry them gets the reason too.
func (d description) carriers(v decide.Verdict) (peers []string, whyNone reason.Why) {
	var refused, down reason.Why
	for i, s := range d.sessions {
		state := &d.states[i]
		switch {
		case !s.Selected(v.Served):
		case !state.Established:
			down = cmp.Or(down, reason.Because(reason.NoSession, "the session with BGPPeer %s is down: %s", s.Peer.Name, state.Why.Message))
		default:
			why := cmp.Or(s.Withholds(v.Served, v.Destination(), d.sessions), s.PeerLacks(*state, v.IPv4), s.LeavesOut(*state, v))
			if why.OK() {
				peers = append(peers, s.Peer.Name)
			}
			refused, state.Why = cmp.Or(refused, why), cmp.Or(state.Why, why)
		}
	}
	switch {
	case peers != nil:
		return slices.Compact(peers), reason.Why{}
	case len(d.sessions) > 0:
		return nil, cmp.Or(refused, down, reason.Because(reason.NoPeer, "the peerSelector %q matches none of this node's peers", v.Served.Peers))
	}
	return nil, reason.Because(reason.NoPeer, "none of the %d BGPPeers both selects this node and is on one of its links (%s)",
		len(d.Inputs.Config.Peers), d.Inputs.Host.Subnets())
}
