package agent

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce/bgp"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/services"
	"anyvip.dev/anyvip/internal/agent/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	routesFile = "routes.json"
	// standInFor is how long an agent with no API keeps a predecessor's Service
	// routes: enough for a pod to be replaced. It cannot follow their endpoints.
	standInFor = time.Minute
)

// routeSets are the advertisements of Services and networks. The engine decides
// on each as a whole, as it does on a VIP, and the worker on the routes in it.
type routeSets struct {
	worker  *services.Worker
	planned []decide.RouteSet
	tracked map[string]*tracked
	taken   map[netip.Addr]string
	feeds   map[decide.SessionID]*bgp.Feed
	// standInUntil is when an agent with no API gives up the Services; zero if it has none.
	standInUntil time.Time
}

func (e *engine) startRouteSets() {
	var memory services.Memory
	if e.Bootstrap || e.dir.Load(routesFile, &memory) != nil {
		memory = services.Memory{} // the API has it all, and the next save mends the file
	}
	if memory = memory.IfValid(bootID()); e.api == nil && len(memory.Services) > 0 {
		e.sets.standInUntil = e.started.Add(standInFor)
	}
	e.sets.tracked = map[string]*tracked{}
	e.sets.worker = services.Start(services.Options{
		Node: e.node.Name, API: e.api, Changed: e.wake.Send, Routes: e.metrics.routes,
		Save: func(m services.Memory) { e.saver.Save(routesFile, m) },
	}, memory)
}

func (e *engine) planRouteSets() {
	s := &e.sets
	s.planned = decide.RouteSets(e.config.Advertisements, e.sources.node)
	s.taken = decide.NotForServices(e.config.Advertisements, *e.host, e.sessions)
	for _, t := range s.tracked {
		t.dropped = reason.Because(reason.Removed, "the routes are no longer configured")
	}
	for i := range s.planned {
		p := &s.planned[i]
		if p.Services != nil && e.api == nil && s.standInUntil.IsZero() {
			p.Excluded = cmp.Or(p.Excluded, reason.Because(reason.NeedsAPI, "this agent runs from files alone, and cannot follow Services"))
		}
		if t := s.tracked[p.Name]; t != nil && p.Excluded.OK() {
			t.adv, t.dropped = p.Advertisement, reason.Why{}
		} else if t != nil {
			t.dropped = p.Excluded
		} else if p.Excluded.OK() {
			s.tracked[p.Name] = &tracked{Machine: vip.New(false, false), adv: p.Advertisement}
		}
	}
}

func (e *engine) endStandIn(now time.Time) {
	if until := e.sets.standInUntil; !until.IsZero() && !now.Before(until) {
		e.sets.standInUntil, e.replan = time.Time{}, true
	}
	e.wakeAt(e.sets.standInUntil)
}

// feedRouteSets tells the worker what may go out on which session, and returns each session's feed.
func (e *engine) feedRouteSets(undecided bool) map[decide.SessionID]*bgp.Feed {
	in := &services.Input{
		Taken: e.sets.taken, Undecided: undecided,
		ClusterIPsRouted: slices.ContainsFunc(e.sets.planned, func(p decide.RouteSet) bool { return p.ServiceCIDRs }),
	}
	node := cmp.Or(e.sources.state.Node, &nodeState{})
	in.NodeIP = cmp.Or(node.IP, e.host.Primary(true), e.host.Primary(false))
	var announcing []*tracked
	for _, name := range slices.Sorted(maps.Keys(e.sets.tracked)) {
		t := e.sets.tracked[name]
		source := services.Source{Name: name, Weight: t.adv.Weight, Services: t.adv.Services, ServiceCIDRs: t.adv.ServiceCIDRs}
		if t.adv.PodCIDRs {
			source.Networks = node.PodCIDRs
		}
		if in.Sources = append(in.Sources, source); t.State != v1alpha1.VIPWithdrawn {
			announcing = append(announcing, t)
		}
	}
	slices.SortStableFunc(announcing, func(a, b *tracked) int { return e.rank(a) - e.rank(b) })

	feeds := map[decide.SessionID]*bgp.Feed{}
	for _, s := range e.sessions {
		if !s.Held.OK() {
			continue
		}
		out := services.Outlet{Feed: e.sets.feeds[s.ID()]}
		if out.Feed == nil {
			out.Feed = bgp.NewFeed()
		}
		for _, t := range announcing {
			for _, is4 := range []bool{true, false} {
				if path := s.Path(t.adv, is4, e.rank(t), e.sessions); path != nil {
					if t.Easing {
						path = s.Eased(*path)
					}
					out.Lanes = append(out.Lanes, services.Lane{Source: t.adv.Name, IPv4: is4, Paths: [services.Stages]*decide.Path{
						services.Normal: path, services.Eased: s.Eased(*path), services.Least: s.Ranked(*path, spec.LeastPreferred),
					}})
				}
			}
		}
		in.Outlets, feeds[s.ID()] = append(in.Outlets, out), out.Feed
	}
	e.sets.feeds = feeds
	e.sets.worker.Set(in)
	return feeds
}

// routeSetStatus has an entry for each network, and for each IP family of Services.
func (e *engine) routeSetStatus(sessions []bgp.Status) (all []v1alpha1.VIPStatus) {
	report, listed := e.sets.worker.Report(), map[string]bool{}
	for _, p := range e.sets.planned {
		if listed[p.Name] = true; e.sets.tracked[p.Name] == nil {
			all = append(all, withdrawn("", p.Advertisement, p.Excluded))
		} else {
			all = append(all, e.setEntries(p.Advertisement, e.sets.tracked[p.Name], report, sessions)...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(e.sets.tracked)) {
		if t := e.sets.tracked[name]; !listed[name] {
			all = append(all, e.setEntries(t.adv, t, report, sessions)...)
		}
	}
	return all
}

func (e *engine) setEntries(adv *spec.Advertisement, t *tracked, report *services.Report, sessions []bgp.Status) (entries []v1alpha1.VIPStatus) {
	source := report.Sources[adv.Name]
	var blocked reason.Why
	switch {
	case t.State == v1alpha1.VIPWithdrawn:
	case !t.adv.PodCIDRs && !report.Stale && !report.Proxy.OK() && report.Known:
		blocked = report.Proxy
	case !report.Known:
		blocked = reason.Because(reason.CheckPending, "the routes are not known yet")
	case t.adv.PodCIDRs && source.Networks == nil:
		blocked = reason.Because(reason.NoCIDRs, "the Node has neither spec.podCIDRs nor OVN-Kubernetes' node-subnets annotation")
	case t.adv.ServiceCIDRs && source.Networks == nil:
		blocked = reason.Because(reason.NoCIDRs, "the API has given no ServiceCIDR, which Kubernetes has from 1.33")
	}
	add := func(address string, is4 bool) {
		entry := e.routeStatus(address, is4, adv, t, blocked, sessions)
		if report.Stale && !t.adv.PodCIDRs && entry.State == v1alpha1.VIPAnnounced {
			entry.State, entry.Reason, entry.Message = v1alpha1.VIPLastResort, report.Proxy.Reason, report.Proxy.Message
		}
		entries = append(entries, entry)
	}
	for _, network := range source.Networks {
		add(network.String(), network.Addr().Is4())
	}
	is4 := e.host.Primary(true).IsValid()
	if t.adv.Services != nil {
		if source.IPv4 || !source.IPv6 && is4 {
			add(v1alpha1.IPv4Services, true)
		}
		if source.IPv6 || entries == nil {
			add(v1alpha1.IPv6Services, false)
		}
		entries[0].Held = source.Held
	} else if entries == nil {
		add("", is4)
	}
	return entries
}
