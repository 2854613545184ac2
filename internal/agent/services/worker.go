package services

import (
	"context"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"anyvip.dev/anyvip/internal/agent/hostnet"
	"anyvip.dev/anyvip/internal/agent/kube"
	"anyvip.dev/anyvip/internal/agent/services/proxy"
	"anyvip.dev/anyvip/internal/wake"
)

const (
	// listWithin is how long the API may take before a predecessor's routes are announced on trust.
	listWithin = 2 * time.Second
	// knownWithin bounds the wait for End-of-RIB, which static VIPs share.
	knownWithin = 3 * time.Second
	// guardEvery restores guard routes that something else removed.
	guardEvery = 10 * time.Second
)

// Options are a Worker's surroundings. Its functions are called from the Worker's goroutine.
type Options struct {
	Node string
	// API is nil if there is none.
	API     *kube.Client
	Save    func(Memory)
	Changed func()
	// Routes counts routes by advertisement.
	Routes *prometheus.GaugeVec
}

// Worker keeps the routes. Its methods are for one goroutine.
type Worker struct {
	Options
	input  atomic.Pointer[Input]
	report atomic.Pointer[Report]
	wake   wake.Signal
	stop   context.CancelFunc
	done   chan struct{}

	started time.Time
	in      *Input
	memory  Memory // what is left of the predecessor's
	api     watches
	proxy   proxy.State
	table   table
	demoted map[string]bool

	networks map[netip.Prefix][]offer
	held     map[netip.Addr]held
	expiries map[netip.Addr]time.Time
	trusting bool // the predecessor's Services are announced
	heir     bool // the predecessor saw the proxy forward
	known    bool

	guardErr                      error
	guardAt, saveAt, heldAt, next time.Time
}

// Start runs a Worker that takes over from the one that left memory.
func Start(o Options, memory Memory) *Worker {
	ctx, stop := context.WithCancel(context.Background())
	w := &Worker{
		Options: o, wake: wake.New(), stop: stop, done: make(chan struct{}),
		started: time.Now(), in: &Input{}, memory: memory, api: watches{catalog: newCatalog()},
		table: table{offers: map[netip.Prefix][]offer{}, counts: map[family]int{}},
		held:  map[netip.Addr]held{}, expiries: map[netip.Addr]time.Time{},
	}
	if w.heir = len(memory.Services)+len(memory.ServiceCIDRs) > 0; w.heir {
		w.saveAt = w.started.Add(knownWithin)
	}
	w.report.Store(&Report{})
	go w.run(ctx)
	return w
}

// Set replaces the input, without waiting.
func (w *Worker) Set(in *Input) {
	w.input.Store(in)
	w.wake.Send()
}

// Report returns the latest report, which must not be changed.
func (w *Worker) Report() *Report { return w.report.Load() }

// HandOver stops, and leaves the guard routes and a Memory to a successor.
func (w *Worker) HandOver() {
	w.stop()
	if <-w.done; !w.saveAt.IsZero() {
		w.remember()
	}
}

// Close stops, and leaves nothing. Call it once the routes are withdrawn.
func (w *Worker) Close() error {
	w.stop()
	if <-w.done; len(w.table.counts) > 0 || w.heir {
		w.Save(Memory{})
	}
	return hostnet.Guard(nil, nil)
}

func (w *Worker) run(ctx context.Context) {
	defer close(w.done)
	for timer := time.NewTimer(time.Hour); ; timer.Reset(time.Until(w.next)) {
		select {
		case <-ctx.Done():
			return
		case <-w.wake:
		case <-timer.C:
		}
		now := time.Now()
		w.next = now.Add(time.Hour)
		if in := w.input.Load(); in != nil {
			w.reconcile(ctx, now, in)
		}
	}
}

// reached reports whether it is time for t, and otherwise has the Worker wake then.
func (w *Worker) reached(now, t time.Time) bool {
	if now.Before(t) && t.Before(w.next) {
		w.next = t
	}
	return !now.Before(t)
}

func (w *Worker) reconcile(ctx context.Context, now time.Time, in *Input) {
	old, catalog, wasListed := w.in, w.api.catalog, w.api.catalog.listed()
	w.in = in
	w.follow(ctx)
	dirty := map[netip.Addr]bool{}
	reguard := w.api.catalog.apply(now, w.api.services.Take(), w.api.slices.Take(), dirty)

	trusting := !w.api.catalog.listed() && (w.API == nil || w.reached(now, w.started.Add(listWithin)))
	if catalog != w.api.catalog || catalog.listed() != wasListed || trusting != w.trusting || !reflect.DeepEqual(old.Sources, in.Sources) {
		w.trusting, reguard = trusting, true
		w.touchAll(dirty)
	}
	for _, pair := range [][2]*Input{{old, in}, {in, old}} {
		for addr, what := range pair[0].Taken {
			if pair[1].Taken[addr] != what {
				dirty[addr], reguard = true, reguard || w.api.catalog.byAddress[addr] != nil
			}
		}
	}
	for addr, at := range w.expiries {
		if w.reached(now, at) {
			dirty[addr] = true
		}
	}
	if w.placeNetworks() || reguard {
		w.guardAt = time.Time{}
	}
	w.guard(now)
	w.placeServices(now, dirty)

	if len(w.table.changed) > 0 && w.saveAt.IsZero() {
		w.saveAt = now.Add(saveAfter)
	}
	demoted := map[string]bool{}
	for _, s := range in.Sources {
		if w.proxy.Stale && (s.Services != nil || s.ServiceCIDRs) {
			demoted[s.Name] = true
		}
	}
	if !maps.Equal(demoted, w.demoted) || !sameOutlets(old.Outlets, in.Outlets) {
		w.demoted = demoted
		w.table.touchAll()
	}
	w.table.flush(in.Outlets, demoted)

	if w.known = w.known || !in.Undecided && (w.settled() || w.reached(now, w.started.Add(knownWithin))); w.known {
		for _, out := range in.Outlets {
			out.Feed.Complete()
		}
		w.dropUnclaimed()
	}
	if !w.saveAt.IsZero() && w.reached(now, w.saveAt) {
		w.remember()
	}
	w.publish(now)
}

// settled reports whether nothing more is on its way.
func (w *Worker) settled() bool {
	if w.API == nil || !w.wantsServices() && !w.wantsServiceCIDRs() {
		return true
	}
	listed := (!w.wantsServices() || w.api.catalog.listed()) && (!w.wantsServiceCIDRs() || w.api.cidrs != nil)
	return listed && w.proxy.Tried && (len(w.held) == 0 || !w.proxy.OK())
}

// proxyReady reports whether the proxy has started, as seen now or by the predecessor.
func (w *Worker) proxyReady() bool { return w.proxy.Started || w.heir }

func (w *Worker) networksOf(s Source) []netip.Prefix {
	if s.ServiceCIDRs {
		return w.serviceCIDRs()
	}
	return s.Networks
}

// placeNetworks reports whether they changed.
func (w *Worker) placeNetworks() bool {
	networks := map[netip.Prefix][]offer{}
	for _, s := range w.in.Sources {
		for _, p := range w.networksOf(s) {
			if !s.ServiceCIDRs || w.proxyReady() {
				networks[p] = append(networks[p], offer{Advertisement: s.Name, Weight: s.Weight})
			}
		}
	}
	old := w.networks
	w.networks = networks
	for _, set := range []map[netip.Prefix][]offer{old, networks} {
		for p := range set {
			w.table.set(p, networks[p])
		}
	}
	return !maps.EqualFunc(old, networks, slices.Equal)
}

// guard covers all Services' addresses, announced here or not. They lie close
// together, and so take few routes, which endpoints then never change.
func (w *Worker) guard(now time.Time) {
	// Until it is known what to guard, the predecessor's routes stand.
	if w.in.Undecided || w.wantsServices() && !w.api.catalog.listed() || !w.reached(now, w.guardAt) {
		return
	}
	addrs := make([]netip.Addr, 0, len(w.api.catalog.byAddress))
	for addr := range w.api.catalog.byAddress {
		if w.in.Taken[addr] == "" {
			addrs = append(addrs, addr)
		}
	}
	w.guardErr = hostnet.Guard(cover(addrs), slices.Collect(maps.Keys(w.networks)))
	if w.guardAt = now.Add(guardEvery); len(addrs)+len(w.networks) == 0 && w.guardErr == nil {
		w.guardAt = now.Add(24 * time.Hour)
	}
	w.reached(now, w.guardAt)
}
