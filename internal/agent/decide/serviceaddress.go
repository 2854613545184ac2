package decide

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
)

const (
	// overlap is how long another node may take to announce its first ready endpoint,
	// since it waits for its service proxy.
	overlap = 3 * time.Second
	// reportHeldAfter is how long an address must be held to be reported. Each is held for
	// a moment, and each report is a write to the API by every node.
	reportHeldAfter = 5 * time.Second
	// relistInterval is how often the held addresses are looked through.
	relistInterval = time.Second
	// otherProxy is the label of a Service that kube-proxy leaves to some other proxy.
	otherProxy = "service.kubernetes.io/service-proxy-name"
)

// heldAddress is an address whose Services would let the node announce it. It waits for the
// service proxy, or has another use.
type heldAddress struct {
	target    ProxyTarget
	forwarded bool
	lacks     reason.Why
	offers    []Offer
}

// judge brings the route of one Service address up to date.
func (r *serviceRoutes) judge(addr netip.Addr) {
	offers, svc := r.offersFor(addr)
	held := r.held[addr]
	// A route that stands needs no new word from the proxy.
	forwarded := r.offers[addr] != nil || r.previous.Services[addr] != nil || held != nil && held.forwarded
	delete(r.previous.Services, addr)
	r.release(addr)
	if offers == nil || forwarded && r.reserved[addr] == "" {
		if held != nil {
			r.startInterimRoute(addr, offers)
		}
		r.setOffers(addr, offers)
		return
	}
	r.setOffers(addr, nil)
	if svc == nil {
		return // The node was only draining the address.
	}
	if held == nil {
		held = &heldAddress{target: ProxyTarget{Since: r.now}}
	}
	held.offers = offers
	held.target = ProxyTarget{Since: held.target.Since}
	if !svc.Labels.Has(otherProxy) {
		held.target.Port = svc.Port
	}
	if svc.HealthPort != 0 {
		held.target.Health = netip.AddrPortFrom(r.nodeIP, svc.HealthPort)
	}
	r.held[addr], r.awaited = held, nil
}

func (r *serviceRoutes) release(addr netip.Addr) {
	if r.held[addr] != nil {
		delete(r.held, addr)
		r.awaited = nil
	}
}

// offersFor returns what the Services on an address ask of this node, and one of them that it can serve.
func (r *serviceRoutes) offersFor(addr netip.Addr) (offers []Offer, svc *service.Service) {
	draining := false
	for _, adv := range r.sets {
		selected := r.catalog.Select(addr, adv, r.scope)
		if len(selected) == 0 {
			continue
		}
		if verdict := selected.On(r.node.Name); verdict.OK() {
			svc = verdict.Service
			offers = append(offers, Offer{
				Advertisement: adv.Name,
				Weight:        max(adv.Weight, max(adv.Weight, 1)*verdict.LocalEndpoints),
				Covered:       verdict.LocalEndpoints == 0 && r.isCovered(adv.Name, addr),
				Sole:          verdict.Sole,
			})
			continue
		}
		i := slices.IndexFunc(r.offers[addr], func(o Offer) bool { return o.Advertisement == adv.Name && !o.Covered })
		if i < 0 {
			continue
		}
		if step, ok := r.drainLocal(addr); ok {
			offers = append(offers, Offer{Advertisement: adv.Name, Weight: r.offers[addr][i].Weight, Step: step})
			draining = true
		}
	}
	if !draining {
		delete(r.drains, addr)
	}
	return offers, svc
}

// localDrain is the way out for a Local Service whose ready endpoints are all on other nodes now.
type localDrain struct {
	began time.Time
	// next is when to judge the address again.
	next time.Time
}

// drainLocal says at which step the node goes on announcing such a Service, if it does.
//
// Unless its endpoints have failed, it takes the first step of a drain. It then stays at the
// second only while all the other endpoints are so new that they may not be announced yet,
// as in a rolling update or a change of selector.
func (r *serviceRoutes) drainLocal(addr netip.Addr) (announce.Step, bool) {
	othersSince, others := r.catalog.ReadySince(addr)
	if !others {
		return announce.Normal, false
	}
	began := cmp.Or(r.drains[addr].began, r.now)
	firstStep := announce.StepTime
	if r.catalog.FailedOn(addr, r.node.Name) {
		firstStep = 0
	}
	step, next := announce.StartDrain(began, firstStep).Step(r.now)
	if step == announce.LeastPreferred {
		next = slices.MinFunc([]time.Time{othersSince, began}, time.Time.Compare).Add(overlap)
	}
	r.drains[addr] = localDrain{began, next}
	return step, !r.reached(next)
}

func (r *serviceRoutes) noteProxyAnswers(lacks map[netip.Addr]reason.Why) {
	for addr, why := range lacks {
		if held := r.held[addr]; held != nil {
			held.lacks = why
			if why.OK() {
				held.forwarded, r.dirty[addr] = true, true
			}
		}
	}
}

func (r *serviceRoutes) awaitedTargets() map[netip.Addr]ProxyTarget {
	// During a burst of changes, the list is made once at its end.
	if r.awaited == nil && len(r.dirty) == 0 {
		r.awaited = make(map[netip.Addr]ProxyTarget, len(r.held))
		for addr, held := range r.held {
			if r.reserved[addr] == "" {
				r.awaited[addr] = held.target
			}
		}
		r.lastAwaited = r.awaited
	}
	return r.lastAwaited
}

// listHeld lists the first few held addresses of each advertisement, and notes the aggregates that cover any.
func (r *serviceRoutes) listHeld() {
	if len(r.held) == 0 {
		r.heldLists, r.lagging = nil, nil
		return
	}
	if !r.reached(r.relistAt) {
		return
	}
	r.relistAt = r.now.Add(relistInterval)
	r.wakeAt(r.relistAt)
	var worthReporting []netip.Addr
	for addr, held := range r.held {
		if r.reserved[addr] != "" || r.proxyReady() && r.now.Sub(held.target.Since) >= reportHeldAfter {
			worthReporting = append(worthReporting, addr)
		}
	}
	slices.SortFunc(worthReporting, netip.Addr.Compare)
	r.heldLists, r.lagging = map[string][]v1alpha1.HeldAddress{}, map[string]bool{}
	for _, addr := range worthReporting {
		for _, o := range r.held[addr].offers {
			r.lagging[o.Advertisement] = r.lagging[o.Advertisement] || o.Covered
			if list := r.heldLists[o.Advertisement]; len(list) < v1alpha1.MaxHeld {
				why := r.whyHeld(addr)
				r.heldLists[o.Advertisement] = append(list, v1alpha1.HeldAddress{Address: addr.String(), Reason: why.Reason, Message: why.Message})
			}
		}
	}
}

func (r *serviceRoutes) whyHeld(addr netip.Addr) reason.Why {
	if use := r.reserved[addr]; use != "" {
		return reason.Because(reason.AddressConflict, "%v is %s", addr, use)
	}
	return cmp.Or(r.proxy.Why, r.held[addr].lacks, reason.Because(reason.ProxyNotReady, "the service proxy has not been asked yet"))
}
