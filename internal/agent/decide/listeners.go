package decide

import (
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// relistenAfter is how long a list of the host's listeners is believed, unless a check begins to pass.
const relistenAfter = 5 * time.Second

// clientPorts are those of the API server and of ingress. Any other port of a check may serve nothing but health.
var clientPorts = []uint16{80, 443, 6443}

// Listeners has, by port, the addresses to which the host's TCP listeners are bound.
type Listeners map[uint16][]netip.Addr

// listening keeps the last Listeners.
type listening struct {
	Listeners
	readAt  time.Time
	passing map[spec.Check]bool
}

// followListeners lists them again before a VIP can be announced, and now and then afterwards.
func (d *Decider) followListeners(in Inputs) {
	l := &d.listening
	passing, stale := map[spec.Check]bool{}, false
	for check, result := range in.Health.Checks {
		if result.Health == vip.Passing {
			passing[check], stale = true, stale || !l.passing[check]
		}
	}
	l.passing = passing
	if in.Listeners != nil && len(passing) > 0 && (stale || d.clock.reached(l.readAt.Add(relistenAfter))) {
		l.Listeners, l.readAt = in.Listeners(), in.Now
		d.clock.wakeAt(in.Now.Add(relistenAfter))
	}
}

// whyRefuses says why a backend that passes its checks would refuse the VIP's clients.
func (l Listeners) whyRefuses(addr netip.Addr, checks []spec.Check) (why reason.Why) {
	for _, check := range checks {
		bound := l[check.Port]
		// A listener on :: takes IPv4 too, as a rule.
		if slices.ContainsFunc(bound, func(b netip.Addr) bool { return b == addr || b.IsUnspecified() && (b.Is6() || addr.Is4()) }) {
			return reason.Why{}
		}
		// A port that is open to other hosts is meant for clients if it is a well-known one, or if the check does not need it open.
		open := slices.ContainsFunc(bound, func(b netip.Addr) bool { return !b.IsLoopback() })
		besideLoopback := check.Loopback() && slices.ContainsFunc(bound, netip.Addr.IsLoopback)
		if open && (besideLoopback || slices.Contains(clientPorts, check.Port)) {
			bound = slices.SortedFunc(slices.Values(bound), netip.Addr.Compare)
			why = reason.Because(reason.NotListening, "the backend listens on port %d of %v, but not of %v", check.Port, slices.Compact(bound), addr)
		}
	}
	return why
}

// whyFirewalled names a port of a VIP on which the host's firewall keeps out all clients.
func whyFirewalled(addr netip.Addr, checks []spec.Check, blocked []netip.AddrPort) reason.Why {
	for _, b := range blocked {
		checked := slices.ContainsFunc(checks, func(c spec.Check) bool { return c.Port == b.Port() })
		if b.Addr() == addr && (checked || slices.Contains(clientPorts, b.Port())) {
			return reason.Because(reason.ClientsBlocked, "the node's firewall stops every client of TCP port %d", b.Port())
		}
	}
	return reason.Why{}
}
