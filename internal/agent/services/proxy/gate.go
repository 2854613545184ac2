// Package proxy finds out what the node's service proxy can forward, whichever
// proxy that is. The proxies' health pages cannot tell: kube-proxy's passes while
// it starts, and says nothing of one Service.
package proxy

import (
	"context"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/wake"
)

// A target is tried again after a quarter of the time that it has waited, within these bounds.
const (
	soonest = 10 * time.Millisecond
	latest  = 2 * time.Second
)

// Target is what to look for on one address.
type Target struct {
	// Port is zero if the proxy's rules cannot be looked for.
	Port service.Port
	// Health, if valid, must report a local endpoint.
	Health netip.AddrPort
}

// Gate holds addresses until the proxy forwards them. Any goroutine may use it.
type Gate struct {
	changed func()
	wake    wake.Signal

	mu      sync.Mutex
	cluster Cluster
	state   State
	waiting map[netip.Addr]*wait
	passed  []netip.Addr
}

type wait struct {
	Target
	since, due time.Time
	why        reason.Why
}

// Open runs a Gate until ctx ends. It calls changed when State or Passed has news.
func Open(ctx context.Context, changed func()) *Gate {
	g := &Gate{changed: changed, wake: wake.New(), waiting: map[netip.Addr]*wait{}, state: State{Why: whyUnknown}}
	go g.run(ctx)
	return g
}

// SetCluster gives what is needed to tell whether the proxy has started.
func (g *Gate) SetCluster(c Cluster) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.cluster != c {
		g.cluster = c
		g.wake.Send()
	}
}

// State describes the proxy as a whole.
func (g *Gate) State() State {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.state
}

// Await holds addr until the proxy has t.
func (g *Gate) Await(addr netip.Addr, t Target) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w := g.waiting[addr]; w == nil || w.Target != t {
		g.waiting[addr] = &wait{Target: t}
		g.wake.Send()
	}
}

// Forget undoes Await.
func (g *Gate) Forget(addr netip.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.waiting, addr)
}

// Why says what a waiting address lacked when last tried.
func (g *Gate) Why(addr netip.Addr) reason.Why {
	g.mu.Lock()
	defer g.mu.Unlock()
	if w := g.waiting[addr]; w != nil && g.state.OK() {
		return w.why
	}
	return g.state.Why
}

// Passed returns the addresses that have got through since the last call.
func (g *Gate) Passed() (addrs []netip.Addr) {
	g.mu.Lock()
	defer g.mu.Unlock()
	addrs, g.passed = g.passed, nil
	return addrs
}

func (g *Gate) run(ctx context.Context) {
	var p proxy
	for timer := time.NewTimer(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-g.wake:
		case <-timer.C:
		}
		g.mu.Lock()
		cluster := g.cluster
		g.mu.Unlock()
		state, next := p.observe(ctx, cluster)
		due := g.due(state, &next)
		if len(due) > 0 {
			p.classify()
		}
		var tries errgroup.Group
		tries.SetLimit(4)
		for addr, w := range due {
			if ctx.Err() == nil {
				tries.Go(func() error {
					g.record(addr, w, p.lacks(ctx, addr, w.Target, time.Since(w.since)))
					return nil
				})
			}
			next = time.Time{}
		}
		_ = tries.Wait()
		timer.Reset(time.Until(next))
	}
}

// due publishes state, returns the targets to try now, and brings next forward to the others.
func (g *Gate) due(state State, next *time.Time) map[netip.Addr]*wait {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state != state {
		g.state = state
		g.changed()
	}
	if !state.OK() {
		return nil
	}
	due, now := map[netip.Addr]*wait{}, time.Now()
	for addr, w := range g.waiting {
		if w.since.IsZero() {
			w.since = now
		}
		if !w.due.After(now) {
			due[addr] = w
		} else if w.due.Before(*next) {
			*next = w.due
		}
	}
	return due
}

func (g *Gate) record(addr netip.Addr, w *wait, why reason.Why) {
	g.mu.Lock()
	defer g.mu.Unlock()
	w.why, w.due = why, time.Now().Add(min(max(time.Since(w.since)/4, soonest), latest))
	if why.OK() && g.waiting[addr] == w {
		delete(g.waiting, addr)
		g.passed = append(g.passed, addr)
		g.changed()
	}
}
