package decide

import (
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/spec"
)

// proxyReady reports whether the service proxy has started, as this agent or the previous one saw.
func (r *serviceRoutes) proxyReady() bool { return r.proxy.Started || r.proxyWasReady }

// networksOf returns the networks of an advertisement of pods or ClusterIPs.
func (r *serviceRoutes) networksOf(adv *spec.Advertisement) []netip.Prefix {
	switch {
	case adv.PodCIDRs:
		return r.node.PodCIDRs
	case !adv.ServiceCIDRs:
		return nil
	case r.serviceCIDRs == nil:
		return r.previous.ServiceCIDRs
	}
	return *r.serviceCIDRs
}

// readyNetworksOf leaves out the networks that the node cannot forward yet. For Services, it returns their aggregate.
func (r *serviceRoutes) readyNetworksOf(adv *spec.Advertisement) []netip.Prefix {
	if a := r.aggregates[adv.Name]; a != nil {
		return a.announced
	}
	if adv.ServiceCIDRs && !r.proxyReady() {
		return nil
	}
	return r.networksOf(adv)
}

func (r *serviceRoutes) networkIntents() map[netip.Prefix][]announce.Intent {
	intents := map[netip.Prefix][]announce.Intent{}
	for _, adv := range r.sets {
		if intent, ok := r.base[adv.Name]; ok {
			if a := r.aggregates[adv.Name]; a != nil {
				intent.Step = max(intent.Step, a.step)
			}
			for _, network := range r.readyNetworksOf(adv) {
				intents[network] = bestFirst(append(intents[network], intent))
			}
		}
	}
	return intents
}

// updateGuard covers all Services' addresses, announced here or not. They lie close
// together, and so take few routes, which endpoints then never change.
func (r *serviceRoutes) updateGuard(loading bool) {
	var networks []netip.Prefix
	for _, adv := range r.sets {
		networks = append(networks, r.readyNetworksOf(adv)...)
	}
	if !slices.Equal(networks, r.networks) {
		r.networks, r.guardStale = networks, true
		r.rememberSoon()
	}
	if loading || r.servesServices() && !r.catalog.Listed() || r.guard != nil && !r.guardStale {
		return
	}
	r.guard, r.guardStale = &Guard{Networks: networks}, false
	for addr := range r.catalog.Addresses() {
		if r.reserved[addr] == "" {
			r.guard.Addresses = append(r.guard.Addresses, addr)
		}
	}
}
