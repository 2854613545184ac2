package agent

import (
	"cmp"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/health"
	"anyvip.dev/anyvip/internal/agent/hostnet"
	"anyvip.dev/anyvip/internal/agent/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// tracked is an address, or a set of routes, that this node serves, or has yet to let go of.
type tracked struct {
	*vip.Machine
	adv *spec.Advertisement // nil for a leftover that nothing claims
	// dropped says why the plan no longer has the address.
	dropped reason.Why
	// why says why the machine is not in Announced.
	why  reason.Why
	look *health.Look
}

func (t *tracked) finished() bool { return !t.dropped.OK() && t.Idle() }

func (t *tracked) stopLooking() {
	if t.look != nil {
		t.look.Stop()
		t.look = nil
	}
}

func (e *engine) allTracked() []*tracked {
	return slices.AppendSeq(slices.Collect(maps.Values(e.vips)), maps.Values(e.sets.tracked))
}

func (e *engine) inheritAddresses() error {
	held, err := e.onHost.Held()
	for _, addr := range held {
		e.vips[addr] = &tracked{Machine: vip.New(true, true)}
	}
	return err
}

// track brings the tracked addresses and the running checks in line with the plan.
func (e *engine) track() {
	for _, t := range e.vips {
		t.dropped = reason.Because(reason.Removed, "the address is no longer configured")
	}
	for _, v := range e.planned {
		t := e.vips[v.Address]
		switch {
		case !v.Excluded.OK():
			if t != nil && t.adv != nil && t.adv.Name == v.Name {
				t.dropped = v.Excluded
			}
		case t == nil:
			e.vips[v.Address] = &tracked{Machine: vip.New(false, e.local.BootstrapReady), adv: v.Advertisement}
		default:
			if t.adv != nil && !slices.Equal(t.adv.Checks, v.Checks) {
				t.stopLooking()
			}
			t.adv, t.dropped = v.Advertisement, reason.Why{}
		}
	}
	checks := map[spec.Check]bool{}
	for _, t := range e.allTracked() {
		if t.adv != nil {
			for _, c := range t.adv.Checks {
				checks[c] = true
			}
		}
	}
	if e.Bootstrap {
		checks[ironic] = true
	}
	e.monitor.Set(checks, e.config.Secrets)
}

// stepVIPs advances every machine. While incomplete, objects that claim a
// leftover may yet come. It reports whether any address awaits a first verdict.
func (e *engine) stepVIPs(now time.Time, incomplete bool) (undecided bool) {
	delivered, turn := e.speaker.Delivered(), e.turn()
	connected := slices.ContainsFunc(e.sessions, func(s decide.Session) bool { return e.sessionStatus(s).Established })
	for _, t := range e.allTracked() {
		result, leave := e.verdict(t), e.leave(t)
		if t.adv == nil && incomplete && !e.shuttingDown {
			leave = reason.Why{}
		}
		in := vip.Input{Health: result.Health, Leave: !leave.OK(), Turn: turn, Delivered: delivered, Bootstrap: e.Bootstrap}
		if t.adv != nil && (connected || !in.Leave) {
			in.DrainTime = t.adv.DrainTime
		}
		if t.look != nil {
			in.Fabric = t.look.Found()
		}
		before := t.State
		e.wakeAt(t.Step(now, in))
		if t.State != before {
			e.wake.Send() // the wait for the fabric starts once the speaker has the change
		}
		t.why = cmp.Or(leave, result.Why, whyRecovering)
		undecided = undecided || in.Health == vip.Pending && !in.Leave
		if t.finished() {
			t.stopLooking()
			e.replan = true // to stop its checks
			e.wake.Send()
		}
	}
	maps.DeleteFunc(e.vips, func(_ netip.Addr, t *tracked) bool { return t.finished() })
	maps.DeleteFunc(e.sets.tracked, func(_ string, t *tracked) bool { return t.finished() })
	return undecided || incomplete
}

// verdict is the worst result among an address's checks.
func (e *engine) verdict(t *tracked) health.Result {
	if t.adv == nil {
		return health.Result{Health: vip.Pending}
	}
	var worst health.Result
	for _, check := range t.adv.Checks {
		if r := e.monitor.Result(check); r.Health > worst.Health {
			worst = r
			worst.Message = check.Target() + ": " + r.Message
		}
	}
	if e.Bootstrap {
		return e.bootstrapVerdict(worst)
	}
	return worst
}

var (
	whyStopping   = reason.Because(reason.ShuttingDown, "the agent is stopping")
	whyRecovering = reason.Because(reason.Recovering, "the checks pass again, and must keep passing a while before the route returns")
)

// leave says why the node is told not to serve an address.
func (e *engine) leave(t *tracked) reason.Why {
	switch {
	case e.shuttingDown:
		return whyStopping
	case !t.dropped.OK():
		return t.dropped
	case t.adv.Suspend:
		return reason.Because(reason.Suspended, "the VIPAdvertisement has suspend: true")
	case t.adv.PodCIDRs:
		return reason.Why{} // no other node can take over, and a drained node still has pods
	case e.local.Drain != "":
		return reason.Because(reason.NodeDrained, "drained on the node itself: %s", e.local.Drain)
	}
	return e.sources.drain
}

// turn differs between nodes with consecutive addresses, or with one host number in consecutive racks.
func (e *engine) turn() int {
	sum := 0
	addr := cmp.Or(e.host.Primary(true), e.host.Primary(false))
	for _, b := range addr.AsSlice() {
		sum += int(b)
	}
	return sum % vip.Turns
}

func (e *engine) idle() bool {
	for _, t := range e.allTracked() {
		if !t.Idle() {
			return false
		}
	}
	return true
}

// addressSet is the VIPs on the host, as last set.
type addressSet struct {
	hostnet.VIPs
	hostnet.Outcome
	want    map[netip.Addr]bool
	retryAt time.Time
}

func (e *engine) placeAddresses(now time.Time, hostChanged bool) {
	want := map[netip.Addr]bool{}
	for addr, t := range e.vips {
		if t.HoldsAddress {
			want[addr] = true
		}
	}
	h := &e.onHost
	if hostChanged || !maps.Equal(want, h.want) || !h.retryAt.IsZero() && !now.Before(h.retryAt) {
		missing := h.Missing
		h.Outcome, h.retryAt = h.Set(slices.Collect(maps.Keys(want)), *e.host), time.Time{}
		for _, addr := range h.Added {
			if h.want[addr] && missing[addr] == nil {
				slog.Warn("restored an address that something else removed", "address", addr)
				e.metrics.repairs.Inc()
			}
		}
		if h.want = want; h.Err != nil || len(h.Missing) > 0 {
			h.retryAt = now.Add(hostRetry)
		}
	}
	e.wakeAt(h.retryAt)
}

func (e *engine) announcements() []decide.Announcement {
	var all []decide.Announcement
	for addr, t := range e.vips {
		if t.State == v1alpha1.VIPWithdrawn || e.onHost.Missing[addr] != nil {
			continue
		}
		all = append(all, decide.Announcement{Prefix: netip.PrefixFrom(addr, addr.BitLen()), Advertisement: t.adv, Rank: e.rank(t), Weight: t.adv.Weight, Easing: t.Easing})
	}
	return all
}

func (e *engine) rank(t *tracked) int {
	if t.State == v1alpha1.VIPAnnounced || t.Easing {
		return t.adv.Rank(e.node.Name)
	}
	return spec.LeastPreferred
}

// look starts and stops the probes through the fabric. The addresses are off the host by now.
func (e *engine) look() {
	for addr, t := range e.vips {
		if !t.Looking {
			t.stopLooking()
		} else if t.look == nil {
			t.look = e.monitor.Look(addr, t.adv.Checks, t.Patient)
		}
	}
}
