package decide

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

// knownWithin bounds the wait for the Services' routes at the start, since static VIPs share End-of-RIB with them.
const knownWithin = 3 * time.Second

// serviceRoutes decides on the routes within each RouteSet: those of Services, and of the
// networks of pods and ClusterIPs. Each decision looks only at the addresses that have changed.
type serviceRoutes struct {
	*clock
	started time.Time
	hasAPI  bool
	inheritance

	node     Node
	nodeIP   netip.Addr
	subnets  []netip.Prefix
	reserved map[netip.Addr]string
	// advertisements are all that are in force, on any node. With the pools they give the scope.
	advertisements []spec.Advertisement
	pools          *[]spec.Pool
	scope          service.Scope
	// replanned is true until the scope and the aggregates follow the latest plan.
	replanned bool
	// sets are the advertisements that the node serves, in order of name, and base has the
	// intent of each that it announces.
	sets []*spec.Advertisement
	base map[string]announce.Intent

	catalog      *service.Catalog
	serviceCIDRs *[]netip.Prefix
	proxy        ProxyState
	routed       bool // Some advertisement announces the Service networks.

	// inSubnets has the Services' addresses that are in one of the ethernet subnets, and so need an owner.
	ethernet  subnets
	inSubnets map[netip.Addr]bool

	offers map[netip.Addr][]Offer // Those that the node can honour.
	// revision rises whenever offers changes.
	revision uint64
	counts   map[family]int
	// sole counts the offers that are Sole.
	sole   map[family]int
	held   map[netip.Addr]*heldAddress
	drains map[netip.Addr]localDrain
	dirty  map[netip.Addr]bool // The addresses to judge again.
	known  bool                // The routes are all there, or have been awaited long enough.

	aggregates map[string]*aggregate // by advertisement
	lagging    map[string]bool       // The advertisements whose aggregate covers an address that is held for long.
	// interim says until when each covered address has a host route too.
	interim   map[netip.Addr]time.Time
	passesTCP bool
	cutOffAt  time.Time // It is zero unless the node has lost the API, and a sibling has not.

	awaited, lastAwaited map[netip.Addr]ProxyTarget // The first is nil if held has changed.
	heldLists            map[string][]v1alpha1.HeldAddress
	relistAt             time.Time
	networks             []netip.Prefix
	guard                *Guard
	guardStale           bool
}

// Offer is one advertisement's wish for a Service's route.
type Offer struct {
	Advertisement string        `json:"advertisement"`
	Weight        int           `json:"weight,omitempty"`
	Step          announce.Step `json:"-"`
	// Covered is true if the advertisement's aggregate takes the place of the host route.
	Covered bool `json:"covered,omitempty"`
	// Sole is true if no other node has a ready endpoint of a Local Service on the address.
	Sole bool `json:"-"`
}

// family is one IP family of one advertisement.
type family struct {
	advertisement string
	is4           bool
}

func newServiceRoutes(c *clock, start Start) *serviceRoutes {
	return &serviceRoutes{
		clock: c, started: start.Now, hasAPI: start.HasAPI,
		inheritance: inherit(start),
		catalog:     service.NewCatalog(),
		inSubnets:   map[netip.Addr]bool{},
		offers:      map[netip.Addr][]Offer{},
		counts:      map[family]int{},
		sole:        map[family]int{},
		held:        map[netip.Addr]*heldAddress{},
		drains:      map[netip.Addr]localDrain{},
		interim:     map[netip.Addr]time.Time{},
		dirty:       map[netip.Addr]bool{},
	}
}

// replan takes in a new plan, and excludes from it what this agent cannot follow.
func (r *serviceRoutes) replan(p *plan) {
	r.node, r.subnets = p.config.Node, subnetsOf(p.host)
	if !slices.EqualFunc(r.ethernet, p.subnets, func(a, b subnet) bool { return a.Prefix == b.Prefix }) {
		r.touchAll()
	}
	r.ethernet = p.subnets
	r.advertisements, r.replanned = p.inForce.Advertisements, true
	r.nodeIP = cmp.Or(r.node.IP, p.host.Primary(true), p.host.Primary(false))
	r.routed = slices.ContainsFunc(p.sets, func(set RouteSet) bool { return set.ServiceCIDRs })
	for i, set := range p.sets {
		if set.Services != nil && set.Excluded.OK() && !r.hasAPI && r.standInUntil.IsZero() {
			p.sets[i].Excluded = reason.Because(reason.NeedsAPI, "this agent runs from files alone, and cannot follow Services")
		}
	}
	reserved := NotForServices(p.inForce.Advertisements, *p.host, p.sessions)
	for _, addresses := range []map[netip.Addr]string{r.reserved, reserved} {
		for addr := range addresses {
			if r.reserved[addr] != reserved[addr] && (r.catalog.Has(addr) || r.previous.Services[addr] != nil) {
				r.dirty[addr], r.guardStale = true, true
			}
		}
	}
	r.reserved = reserved
}

// update takes in the news, and returns the intents of the Service addresses that may have changed.
func (r *serviceRoutes) update(in Inputs, sets map[string]*served, loading bool) map[netip.Prefix][]announce.Intent {
	everything := r.followSets(sets)
	r.followPools(in.Services.Pools, everything)
	if !r.servesServices() && !r.catalog.Empty() {
		r.catalog = service.NewCatalog()
	}
	wasListed := r.catalog.Listed()
	if r.servesServices() && r.catalog.Apply(r.now, in.Services.Changes, r.dirty) {
		r.guardStale = true
	}
	r.serviceCIDRs, r.proxy = in.Services.ServiceCIDRs, in.Services.Proxy
	r.noteProxyAnswers(in.Services.Lacks)
	r.followSiblings(in)
	r.endInterimRoutes()
	if r.updateTrust() || everything || wasListed != r.catalog.Listed() {
		r.touchAll()
	}
	for addr, drain := range r.drains {
		if r.reached(drain.next) {
			r.dirty[addr] = true
		}
	}

	changes := r.judgeSome()
	if !r.known && !loading && len(r.dirty) == 0 {
		r.known = r.complete() || r.reached(r.started.Add(knownWithin))
	}
	r.listHeld()
	r.advanceAggregates()
	if r.known {
		r.forgetUnclaimed()
	}
	r.updateGuard(loading)
	return changes
}

// followSets reports whether the advertisements, or the way that any is announced, have changed.
func (r *serviceRoutes) followSets(served map[string]*served) bool {
	var sets []*spec.Advertisement
	base := map[string]announce.Intent{}
	for _, name := range slices.Sorted(maps.Keys(served)) {
		s := served[name]
		sets = append(sets, s.adv)
		if s.State != v1alpha1.VIPWithdrawn {
			base[name] = s.intent(r.node.Name)
		}
	}
	maps.DeleteFunc(r.counts, func(f family, count int) bool { return count == 0 && served[f.advertisement] == nil })
	changed := !slices.Equal(sets, r.sets) || !maps.Equal(base, r.base)
	r.sets, r.base = sets, base
	return changed
}

// followPools brings the scope and the aggregates up to date.
func (r *serviceRoutes) followPools(latest *[]spec.Pool, setsChanged bool) {
	if latest == r.pools && !r.replanned && !setsChanged {
		return
	}
	r.pools, r.replanned = latest, false
	scope := service.NewScope(r.advertisements, ptr.Deref(latest, nil))
	if !reflect.DeepEqual(scope, r.scope) {
		r.scope = scope
		r.touchAll()
	}
	r.planAggregates()
}

func (r *serviceRoutes) servesServices() bool {
	return slices.ContainsFunc(r.sets, func(adv *spec.Advertisement) bool { return adv.Services != nil })
}

func (r *serviceRoutes) servesServiceCIDRs() bool {
	return slices.ContainsFunc(r.sets, func(adv *spec.Advertisement) bool { return adv.ServiceCIDRs })
}

// touchAll marks every address that has a Service, a route or a wait.
func (r *serviceRoutes) touchAll() {
	r.guardStale = true
	for _, addresses := range []func(func(netip.Addr) bool){
		r.catalog.Addresses(), maps.Keys(r.previous.Services), maps.Keys(r.held), maps.Keys(r.offers), maps.Keys(r.inSubnets),
	} {
		for addr := range addresses {
			r.dirty[addr] = true
		}
	}
}

func (r *serviceRoutes) judgeSome() map[netip.Prefix][]announce.Intent {
	changes := map[netip.Prefix][]announce.Intent{}
	for addr := range r.dirty {
		if len(changes) == ServicesPerDecision {
			r.wakeAt(r.now)
			return changes
		}
		delete(r.dirty, addr)
		if r.catalog.Listed() {
			r.judge(addr)
		} else {
			r.judgeFromMemory(addr)
		}
		changes[hostPrefix(addr)] = r.intents(hostPrefix(addr))
		delete(r.inSubnets, addr)
		if _, near := r.ethernet.find(addr); near && (r.catalog.Has(addr) || r.offers[addr] != nil) {
			r.inSubnets[addr] = true
		}
	}
	r.dirty = map[netip.Addr]bool{} // A map that was once large stays slow to range over.
	return changes
}

// complete reports whether nothing more is on its way.
func (r *serviceRoutes) complete() bool {
	services, networks := r.servesServices(), r.servesServiceCIDRs()
	if !r.hasAPI || !services && !networks {
		return true
	}
	listed := (!services || r.catalog.Listed()) && (!networks || r.serviceCIDRs != nil)
	return listed && r.proxy.Tried && (len(r.held) == 0 || !r.proxy.OK())
}

func (r *serviceRoutes) setOffers(addr netip.Addr, offers []Offer) {
	if slices.Equal(r.offers[addr], offers) {
		return
	}
	for _, o := range r.offers[addr] {
		r.counts[family{o.Advertisement, addr.Is4()}]--
		if o.Sole {
			r.sole[family{o.Advertisement, addr.Is4()}]--
		}
	}
	for _, o := range offers {
		r.counts[family{o.Advertisement, addr.Is4()}]++
		if o.Sole {
			r.sole[family{o.Advertisement, addr.Is4()}]++
		}
	}
	if len(offers) == 0 {
		delete(r.offers, addr)
	} else {
		r.offers[addr] = offers
	}
	r.revision++
	r.rememberSoon()
}

func (r *serviceRoutes) isOffered(addr netip.Addr, advertisement string) bool {
	return slices.ContainsFunc(r.offers[addr], func(o Offer) bool { return o.Advertisement == advertisement })
}

// intents returns the Services' intents for a prefix, the best first.
func (r *serviceRoutes) intents(prefix netip.Prefix) (intents []announce.Intent) {
	if !prefix.IsSingleIP() {
		return nil
	}
	for _, o := range r.offers[prefix.Addr()] {
		if intent, ok := r.base[o.Advertisement]; ok {
			intent.Weight, intent.Step = o.Weight, max(intent.Step, o.Step)
			if _, interim := r.interim[prefix.Addr()]; interim && o.Covered {
				intents = append(intents, intent)
			}
			intent.Covered = o.Covered
			intents = append(intents, intent)
		}
	}
	return bestFirst(intents)
}

func bestFirst(intents []announce.Intent) []announce.Intent {
	slices.SortStableFunc(intents, func(a, b announce.Intent) int { return a.EffectiveRank() - b.EffectiveRank() })
	return intents
}

func (r *serviceRoutes) routeCounts() map[string]int {
	counts := map[string]int{}
	for _, adv := range r.sets {
		counts[adv.Name] = r.counts[family{adv.Name, true}] + r.counts[family{adv.Name, false}] + len(r.readyNetworksOf(adv))
	}
	return counts
}

func (r *serviceRoutes) watch() ServiceWatch {
	return ServiceWatch{
		Services: r.servesServices(),
		Pools: slices.ContainsFunc(r.sets, func(adv *spec.Advertisement) bool { return len(adv.Pools) > 0 }) ||
			r.servesServices() && r.scope.NamesPools(),
		ServiceCIDRs:     r.servesServiceCIDRs(),
		ClusterIPsRouted: r.routed,
		Awaited:          r.awaitedTargets(),
	}
}
