// Package layer2 draws an address's traffic by answering ARP or NDP for it. It also finds out
// whether another host answers: a sibling that owns the address, or a stranger.
//
// The agent answers, and not the kernel. An agent that dies or hangs therefore falls silent, and a sibling takes over.
package layer2

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mdlayher/packet"
	"golang.org/x/time/rate"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/wake"
)

const (
	// maxMessage has room for an NDP message with a few options.
	maxMessage = 256
	// readsPerSecond bounds the CPU that a storm on one link can take. The kernel drops what is not read.
	readsPerSecond = 10_000
	// reopenAfter is the pause after a socket could not be opened.
	reopenAfter = time.Second
)

// port is a wire on a real link.
type port interface {
	wire
	// listenFor makes sure that the questions about these addresses arrive.
	listenFor(claims map[netip.Addr]decide.Claim) error
	ReadFrom([]byte) (int, net.Addr, error)
	// parse returns the zero message for anything else.
	parse(data []byte, from decide.MAC) message
	Close() error
}

// portID changes with all that a port depends on.
type portID struct {
	link int
	mac  decide.MAC
	is4  bool
}

type claims = map[netip.Addr]decide.Claim

// Announcer is the engine's Claimer for decide.Layer2. Its methods are for one goroutine.
type Announcer struct {
	changed func()
	runners map[portID]*runner
	running sync.WaitGroup
}

// New returns an Announcer that calls changed, from any goroutine, when Claimed has news.
func New(changed func()) *Announcer {
	return &Announcer{changed: changed, runners: map[portID]*runner{}}
}

// Set replaces the claims, without waiting.
func (a *Announcer) Set(announcements decide.Announcements) {
	byPort := map[portID]claims{}
	for addr, claim := range announcements.Claims {
		if claim.Medium != decide.Layer2 {
			continue
		}
		id := portID{claim.Link.Index, claim.Link.MAC, addr.Is4()}
		if byPort[id] == nil {
			byPort[id] = claims{}
		}
		byPort[id][addr] = claim
	}
	for id, r := range a.runners {
		if byPort[id] == nil {
			r.stop()
			delete(a.runners, id)
		}
	}
	for id, wanted := range byPort {
		r := a.runners[id]
		if r == nil {
			ctx, stop := context.WithCancel(context.Background())
			r = &runner{id: id, changed: a.changed, stop: stop, wake: wake.New()}
			r.wanted.Store(&wanted)
			r.states.Store(&map[netip.Addr]decide.ClaimState{})
			a.runners[id] = r
			a.running.Go(func() { r.run(ctx) })
		}
		last := *r.wanted.Swap(&wanted)
		if !maps.EqualFunc(last, wanted, func(a, b decide.Claim) bool { return a.Round == b.Round }) {
			r.wake.Send()
		}
	}
}

// Claimed says what has come of the claims.
func (a *Announcer) Claimed() map[netip.Addr]decide.ClaimState {
	states := map[netip.Addr]decide.ClaimState{}
	for _, r := range a.runners {
		maps.Copy(states, *r.states.Load())
	}
	return states
}

// Close stops answering.
func (a *Announcer) Close() {
	a.Set(decide.Announcements{})
	a.running.Wait()
}

// runner runs one segment on its port.
type runner struct {
	id      portID
	changed func()
	stop    context.CancelFunc
	wake    wake.Signal
	wanted  atomic.Pointer[claims]
	states  atomic.Pointer[map[netip.Addr]decide.ClaimState]
}

func (r *runner) run(ctx context.Context) {
	for err := r.serve(ctx); err != nil; err = r.serve(ctx) {
		failed := map[netip.Addr]decide.ClaimState{}
		for addr, claim := range *r.wanted.Load() {
			why := reason.Because(reason.HostNetworkError, "cannot answer for %v on %s (the agent needs CAP_NET_RAW): %v", addr, claim.Link.Name, err)
			failed[addr] = decide.ClaimState{Round: claim.Round, Failed: true, Why: why}
		}
		r.publish(failed)
		if !wake.Sleep(ctx, reopenAfter) {
			return
		}
	}
}

// serve returns nil once ctx has ended.
func (r *runner) serve(ctx context.Context) error {
	open := openNDP
	if r.id.is4 {
		open = openARP
	}
	p, err := open(r.id.link, r.id.mac)
	if err != nil {
		return err
	}
	defer p.Close()
	ctx, stopReading := context.WithCancel(ctx)
	defer stopReading()
	messages := make(chan message, decide.MaxOwned)
	go r.read(ctx, p, messages)

	s, timer := newSegment(p), time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			return nil
		case m := <-messages:
			if s.receive(time.Now(), m) {
				r.wake.Send()
			}
			continue
		case <-r.wake:
		case <-timer.C:
		}
		for range len(messages) {
			s.receive(time.Now(), <-messages) // No question counts as unanswered while its answer waits here.
		}
		wanted := *r.wanted.Load()
		if err := p.listenFor(wanted); err != nil {
			return err
		}
		s.set(time.Now(), wanted)
		timer.Reset(time.Until(s.advance(time.Now())))
		states := make(map[netip.Addr]decide.ClaimState, len(s.addresses))
		for addr, a := range s.addresses {
			states[addr] = a.state()
		}
		r.publish(states)
	}
}

// read passes on other hosts' messages about the claimed addresses, and their answers to this node.
func (r *runner) read(ctx context.Context, p port, messages chan<- message) {
	limiter := rate.NewLimiter(readsPerSecond, readsPerSecond)
	buffer := make([]byte, maxMessage)
	for limiter.Wait(ctx) == nil {
		n, source, err := p.ReadFrom(buffer)
		if err != nil {
			continue // The link has gone down, or ctx has ended.
		}
		var from decide.MAC
		if source, ok := source.(*packet.Addr); ok {
			copy(from[:], source.HardwareAddr)
		}
		m, wanted := p.parse(buffer[:n], from), *r.wanted.Load()
		if m.from != r.id.mac && (m.solicited || wanted[m.asks].Action != 0 || wanted[m.has].Action != 0) {
			select {
			case messages <- m:
			case <-ctx.Done():
			}
		}
	}
}

func (r *runner) publish(states map[netip.Addr]decide.ClaimState) {
	if last := *r.states.Swap(&states); !maps.Equal(last, states) {
		r.changed()
	}
}
