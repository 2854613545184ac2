package bgp

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"anyvip.dev/anyvip/api/v1alpha1"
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
	bfd  *bfdSession // nil until BGP first comes up, which shows that the address pair is ours

	mu                 sync.Mutex
	target             Target
	version, delivered uint64 // of target
	status             Status
}

func connecting() Status {
	return Status{Why: reason.Because(reason.Connecting, "connecting"), BFD: v1alpha1.BFDDown}
}

func newSession(options Options, t Target) *session {
	s := &session{Options: options, target: t, status: connecting(), wake: wake.New()}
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

func (s *session) set(t Target) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.target
	s.target = t
	if needsReset(old.Session, t.Session) || old.Peer.BFD != t.Peer.BFD || old.Partial != t.Partial ||
		!maps.EqualFunc(old.Routes, t.Routes, (*decide.Path).Equal) {
		s.version++
		s.wake.Send()
	}
}

func (s *session) current() (Target, uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.target, s.version
}

// update changes the status under the lock, and tells the owner.
func (s *session) update(change func(*Status)) {
	s.mu.Lock()
	before := s.status
	change(&s.status)
	changed := s.status != before
	s.mu.Unlock()
	if changed {
		s.Changed()
	}
}

func (s *session) run(notBefore time.Time) {
	s.update(func(st *Status) { st.Since = time.Now() })
	restarting := true
	for retry := firstRetry; s.ctx.Err() == nil; retry = min(2*retry, lastRetry) {
		select {
		case <-time.After(time.Until(notBefore)):
		case <-s.ctx.Done():
		}
		t, _ := s.current()
		c, err := open(s.ctx, t.Session, s.Options, restarting)
		if err == nil {
			began := time.Now()
			err = s.serve(c, t.Session)
			c.close(err)
			if restarting, notBefore = false, time.Now().Add(cleanUpTime); time.Since(began) > lastRetry {
				retry = firstRetry
			}
		}
		if s.ctx.Err() != nil {
			break
		}
		s.update(func(st *Status) {
			if st.Established {
				*st = Status{Since: time.Now(), BFD: st.BFD}
			}
			st.Why = explain(err)
		})
		s.pause(retry, t.Session)
	}
	if s.bfd != nil {
		t, _ := s.current()
		s.bfd.close(errors.Is(context.Cause(s.ctx), errHandOver), t.Peer.GracefulRestartTime)
	}
}

// pause waits before the next attempt, unless the settings that were tried change.
func (s *session) pause(d time.Duration, tried decide.Session) {
	for timeout := time.After(d); ; {
		if t, _ := s.current(); needsReset(tried, t.Session) {
			return
		}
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
	s.update(func(st *Status) {
		*st = Status{Established: true, Since: time.Now(), BFD: st.BFD, Offer: c.offer, Local: c.local}
	})
	refresh, readErr := wake.New(), make(chan error, 1)
	go func() { readErr <- s.receive(c, refresh) }()
	keepalive := time.NewTicker(c.keepaliveTime)
	defer keepalive.Stop()

	out := newSender(c)
	var bfdDown <-chan struct{}
	var bfdTimers *spec.BFD
	// A version is delivered once the peer has the bytes up to mark, whatever a feed has added since.
	var marked, mark uint64
	var acked <-chan time.Time
	for {
		t, version := s.current()
		if needsReset(opened, t.Session) {
			return errReconfigured
		}
		if mark == 0 {
			t.Feed.rewind()
		}
		if err := out.sync(t); err != nil {
			return err
		}
		if mark == 0 || marked != version {
			marked, mark, acked = version, c.written.Load(), time.After(0)
		}
		if bfdTimers == nil || *bfdTimers != t.Peer.BFD {
			bfdTimers, bfdDown = &t.Peer.BFD, s.watchPath(c, t.Session)
		}
		for due := false; !due; {
			select {
			case <-s.wake:
				due = true
			case <-t.Feed.changes():
				due = true
			case <-refresh:
				out.resend(t.Feed)
				due = true
			case <-acked:
				if !c.acknowledged(mark) {
					acked = time.After(ackPoll)
					continue
				}
				s.mu.Lock()
				s.delivered = version
				s.mu.Unlock()
				s.Changed()
			case <-keepalive.C:
				if err := c.send(wire.NewBGPKeepAliveMessage()); err != nil {
					return err
				}
			case <-bfdDown:
				return errBFDDown
			case err := <-readErr:
				return err
			case <-s.ctx.Done():
				if errors.Is(context.Cause(s.ctx), errHandOver) && !c.offer.GracefulRestart {
					out.stepAside(t.Session)
				}
				return context.Cause(s.ctx)
			}
		}
	}
}

// receive reads until the connection fails.
func (s *session) receive(c *conn, refresh wake.Signal) error {
	for {
		m, err := c.read(c.holdTime)
		if err != nil {
			return err
		}
		switch body := m.(type) {
		case *wire.BGPUpdate:
			s.update(func(st *Status) {
				if st.Established && !c.closed.Load() {
					noteDefaults(body, c.remote, st)
				}
			})
		case *wire.BGPRouteRefresh:
			refresh.Send()
		case *wire.BGPOpen:
			return errOutOfOrder
		}
	}
}

// watchPath brings BFD in line with p, and returns a channel that signals its failure.
func (s *session) watchPath(c *conn, p decide.Session) <-chan struct{} {
	if s.bfd != nil && (!p.Peer.BFD.Enabled() || s.bfd.local != c.local || s.bfd.multihop != p.Peer.Multihop) {
		s.bfd.close(false, 0)
		s.bfd = nil
	}
	var why reason.Why
	if s.bfd == nil && p.Peer.BFD.Enabled() {
		var err error
		s.bfd, err = startBFD(c.local, p, func(state v1alpha1.BFDState) {
			s.update(func(st *Status) { st.BFD = state })
		})
		if err != nil {
			why = reason.Because(reason.BFDPortInUse,
				"BFD is not running (%v): if another speaker, such as FRR's bfdd, holds its port, set bfd.enabled: false or relay through that speaker", err)
		}
	}
	s.update(func(st *Status) { st.Why = why })
	if s.bfd == nil {
		return nil
	}
	return s.bfd.watch(p.Peer.BFD)
}
