package bgp

import (
	"cmp"
	"context"
	"errors"
	"net"
	"reflect"
	"sync"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/wake"
)

const (
	// cleanUpTime lets a switch forget a session before the next begins. FRR, met
	// sooner, removes the new session's BFD along with the old one's, for good.
	cleanUpTime = 300 * time.Millisecond
	// ackPoll is how often to ask the kernel whether the peer has acknowledged an update.
	ackPoll = 5 * time.Millisecond
)

// session keeps one BGP session up for as long as it lives.
type session struct {
	Options
	ctx  context.Context
	stop context.CancelCauseFunc
	wake wake.Signal

	// These belong to the session's goroutine. Each pointer but the first is nil while it is not in use.
	listeners *listeners
	bfd       *pathWatch
	inbox     *inbox
	// redialled is the connection by which a restarted peer has ended the last session.
	redialled *net.TCPConn

	mu        sync.Mutex
	target    target
	delivered uint64 // The latest revision that the peer has received.
	state     decide.SessionState
	defaults  defaults
	// bfdFault says why BFD cannot come up, if the cause is on this node.
	bfdFault reason.Why
	// overLimit says which routes the peer has no room for, and learned is the limit that it last named.
	overLimit reason.Why
	learned   decide.PrefixLimit
}

func newSession(options Options, listeners *listeners, t target) *session {
	s := &session{Options: options, listeners: listeners, target: t, state: decide.Connecting, wake: wake.New()}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	return s
}

// needsReset reports whether a and b differ in what is fixed when a session opens.
func needsReset(a, b decide.Session) bool {
	return a.Password != b.Password || a.Peer.AtOpen() != b.Peer.AtOpen()
}

func (s *session) set(t target) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.target
	s.target = t
	if t.Intents != old.Intents || t.Revision != old.Revision || t.Loading != old.Loading ||
		t.HandOverStep != old.HandOverStep || !reflect.DeepEqual(t.Sessions, old.Sessions) {
		s.wake.Send()
	}
}

func (s *session) current() target {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.target
}

// describe returns the session's state for its owner. The caller holds the lock.
func (s *session) describe() decide.SessionState {
	state := s.state
	state.Learned = s.learned
	state.Gateway4, state.Gateway6 = s.defaults.gateway[ipv4], s.defaults.gateway[ipv6]
	switch {
	case state.Established:
		state.Why = cmp.Or(s.overLimit, s.bfdFault)
	case s.bfdFault.Reason == reason.PortBlocked:
		// A peer in BFD's strict mode refuses the session for it.
		state.Why.Message += "; also, " + s.bfdFault.Message
	}
	return state
}

// update makes a change under the lock, and tells the owner.
func (s *session) update(change func(*decide.SessionState)) {
	s.mu.Lock()
	before, delivered := s.describe(), s.delivered
	change(&s.state)
	changed := s.describe() != before || s.delivered != delivered
	s.mu.Unlock()
	if changed {
		s.Changed()
	}
}

// show gives the reason why the session is down.
func (s *session) show(why reason.Why) {
	s.update(func(state *decide.SessionState) { state.Why = why })
}

func (s *session) run(notBefore time.Time) {
	s.update(func(state *decide.SessionState) { state.Since = time.Now() })
	next := offer{restarting: true}
	var retry retries
	for s.ctx.Err() == nil {
		select {
		case <-time.After(time.Until(notBefore)):
		case <-s.ctx.Done():
			continue
		}
		tried := s.current().Session
		var lasted time.Duration
		c, err := s.open(tried, next)
		if err == nil {
			began := time.Now()
			err = s.serve(c, tried)
			c.close(err)
			next.restarting, lasted = false, time.Since(began)
			notBefore = time.Now().Add(cleanUpTime)
		}
		if s.ctx.Err() != nil {
			break
		}
		f := asFault(err)
		next.bare = f.received.is(wire.BGP_ERROR_OPEN_MESSAGE_ERROR, wire.BGP_ERROR_SUB_UNSUPPORTED_OPTIONAL_PARAMETER)
		pause, why := retry.failed(f, lasted)
		s.down(c, f, withGatewayAdvice(why, tried))
		if s.inbox != nil {
			pause = min(pause, cleanUpTime) // A peer that dials sets the pace itself.
		}
		s.pause(pause, tried)
		if needsReset(tried, s.current().Session) {
			retry = retries{}
			s.stopListening()
		}
	}
	s.stopListening()
	if s.bfd != nil && errors.Is(context.Cause(s.ctx), errHandOver) {
		s.bfd.stopFollowing()
		s.bfd.HandOver(s.current().Peer.GracefulRestartTime)
	} else {
		s.stopBFD()
	}
}

// down records the end of an attempt. Its connection c is nil if no session was established.
func (s *session) down(c *conn, f *fault, why reason.Why) {
	s.update(func(state *decide.SessionState) {
		if c != nil {
			// Only a connection that ends with no NOTIFICATION may be a graceful restart.
			var restart restartOffer
			if f.Reason == reason.PeerClosed {
				restart = c.peerRestart
			}
			*state = decide.SessionState{Since: time.Now(), BFD: state.BFD}
			s.defaults.sessionEnded(time.Now(), restart)
			s.expireStaleRoutes()
		}
		state.Why = why
	})
}

// expireStaleRoutes has any stale default route removed when its time is up. The caller holds the lock.
func (s *session) expireStaleRoutes() {
	if s.defaults.stale[ipv4] || s.defaults.stale[ipv6] {
		time.AfterFunc(time.Until(s.defaults.staleUntil), func() {
			s.update(func(*decide.SessionState) { s.defaults.expire(time.Now()) })
		})
	}
}

// pause waits before the next attempt, unless the settings that were tried change.
func (s *session) pause(d time.Duration, tried decide.Session) {
	timeout := time.After(d)
	for !needsReset(tried, s.current().Session) {
		select {
		case <-s.wake:
		case <-timeout:
			return
		case <-s.ctx.Done():
			return
		}
	}
}

// serve runs an established session, and returns what ended it.
func (s *session) serve(c *conn, opened decide.Session) (end error) {
	s.update(func(state *decide.SessionState) {
		*state = decide.SessionState{Established: true, Since: time.Now(), BFD: state.BFD, Capabilities: c.capabilities, Local: c.local}
		s.defaults.sessionBegan(time.Now(), c.peerRestart)
		s.expireStaleRoutes()
	})
	refresh, readErr := wake.New(), make(chan error, 1)
	go func() { readErr <- s.receive(c, refresh) }()
	keepaliveTime := opened.Peer.KeepaliveTime
	keepalive := time.NewTicker(c.keepaliveTime(keepaliveTime))
	defer keepalive.Stop()

	out := newSender(c)
	defer func() {
		if limit, learned := out.learnLimit(asFault(end).received); learned {
			s.update(func(*decide.SessionState) { s.learned = limit })
		}
	}()
	var bfdFailed <-chan struct{}
	var bfdTimers *spec.BFD
	// A revision is delivered once the peer has the bytes up to its end, whatever has been sent since.
	var revision, revisionEnd uint64
	var checkAck <-chan time.Time
	s.wake.Send()
	for {
		select {
		case <-s.wake:
			t := s.current()
			if needsReset(opened, t.Session) {
				return errReconfigured
			}
			if t.Peer.KeepaliveTime != keepaliveTime {
				// One goes now, since the new interval would otherwise add to what has passed of the old.
				keepaliveTime = t.Peer.KeepaliveTime
				keepalive.Reset(c.keepaliveTime(keepaliveTime))
				if err := c.send(wire.NewBGPKeepAliveMessage()); err != nil {
					return causeOf(err, readErr)
				}
			}
			more, err := out.sendRound(t)
			if err != nil {
				return causeOf(err, readErr)
			}
			s.update(func(state *decide.SessionState) { s.overLimit, state.LeftOut = out.overLimit, out.leftOut })
			if more {
				s.wake.Send()
			}
			if t.Revision != revision {
				revision, revisionEnd = t.Revision, c.written.Load()
				checkAck = time.After(0)
			}
			if bfdTimers == nil || *bfdTimers != t.Peer.BFD {
				bfdTimers = new(t.Peer.BFD)
				s.runBFD(c.local, t.Session)
				bfdFailed = nil
				if s.bfd != nil {
					bfdFailed = s.bfd.Watch()
				}
			}
		case <-refresh:
			out.resend()
			s.wake.Send()
		case <-checkAck:
			if c.acknowledged(revisionEnd) {
				s.update(func(*decide.SessionState) { s.delivered = revision })
			} else {
				checkAck = time.After(ackPoll)
			}
		case <-keepalive.C:
			if err := c.send(wire.NewBGPKeepAliveMessage()); err != nil {
				return causeOf(err, readErr)
			}
		case tcp := <-s.incoming():
			// The peer has restarted (RFC 4724, 5), or else the session that stands wins (RFC 4271, 6.8).
			if c.capabilities.GracefulRestart {
				s.redialled = tcp
				return errRedialled
			}
			newConn(tcp, opened).close(errCollision)
		case <-bfdFailed:
			return errBFDDown
		case err := <-readErr:
			return err
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		}
	}
}

// causeOf prefers the reader's error to that of a failed write, since the peer may have sent a
// NOTIFICATION before it closed the connection.
func causeOf(writeErr error, readErr <-chan error) error {
	select {
	case err := <-readErr:
		return err
	case <-time.After(100 * time.Millisecond):
		return writeErr
	}
}

// receive reads until the connection fails.
func (s *session) receive(c *conn, refresh wake.Signal) error {
	for {
		m, err := c.read()
		if err != nil {
			return err
		}
		switch m.kind {
		case wire.BGP_MSG_UPDATE:
			if news := scanUpdate(m.body); news != (defaultNews{}) {
				s.update(func(*decide.SessionState) {
					if !c.closed.Load() {
						s.defaults.learn(news, c.remote)
					}
				})
			}
		case wire.BGP_MSG_ROUTE_REFRESH:
			refresh.Send()
		case wire.BGP_MSG_OPEN:
			return outOfOrder(inEstablished, m)
		}
	}
}
