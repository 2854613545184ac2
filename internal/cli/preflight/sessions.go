package preflight

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce/bgp"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/hostnet"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// trial is a session and what came of opening it.
type trial struct {
	decide.Session
	status decide.SessionState
	// agent is set, and nothing is opened, if a running agent has the session.
	agent *v1alpha1.SessionStatus
}

func (t trial) ours() bool { return t.Blocked.OK() && t.agent == nil }

// connecting reports whether the first attempt, which has timeouts of its own, is still under way.
func (t trial) connecting() bool { return t.status.Why.Reason == reason.Connecting }

// settled reports whether waiting longer could show nothing better.
func (t trial) settled() bool {
	if !t.ours() {
		return t.Blocked.Reason != reason.NoNeighbor
	}
	s := t.status
	if s.Why.Reason == reason.PortBlocked {
		return !t.Peer.AcceptDefaultRoute || !s.Established || t.gotDefault()
	}
	return s.Established && (!t.Peer.BFD.Enabled() || s.BFD == v1alpha1.BFDUp) && (!t.Peer.AcceptDefaultRoute || t.gotDefault())
}

func (t trial) gotDefault() bool { return t.status.Gateway4.IsValid() || t.status.Gateway6.IsValid() }

// try opens the host's sessions with no routes, until all are settled or time is up.
func try(ctx context.Context, config spec.Config, o Options, watcher *hostnet.Watcher, running []v1alpha1.SessionStatus) []trial {
	speaker := bgp.NewSpeaker(bgp.Options{Node: o.Node.Name, Rival: hostnet.Rival, Firewall: hostnet.Firewall{}, Changed: func() {}})
	seen := map[decide.SessionID]decide.SessionState{}
	var trials []trial
	deadline := time.Now().Add(o.Timeout)
	for {
		sessions := decide.Sessions(config.Peers, config.Secrets, o.Node, *watcher.Host())
		watcher.SeekRouters(decide.UnnumberedLinks(sessions))
		announced := speaker.Announced()
		var ours []decide.Session
		trials = nil
		for _, s := range sessions {
			t := trial{Session: s, agent: agentsSession(running, s)}
			if t.ours() {
				ours = append(ours, s)
				t.status = mostTelling(seen[s.ID()], announced.Of(s))
				seen[s.ID()] = t.status
			}
			trials = append(trials, t)
		}
		speaker.Set(decide.Announcements{Sessions: ours})
		awaited := func(t trial) bool { return t.connecting() || !t.settled() && time.Now().Before(deadline) }
		if ctx.Err() != nil || !slices.ContainsFunc(trials, awaited) {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	speaker.Close()

	var diagnosing sync.WaitGroup
	for i, t := range trials {
		if t.ours() && !t.Peer.Passive && t.status.Why.Reason == reason.PeerUnreachable {
			diagnosing.Go(func() { trials[i].status.Why = diagnoseSilence(ctx, t) })
		}
	}
	diagnosing.Wait()
	return trials
}

func agentsSession(running []v1alpha1.SessionStatus, s decide.Session) *v1alpha1.SessionStatus {
	for _, r := range running {
		if r.Address == s.Remote.String() && (r.LocalAddress == "" || !s.Local.IsValid() || r.LocalAddress == s.Local.String()) {
			return &r
		}
	}
	return nil
}

// mostTelling keeps the cause of a failure, since a switch that has stated one may just hang up on the
// attempts that follow.
func mostTelling(before, now decide.SessionState) decide.SessionState {
	stated := before.Why.Reason == reason.WrongPeerASN || before.Why.Reason == reason.WrongLocalASN
	if stated && !now.Established {
		return before
	}
	return now
}

// neighbourTimeout is longer than the kernel takes to find that nobody on a link has an address.
const neighbourTimeout = 4 * time.Second

// diagnoseSilence tells an absent peer from one that drops our segments for their signature, by
// dialling without a password.
func diagnoseSilence(ctx context.Context, t trial) reason.Why {
	dialer := net.Dialer{Timeout: neighbourTimeout, LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(t.Local, 0))}
	conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(t.Remote, t.Peer.Port).String())
	netErr, _ := errors.AsType[net.Error](err)
	switch {
	case err == nil:
		conn.Close()
		if t.Password != "" {
			return reason.Because(reason.PasswordMismatch, "the peer answers only without a password: it has none for this node")
		}
	case netErr == nil || !netErr.Timeout():
		return reason.Because(reason.PeerUnreachable, "%v", errors.Unwrap(err))
	case t.Peer.Multihop:
	case t.Password != "":
		return reason.Because(reason.PasswordMismatch, "the peer is on the link but silent: its password likely differs, or it filters port %d", t.Peer.Port)
	default:
		return reason.Because(reason.PasswordMismatch, "the peer is on the link but silent: it likely wants a password, or it filters port %d", t.Peer.Port)
	}
	return t.status.Why
}
