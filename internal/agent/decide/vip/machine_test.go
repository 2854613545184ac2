package vip

import (
	"math/rand/v2"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce"
)

const (
	announced  = v1alpha1.VIPAnnounced
	draining   = v1alpha1.VIPDraining
	withdrawn  = v1alpha1.VIPWithdrawn
	lastResort = v1alpha1.VIPLastResort
	tick       = 10 * time.Millisecond
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// node steps a machine as the agent does: on a change of input or state, and when asked to.
type node struct {
	*Machine
	Input
	now, wake time.Time
	last      Input
}

func newNode() *node {
	return &node{Machine: New(false, false), now: epoch, Input: Input{DrainTime: 5 * time.Second, Delivered: true}, wake: epoch}
}

func (n *node) pass(d time.Duration) {
	for end := n.now.Add(d); n.now.Before(end); n.now = n.now.Add(tick) {
		for due := n.Input != n.last || !n.wake.IsZero() && !n.now.Before(n.wake); due; {
			before := n.State
			n.wake, n.last = n.Advance(n.now, n.Input), n.Input
			due = n.State != before
		}
	}
}

func (n *node) after(t *testing.T, d time.Duration, state v1alpha1.VIPState, holds bool) {
	t.Helper()
	n.pass(d)
	if n.State != state || n.HoldsAddress != holds {
		t.Fatalf("at %v: %s, holding the address: %v; want %s, %v", n.now.Sub(epoch), n.State, n.HoldsAddress, state, holds)
	}
}

func TestNeverHealthyIsNoLastResort(t *testing.T) {
	n := newNode()
	n.Health, n.Fabric = Unready, Unserved
	n.after(t, time.Minute, withdrawn, false)
	n.Health = Passing
	n.after(t, tick, announced, true)
}

func TestRefusedWithdrawsAtOnceAndKeepsTheAddressUntilDelivered(t *testing.T) {
	n := newNode()
	n.after(t, tick, announced, true)
	n.Health, n.Delivered = Refused, false
	n.after(t, tick, withdrawn, true)
	n.after(t, 5*time.Second, withdrawn, true)
	n.Delivered, n.Fabric = true, Unserved
	n.after(t, settleSick+tick, withdrawn, false)
	n.after(t, time.Minute, withdrawn, false)
}

func TestDrainEndsInWithdrawalAndNoLastResort(t *testing.T) {
	n := newNode()
	n.after(t, tick, announced, true)
	n.Leave, n.Fabric = true, Unserved
	n.after(t, announce.StepTime, draining, true)
	if n.Step != announce.Lengthened {
		t.Error("a drain must begin with a small step")
	}
	n.after(t, 5*time.Second-announce.StepTime, draining, true)
	if n.Step != announce.LeastPreferred {
		t.Error("the small step did not end")
	}
	n.after(t, settleHealthy, withdrawn, true)
	n.after(t, time.Minute, withdrawn, false)
	n.Leave = false
	n.after(t, tick, announced, true)
}

func TestHoldDownDoublesAndIsForgiven(t *testing.T) {
	n := newNode()
	n.Fabric = Served
	n.after(t, tick, announced, true)
	flap := func(want time.Duration) {
		t.Helper()
		n.Health = Refused
		n.after(t, time.Second, withdrawn, false)
		n.Health = Passing
		n.after(t, want, withdrawn, false)
		n.after(t, tick, announced, true)
	}
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 30, 30} {
		flap(seconds * time.Second)
	}
	n.pass(forgiveAfter)
	flap(time.Second)
}

func TestInheritedAddressWaitsForAVerdict(t *testing.T) {
	n := newNode()
	n.Machine, n.Health = New(true, true), Pending
	n.after(t, time.Minute, withdrawn, true)
	n.Health = Refused
	n.after(t, time.Second, withdrawn, false)
}

func TestOnlyBootstrapIsALastResortWithNoBackend(t *testing.T) {
	n := newNode()
	n.Bootstrap = true
	n.after(t, tick, announced, true)
	n.Health, n.Fabric = Refused, Served
	n.after(t, time.Minute, withdrawn, false)
	n.Fabric = Unserved
	n.after(t, tick, lastResort, true)
	n.Fabric = Served
	n.after(t, bootstrapRetry+time.Second, withdrawn, false)
}

func TestSiblingsDecideTheLastResortWithNoGap(t *testing.T) {
	n := newNode()
	n.Siblings = NoSiblingAnnounces
	n.after(t, tick, announced, true)
	n.Health = Unready
	for range 5 * time.Minute / tick {
		n.pass(tick)
		if n.State == withdrawn || n.ProbesFabric {
			t.Fatalf("at %v: %+v", n.now.Sub(epoch), *n.Machine)
		}
	}
	n.after(t, tick, lastResort, true)
	n.Siblings = SiblingAnnounces
	n.after(t, time.Second, withdrawn, false)
	n.Siblings = NoSiblingAnnounces
	n.after(t, tick, lastResort, true)
}

func TestLoneNodeWithdrawsOnceToProbeTheFabric(t *testing.T) {
	n := newNode()
	n.after(t, tick, announced, true)
	n.Health = Unready
	n.after(t, 6*time.Second, withdrawn, false)
	if !n.ProbesFabric {
		t.Error("it does not probe the fabric")
	}
	n.Fabric = Unserved
	for range 300 {
		n.after(t, time.Second, lastResort, true)
	}
}

func TestDrainedNodeKeepsTheAddressWhileASiblingCanPassItPackets(t *testing.T) {
	n := newNode()
	n.Siblings = SiblingAnnounces
	n.after(t, tick, announced, true)
	n.Leave, n.MayReturn = true, true
	n.after(t, time.Minute, withdrawn, true)
	n.Siblings = NoSiblingAnnounces
	n.after(t, settleHealthy/2, withdrawn, true)
	n.Siblings = SiblingAnnounces
	n.after(t, time.Minute, withdrawn, true)
	n.Health = Refused
	n.after(t, settleHealthy+time.Second, withdrawn, false)
}

func TestInvariantsUnderRandomInput(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		n := newNode()
		n.DrainTime = time.Duration(r.IntN(3)) * time.Second
		passed := false
		for range 100 {
			n.Health, n.Fabric, n.Leave, n.Delivered = Health(r.IntN(5)), Fabric(r.IntN(3)), r.IntN(5) == 0, r.IntN(4) > 0
			n.Siblings, n.MayReturn = Siblings(r.IntN(3)), r.IntN(2) == 0
			held, routed := n.HoldsAddress, n.State != withdrawn
			n.pass(tick)
			passed = passed || n.Health == Passing
			for rule, broken := range map[string]bool{
				"a route needs the address":                     n.State != withdrawn && !n.HoldsAddress,
				"a route needs a pass":                          n.State != withdrawn && !passed,
				"the address outlives the route":                routed && held && !n.HoldsAddress,
				"no route to a closed port":                     n.Health == Refused && n.State != withdrawn,
				"no normal route when sick":                     n.Health > Pending && n.State == announced,
				"told to leave is no last resort":               n.Leave && (n.State == announced || n.State == lastResort),
				"cannot probe the fabric while holding the VIP": n.ProbesFabric && n.HoldsAddress,
				"a silent backend is no last resort ":           n.Health == Silent && n.State == lastResort,
			} {
				if broken {
					t.Fatalf("seed %d: %s: %+v with %+v", seed, rule, *n.Machine, n.Input)
				}
			}
			n.pass(time.Duration(r.IntN(150)) * tick)
		}
		// Whatever came before, steady input ends in one state.
		n.Input = Input{Health: Silent, Delivered: true, DrainTime: n.DrainTime}
		n.after(t, 10*time.Second, withdrawn, false)
		n.Health, n.Fabric = Passing, Served
		n.after(t, maxHoldDown+tick, announced, true)
	}
}
