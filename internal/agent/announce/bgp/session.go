package bgp

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce/bfd"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/wake"
)

const (
	firstRetry = 25 * time.Millisecond
	lastRetry  = time.Second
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
	// bfd is nil until BGP first comes up, which shows that the pair of addresses is ours.
	bfd     *bfd.Session
	bfdPath bfd.Path

	mu        sync.Mutex
	target    target
	delivered uint64 // The latest revision that the peer has received.
	state     decide.SessionState
}

func newSession(options Options, t target) *session {
	s := &session{Options: options, target: t, state: decide.Connecting, wake: wake.New()}
	s.ctx, s.stop = context.WithCancelCause(context.Background())
	return s
}

// needsReset reports whether a and b differ in what is fixed when a session opens.
func needsReset(a, b decide.Session) bool {
	fixed := func(o spec.SessionOptions) spec.SessionOptions {
		o.PrependASN, o.BFD, o.AcceptDefaultRoute = 0, spec.BFD{}, false
		return o
	}
	return a.Password != b.Password || fixed(a.Peer.SessionOptions) != fixed(b.Peer.SessionOptions)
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

// update changes the state under the lock, and tells the owner.
func (s *session) update(change func(*decide.SessionState)) {
	s.mu.Lock()
	state, delivered := s.state, s.delivered
	change(&s.state)
	changed := s.state != state || s.delivered != delivered
	s.mu.Unlock()
	if changed {
		s.Changed()
	}
}

func (s *session) run(notBefore time.Time) {
	s.update(func(state *decide.SessionState) { state.Since = time.Now() })
	restarting := true
	for retry := firstRetry; s.ctx.Err() == nil; retry = min(2*retry, lastRetry) {
		select {
		case <-time.After(time.Until(notBefore)):
		case <-s.ctx.Done():
		}
		tried := s.current().Session
		c, err := open(s.ctx, tried, s.Options, restarting)
		if err == nil {
			began := time.Now()
			err = s.serve(c, tried)
			c.close(err)
			restarting = false
			notBefore = time.Now().Add(cleanUpTime)
			if time.Since(began) > lastRetry {
				retry = firstRetry
			}
		}
		if s.ctx.Err() != nil {
			break
		}
		s.update(func(state *decide.SessionState) {
			if state.Established {
				*state = decide.SessionState{Since: time.Now(), BFD: state.BFD}
			}
			state.Why = asFault(err).Why
		})
		s.pause(retry, tried)
	}
	switch {
	case s.bfd == nil:
	case errors.Is(context.Cause(s.ctx), errHandOver):
		s.bfd.HandOver(s.current().Peer.GracefulRestartTime)
	default:
		s.bfd.Close()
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
func (s *session) serve(c *conn, opened decide.Session) error {
	s.update(func(state *decide.SessionState) {
		*state = decide.SessionState{Established: true, Since: time.Now(), BFD: state.BFD, Capabilities: c.capabilities, Local: c.local}
	})
	refresh, readErr := wake.New(), make(chan error, 1)
	go func() { readErr <- s.receive(c, refresh) }()
	keepalive := time.NewTicker(c.keepaliveTime)
	defer keepalive.Stop()

	out := newSender(c)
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
			more, err := out.sendRound(t)
			if err != nil {
				return err
			}
			if more {
				s.wake.Send()
			}
			if t.Revision != revision {
				revision, revisionEnd = t.Revision, c.written.Load()
				checkAck = time.After(0)
			}
			if bfdTimers == nil || *bfdTimers != t.Peer.BFD {
				bfdTimers = new(t.Peer.BFD)
				bfdFailed = s.watchPath(c, t.Session)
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
				return err
			}
		case <-bfdFailed:
			return errBFDDown
		case err := <-readErr:
			return err
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		}
	}
}

// receive reads until the connection fails.
func (s *session) receive(c *conn, refresh wake.Signal) error {
	for {
		message, err := c.read(c.holdTime)
		if err != nil {
			return err
		}
		switch body := message.(type) {
		case *wire.BGPUpdate:
			s.update(func(state *decide.SessionState) {
				if state.Established && !c.closed.Load() {
					noteDefaults(body, c.remote, state)
				}
			})
		case *wire.BGPRouteRefresh:
			refresh.Send()
		case *wire.BGPOpen:
			return errOutOfOrder
		}
	}
}

// watchPath brings BFD in line with the session's settings, and returns a channel that signals its failure.
func (s *session) watchPath(c *conn, settings decide.Session) <-chan struct{} {
	path, timers := bfd.Path{Local: c.local, Remote: settings.Remote, Multihop: settings.Peer.Multihop}, settings.Peer.BFD
	if s.bfd != nil && (!timers.Enabled() || s.bfdPath != path) {
		s.bfd.Close()
		s.bfd = nil
	}
	var why reason.Why
	if s.bfd == nil && timers.Enabled() {
		var err error
		s.bfdPath = path
		s.bfd, err = bfd.Start(path, timers, func(bfdState v1alpha1.BFDState) {
			s.update(func(state *decide.SessionState) { state.BFD = bfdState })
		})
		if err != nil {
			why = reason.Because(reason.BFDPortInUse,
				"BFD is not running (%v): if another speaker, such as FRR's bfdd, holds its port, set bfd.enabled: false or relay through that speaker", withoutPorts(err))
		}
	}
	s.update(func(state *decide.SessionState) { state.Why = why })
	if s.bfd == nil {
		return nil
	}
	return s.bfd.Watch(timers)
}
