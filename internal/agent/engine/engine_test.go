package engine

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
)

var errInjected = errors.New("injected")

func TestAddressOutlivesTheWithdrawalUntilTheSwitchHasIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start()
		w.want("normal", true, "")
		w.change(func() { w.health, w.stalled = vip.Refused, true })
		w.pass(time.Minute)
		w.want("none", true, reason.BackendRefused)
		w.change(func() { w.stalled = false })
		w.pass(time.Second)
		w.want("none", false, reason.BackendRefused)
	})
}

func TestRefusedAddressIsNotAnnounced(t *testing.T) {
	inWorld(t, func(w *world) {
		w.addErr = errInjected
		w.start()
		w.want("none", false, reason.HostNetworkError)
		w.change(func() { w.addErr = nil })
		w.want("normal", true, "")
	})
}

func TestOtherFailuresAreReportedAndWithdrawNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.loadErr = errInjected
		w.start()
		w.want("normal", true, "")
		w.wantProblems(reason.StateError)

		// The session's first success replaces peers.json, and an undrain replaces local.json.
		w.pass(time.Minute)
		w.wantProblems(reason.StateError)
		if err := w.Drain(w.t.Context(), ""); err != nil {
			w.t.Fatal(err)
		}
		w.pass(0)
		w.wantProblems()

		w.change(func() { w.saveErr, w.applyErr = errInjected, errInjected })
		w.want("normal", true, "")
		w.wantProblems(reason.StateError, reason.HostNetworkError)
	})
}

func TestStopDrainsInTwoStepsAndLeavesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.closeErr = errInjected
		w.start()
		close(w.stop)
		w.pass(0)
		w.want("lengthened", true, reason.ShuttingDown)
		w.pass(announce.StepTime)
		w.want("least preferred", true, reason.ShuttingDown)
		w.pass(5 * time.Second)
		w.want("none", true, reason.ShuttingDown)
		w.pass(2 * time.Second)
		w.want("none", false, reason.ShuttingDown)
		if w.running() || len(w.probes.Checks) > 0 || w.reporter.Status().Sessions[0].Reason != reason.ShuttingDown {
			w.t.Fatalf("it has not stopped: %+v", w.reporter.Status())
		}
		if end := <-w.ended; end.handedOver || !errors.Is(end.err, errInjected) {
			w.t.Errorf("it ended with %+v", end)
		}
		w.ended = nil
	})
}

func TestHandOverKeepsTheAddressAndHoldsEndOfRIBUntilAVerdict(t *testing.T) {
	inWorld(t, func(w *world) {
		w.agentWaits = true
		w.start()
		close(w.stop)
		if end := <-w.ended; !end.handedOver || end.err != nil {
			w.t.Fatalf("it ended with %+v", end)
		}
		w.want("normal", true, "")

		w.health = vip.Pending
		w.start()
		w.pass(5 * time.Second)
		w.want("none", true, reason.CheckPending)
		if !w.announced.Loading {
			w.t.Error("End-of-RIB would make the switch drop the previous agent's route")
		}
		w.change(func() { w.health = vip.Passing })
		w.want("normal", true, "")
		if w.announced.Loading {
			w.t.Error("it is still loading")
		}
	})
}

func TestHandOverWithoutGracefulRestartMovesTheTrafficFirst(t *testing.T) {
	inWorld(t, func(w *world) {
		w.gracefulRestart = false
		w.start()
		if err := w.HandOver(w.t.Context()); err != nil {
			w.t.Fatal(err)
		}
		w.pass(0)
		w.want("lengthened", true, "")
		w.pass(announce.StepTime)
		w.want("least preferred", true, "")
		if !w.running() {
			w.t.Error("it did not wait for the second step")
		}
		w.pass(announce.StepTime)
		if w.running() {
			w.t.Error("it has not handed over")
		}
	})
}

func TestLocalDrainOutlastsTheAgent(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start()
		if err := w.Drain(w.t.Context(), "new NIC"); err != nil {
			w.t.Fatal(err)
		}
		w.pass(0)
		close(w.hurry)
		<-w.ended
		w.start()
		w.want("none", false, reason.NodeDrained)
	})
}

func TestLeftoverAddressStaysOnlyWhileAnObjectMayYetClaimIt(t *testing.T) {
	inWorld(t, func(w *world) {
		leftover := netip.MustParseAddr("10.200.0.9")
		w.addresses, w.config.Complete = map[netip.Addr]bool{leftover: true}, false
		w.start()
		w.pass(9 * time.Second)
		if !w.addresses[leftover] || !w.announced.Loading {
			w.t.Errorf("with the API unread, the addresses are %v and loading is %v", w.addresses, w.announced.Loading)
		}
		w.pass(4 * time.Second)
		if w.addresses[leftover] || w.announced.Loading {
			w.t.Errorf("after the grace, the addresses are %v and loading is %v", w.addresses, w.announced.Loading)
		}
	})
}

// The fakes fail the test if a route is ever out without its address.
func TestAnyFailuresEndInTheSameState(t *testing.T) {
	for seed := range uint64(30) {
		inWorld(t, func(w *world) {
			random := rand.New(rand.NewPCG(seed, 0))
			maybe := func() error { return []error{nil, nil, errInjected}[random.IntN(3)] }
			w.start()
			for range 50 {
				w.change(func() {
					w.health, w.stalled, w.sessionDown = vip.Health(random.IntN(5)), maybe() != nil, maybe() != nil
					w.addErr, w.applyErr, w.saveErr = maybe(), maybe(), maybe()
					w.local.Drain = []string{"", "", "test"}[random.IntN(3)]
				})
				if w.health == vip.Refused && w.route() != "none" {
					w.t.Fatalf("seed %d: a closed port has a route", seed)
				}
				w.pass(time.Duration(random.IntN(3000)) * time.Millisecond)
			}
			w.change(func() {
				w.health, w.stalled, w.sessionDown, w.local.Drain = vip.Passing, false, false, ""
				w.addErr, w.applyErr, w.saveErr = nil, nil, nil
			})
			w.pass(time.Minute)
			w.want("normal", true, "")
			w.wantProblems()
		})
	}
}

func TestRulesAndGreetingGoBeforeTheRouteAndTheirFailureHoldsNothingBack(t *testing.T) {
	inWorld(t, func(w *world) {
		w.config.Siblings.Keys, w.passErr = []string{"the key of these nodes"}, errInjected
		w.start()
		w.want("normal", true, "")
		if !w.passing.Searching || w.reporter.Status().Siblings.Reason != reason.PassingFailed {
			w.t.Errorf("got %+v and %+v", w.passing, w.reporter.Status().Siblings)
		}
	})
}

func TestDrainedNodeKeepsItsAddressAndPassesNewConnections(t *testing.T) {
	inWorld(t, func(w *world) {
		group := decide.GroupOf(address)
		w.config.Siblings.Keys = []string{"the key of these nodes"}
		w.siblings = &decide.Siblings{
			Nodes:  []decide.Sibling{{Tunnel: decide.TunnelUp}},
			Groups: map[decide.Group]decide.GroupView{group: {Announcers: []int{0}, Takers: []int{0}}},
		}
		w.start()
		if role := w.membership.Roles[group]; !role.Announces || !role.Takes || w.passing.Static[address] != decide.TakesAll {
			w.t.Errorf("before the drain: %+v and %+v", role, w.passing)
		}
		w.change(func() { w.local.Drain = "test" })
		w.pass(time.Hour)
		w.want("none", true, reason.NodeDrained)
		if role := w.membership.Roles[group]; role.Announces || role.Takes || w.passing.Static[address] != decide.TakesNone {
			w.t.Errorf("after the drain: %+v and %+v", role, w.passing)
		}
	})
}

func TestRouteWaitsForTheRulesOnlySoLong(t *testing.T) {
	inWorld(t, func(w *world) {
		w.config.Siblings.Keys, w.kernelBusy = []string{"the key of these nodes"}, true
		w.start()
		w.pass(2 * time.Second)
		w.want("none", true, reason.CheckPending)
		w.pass(time.Second)
		w.want("normal", true, "")
	})
}
