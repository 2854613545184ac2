package health

import (
	"context"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/wake"
)

const (
	// hurriedTimeout bounds the first probe, during which the VIP may have no route at all.
	hurriedTimeout = 400 * time.Millisecond
	fabricInterval = 500 * time.Millisecond
	// fabricThreshold is how many probes in a row must fail once the VIP was found served.
	fabricThreshold = 3
)

// fabricProber runs a VIP's checks against the VIP itself, which the node must not hold,
// to learn whether another node serves it.
type fabricProber struct {
	checks []spec.Check
	found  atomic.Int32
	stop   context.CancelFunc
}

func (m *Monitor) probeFabric(addr netip.Addr, checks []spec.Check) *fabricProber {
	ctx, stop := context.WithCancel(context.Background())
	p := &fabricProber{checks: checks, stop: stop}
	backend := newBackend()
	if len(checks) > 0 {
		backend = m.backend(checks[0])
	}
	go func() {
		failures := fabricThreshold - 1 // The first finding counts at once.
		for hurry := true; ctx.Err() == nil; hurry = false {
			found := m.probeFabricOnce(ctx, addr, checks, hurry)
			failures++
			if found == vip.Served {
				failures = 0
			}
			conclusive := failures == 0 || failures >= fabricThreshold
			if conclusive && p.found.Swap(int32(found)) != int32(found) {
				m.changed()
			}
			if failures == 1 {
				backend.raiseAlarm()
			}
			if failures == 0 {
				backend.rest(ctx)
			} else {
				wake.Sleep(ctx, fabricInterval)
			}
		}
	}()
	return p
}

func (m *Monitor) probeFabricOnce(ctx context.Context, addr netip.Addr, checks []spec.Check, hurry bool) vip.Fabric {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	findings := make(chan vip.Fabric, len(checks))
	for _, check := range checks {
		if hurry {
			check.Timeout = min(check.Timeout, hurriedTimeout)
		}
		go func() {
			ctx, cancel := context.WithTimeout(ctx, check.Timeout)
			defer cancel()
			dial := func(context.Context) (net.Conn, error) { return dialTCP(ctx, addr, check.Port) }
			p := newProber(check, dial, m.credential, func() {})
			defer p.close()
			findings <- finding(p.probe(ctx))
		}()
	}
	for range checks {
		if found := <-findings; found != vip.Served {
			return found
		}
	}
	return vip.Served
}

func finding(r decide.CheckResult) vip.Fabric {
	switch r.Reason {
	case "":
		return vip.Served
	case reason.CheckTLSError, reason.CheckUnauthorized:
		// The check works on loopback only, but a node holds the VIP by its own judgement.
		return vip.Served
	}
	return vip.Unserved // A refusal counts too, since a firewall gives one for a VIP that has no route.
}
