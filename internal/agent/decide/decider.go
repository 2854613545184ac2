package decide

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// startGrace bounds how long the previous agent's routes and addresses are kept on trust.
const startGrace = 10 * time.Second

// Start is what an agent knows when it begins to speak for the node.
type Start struct {
	Now       time.Time
	Bootstrap bool
	HasAPI    bool
	// Network has the addresses and default routes that the previous agent left on the host.
	Network Network
	// Memory is what the previous agent left in the state folder. Its pointers are not nil.
	Memory Memory
}

// Decider turns each Inputs into a Desired. It remembers what the next decision depends
// on, such as how long a check has passed. Its methods are for one goroutine.
type Decider struct {
	start    Start
	clock    clock
	memory   Memory
	rollback rollback

	// connectedAt is since when the node has had a session or, with no BGP, a link to its siblings. It is zero while it has none.
	connectedAt time.Time

	plan plan
	// outdated is true if the plan must be made again, although its inputs are the same.
	outdated bool

	vips      map[netip.Addr]*served
	sets      map[string]*served // by advertisement
	services  *serviceRoutes
	ownership ownership
	reach     reach
	listening listening
	moves     moves
	defaults  [2]defaultRoute

	intents  announce.Table
	own      map[netip.Prefix][]announce.Intent // The intents that are not Services'.
	revision uint64
	handOver *announce.Drain
}

// plan is what follows from the configuration and the host alone.
type plan struct {
	config   *Config
	host     *Host
	inForce  spec.Config // The configuration, less the edits that are rolled back.
	sessions []Session
	vips     []VIP
	sets     []RouteSet
	checks   map[spec.Check]bool
	files    filesAlone

	subnets      subnets
	nextHop      netip.Addr
	uplinks      []Link
	ownAddresses []netip.Addr
}

// clock is the time of one decision, and gathers the times at which to decide again.
type clock struct{ now, wake time.Time }

// wakeAt asks for a decision at t, unless t is zero.
func (c *clock) wakeAt(t time.Time) {
	if !t.IsZero() && (c.wake.IsZero() || t.Before(c.wake)) {
		c.wake = t
	}
}

// reached reports whether it is time for t, and otherwise asks for a decision then.
func (c *clock) reached(t time.Time) bool {
	if c.now.Before(t) {
		c.wakeAt(t)
		return false
	}
	return true
}

// New returns a Decider that takes over from the previous agent, if there was one.
func New(start Start) *Decider {
	d := &Decider{
		start:     start,
		memory:    Memory{BootstrapReady: start.Memory.BootstrapReady, Proven: start.Memory.Proven, Terms: start.Memory.Terms},
		ownership: ownership{links: map[int]time.Time{}, inherited: maps.Clone(start.Memory.Terms)},
		rollback:  newRollback(*start.Memory.Peers),
		vips:      map[netip.Addr]*served{},
		moves:     moves{},
		sets:      map[string]*served{},
		defaults:  [2]defaultRoute{{true, start.Network.Default4}, {false, start.Network.Default6}},
	}
	d.services = newServiceRoutes(&d.clock, start)
	for addr := range start.Network.Addresses {
		d.vips[addr] = &served{Machine: vip.New(true, true)}
	}
	return d
}

// Decide returns what the node should have now.
func (d *Decider) Decide(in Inputs) Desired {
	d.clock = clock{now: in.Now}
	starting := !d.clock.reached(d.start.Now.Add(startGrace))
	d.replan(in)
	d.followListeners(in)

	undecided := d.advanceAll(in, starting && !in.Config.Complete)
	loading := starting && undecided
	d.rememberProven(in)
	changes := d.services.update(in, d.sets, loading)
	d.updateIntents(in, changes)
	d.chooseOwners(in, loading)
	d.planReach(in)
	d.followSessions(in)
	if memory := d.services.toRemember(in.Phase); memory != nil {
		d.memory.Routes = memory
	}

	membership := d.membership(in)
	verdicts := d.verdicts(in)
	desired := Desired{
		Network: Network{
			Addresses:  d.addresses(),
			Default4:   d.defaults[0].hops(&d.plan, in.Announced, starting),
			Default6:   d.defaults[1].hops(&d.plan, in.Announced, starting),
			Unnumbered: UnnumberedLinks(d.plan.sessions),
			Guard:      d.services.guard,
		},
		Announcements: Announcements{
			Sessions: d.plan.sessions,
			Intents:  d.intents,
			Revision: d.revision,
			Loading:  loading || !d.services.known,
			Claims:   d.ownership.claims,
			Secrets:  d.plan.inForce.Secrets,
		},
		Probes:      Probes{Checks: d.plan.checks, Secrets: d.plan.inForce.Secrets, Fabric: d.fabricProbes()},
		Services:    d.services.watch(),
		Membership:  membership,
		Passing:     d.passing(in, membership, loading || !d.services.known),
		NotPassing:  d.whyNotPassing(in),
		Verdicts:    verdicts,
		Reach:       d.reach.tests,
		RouteCounts: d.services.routeCounts(),
		Problems: slices.Concat(d.rollback.problems(), d.plan.files.problems(d.plan.sessions, in.Announced),
			d.ownerProblems(), d.reachProblems(in.Reach), d.followMoves(verdicts, in)),
		Undecided: undecided || !d.services.known || d.reach.pending,
		Memory:    d.memory,
	}
	switch in.Phase {
	case HandingOver:
		desired.Announcements.HandOverStep, desired.Finished = d.prepareHandOver(in.Announced)
	case Stopping:
		desired.Finished = !slices.ContainsFunc(d.allServed(), func(s *served) bool { return !s.Idle() })
	}
	desired.Wake = d.clock.wake
	return desired
}

func (d *Decider) replan(in Inputs) {
	if in.Config != d.plan.config {
		d.rollback.setLatest(in.Now, in.Config)
	}
	standInEnded := d.services.endStandIn()
	if in.Config == d.plan.config && in.Host == d.plan.host && !d.outdated && !standInEnded && in.Phase != Stopped {
		return
	}
	d.outdated = false
	p := plan{config: in.Config, host: in.Host, inForce: d.rollback.inForce(in.Config.Config)}
	p.sessions = Sessions(p.inForce.Peers, p.inForce.Secrets, in.Config.Node, *in.Host)
	d.rollback.spareStragglers(p.sessions, in.Config.Node, *in.Host)
	d.rollback.limitSessions(p.sessions)
	d.rollback.lowerSessions(p.sessions)
	p.vips = VIPs(p.inForce.Advertisements, in.Config.Node, *in.Host, p.sessions)
	p.files = planFilesAlone(&p)
	p.vips = append(p.vips, d.moves.keep(d.plan.vips, p.vips)...)
	p.sets = RouteSets(p.inForce.Advertisements, in.Config.Node)
	p.subnets, p.nextHop = ethernetSubnets(in.Host), nextHopOf(in.Config.Node, in.Host)
	p.uplinks = Uplinks(in.Host, p.sessions, slices.Collect(maps.Keys(d.ownership.links))...)
	p.ownAddresses = OwnAddresses(in.Config.Node, in.Host, p.uplinks)
	if in.Phase == Stopped {
		for i := range p.sessions {
			p.sessions[i].Blocked = whyStopping
		}
	}
	d.services.replan(&p)
	d.plan = p
	d.serveVIPs()
	d.serveRouteSets()
	d.plan.checks = d.checks()
}

// updateIntents applies the Services' changes, and the present intents for static VIPs
// and networks. Where a Service has one of those prefixes too, it yields.
func (d *Decider) updateIntents(in Inputs, changes map[netip.Prefix][]announce.Intent) {
	own := d.services.networkIntents()
	for addr, s := range d.vips {
		if s.State != v1alpha1.VIPWithdrawn && in.Missing[addr] == nil && !s.awaitsRules {
			own[hostPrefix(addr)] = []announce.Intent{s.intent(in.Config.Node.Name)}
		}
	}
	changed := false
	for prefix := range d.own {
		if own[prefix] == nil {
			changes[prefix] = d.services.intents(prefix)
			changed = true
		}
	}
	for prefix, intents := range own {
		delete(changes, prefix)
		if !slices.Equal(intents, d.own[prefix]) {
			changes[prefix] = intents
			changed = true
		}
	}
	if changed {
		d.revision++
	}
	d.own = own
	d.intents = d.intents.With(changes)
}

// followSessions takes the edits to peers a step further, by what has become of the sessions.
func (d *Decider) followSessions(in Inputs) {
	var sessions []v1alpha1.SessionStatus
	for _, s := range d.plan.sessions {
		sessions = append(sessions, s.Status(in.Announced.Of(s)))
	}
	switched := d.rollback.observe(&d.clock, sessions)
	// An agent that is leaving could not see a turn through.
	turnAdvanced := in.Phase == Running && d.rollback.takeTurn(&d.clock, d.situation(in))
	learned := d.rollback.learnLimits(d.plan.sessions, in.Announced)
	if d.rollback.remember() || learned {
		d.memory.Peers = new(d.rollback.PeerMemory)
	}
	if switched || turnAdvanced || learned {
		d.planAgain()
	}
}

func (d *Decider) planAgain() {
	d.outdated = true
	d.clock.wakeAt(d.clock.now)
}

// prepareHandOver moves traffic to other nodes before a peer without graceful restart drops
// this node's routes. That peer would otherwise refuse what the fabric still sends it.
func (d *Decider) prepareHandOver(announced Announced) (step announce.Step, finished bool) {
	if d.handOver == nil {
		dropsRoutes := slices.ContainsFunc(d.plan.sessions, func(s Session) bool {
			state := announced.Of(s)
			return state.Established && !state.GracefulRestart
		})
		if !dropsRoutes || d.intents.Empty() {
			return announce.Normal, true
		}
		d.handOver = new(announce.StartDrain(d.clock.now, announce.StepTime))
	}
	step, next := d.handOver.Step(d.clock.now)
	d.clock.wakeAt(next)
	return step, d.clock.reached(d.handOver.Converged())
}

func hostPrefix(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

var whyStopping = reason.Because(reason.ShuttingDown, "the agent is stopping")
