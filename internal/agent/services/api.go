package services

import (
	"context"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"anyvip.dev/anyvip/internal/agent/kube"
	"anyvip.dev/anyvip/internal/agent/services/proxy"
	"anyvip.dev/anyvip/internal/service"
)

// watches follow only what the sources need.
type watches struct {
	stopServices, stopCIDRs, stopGate context.CancelFunc

	services *kube.Stream[service.Service]
	slices   *kube.Stream[service.Slice]
	catalog  *catalog

	cidrStream *kube.Stream[[]netip.Prefix]
	cidrs      map[types.NamespacedName]*[]netip.Prefix // nil until listed

	canaryStream *kube.Stream[netip.AddrPort]
	canary       netip.AddrPort
	gate         *proxy.Gate
}

// toggle starts or stops a piece of work. The work is off while *stop is nil.
func toggle(ctx context.Context, stop *context.CancelFunc, on bool, start func(context.Context), stopped func()) {
	if on && *stop == nil {
		ctx, *stop = context.WithCancel(ctx)
		start(ctx)
	} else if !on && *stop != nil {
		(*stop)()
		*stop = nil
		stopped()
	}
}

func (w *Worker) follow(ctx context.Context) {
	a, connected := &w.api, w.API != nil && w.API.Snapshot() != nil
	services, cidrs := connected && w.wantsServices(), connected && w.wantsServiceCIDRs()
	toggle(ctx, &a.stopServices, services,
		func(ctx context.Context) {
			a.services, a.slices = w.API.Services(ctx, w.wake.Send), w.API.Slices(ctx, w.wake.Send)
		},
		func() { a.services, a.slices, a.catalog = nil, nil, newCatalog() })
	toggle(ctx, &a.stopCIDRs, cidrs,
		func(ctx context.Context) { a.cidrStream = w.API.ServiceCIDRs(ctx, w.wake.Send) },
		func() { a.cidrStream, a.cidrs = nil, nil })
	toggle(ctx, &a.stopGate, services || cidrs,
		func(ctx context.Context) {
			a.canaryStream, a.gate = w.API.APIService(ctx, w.wake.Send), proxy.Open(ctx, w.wake.Send)
		},
		func() { a.canaryStream, a.gate, w.proxy = nil, nil, proxy.State{} })

	changes := a.cidrStream.Take()
	if changes.Whole {
		a.cidrs = map[types.NamespacedName]*[]netip.Prefix{}
	}
	merge(a.cidrs, changes, func(_, _ *[]netip.Prefix) {})
	for _, canary := range a.canaryStream.Take().Objects {
		if canary != nil {
			a.canary = *canary
		}
	}
	if a.gate != nil {
		a.gate.SetCluster(proxy.Cluster{API: a.canary, Routed: w.in.ClusterIPsRouted})
		w.proxy = a.gate.State()
	}
}

func (w *Worker) wantsServices() bool {
	return slices.ContainsFunc(w.in.Sources, func(s Source) bool { return s.Services != nil })
}

func (w *Worker) wantsServiceCIDRs() bool {
	return slices.ContainsFunc(w.in.Sources, func(s Source) bool { return s.ServiceCIDRs })
}

// serviceCIDRs are the API's, or until it has answered, the predecessor's.
func (w *Worker) serviceCIDRs() (all []netip.Prefix) {
	if w.api.cidrs == nil && w.wantsServiceCIDRs() {
		return w.memory.ServiceCIDRs
	}
	for _, cidrs := range w.api.cidrs {
		all = append(all, *cidrs...)
	}
	slices.SortFunc(all, netip.Prefix.Compare)
	return slices.Compact(all)
}
