package decide

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	// listWithin is how long the API may take before the previous agent's routes are announced on trust.
	listWithin = 2 * time.Second
	// standInFor is how long an agent with no API keeps the previous agent's Service routes.
	// It cannot follow their endpoints, and this is enough for a pod to be replaced.
	standInFor = time.Minute
	// rememberAfter gathers changes into one write.
	rememberAfter = 2 * time.Second
)

// RouteMemory is the routes of Services and their networks, as an agent leaves them to the
// next. It holds only while the service proxy's rules do, and so not after a reboot.
type RouteMemory struct {
	Boot string `json:"boot"`
	// Canary, if valid, had a netfilter rule.
	Canary       netip.AddrPort         `json:"canary,omitzero"`
	Services     map[netip.Addr][]Offer `json:"services,omitempty"`
	ServiceCIDRs []netip.Prefix         `json:"serviceCIDRs,omitempty"`
	// Aggregates has the prefixes that each advertisement announced for its pools.
	Aggregates map[string][]netip.Prefix `json:"aggregates,omitempty"`
}

// inheritance is the state of taking over the previous agent's routes, and of leaving them to the next.
type inheritance struct {
	// previous loses each address once the API has said what to do with it.
	previous      RouteMemory
	proxyWasReady bool
	trusted       bool      // The previous agent's Services are announced.
	standInUntil  time.Time // When an agent with no API gives them up. It is zero if there are none.
	rememberAt    time.Time // It is zero if the state folder is up to date.
	remembered    bool      // The state folder may have routes.
}

func inherit(start Start) inheritance {
	i := inheritance{previous: *start.Memory.Routes}
	i.previous.Services = maps.Clone(i.previous.Services)
	if len(i.previous.Services)+len(i.previous.ServiceCIDRs)+len(i.previous.Aggregates) > 0 {
		i.proxyWasReady, i.remembered = true, true
		i.rememberAt = start.Now.Add(knownWithin)
	}
	if !start.HasAPI && len(i.previous.Services) > 0 {
		i.standInUntil = start.Now.Add(standInFor)
	}
	return i
}

// endStandIn reports whether an agent with no API must give up the Services now.
func (r *serviceRoutes) endStandIn() bool {
	if r.standInUntil.IsZero() || !r.reached(r.standInUntil) {
		return false
	}
	r.standInUntil = time.Time{}
	return true
}

// updateTrust reports whether the node begins or ceases to announce from memory.
func (r *serviceRoutes) updateTrust() bool {
	before := r.trusted
	r.trusted = !r.catalog.Listed() && (!r.hasAPI || r.reached(r.started.Add(listWithin)))
	return r.trusted != before
}

// judgeFromMemory announces what the previous agent did, while the API is out of reach.
func (r *serviceRoutes) judgeFromMemory(addr netip.Addr) {
	r.release(addr)
	delete(r.drains, addr)
	var offers []Offer
	for _, o := range r.previous.Services[addr] {
		served := slices.ContainsFunc(r.sets, func(adv *spec.Advertisement) bool { return adv.Name == o.Advertisement && adv.Services != nil })
		if r.trusted && served && r.reserved[addr] == "" {
			offers = append(offers, o)
		}
	}
	r.setOffers(addr, offers)
}

// forgetUnclaimed drops what the previous agent announced for advertisements that are gone.
func (r *serviceRoutes) forgetUnclaimed() {
	if !r.servesServices() {
		r.previous.Services = nil
	}
	if !r.servesServices() || r.catalog.Listed() {
		r.previous.Aggregates = nil
	}
	if !r.servesServiceCIDRs() {
		r.previous.ServiceCIDRs = nil
	}
}

func (r *serviceRoutes) rememberSoon() {
	r.rememberAt = cmp.Or(r.rememberAt, r.now.Add(rememberAfter))
}

// toRemember returns what the state folder should have, or nil if no write is due.
func (r *serviceRoutes) toRemember(phase Phase) *RouteMemory {
	switch {
	case phase == Stopped && r.remembered:
		return &RouteMemory{}
	case phase == Stopped, r.rememberAt.IsZero():
		return nil
	case phase != HandingOver && !r.reached(r.rememberAt):
		return nil
	}
	r.rememberAt, r.remembered = time.Time{}, true
	m := &RouteMemory{
		Boot:       r.previous.Boot,
		Canary:     r.previous.Canary,
		Aggregates: map[string][]netip.Prefix{},
		Services:   make(map[netip.Addr][]Offer, len(r.offers)),
	}
	if r.proxy.Started {
		m.Canary = r.proxy.Canary
	}
	for name, a := range r.aggregates {
		if len(a.announced) > 0 {
			m.Aggregates[name] = a.announced
		}
	}
	maps.Copy(m.Services, r.previous.Services)
	for addr, offers := range r.offers {
		if offers[0].Step == announce.Normal {
			m.Services[addr] = offers
		}
	}
	for _, adv := range r.sets {
		if adv.ServiceCIDRs {
			m.ServiceCIDRs = r.readyNetworksOf(adv)
		}
	}
	return m
}
