package decide

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"

	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

// aggregate is the prefixes by which one advertisement announces its pools. When they change, the old
// routes stay until the new ones have had time to spread, whether either are prefixes or host routes.
type aggregate struct {
	wanted []netip.Prefix
	covers *netipx.IPSet // The addresses of wanted.
	// announced also has the earlier prefixes, until the change is settled.
	announced []netip.Prefix

	// judgedAt is when the node first knew all its Services, and announcedAt when it began to announce wanted.
	judgedAt, announcedAt time.Time
	settled               bool

	// lowering is set while the node fails to forward a covered Service, or cannot learn of new ones. Other nodes then draw the traffic.
	lowering *announce.Drain
	step     announce.Step
}

// planAggregates gives each advertisement the prefixes that it should have.
func (r *serviceRoutes) planAggregates() {
	planned := map[string]*aggregate{}
	for _, adv := range r.sets {
		a := cmp.Or(r.aggregates[adv.Name], &aggregate{})
		if wanted := r.prefixesOf(adv); !slices.Equal(wanted, a.wanted) {
			a.wanted, a.covers = wanted, service.AddressSet(wanted, nil)
			a.announcedAt, a.settled = time.Time{}, false
			r.touchAll()
		}
		if len(a.wanted)+len(a.announced) > 0 {
			planned[adv.Name] = a
		}
	}
	r.aggregates = planned
}

// prefixesOf returns an advertisement's pools, less the addresses whose traffic is not for the
// service proxy. Single addresses are left to their Services' host routes.
func (r *serviceRoutes) prefixesOf(adv *spec.Advertisement) []netip.Prefix {
	if !adv.Aggregate {
		return nil
	}
	if r.pools == nil {
		return r.previous.Aggregates[adv.Name]
	}
	var cidrs []netip.Prefix
	for _, pool := range *r.pools {
		if slices.Contains(adv.Pools, pool.Name) {
			cidrs = append(cidrs, pool.CIDRs...)
		}
	}
	except := slices.Clone(r.subnets)
	for addr := range r.reserved {
		except = append(except, hostPrefix(addr))
	}
	return slices.DeleteFunc(service.AddressSet(cidrs, except).Prefixes(), netip.Prefix.IsSingleIP)
}

// subnetsOf lists the networks of a host's links. A single address may be one that IPVS has put there for a Service.
func subnetsOf(host *Host) (subnets []netip.Prefix) {
	for _, link := range host.Links {
		subnets = append(subnets, link.Addrs...)
	}
	return slices.DeleteFunc(subnets, netip.Prefix.IsSingleIP)
}

// isCovered reports whether an advertisement's aggregate stands in for the host route of a Cluster Service.
func (r *serviceRoutes) isCovered(advertisement string, addr netip.Addr) bool {
	a := r.aggregates[advertisement]
	if a == nil || !a.covers.Contains(addr) {
		return false
	}
	hasHostRoute := slices.ContainsFunc(r.offers[addr], func(o Offer) bool { return o.Advertisement == advertisement && !o.Covered })
	return a.settled || !hasHostRoute
}

// advanceAggregates announces, settles and lowers each aggregate when its time has come.
func (r *serviceRoutes) advanceAggregates() {
	for name, a := range r.aggregates {
		r.lower(a, r.lagging[name] || r.isCutOff())
		if a.announcedAt.IsZero() && r.mayAnnounce(name, a) {
			a.announced = slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(a.announced, a.wanted)), netip.Prefix.Compare))
			a.announcedAt = r.now
		}
		if !a.settled && !a.announcedAt.IsZero() && r.reached(a.announcedAt.Add(overlap)) {
			a.announced, a.settled = a.wanted, true
			r.touchAll()
			r.wakeAt(r.now)
		}
	}
	maps.DeleteFunc(r.aggregates, func(_ string, a *aggregate) bool { return a.settled && len(a.wanted) == 0 })
}

// mayAnnounce waits until the proxy forwards every Service, or it is known which of them it does not.
func (r *serviceRoutes) mayAnnounce(advertisement string, a *aggregate) bool {
	if len(a.announced) == 0 && len(r.previous.Aggregates[advertisement]) > 0 {
		return true // The previous agent has waited.
	}
	if !r.catalog.Listed() || len(r.dirty) > 0 || !r.proxyReady() {
		return false
	}
	a.judgedAt = cmp.Or(a.judgedAt, r.now)
	return len(r.held) == 0 || r.reached(a.judgedAt.Add(reportHeldAfter+relistInterval))
}

// lower keeps a lagging node's aggregate as a last resort. To withdraw it would let one Service
// that no node forwards cut off all the others.
func (r *serviceRoutes) lower(a *aggregate, lagging bool) {
	if !lagging {
		a.lowering, a.step = nil, announce.Normal
		return
	}
	if a.lowering == nil {
		a.lowering = new(announce.StartDrain(r.now, announce.StepTime))
	}
	step, next := a.lowering.Step(r.now)
	a.step = step
	r.wakeAt(next)
}
