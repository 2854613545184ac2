package health

import (
	"context"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"anyvip.dev/anyvip/internal/agent/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	// hastyLook bounds a first look that must fit in the node's turn.
	hastyLook    = 400 * time.Millisecond
	lookInterval = 500 * time.Millisecond
	// lookThreshold is how many looks in a row must fail once the VIP was found served.
	lookThreshold = 3
)

// Look runs a VIP's checks against the VIP itself, which the node must not hold,
// to learn whether another node serves it.
type Look struct {
	found atomic.Int32
	// Stop ends the look.
	Stop context.CancelFunc
}

// Found returns the latest finding.
func (l *Look) Found() vip.Fabric { return vip.Fabric(l.found.Load()) }

// Look starts looking, until the VIP is found wanting or Stop is called.
func (m *Monitor) Look(addr netip.Addr, checks []spec.Check, patient bool) *Look {
	ctx, stop := context.WithCancel(context.Background())
	l := &Look{Stop: stop}
	go func() {
		for failures := lookThreshold - 1; ; patient = true {
			found := m.lookOnce(ctx, addr, checks, patient)
			if failures++; found == vip.Served {
				failures = 0
			}
			if failures == 0 || failures >= lookThreshold {
				if l.found.Swap(int32(found)) != int32(found) {
					m.changed()
				}
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(lookInterval):
			}
		}
	}()
	return l
}

func (m *Monitor) lookOnce(ctx context.Context, addr netip.Addr, checks []spec.Check, patient bool) vip.Fabric {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	findings := make(chan vip.Fabric, len(checks))
	for _, check := range checks {
		if !patient {
			check.Timeout = min(check.Timeout, hastyLook)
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

func finding(r Result) vip.Fabric {
	switch r.Reason {
	case "":
		return vip.Served
	case reason.BackendRefused, reason.CheckTLSError, reason.CheckUnauthorized:
		// The check works on loopback only, but a node holds the VIP by its own judgement.
		return vip.Served
	}
	if r == unreachable {
		return vip.Unrouted
	}
	return vip.Unserved
}
