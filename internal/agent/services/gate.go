package services

import (
	"context"
	"net/netip"
	"reflect"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/kube"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/wake"
)

// An address is tried again after a quarter of the time that it has waited, within these bounds.
const (
	soonestRetry = 10 * time.Millisecond
	latestRetry  = 2 * time.Second
)

// While a proxy can be expected to add a rule at any moment, a few addresses are tried more often than that.
// Each try leaves an entry in conntrack, so their rate together is limited.
const (
	eagerFor            = 10 * time.Second
	eagerTriesPerSecond = 200
)

// retryAfter is the pause for an address that has waited so long, when so many are awaited.
func retryAfter(waited time.Duration, awaited int) time.Duration {
	pause := waited / 4
	if waited < eagerFor {
		pause = min(pause, time.Duration(awaited)*time.Second/eagerTriesPerSecond)
	}
	return min(max(pause, soonestRetry), latestRetry)
}

// gate tries the awaited addresses until the service proxy forwards them. Any goroutine may use it.
type gate struct {
	changed func()
	wake    wake.Signal

	mu    sync.Mutex
	want  decide.ServiceWatch
	state decide.ProxyState
	lacks map[netip.Addr]reason.Why // The answers that have not been taken.
}

// attempts is the record of trying one address.
type attempts struct {
	target      decide.ProxyTarget
	first, next time.Time
	lacked      reason.Why
}

func openGate(ctx context.Context, api *kube.Client, changed func()) *gate {
	g := &gate{changed: changed, wake: wake.New(), state: decide.ProxyState{Why: whyUntried}}
	go g.run(ctx, api.APIService(ctx, g.wake.Send))
	return g
}

func (g *gate) set(want decide.ServiceWatch) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !reflect.DeepEqual(g.want, want) {
		g.wake.Send()
	}
	g.want = want
}

func (g *gate) news() (decide.ProxyState, map[netip.Addr]reason.Why) {
	g.mu.Lock()
	defer g.mu.Unlock()
	lacks := g.lacks
	g.lacks = nil
	return g.state, lacks
}

func (g *gate) run(ctx context.Context, apiService *kube.Watch[netip.AddrPort]) {
	var p proxy
	var c cluster
	var tried map[netip.Addr]*attempts
	timer := time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			return
		case <-g.wake:
		case <-timer.C:
		}
		g.mu.Lock()
		want := g.want
		g.mu.Unlock()
		c.routed = want.ClusterIPsRouted
		for _, clusterIP := range apiService.All() {
			c.api = *clusterIP
		}
		next := p.observe(ctx, c, want.Awaited)
		g.publish(p.ProxyState)
		if p.OK() {
			tried = carryOver(tried, want.Awaited)
			next = g.tryDue(ctx, &p, tried, next)
			g.publish(p.ProxyState)
		}
		timer.Reset(time.Until(next))
	}
}

func (g *gate) publish(state decide.ProxyState) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.state != state {
		g.state = state
		g.changed()
	}
}

// carryOver returns a record for each awaited address. A new target starts a new record.
func carryOver(old map[netip.Addr]*attempts, awaited map[netip.Addr]decide.ProxyTarget) map[netip.Addr]*attempts {
	tried := make(map[netip.Addr]*attempts, len(awaited))
	for addr, target := range awaited {
		tried[addr] = old[addr]
		if old[addr] == nil || old[addr].target != target {
			tried[addr] = &attempts{target: target, first: time.Now()}
		}
	}
	return tried
}

// tryDue tries the addresses whose time has come. It returns when the next is due, or limit if that is sooner.
func (g *gate) tryDue(ctx context.Context, p *proxy, tried map[netip.Addr]*attempts, limit time.Time) time.Time {
	classify := sync.OnceFunc(p.classify)
	var tries errgroup.Group
	tries.SetLimit(4)
	for addr, a := range tried {
		if ctx.Err() != nil || a.next.After(time.Now()) {
			continue
		}
		classify()
		tries.Go(func() error {
			g.record(addr, a, p.lacks(ctx, addr, a.target, time.Since(a.first)), len(tried))
			return nil
		})
	}
	_ = tries.Wait() // None fails.
	for _, a := range tried {
		if a.next.Before(limit) {
			limit = a.next
		}
	}
	return limit
}

func (g *gate) record(addr netip.Addr, a *attempts, lacks reason.Why, awaited int) {
	pause := retryAfter(time.Since(a.first), awaited)
	if lacks.OK() {
		pause = latestRetry // It is about to leave the awaited addresses.
	}
	repeated := !lacks.OK() && lacks == a.lacked
	a.next, a.lacked = time.Now().Add(pause), lacks
	g.mu.Lock()
	defer g.mu.Unlock()
	if repeated || g.want.Awaited[addr] != a.target {
		return
	}
	if g.lacks == nil {
		g.lacks = map[netip.Addr]reason.Why{}
	}
	g.lacks[addr] = lacks
	g.changed()
}
