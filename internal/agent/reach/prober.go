package reach

import (
	"context"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/hostnet"
	"anyvip.dev/anyvip/internal/agent/rawip"
	"anyvip.dev/anyvip/internal/wake"
)

const (
	// The tries of one test begin firstPause apart, and slow down to longestPause.
	firstPause, longestPause = 5 * time.Millisecond, 100 * time.Millisecond
	// maxTries add up to about three seconds, after which the route counts as unused.
	maxTries = 32
	// A route that is used is tested again after retestAfter, and one that is not gets a try about every retryAfter.
	retestAfter, retryAfter = 10 * time.Second, time.Second
	// batchSize is how many addresses are tried at once.
	batchSize = 16
	// routinePause is the least time between batches of routes that have a result.
	routinePause = 500 * time.Millisecond
	// maxAwaited bounds the addresses for which clients' packets are looked out for.
	maxAwaited = 64
	// synsPerTry applies from the second try on. The first has one.
	synsPerTry = 4
)

// route is the state of testing one address.
type route struct {
	address netip.Addr
	test    decide.RouteTest
	result  decide.RouteResult
	// tries counts those since the last sign of the route, and refused is true if a router has refused one lately.
	tries   int
	refused bool
	due     time.Time
}

// prober tests the routes of one IP family on one link.
type prober struct {
	id      portID
	changed func()
	stop    context.CancelFunc
	wake    wake.Signal

	mu     sync.Mutex
	routes map[netip.Addr]*route
	// probesWork is true once a probe has shown a route. Until then, a route that clients have used
	// is not doubted: the fabric may route this node's own packets apart from theirs.
	probesWork bool
	routineAt  time.Time
}

func newProber(id portID, changed func(), stop context.CancelFunc) *prober {
	return &prober{id: id, changed: changed, stop: stop, wake: wake.New(), routes: map[netip.Addr]*route{}}
}

func (p *prober) set(tests map[netip.Addr]decide.RouteTest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.routes, func(addr netip.Addr, _ *route) bool { return !tests[addr].Source.IsValid() })
	for addr, test := range tests {
		if p.routes[addr] == nil {
			p.routes[addr] = &route{address: addr}
			p.wake.Send()
		}
		p.routes[addr].test = test
	}
}

func (p *prober) results(yield func(decide.RouteTarget, decide.RouteResult) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for addr, r := range p.routes {
		if r.result != 0 && !yield(decide.RouteTarget{Link: p.id.link, Address: addr}, r.result) {
			return
		}
	}
}

// run keeps a socket open only while it awaits something, since the kernel runs its filter on every packet.
func (p *prober) run(ctx context.Context) {
	for ctx.Err() == nil {
		next := p.plan(time.Now())
		if next.awaited != nil {
			p.test(ctx, next)
			continue
		}
		select {
		case <-ctx.Done():
		case <-p.wake:
		case <-time.After(time.Until(next.until)):
		}
	}
}

// step is what to do next.
type step struct {
	// batch has the routes to try now, and awaited the addresses of all that lack a sign.
	batch   []route
	awaited []netip.Addr
	source  netip.Addr
	until   time.Time
}

func (p *prober) plan(now time.Time) step {
	p.mu.Lock()
	defer p.mu.Unlock()
	next := step{until: now.Add(retestAfter)}
	byDue := slices.SortedFunc(maps.Values(p.routes), func(a, b *route) int { return a.due.Compare(b.due) })
	due := slices.DeleteFunc(slices.Clone(byDue), func(r *route) bool { return now.Before(p.dueAt(r)) })
	for _, r := range due[:min(len(due), batchSize)] {
		if r.isRoutine() {
			p.routineAt = now.Add(routinePause)
		}
		if p.try(r, now) {
			next.batch = append(next.batch, *r)
			next.awaited, next.source = append(next.awaited, r.address), r.test.Source
		}
	}
	for _, r := range byDue {
		if at := p.dueAt(r); at.Before(next.until) {
			next.until = at
		}
		if r.tries > 0 && len(next.awaited) < maxAwaited && !slices.Contains(next.awaited, r.address) {
			next.awaited, next.source = append(next.awaited, r.address), r.test.Source
		}
	}
	if len(due) >= batchSize {
		next.until = now.Add(longestPause) // The next batch follows sooner only if this one is answered.
	}
	return next
}

// isRoutine is false while a test of the route is under way.
func (r *route) isRoutine() bool {
	return r.result == decide.Routed && r.tries == 0 || r.tries > maxTries
}

func (p *prober) dueAt(r *route) time.Time {
	if r.isRoutine() && r.due.Before(p.routineAt) {
		return p.routineAt
	}
	return r.due
}

// try counts one more try, and gives the verdict on those before it. It reports whether to send it.
func (p *prober) try(r *route, now time.Time) bool {
	r.due = now.Add(min(firstPause<<min(r.tries, 8), longestPause))
	r.tries++
	if r.tries <= maxTries {
		return true
	}
	switch {
	case r.result == decide.Routed && !p.probesWork:
		p.confirm(r, now)
		return false
	case r.refused:
		p.conclude(r, decide.Unroutable)
	default:
		p.conclude(r, decide.Unanswered)
	}
	// A router sends only so many errors a second. In a fixed order, one address would get them all.
	r.due = now.Add(retryAfter/2 + rand.N(retryAfter))
	return true
}

func (p *prober) confirm(r *route, now time.Time) {
	r.tries, r.refused, r.due = 0, false, now.Add(retestAfter)
	p.conclude(r, decide.Routed)
}

func (p *prober) conclude(r *route, result decide.RouteResult) {
	if r.result != result {
		r.result = result
		p.changed()
	}
}

// test takes steps until nothing is awaited. Where packets cannot be sent, no route is doubted.
func (p *prober) test(ctx context.Context, next step) {
	socket, err := rawip.Listen(p.id.link, rawip.EtherType(p.id.is4), evidenceFilter(next.source, next.awaited))
	if err != nil {
		p.assumeRouted(next.awaited...)
		return
	}
	defer socket.Close()
	for ; next.awaited != nil && ctx.Err() == nil; next = p.plan(time.Now()) {
		_ = socket.SetFilter(evidenceFilter(next.source, next.awaited)) // The old one lets in the probes too.
		p.send(socket, next.batch)
		p.listen(socket, next)
	}
}

func (p *prober) send(socket *rawip.Socket, batch []route) {
	if batch == nil {
		return
	}
	neighbours := hostnet.Neighbours(p.id.link)
	for _, r := range batch {
		switches := map[decide.MAC]bool{}
		for _, addr := range r.test.Switches {
			if mac, known := neighbours[addr.WithZone("")]; known {
				switches[mac] = true
			}
		}
		if len(switches) == 0 {
			p.assumeRouted(r.address)
		}
		for _, packet := range probes(r.address, r.test, min(1+(r.tries-1)*synsPerTry, synsPerTry)) {
			for mac := range switches {
				socket.Send(mac, packet)
			}
		}
	}
}

// listen returns when the step ends, or as soon as nothing more is awaited.
func (p *prober) listen(socket *rawip.Socket, s step) {
	_ = socket.SetReadDeadline(time.Now().Add(min(max(time.Until(s.until), firstPause), longestPause)))
	buffer := make([]byte, snapLength)
	for range readsPerSecond {
		n, _, err := socket.ReadFrom(buffer)
		if err != nil {
			return
		}
		found := weigh(buffer[:n], s.source)
		if !p.takeIn(found) {
			continue
		}
		s.awaited = slices.DeleteFunc(s.awaited, func(addr netip.Addr) bool { return addr == found.address })
		if len(s.awaited) == 0 && found.kind == probeArrived {
			return
		}
		_ = socket.SetFilter(evidenceFilter(s.source, s.awaited)) // A busy address would crowd out the others.
	}
}

// takeIn reports whether the evidence shows a route.
func (p *prober) takeIn(e evidence) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.routes[e.address]
	switch {
	case r == nil:
		return false
	case e.kind == probeRefused:
		r.refused = true
		return false
	}
	p.probesWork = p.probesWork || e.kind == probeArrived
	p.confirm(r, time.Now())
	return true
}

// assumeRouted is for addresses that cannot be tested.
func (p *prober) assumeRouted(addresses ...netip.Addr) {
	for _, addr := range addresses {
		p.takeIn(evidence{addr, clientArrived})
	}
}
