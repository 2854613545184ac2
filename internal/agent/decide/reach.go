package decide

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// ReachTests say how to find out what the switches do with the node's routes. BGP does not tell.
type ReachTests struct {
	Routes map[RouteTarget]RouteTest
	// Draining has the links on which to watch for new connections, while any route drains.
	Draining []Link
}

// RouteTarget is an address, as the switch on one link routes it.
type RouteTarget struct {
	Link    int
	Address netip.Addr
}

// RouteTest says how to send packets to a RouteTarget.
type RouteTest struct {
	Source netip.Addr
	// Switches are the neighbours to which the packets are given. Unused entries are invalid.
	Switches [4]netip.Addr
	// Near keeps the packets from going beyond the switch's own nodes, so that no other rack can answer.
	Near bool
}

// RouteResult is what has come of a RouteTest. Greater is worse.
type RouteResult int

const (
	// Routed means that a packet for the address has reached this node or another. It also stands for a test that cannot be run.
	Routed RouteResult = iota + 1
	// Unanswered means that nothing has come back for seconds.
	Unanswered
	// Unroutable means that a router has said that it could not deliver the packets.
	Unroutable
)

// ReachFindings is what ReachTests have found.
type ReachFindings struct {
	// Routes lacks the targets whose first test has not ended.
	Routes map[RouteTarget]RouteResult
	// Arrivals has, for each address, when a client beyond the node's subnets last began to connect.
	Arrivals map[netip.Addr]time.Time
}

// reach plans the tests, and keeps what the last decision made of them.
type reach struct {
	tests ReachTests
	// links has the links on which each address is tested.
	links map[netip.Addr][]int
	// pending is true while a static VIP awaits its first result.
	pending bool
	samples
}

// planReach tests each static VIP that ought to draw traffic, and a few addresses of Services.
func (d *Decider) planReach(in Inputs) {
	r := &d.reach
	r.tests, r.links, r.pending = ReachTests{Routes: map[RouteTarget]RouteTest{}}, map[netip.Addr][]int{}, false
	for addr, s := range d.vips {
		if s.State == v1alpha1.VIPAnnounced && d.own[hostPrefix(addr)] != nil && d.ownership.addresses[addr] == nil {
			d.testRoute(addr, s.adv, GroupOf(addr), in)
			r.pending = r.pending || d.whyUnrouted(addr, in.Reach).Reason == reason.RouteUntested
		}
	}
	for _, addr := range d.sampleServices() {
		if intents := d.intents.Get(hostPrefix(addr)); intents != nil && intents[0].Step == announce.Normal && d.vips[addr] == nil {
			d.testRoute(addr, intents[0].Advertisement, ServicesGroup, in)
		}
	}
	if slices.ContainsFunc(d.allServed(), func(s *served) bool { return s.State == v1alpha1.VIPDraining }) {
		r.tests.Draining = d.plan.uplinks
	}
}

// testRoute adds a test for each link on which a switch has been sent the route. A standby has none, since its route is not meant to be used.
func (d *Decider) testRoute(addr netip.Addr, adv *spec.Advertisement, group Group, in Inputs) {
	view := in.Siblings.Groups[group]
	if adv.Standby > 0 || view.Announcers != nil && int(view.BestRank) < adv.Rank(in.Config.Node.Name) {
		return
	}
	for _, s := range d.plan.sessions {
		state := in.Announced.Of(s)
		if !state.Established || !s.Selected(adv) || !s.Withholds(adv, addr, d.plan.sessions).OK() || !s.PeerLacks(state, addr.Is4()).OK() {
			continue
		}
		if s.Link.Index != 0 {
			// Over eBGP a switch prefers its own nodes' routes. Over iBGP it may choose any rack.
			near := state.ASN != s.Peer.LocalASN && adv.Rank(in.Config.Node.Name) == 0
			d.testOn(s.Link, addr, near, append([]netip.Addr{s.Remote}, s.Link.Gateways...))
			continue
		}
		for _, link := range d.plan.uplinks {
			d.testOn(link, addr, false, link.Gateways)
		}
	}
}

func (d *Decider) testOn(link Link, addr netip.Addr, near bool, switches []netip.Addr) {
	target := RouteTarget{link.Index, addr}
	test, exists := d.reach.tests.Routes[target]
	test.Source = cmp.Or(link.routable(addr.Is4()), d.plan.host.Primary(addr.Is4()))
	test.Near = near && (test.Near || !exists)
	for _, neighbour := range switches {
		if free := slices.Index(test.Switches[:], netip.Addr{}); free >= 0 && !slices.Contains(test.Switches[:], neighbour) {
			test.Switches[free] = neighbour
		}
	}
	if !test.Source.IsValid() || !test.Switches[0].IsValid() || link.MAC == (MAC{}) {
		return
	}
	d.reach.tests.Routes[target] = test
	if !exists {
		d.reach.links[addr] = append(d.reach.links[addr], link.Index)
	}
}

// whyUnrouted is OK if any switch routes the address, or if it is not tested.
func (d *Decider) whyUnrouted(addr netip.Addr, found ReachFindings) (why reason.Why) {
	for _, link := range d.reach.links[addr] {
		switch result := found.Routes[RouteTarget{link, addr}]; {
		case result == Routed:
			return reason.Why{}
		case result == 0:
			why = reason.Because(reason.RouteUntested, "the switch has been sent the route, and has yet to be seen using it")
		case why.OK():
			why = d.whyNotRoutedOn(link, addr)
		}
	}
	return why
}

func (d *Decider) whyNotRoutedOn(link int, addr netip.Addr) reason.Why {
	return reason.Because(reason.NotRouted, "the switch on %s has been sent the route to %v, but does not use it", d.plan.host.Link(link).Name, addr)
}

// reachProblems names the switches that do not route a static VIP which another switch does.
func (d *Decider) reachProblems(found ReachFindings) (problems []v1alpha1.Problem) {
	worst := map[int]netip.Addr{} // The lowest such address, by link.
	for target, result := range found.Routes {
		_, tested := d.reach.tests.Routes[target]
		if !tested || result == Routed || d.vips[target.Address] == nil || !d.whyUnrouted(target.Address, found).OK() {
			continue
		}
		// One switch that is sent the route from afar need not use it on every link.
		direct := slices.ContainsFunc(d.plan.sessions, func(s Session) bool { return s.Link.Index == target.Link })
		if known, ok := worst[target.Link]; direct && (!ok || target.Address.Less(known)) {
			worst[target.Link] = target.Address
		}
	}
	for _, link := range d.plan.uplinks {
		if addr, ok := worst[link.Index]; ok {
			why := d.whyNotRoutedOn(link.Index, addr)
			problems = append(problems, v1alpha1.Problem{Reason: why.Reason, Message: why.Message})
		}
	}
	return problems
}

// stillDraws reports whether clients keep connecting to any of the addresses that s drains.
func (d *Decider) stillDraws(s *served, found ReachFindings, belongs func(netip.Addr) bool) bool {
	if s.State != v1alpha1.VIPDraining || s.adv == nil {
		return false
	}
	var latest time.Time
	for addr, at := range found.Arrivals {
		if belongs(addr) {
			latest = later(latest, at)
		}
	}
	return !d.clock.reached(latest.Add(s.adv.DrainTime / 2))
}
