// Package services follows what the routes of Services depend on: the Services and their
// endpoints in the API, and what the node's service proxy can forward.
package services

import (
	"context"
	"math"
	"net/netip"
	"os"
	"runtime/debug"
	"slices"

	"k8s.io/utils/ptr"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/hostnet"
	"anyvip.dev/anyvip/internal/agent/kube"
	"anyvip.dev/anyvip/internal/ipam"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

// Follower watches only what the node's advertisements need. Its methods are for one goroutine.
type Follower struct {
	api     *kube.Client
	changed func()

	stopServices, stopPools, stopCIDRs, stopGate context.CancelFunc

	services *kube.Watch[service.Service]
	slices   *kube.SliceWatch
	pools    *kube.Watch[v1alpha1.AddressPool]
	admitted *[]spec.Pool // It is nil until the pools are listed.
	cidrs    *kube.Watch[[]netip.Prefix]
	gate     *gate
}

// NewFollower returns a Follower that calls changed, from any goroutine, when it has News. The API may be nil.
func NewFollower(api *kube.Client, changed func()) *Follower {
	return &Follower{api: api, changed: changed}
}

// Set replaces what to follow, without waiting. The zero value stops everything.
func (f *Follower) Set(want decide.ServiceWatch) {
	if f.api == nil || f.api.Snapshot() == nil {
		return
	}
	toggle(&f.stopServices, want.Services, func(ctx context.Context) {
		collectSooner()
		f.services, f.slices = f.api.Services(ctx, f.changed), f.api.Slices(ctx, f.changed)
	})
	toggle(&f.stopPools, want.Pools, func(ctx context.Context) { f.pools, f.admitted = f.api.Pools(ctx, f.changed), nil })
	toggle(&f.stopCIDRs, want.ServiceCIDRs, func(ctx context.Context) { f.cidrs = f.api.ServiceCIDRs(ctx, f.changed) })
	toggle(&f.stopGate, want.Services || want.ServiceCIDRs, func(ctx context.Context) { f.gate = openGate(ctx, f.api, f.changed) })
	if f.stopGate != nil {
		f.gate.set(want)
	}
	if !want.Services {
		f.services, f.slices = nil, nil // This frees their objects.
	}
}

// collectSooner makes the garbage collector run when the heap has grown by about a third. In a large
// cluster the heap is mostly Services and slices that stay, and Go's default would double the memory that they take.
func collectSooner() {
	const growthPercent = 30
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(growthPercent)
	}
}

// toggle starts or stops a piece of work, which runs while *stop is not nil.
func toggle(stop *context.CancelFunc, on bool, start func(context.Context)) {
	if on && *stop == nil {
		var ctx context.Context
		ctx, *stop = context.WithCancel(context.Background())
		start(ctx)
	} else if !on && *stop != nil {
		(*stop)()
		*stop = nil
	}
}

// News returns what has been learned since the last call, or as much of it as one decision takes.
func (f *Follower) News() (news decide.ServiceNews) {
	if f.stopPools != nil {
		news.Pools = f.admittedPools()
	}
	if f.stopServices != nil {
		var allServices, allSlices bool
		news.Services, allServices = f.services.Take(decide.ServicesPerDecision)
		news.Slices, allSlices = f.slices.Take(news.Services, decide.ServicesPerDecision)
		news.Outdated = f.api.ServicesOutdated()
		news.Listed = allServices && allSlices && (f.stopPools == nil || news.Pools != nil)
	}
	if f.stopCIDRs != nil && f.cidrs.Listed() {
		var all []netip.Prefix
		for _, cidrs := range f.cidrs.All() {
			all = append(all, *cidrs...)
		}
		slices.SortFunc(all, netip.Prefix.Compare)
		news.ServiceCIDRs = new(slices.Compact(all))
	}
	if f.stopGate != nil {
		news.Proxy, news.Lacks = f.gate.news()
	}
	return news
}

// admittedPools returns the pools that the manager uses, as a new pointer whenever they change.
func (f *Follower) admittedPools() *[]spec.Pool {
	changes, listed := f.pools.Take(math.MaxInt)
	if listed && (f.admitted == nil || len(changes) > 0) {
		var objects []v1alpha1.AddressPool
		for _, pool := range f.pools.All() {
			objects = append(objects, *pool)
		}
		pools, refused := ipam.AdmitPools(objects)
		// The manager reports a bad edit. It must not replace the pool's aggregate by thousands of host routes.
		for _, lastGood := range ptr.Deref(f.admitted, nil) {
			if !refused[lastGood.Name].OK() && !slices.ContainsFunc(pools, lastGood.Overlaps) {
				pools = append(pools, lastGood)
			}
		}
		f.admitted = &pools
	}
	return f.admitted
}

// Recall returns memory if the service proxy still has the rules that it had then, and
// otherwise an empty memory of this boot.
func (*Follower) Recall(memory *decide.RouteMemory) *decide.RouteMemory {
	valid := memory.Boot == statedir.BootID()
	if valid && memory.Canary.IsValid() {
		translates, err := hostnet.Translates(memory.Canary, false)
		valid = translates || err != nil
	}
	if !valid {
		return &decide.RouteMemory{Boot: statedir.BootID()}
	}
	return memory
}
