package preflight

import (
	"cmp"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
)

// findings lists what is wrong with a session, or says that nothing is.
func (t trial) findings(host decide.Host, all []decide.Session, vips []decide.VIP) (findings []Finding) {
	add := func(result Result, why reason.Why) {
		f := peerFinding(t.Session, result, why)
		if !why.OK() && !slices.Contains(findings, f) {
			findings = append(findings, f)
		}
	}
	switch s := t.status; {
	case t.Blocked.Reason == reason.DuplicatePeer:
		add(Skipped, t.Blocked)
		return findings
	case t.agent != nil:
		add(t.judgeAgent())
		return findings
	case !t.Blocked.OK() || !s.Established:
		add(Error, cmp.Or(t.Blocked, s.Why))
	default:
		add(Warning, t.lacksBFD())
		if t.Peer.GracefulRestartTime > 0 && !s.GracefulRestart {
			add(Warning, reason.Because(reason.NoGracefulRestart, "the peer offers no graceful restart: replacing the agent will briefly withdraw this node's routes"))
		}
		if t.Peer.AcceptDefaultRoute && !t.gotDefault() {
			add(Error, reason.Because(reason.NoDefaultRoute, "acceptDefaultRoute is set, but the peer sent no default route"))
		}
	}

	// The routes that the agent will accept are not there yet.
	willRoute := t.Peer.AcceptDefaultRoute && !slices.ContainsFunc(host.Links, func(l decide.Link) bool { return l.Reach == decide.ReachDefault })
	for _, v := range vips {
		if !v.Excluded.OK() || !t.Selected(v.Advertisement) {
			continue
		}
		// Without the other sessions, only the lack of a next hop withholds a route.
		hasNextHop := t.Withholds(v.Advertisement, v.Address, nil).OK()
		if hasNextHop && t.status.Established {
			add(Error, t.PeerLacks(t.status, v.Address.Is4()))
		}
		clients, known := t.Link.Admits(v.Address)
		switch why := t.Withholds(v.Advertisement, v.Address, all); {
		case hasNextHop && t.Link.FiltersStrictly(v.Address.Is4()) && !known:
			add(Skipped, reason.Because(reason.ReversePathFilter,
				"a rule routes %v apart, so the reverse-path filter on %s can be judged only once the agent has added it", v.Address, t.Link.Name))
		case !why.OK() && (!hasNextHop || !willRoute):
			add(Error, why)
		case v.Address.Is4() && t.Link.StrictRPFilter && clients != decide.ReachDefault && !willRoute:
			add(Warning, reason.Because(reason.ReversePathFilter,
				"strict rp_filter on %s drops the clients that are not routed through it: set net.ipv4.conf.%[1]s.rp_filter=2", t.Link.Name))
		}
	}
	if findings == nil {
		return []Finding{peerFinding(t.Session, OK, reason.Because("", "AS %d accepts %v as AS %d", t.status.ASN, t.status.Local, t.Peer.LocalASN))}
	}
	return findings
}

func (t trial) lacksBFD() reason.Why {
	if !t.Peer.BFD.Enabled() || t.status.BFD == v1alpha1.BFDUp {
		return reason.Why{}
	}
	return cmp.Or(t.status.Why, reason.Because(reason.NoBFD,
		"the peer does not answer BFD: a dead node will draw traffic for up to %v", t.Peer.HoldTime+t.Peer.GracefulRestartTime))
}

// judgeAgent goes by the running agent's word, since a second session would end its own.
func (t trial) judgeAgent() (Result, reason.Why) {
	switch a := t.agent; {
	case a.State != v1alpha1.SessionEstablished:
		return Error, reason.Because(a.Reason, "the running agent's session is down: %s", a.Message)
	case a.LocalASN != int64(t.Peer.LocalASN) || t.Peer.PeerASN != 0 && a.PeerASN != int64(t.Peer.PeerASN):
		return Warning, reason.Because(reason.AgentRunning, "not tried: the running agent has this session, as AS %d with AS %d, unlike this config", a.LocalASN, a.PeerASN)
	case a.Reason != "":
		return Warning, reason.Because(a.Reason, "the running agent says: %s", a.Message)
	default:
		return Skipped, reason.Because(reason.AgentRunning, "not tried: the running agent has this session established, with BFD %s", a.BFD)
	}
}
