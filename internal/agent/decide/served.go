package decide

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// served is a static VIP, or a RouteSet, that this node serves or has yet to let go of.
type served struct {
	*vip.Machine
	// adv is nil for an address that the previous agent left, and that no advertisement claims.
	adv *spec.Advertisement
	// dropped says why the plan no longer has it.
	dropped reason.Why
	// checks, leave and why are from the last decision. The last says why the state is not Announced.
	checks     CheckResult
	leave, why reason.Why
	// unreliable says why the node may be unable to serve, although its checks pass.
	unreliable reason.Why
	// heldAt is the last decision at which the node had the address, or drew its traffic as the owner.
	heldAt time.Time
	// awaitsRules is true while the route waits for the packet rules, until rulesDue at the latest.
	awaitsRules bool
	rulesDue    time.Time
}

func (s *served) finished() bool { return !s.dropped.OK() && s.Idle() }

func (s *served) intent(node string) announce.Intent {
	return announce.Intent{Advertisement: s.adv, Rank: s.adv.Rank(node), Weight: s.adv.Weight, Step: s.Step}
}

func (d *Decider) allServed() []*served {
	return slices.AppendSeq(slices.Collect(maps.Values(d.vips)), maps.Values(d.sets))
}

var (
	whyAddressRemoved = reason.Because(reason.Removed, "the address is no longer configured")
	whyRoutesRemoved  = reason.Because(reason.Removed, "the routes are no longer configured")
	whyRecovering     = reason.Because(reason.Recovering, "the checks pass again, and must keep passing a while before the route returns")
)

// serveVIPs brings the static VIPs in line with the plan.
func (d *Decider) serveVIPs() {
	for _, s := range d.vips {
		s.dropped = whyAddressRemoved
	}
	for _, v := range d.plan.vips {
		s := d.vips[v.Address]
		switch {
		case !v.Excluded.OK():
			if s.belongsTo(v.Advertisement) {
				s.dropped = v.Excluded
			}
		case s == nil:
			_, proven := slices.BinarySearchFunc(d.memory.Proven, v.Address, netip.Addr.Compare)
			d.vips[v.Address] = &served{Machine: vip.New(false, proven || d.memory.BootstrapReady), adv: v.Advertisement}
		default:
			s.adv, s.dropped = v.Advertisement, reason.Why{}
		}
	}
}

// rememberProven lets the next agent be a last resort wherever this one could.
func (d *Decider) rememberProven(in Inputs) {
	if in.Phase >= Stopping || !in.Config.Complete {
		return
	}
	var proven []netip.Addr
	for addr, s := range d.vips {
		if s.Proven() && s.dropped.OK() {
			proven = append(proven, addr)
		}
	}
	slices.SortFunc(proven, netip.Addr.Compare)
	d.memory.Proven = proven
}

func (s *served) belongsTo(adv *spec.Advertisement) bool {
	return s != nil && s.adv != nil && s.adv.Name == adv.Name
}

// serveRouteSets brings the advertisements of Services and networks in line with the plan.
func (d *Decider) serveRouteSets() {
	for _, s := range d.sets {
		s.dropped = whyRoutesRemoved
	}
	for _, set := range d.plan.sets {
		s := d.sets[set.Name]
		if s == nil {
			if set.Excluded.OK() {
				d.sets[set.Name] = &served{Machine: vip.New(false, false), adv: set.Advertisement}
			}
			continue
		}
		s.dropped = set.Excluded
		// A new pointer changes the intents of all the advertisement's Services.
		if set.Excluded.OK() && !reflect.DeepEqual(s.adv, set.Advertisement) {
			s.adv = set.Advertisement
		}
	}
}

func (d *Decider) checks() map[spec.Check]bool {
	checks := map[spec.Check]bool{}
	for _, s := range d.allServed() {
		if s.adv == nil {
			continue
		}
		for _, check := range s.adv.Checks {
			checks[check] = true
		}
	}
	if d.start.Bootstrap {
		checks[ironic] = true
	}
	return checks
}

// advanceAll advances every machine, and reports whether any awaits its first verdict.
// While the configuration is incomplete, an object may yet come that claims a leftover address.
func (d *Decider) advanceAll(in Inputs, incomplete bool) (undecided bool) {
	common := vip.Input{Delivered: in.Announced.Delivered >= d.revision, Bootstrap: d.start.Bootstrap}
	connected := d.connected(in.Announced)
	advance := func(s *served, input vip.Input, attached bool, unreliable reason.Why) {
		s.checks, s.leave, s.unreliable = d.health(s, in.Health), s.mustLeave(in), unreliable
		if s.adv == nil && incomplete && in.Phase < Stopping {
			s.leave = reason.Why{}
		}
		input.Health, input.Leave, input.Unreliable = s.checks.Health, !s.leave.OK(), !unreliable.OK()
		input.MayReturn = s.leave.Reason == reason.NodeDrained && !in.Config.Node.Deleted || s.leave.Reason == reason.Suspended
		// With no session or link, there is no traffic to wait for.
		if s.adv != nil && (connected || attached || !input.Leave) {
			input.DrainTime = s.adv.DrainTime
		}
		before := s.State
		d.clock.wakeAt(s.Advance(in.Now, input))
		if s.State != before {
			d.clock.wakeAt(in.Now) // The wait for the switches starts once the announcers have the change.
		}
		s.why = cmp.Or(s.leave, s.checks.Why, unreliable, whyRecovering)
		undecided = undecided || input.Health == vip.Pending && !input.Leave
		if s.finished() {
			d.planAgain() // This stops its checks.
		}
	}
	for addr, s := range d.vips {
		input := common
		input.Fabric, input.Siblings = in.Health.Fabric[addr], in.Siblings.state(GroupOf(addr))
		asOwner := d.ownership.drawsTraffic(addr, in.Config.Node.Name)
		input.StillDraws = asOwner || d.stillDraws(s, in.Reach, func(to netip.Addr) bool { return to == addr })
		if s.HoldsAddress || asOwner {
			s.heldAt = in.Now
		}
		var refuses reason.Why
		if s.adv != nil && !d.start.Bootstrap {
			refuses = d.listening.whyRefuses(addr, s.adv.Checks)
		}
		advance(s, input, d.ownership.attached(addr), refuses)
		s.awaitsRules = d.awaitsRules(addr, s, in)
		undecided = undecided || s.awaitsRules
	}
	for name, s := range d.sets {
		input := common
		input.StillDraws = d.stillDraws(s, in.Reach, func(to netip.Addr) bool { return d.services.isOffered(to, name) })
		if input.StillDraws && in.Siblings.Groups[ServicesGroup].Announcers != nil {
			input.Siblings = vip.SiblingAnnounces
		}
		var unreliable reason.Why
		if in.Services.Proxy.Stale && !s.adv.PodCIDRs {
			unreliable = in.Services.Proxy.Why
		}
		advance(s, input, len(d.services.inSubnets) > 0, unreliable)
	}
	maps.DeleteFunc(d.vips, func(_ netip.Addr, s *served) bool { return s.finished() })
	maps.DeleteFunc(d.sets, func(_ string, s *served) bool { return s.finished() })
	return undecided || incomplete
}

func (d *Decider) connected(announced Announced) bool {
	return slices.ContainsFunc(d.plan.sessions, func(s Session) bool { return announced.Of(s).Established })
}

func (d *Decider) health(s *served, health Health) CheckResult {
	switch {
	case s.adv == nil:
		return CheckResult{Health: vip.Pending}
	case d.start.Bootstrap:
		return d.bootstrapHealth(health.worst(s.adv.Checks), health.Of(ironic).Health)
	}
	return health.worst(s.adv.Checks)
}

// mustLeave says why the node is told not to serve s.
func (s *served) mustLeave(in Inputs) reason.Why {
	switch {
	case in.Phase >= Stopping:
		return whyStopping
	case !s.dropped.OK():
		return s.dropped
	case s.adv.Suspend:
		return reason.Because(reason.Suspended, "the VIPAdvertisement has suspend: true")
	case s.adv.PodCIDRs:
		return reason.Why{} // No other node can take over, and a drained node still has pods.
	case in.LocalDrain != "":
		return reason.Because(reason.NodeDrained, "drained on the node itself: %s", in.LocalDrain)
	}
	return in.Config.Node.Drain
}

func (d *Decider) addresses() map[netip.Addr]bool {
	addresses := make(map[netip.Addr]bool, len(d.vips))
	for addr, s := range d.vips {
		if s.HoldsAddress && d.mayHold(addr) {
			addresses[addr] = true
		}
	}
	return addresses
}

func (d *Decider) fabricProbes() map[netip.Addr][]spec.Check {
	probes := map[netip.Addr][]spec.Check{}
	for addr, s := range d.vips {
		if s.ProbesFabric {
			probes[addr] = s.adv.Checks
		}
	}
	return probes
}
