package bgp

import (
	"context"
	"net"
	"net/netip"
	"syscall"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/rawsock"
	"anyvip.dev/anyvip/internal/reason"
)

// dialTimeout covers one repeated SYN. A fresh dial finds a returning switch sooner than TCP's back-off.
const dialTimeout = 1500 * time.Millisecond

// connect gets a TCP connection with the peer. It starts BFD first, since a peer in strict
// mode opens no BGP session until BFD is up.
func (s *session) connect(p decide.Session) (*net.TCPConn, error) {
	remote := netip.AddrPortFrom(p.Remote, p.Peer.Port)
	// A switch takes a second connection from one address for a restart, and drops the first.
	// Once this session listens, such a connection is its own.
	if s.inbox == nil {
		if rival := s.Rival(p.Local, remote); rival != "" {
			s.stopBFD()
			return nil, because(reason.SessionClash,
				"%s already has a session with %v from this address: stop it, pick a second address with sourceSubnet, or peer with that speaker", rival, p.Remote)
		}
	}
	local, err := localAddress(p)
	if err != nil {
		return nil, err
	}
	s.runBFD(local, p)
	s.awaitBFDAfterCrash()
	if p.Peer.Passive {
		return s.accept(netip.AddrPortFrom(local, p.Peer.Port), p)
	}

	dialer := net.Dialer{Timeout: dialTimeout, KeepAlive: -1, LocalAddr: net.TCPAddrFromAddrPort(netip.AddrPortFrom(local, 0))}
	dialer.Control = rawsock.Control(func(fd int) error {
		err := rawsock.MarkControlTraffic(fd, p.Remote)
		if err == nil && p.Password != "" {
			err = setPassword(fd, p.Remote, p.Password)
		}
		return err
	})
	c, err := dialer.DialContext(s.ctx, "tcp", remote.String())
	switch {
	case err == nil:
		return c.(*net.TCPConn), nil
	case s.ctx.Err() == nil && s.Firewall.StopsDial(local, remote):
		return nil, because(reason.PortBlocked, "this node's firewall drops what it sends to TCP port %d of %v", p.Peer.Port, p.Remote)
	}
	return nil, dialFault(err, p)
}

// localAddress returns the session's own address, which the kernel chooses unless the session names it.
func localAddress(p decide.Session) (netip.Addr, error) {
	if p.Local.IsValid() {
		return p.Local, nil
	}
	probe, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(p.Remote, p.Peer.Port))) // This sends nothing.
	if err != nil {
		return netip.Addr{}, err
	}
	defer probe.Close()
	return probe.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap(), nil
}

// accept waits until the peer dials, or the session's settings change.
func (s *session) accept(local netip.AddrPort, p decide.Session) (*net.TCPConn, error) {
	if s.inbox == nil {
		inbox, err := s.listeners.join(local, p.Remote, p.Password)
		if err != nil {
			return nil, because(reason.CannotListen, "cannot listen on %v: %v", local, withoutPorts(err))
		}
		s.inbox = inbox
	}
	if tcp := s.redialled; tcp != nil {
		s.redialled = nil
		return tcp, nil
	}
	ctx, stopWatching := context.WithCancel(s.ctx)
	defer stopWatching()
	attempts := s.Firewall.Arrivals(ctx, syscall.IPPROTO_TCP, p.Remote, local.Addr(), local.Port())
	silence := time.After(dialTimeout)
	var unanswered <-chan time.Time
	for {
		select {
		case tcp := <-s.inbox.connections:
			return tcp, nil
		case <-attempts:
			if unanswered == nil {
				unanswered = time.After(dialTimeout)
			}
		case <-unanswered:
			s.show(reason.Because(reason.PortBlocked,
				"%v dials TCP port %d, but this node drops that: its firewall does not allow the port, or the passwords differ", p.Remote, local.Port()))
		case <-silence:
			s.update(func(state *decide.SessionState) {
				// The fault of an earlier session says more.
				if was := state.Why.Reason; was == reason.Connecting || was == reason.CannotListen || was == reason.SessionClash {
					state.Why = reason.Because(reason.AwaitingPeer, "waiting for %v to dial %v", p.Remote, local)
				}
			})
		case <-s.wake:
			if needsReset(p, s.current().Session) {
				return nil, errReconfigured
			}
			s.runBFD(local.Addr(), s.current().Session)
		case <-s.ctx.Done():
			return nil, context.Cause(s.ctx)
		}
	}
}

// incoming returns the channel of a passive session's connections, and nil for any other session.
func (s *session) incoming() <-chan *net.TCPConn {
	if s.inbox == nil {
		return nil
	}
	return s.inbox.connections
}

func (s *session) stopListening() {
	if s.redialled != nil {
		s.redialled.Close()
	}
	if s.inbox != nil {
		s.listeners.leave(s.inbox)
	}
	s.inbox, s.redialled = nil, nil
}
