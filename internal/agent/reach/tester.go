// Package reach finds out what the switches do with the node's routes, which BGP does not tell. It
// gives a switch packets for an address, and watches what arrives. It works below the host's routes
// and firewall, so neither can mislead it.
package reach

import (
	"context"
	"maps"
	"net/netip"

	"anyvip.dev/anyvip/internal/agent/decide"
)

// portID is one IP family on one link.
type portID struct {
	link int
	is4  bool
}

// Tester runs the tests. Its methods are for one goroutine.
type Tester struct {
	changed  func()
	probers  map[portID]*prober
	watchers map[portID]context.CancelFunc
	arrivals arrivals
}

// NewTester returns a Tester that calls changed, from any goroutine, when a route has a new result.
func NewTester(changed func()) *Tester {
	return &Tester{changed: changed, probers: map[portID]*prober{}, watchers: map[portID]context.CancelFunc{}}
}

// Set runs exactly these tests, without waiting. Those that run already keep their results.
func (t *Tester) Set(tests decide.ReachTests) {
	byPort := map[portID]map[netip.Addr]decide.RouteTest{}
	for target, test := range tests.Routes {
		id := portID{target.Link, target.Address.Is4()}
		if byPort[id] == nil {
			byPort[id] = map[netip.Addr]decide.RouteTest{}
		}
		byPort[id][target.Address] = test
	}
	for id, p := range t.probers {
		if byPort[id] == nil {
			p.stop()
			delete(t.probers, id)
		}
	}
	for id, wanted := range byPort {
		if t.probers[id] == nil {
			ctx, stop := context.WithCancel(context.Background())
			p := newProber(id, t.changed, stop)
			t.probers[id] = p
			go p.run(ctx)
		}
		t.probers[id].set(wanted)
	}
	t.watch(tests.Draining)
}

func (t *Tester) watch(links []decide.Link) {
	last := t.watchers
	t.watchers = map[portID]context.CancelFunc{}
	for _, link := range links {
		for _, id := range []portID{{link.Index, true}, {link.Index, false}} {
			if last[id] == nil {
				ctx, stop := context.WithCancel(context.Background())
				last[id] = stop
				go t.arrivals.watch(ctx, link, id.is4)
			}
			t.watchers[id] = last[id]
			delete(last, id)
		}
	}
	for _, stop := range last {
		stop()
	}
	if links == nil {
		t.arrivals.forget()
	}
}

// Findings returns the latest results.
func (t *Tester) Findings() decide.ReachFindings {
	found := decide.ReachFindings{Routes: map[decide.RouteTarget]decide.RouteResult{}, Arrivals: t.arrivals.latest()}
	for _, p := range t.probers {
		maps.Insert(found.Routes, p.results)
	}
	return found
}
