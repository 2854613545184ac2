package bgp

import (
	"context"
	"net/netip"
	"syscall"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce/bfd"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/wake"
)

// pathWatch is a session's BFD.
type pathWatch struct {
	*bfd.Session
	path bfd.Path
	// stopFollowing returns once followFirewall has.
	stopFollowing func()
}

// runBFD brings BFD in line with the session's settings.
func (s *session) runBFD(local netip.Addr, settings decide.Session) {
	path, timers := bfd.Path{Local: local, Remote: settings.Remote, Multihop: settings.Peer.Multihop}, settings.Peer.BFD
	if s.bfd != nil && s.bfd.path == path && timers.Enabled() {
		s.bfd.SetTimers(timers)
		return
	}
	s.stopBFD()
	if !timers.Enabled() {
		return
	}
	changed := wake.New()
	started, err := bfd.Start(path, timers, func(change bfd.Change) {
		s.update(func(state *decide.SessionState) {
			state.BFD = change.State
			if change.State == v1alpha1.BFDUp {
				s.bfdFault = reason.Why{}
			}
			if change.ForwardingFailed {
				s.defaults.dropAllStale()
			}
		})
		changed.Send()
	})
	if err != nil {
		s.setBFDFault(reason.Because(reason.BFDPortInUse,
			"BFD is not running (%v): if another speaker, such as FRR's bfdd, holds its port, set bfd.enabled: false or relay through that speaker", withoutPorts(err)))
		return
	}
	ctx, cancel := context.WithCancel(s.ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		s.followFirewall(ctx, started, path, changed)
	}()
	s.bfd = &pathWatch{started, path, func() {
		cancel()
		<-done
	}}
}

// bfdHandshake bounds how long BFD takes to come up with a peer that has been heard.
const bfdHandshake = 1500 * time.Millisecond

// awaitBFDAfterCrash delays the first attempt until BFD is up, if the peer speaks it. The peer keeps the crashed agent's
// routes, and a new session makes them last. With BFD still down, a node that died then would keep them for the hold time.
func (s *session) awaitBFDAfterCrash() {
	if !s.AfterCrash || s.bfd == nil {
		return
	}
	s.AfterCrash = false
	began := time.Now()
	for s.bfd.Flows() == nil && wake.Sleep(s.ctx, 10*time.Millisecond) {
		waited := time.Since(began)
		if waited > bfdPatience && !s.bfd.ReceivedSince(began) || waited > bfdPatience+bfdHandshake {
			return
		}
	}
}

func (s *session) stopBFD() {
	if s.bfd != nil {
		s.bfd.stopFollowing()
		s.bfd.Close()
		s.bfd = nil
	}
	s.setBFDFault(reason.Why{})
}

func (s *session) setBFDFault(why reason.Why) {
	s.update(func(*decide.SessionState) { s.bfdFault = why })
}

const (
	// bfdPatience is how long a peer's packet may take to be read, at the pace of a session that is down.
	bfdPatience = 1200 * time.Millisecond
	// The links are watched for watchTime in each diagnosisInterval, for as long as the peer is not heard.
	watchTime         = 3 * time.Second
	diagnosisInterval = 10 * time.Second
)

// followFirewall finds out whether the node's own firewall is why BFD is not up, and keeps it from ending BFD that is.
func (s *session) followFirewall(ctx context.Context, b *bfd.Session, path bfd.Path, changed wake.Signal) {
	for due := time.After(bfdPatience); ; {
		select {
		case <-ctx.Done():
			return
		case <-changed:
			due = time.After(bfdPatience)
		case <-due:
			why := s.diagnoseBFD(ctx, b, path)
			s.update(func(state *decide.SessionState) {
				if state.BFD != v1alpha1.BFDUp {
					s.bfdFault = why
				}
			})
			due = time.After(diagnosisInterval)
		}
		// While firewalld reloads, it lets only established flows through. Each direction of BFD
		// has its own ports, so to conntrack it is a flow that was never answered.
		for _, flow := range b.Flows() {
			s.Firewall.MarkEstablished(flow.From, flow.To)
		}
	}
}

func (s *session) diagnoseBFD(ctx context.Context, b *bfd.Session, path bfd.Path) reason.Why {
	const cost = "so a dead node would draw traffic until the hold time ends"
	if port := b.StoppedPort(); port != 0 {
		return reason.Because(reason.PortBlocked, "this node's firewall drops the BFD that it sends to UDP port %d of %v, %s", port, path.Remote, cost)
	}
	began := time.Now()
	if b.ReceivedSince(began.Add(-watchTime)) {
		return reason.Why{}
	}
	watching, stopWatching := context.WithTimeout(ctx, watchTime)
	defer stopWatching()
	var port uint16
	select {
	case <-watching.Done():
		return reason.Why{}
	case port = <-s.Firewall.Arrivals(watching, syscall.IPPROTO_UDP, path.Remote, path.Local, bfd.SingleHopPort, bfd.MultihopPort):
	}
	select {
	case <-ctx.Done():
		return reason.Why{}
	case <-time.After(bfdPatience):
	}
	if b.ReceivedSince(began) {
		return reason.Why{}
	}
	return reason.Because(reason.PortBlocked, "this node's firewall drops the BFD that %v sends to UDP port %d, %s", path.Remote, port, cost)
}
