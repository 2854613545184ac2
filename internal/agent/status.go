package agent

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce/bgp"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/version"
)

// publish makes the status that the control socket, the API, the log and the metrics all show.
func (e *engine) publish(now time.Time) *v1alpha1.NodeStatus {
	status := &v1alpha1.NodeStatus{Node: e.node.Name, Version: version.Version, MACs: e.host.MACs, Problems: e.problems()}
	sessions := make([]bgp.Status, len(e.sessions))
	for i, s := range e.sessions {
		sessions[i] = e.sessionStatus(s)
	}

	listed := map[netip.Addr]bool{}
	for _, v := range e.planned {
		if t := e.vips[v.Address]; t != nil && t.adv != nil && t.adv.Name == v.Name {
			listed[v.Address] = true
			status.VIPs = append(status.VIPs, e.vipStatus(v.Address, v.Advertisement, t, sessions))
		} else {
			status.VIPs = append(status.VIPs, withdrawn(v.Address.String(), v.Advertisement, v.Excluded))
		}
	}
	for _, addr := range slices.SortedFunc(maps.Keys(e.vips), netip.Addr.Compare) {
		if t := e.vips[addr]; t.adv != nil && !listed[addr] {
			status.VIPs = append(status.VIPs, e.vipStatus(addr, t.adv, t, sessions))
		}
	}
	status.VIPs = append(status.VIPs, e.routeSetStatus(sessions)...)
	for i, s := range e.sessions {
		status.Sessions = append(status.Sessions, sessionStatus(s, sessions[i]))
	}

	if e.settled.Load() && e.record(e.recorded, status, metav1.NewTime(now)) {
		if e.recorded = status; e.reporter != nil {
			e.reporter.Report(status)
		}
	}
	e.status.Store(status)
	return status
}

// settle ends the first moments of a term. They stay out of the log and the API,
// where each hand-over would otherwise look like an outage.
func (e *engine) settle(now time.Time, undecided bool) {
	if e.settled.Load() {
		return
	}
	connecting := slices.ContainsFunc(e.sessions, func(s decide.Session) bool { return s.Held.OK() && !e.sessionStatus(s).Established })
	if end := e.started.Add(settleWithin); now.Before(end) && (undecided || connecting) {
		e.wakeAt(end)
	} else {
		e.settled.Store(true)
	}
}

func (e *engine) problems() []v1alpha1.Problem {
	problems := append(e.sources.standing(), e.rollback.problems()...)
	if err := errors.Join(e.unread[peersFile], e.unread[localFile], e.saver.Err(), e.control.err); err != nil {
		problems = append(problems, v1alpha1.Problem{Reason: reason.StateError, Message: err.Error()})
	}
	if err := errors.Join(e.onHost.Err, e.defaults[0].err, e.defaults[1].err, e.sets.worker.Report().Err); err != nil {
		problems = append(problems, v1alpha1.Problem{Reason: reason.HostNetworkError, Message: err.Error()})
	}
	return problems
}

func sessionStatus(s decide.Session, st bgp.Status) v1alpha1.SessionStatus {
	text := func(a netip.Addr) string {
		b, _ := a.MarshalText() // empty if invalid
		return string(b)
	}
	out := v1alpha1.SessionStatus{
		Peer: s.Peer.Name, Generation: s.Peer.Generation,
		Address: text(s.Remote), Interface: s.Link.Name, LocalAddress: text(cmp.Or(st.Local, s.Local)),
		LocalASN: int64(s.Peer.LocalASN), PeerASN: int64(cmp.Or(st.ASN, s.Peer.PeerASN)),
		State: v1alpha1.SessionDown, BFD: st.BFD, GracefulRestart: st.GracefulRestart,
		Reason: st.Why.Reason, Message: st.Why.Message, Since: metav1.NewTime(st.Since),
	}
	if st.Established {
		out.State = v1alpha1.SessionEstablished
	}
	if !s.Peer.BFD.Enabled() {
		out.BFD = v1alpha1.BFDOff
	}
	return out
}

func withdrawn(address string, adv *spec.Advertisement, why reason.Why) v1alpha1.VIPStatus {
	return v1alpha1.VIPStatus{
		Advertisement: adv.Name, Generation: adv.Generation, Address: address, PodNetwork: adv.PodCIDRs,
		State: v1alpha1.VIPWithdrawn, Reason: why.Reason, Message: why.Message,
	}
}

func (e *engine) vipStatus(addr netip.Addr, adv *spec.Advertisement, t *tracked, sessions []bgp.Status) v1alpha1.VIPStatus {
	var blocked reason.Why
	if err := e.onHost.Missing[addr]; err != nil {
		blocked = reason.Because(reason.HostNetworkError, "%v", err)
	}
	return e.routeStatus(addr.String(), addr.Is4(), adv, t, blocked, sessions)
}

// routeStatus tells what the switches have, not what the machine wishes.
func (e *engine) routeStatus(address string, is4 bool, adv *spec.Advertisement, t *tracked, blocked reason.Why, sessions []bgp.Status) v1alpha1.VIPStatus {
	why, state := t.why, t.State
	var peers []string
	if !blocked.OK() {
		why, state = blocked, v1alpha1.VIPWithdrawn
	} else if state != v1alpha1.VIPWithdrawn {
		var none reason.Why
		if peers, none = e.carriers(is4, t.adv, sessions); peers == nil {
			why, state = none, v1alpha1.VIPWithdrawn
		}
	}
	out := withdrawn(address, adv, why)
	out.State, out.Peers = state, peers
	switch state {
	case v1alpha1.VIPAnnounced:
		out.Reason, out.Message, out.Rank = "", "", int32(t.adv.Rank(e.node.Name))
	case v1alpha1.VIPLastResort:
		out.Message += "; announced as a last resort, since no ready server answers on the VIP"
	}
	for _, check := range t.adv.Checks {
		r := e.monitor.Result(check)
		out.Checks = append(out.Checks, v1alpha1.CheckStatus{Target: check.Target(), Passing: r.Health == vip.Passing, Reason: r.Reason, Message: r.Message})
	}
	return out
}

// carriers names the peers that have adv's routes of one family, or says why none has. An
// established session that cannot carry it gets the reason too.
func (e *engine) carriers(is4 bool, adv *spec.Advertisement, sessions []bgp.Status) (peers []string, none reason.Why) {
	var down reason.Why
	for i, s := range e.sessions {
		if !s.Selected(adv) {
			continue
		}
		st := &sessions[i]
		if !st.Established {
			down = cmp.Or(down, reason.Because(reason.NoSession, "the session with BGPPeer %s is down: %s", s.Peer.Name, st.Why.Message))
			continue
		}
		why := s.Withholds(adv, is4, e.sessions)
		if path := s.Path(adv, is4, 0, e.sessions); path != nil {
			why = st.Cannot(is4, path)
		}
		if why.OK() {
			peers = append(peers, s.Peer.Name)
		}
		none, st.Why = cmp.Or(none, why), cmp.Or(st.Why, why)
	}
	if peers != nil {
		return slices.Compact(peers), reason.Why{}
	}
	if len(e.sessions) > 0 {
		return nil, cmp.Or(none, down, reason.Because(reason.NoPeer, "the peerSelector %q matches none of this node's peers", adv.Peers))
	}
	return nil, reason.Because(reason.NoPeer, "none of the %d BGPPeers both selects this node and is on one of its links (%s)", len(e.config.Peers), e.host.Subnets())
}
