package reach

import (
	"net/netip"
	"testing"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
)

var (
	vip    = netip.MustParseAddr("10.200.0.1")
	source = netip.MustParseAddr("10.1.0.11")
)

// pass steps a prober through simulated time, and returns how many tries it has made.
func pass(p *prober, now *time.Time, d time.Duration) (tries int) {
	for end := now.Add(d); now.Before(end); {
		next := p.plan(*now)
		tries += len(next.batch)
		*now = next.until
	}
	return tries
}

// Where the fabric routes the node's own packets apart from its clients', probes never come back.
func TestRouteIsDoubtedOnlyWhereProbesHaveWorked(t *testing.T) {
	for kind, want := range map[evidenceKind]decide.RouteResult{clientArrived: decide.Routed, probeArrived: decide.Unanswered} {
		p, now := newProber(portID{1, true}, func() {}, nil), time.Now()
		p.set(map[netip.Addr]decide.RouteTest{vip: {Source: source}})
		pass(p, &now, 4*time.Second)
		if got := p.routes[vip].result; got != decide.Unanswered {
			t.Fatalf("with no sign of the route, the result is %v", got)
		}
		p.takeIn(evidence{vip, kind})
		pass(p, &now, time.Minute)
		if got := p.routes[vip].result; got != want {
			t.Errorf("a minute after evidence of kind %v, the result is %v; want %v", kind, got, want)
		}
	}
}

func TestManyUnusedRoutesCostBoundedTries(t *testing.T) {
	p, now := newProber(portID{1, true}, func() {}, nil), time.Now()
	tests := map[netip.Addr]decide.RouteTest{}
	for addr := vip; len(tests) < 100; addr = addr.Next() {
		tests[addr] = decide.RouteTest{Source: source}
	}
	p.set(tests)
	pass(p, &now, time.Minute)
	for addr, r := range p.routes {
		if r.result != decide.Unanswered {
			t.Fatalf("the result for %v is %v", addr, r.result)
		}
	}
	if tries := pass(p, &now, 10*time.Second); tries > batchSize*(1+int(10*time.Second/routinePause)) {
		t.Errorf("there are %d tries in 10 s", tries)
	}
}

func FuzzEvidence(f *testing.F) {
	for _, packet := range probes(vip, decide.RouteTest{Source: source}, 1) {
		f.Add(packet)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if found := weigh(data, source); found.address.IsValid() && len(data) < 20 {
			t.Errorf("a packet with no whole header has given %+v", found)
		}
	})
}
