package agent_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// The sick node is alone in its rack, whose leaf gets only a default route: nothing but a withdrawal
// moves that rack's clients.
func TestSickBackendFailsOverAndReturns(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f := lab.NewFabric(t, lab.Options{Router: router, Racks: 2, DownwardDefault: true})
		servers := f.AddServers(1, 2, 2)
		n1, neighbour, others := servers[0], f.Racks[0].AddNode("neighbour"), f.Racks[1].Leaf
		lab.Announce(servers, f.Peers(lab.PatientBFD)+lab.Advertisement(quickDrain))
		f.Client.WaitAnswers(lab.URL, "n1", "n2", "n3")
		defer others.Hold(lab.VIP)()

		for _, fault := range []struct {
			reason v1alpha1.Reason
			inject func()
		}{
			{reason.BackendNotReady, func() { n1.Backend.Fail(http.StatusInternalServerError) }},
			{reason.BackendRefused, n1.Backend.Kill},
			{reason.BackendTimeout, n1.Backend.Freeze},
		} {
			t.Log(fault.reason)
			// Like a kubelet's watch, these only read.
			watches := []*lab.Conn{n1.Connect(lab.VIP + ":80"), n1.Connect("[" + lab.VIP6 + "]:80")}
			for _, c := range watches {
				if name, err := c.Ask(); name != "n1" || err != nil {
					t.Fatalf("n1's own connection is answered by %q: %v", name, err)
				}
			}

			fault.inject()
			n1.Rack.Leaf.WaitVia(lab.VIP)
			for _, from := range []*lab.Node{f.Client, neighbour, n1.Node} {
				from.WaitAnswers(lab.URL, "n2", "n3")
				from.WaitAnswers(lab.URL6, "n2", "n3")
			}
			for _, c := range watches {
				_ = c.SetDeadline(time.Now().Add(10 * time.Second))
				if _, err := c.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
					t.Errorf("n1's own connection to %v hangs: %v", c.RemoteAddr(), err)
				}
			}
			if vip := n1.Agent.WaitVIP(lab.VIP, v1alpha1.VIPWithdrawn, fault.reason); len(vip.Checks) != 1 || vip.Checks[0].Passing {
				t.Errorf("checks: %+v", vip.Checks)
			}

			n1.Backend.Restore()
			n1.Rack.Leaf.WaitVia(lab.VIP, "n1")
			n1.Rack.Leaf.WaitVia(lab.VIP6, "n1")
			neighbour.WaitAnswers(lab.URL, "n1")
		}
	})
}

// The restart and hold times are beyond the test's patience, so only BFD can remove the route.
func TestSilentNodeFailsOverByBFDDespiteGracefulRestart(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f := lab.NewFabric(t, lab.Options{Router: router, Racks: 2, DownwardDefault: true})
		servers := f.AddServers(1, 2)
		n1, neighbour := servers[0], f.Racks[0].AddNode("neighbour")
		lab.Announce(servers, f.Peers(lab.PatientBFD, "holdTime: 5m", "gracefulRestartTime: 5m")+lab.Advertisement())
		f.Client.WaitAnswers(lab.URL, "n1", "n2")
		n1.Rack.Leaf.WaitBFD("n1")
		n1.Agent.WaitStatus(func(s v1alpha1.NodeStatus) bool {
			return s.Sessions[0].BFD == v1alpha1.BFDUp && s.Sessions[0].GracefulRestart
		})
		n1.Backend.WaitProbes(6) // BFD starts on slow timers.

		n1.CutOff()
		n1.Rack.Leaf.WaitVia(lab.VIP)
		f.Client.WaitAnswers(lab.URL, "n2")
		neighbour.WaitAnswers(lab.URL6, "n2")
		n1.Agent.WaitVIP(lab.VIP, v1alpha1.VIPWithdrawn, reason.NoSession)

		n1.Reconnect()
		f.Client.WaitAnswers(lab.URL, "n1", "n2")
	})
}

func TestSilentNodeFailsOverWithoutBFD(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		r := newRack(t, lab.Options{Router: router, NoBFD: true}, 2)
		r.announce(r.Peers("holdTime: 3s", "gracefulRestartTime: 2s") + lab.Advertisement())
		r.n1.CutOff()
		r.waitVia("n2")
		r.waitAnswers("n2")
	})
}

func TestUnreadyBackendDrainsWithoutLoss(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		r := newRack(t, lab.Options{Router: router}, 2)
		r.announce(r.config("drainTime: 10m"))
		r.n1.Backend.Unready(http.StatusServiceUnavailable)
		r.waitVia("n2")
		r.n1.Agent.WaitVIP(lab.VIP, v1alpha1.VIPDraining, reason.BackendNotReady)
		r.Wait(func() error {
			paths := r.leaf.Paths(lab.VIP)
			if len(paths) != 2 || !slices.Contains(paths[0].Communities, "65535:0") || len(paths[0].ASPath) <= len(paths[1].ASPath) {
				return fmt.Errorf("n1's path is not the least preferred: %+v", paths)
			}
			return nil
		})

		// A draining node is still better than none.
		r.servers[1].Backend.Kill()
		r.waitAnswers("n1")
	})
}

func TestSharedFaultKeepsAPath(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options lab.Options
		racks   []int
	}{
		"one switch":       {lab.Options{Router: lab.BIRD}, []int{1, 1, 1}},
		"downward default": {lab.Options{Racks: 2, DownwardDefault: true}, []int{1, 1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := lab.NewFabric(t, c.options)
			servers := f.AddServers(c.racks...)
			lab.Announce(servers, f.Peers(lab.PatientBFD)+lab.Advertisement()+lab.SiblingKey(servers...))
			f.Client.WaitAnswers(lab.URL, "n1", "n2", "n3")
			for _, s := range servers {
				s.Agent.WaitSiblings(2)
			}

			changes := f.Spine.Watch(lab.VIP)
			for _, s := range servers {
				s.Backend.Unready(http.StatusInternalServerError)
			}
			for _, s := range servers {
				s.Agent.WaitVIP(lab.VIP, v1alpha1.VIPLastResort, reason.BackendNotReady)
			}
			if slices.ContainsFunc(changes(), func(c lab.Change) bool { return c.Via == nil }) {
				t.Errorf("every path went: %v", changes())
			}
			f.Until("the VIP answers", func() bool { _, err := f.Client.Get(lab.URL); return err == nil })

			servers[2].Backend.Restore()
			f.Client.WaitAnswers(lab.URL, "n3")
			for _, s := range servers[:2] {
				s.WaitAnswers(lab.URL, "n3")
			}
		})
	}
}

func TestSlowSurvivorDoesNotFlap(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 2)
	r.announce(r.Peers(lab.PatientBFD) + lab.Manifest("VIPAdvertisement", "api", quickDrain,
		`addresses: [`+lab.VIP+`, "`+lab.VIP6+`"]`, `healthChecks: [{http: {url: "http://localhost/readyz"}}]`))
	r.servers[1].Backend.Kill()
	r.waitVia("n1")

	r.n1.Backend.Slow(1500 * time.Millisecond)
	r.n1.Agent.WaitVIP(lab.VIP, v1alpha1.VIPLastResort, reason.BackendSlow)
	r.waitVia("n1")
	defer r.leaf.Hold(lab.VIP)()
	load := r.Client.StartLoad(lab.URL, lab.LoadOptions{PerSecond: 10})
	r.n1.Backend.WaitProbes(24)
	served(t, load)
}

func TestOneBlipMovesNothing(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{})
	node, blips := f.Racks[0].AddNode("n1"), make(chan struct{}, 1)
	backend := node.ServeWith(80, lab.BackendOptions{Authorize: func(*http.Request) bool {
		select {
		case <-blips:
			return false
		default:
			return true
		}
	}})
	node.StartAgent(f.Peers(lab.PatientBFD) + lab.Advertisement("drainTime: 0s"))
	f.Spine.WaitVia(lab.VIP, "n1")
	defer f.Spine.Hold(lab.VIP)()
	for range 3 {
		blips <- struct{}{}
		backend.WaitProbes(4)
	}
}

func TestNodeWithoutBackendUsesTheOthers(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 2)
	n2 := r.servers[1]
	n2.Backend.Kill()
	changes := r.leaf.Watch(lab.VIP)
	lab.Announce(r.servers, r.config())
	n2.Agent.WaitVIP(lab.VIP, v1alpha1.VIPWithdrawn, reason.BackendRefused)
	n2.WaitAnswers(lab.URL, "n1")
	n2.WaitAnswers(lab.URL6, "n1")

	// A backend that was never ready is no last resort.
	n2.Backend = n2.ServeWith(80, lab.BackendOptions{Authorize: func(*http.Request) bool { return false }})
	r.n1.Backend.Kill()
	r.waitVia()
	n2.Backend.WaitProbes(12)
	if slices.ContainsFunc(changes(), func(c lab.Change) bool { return slices.Contains(c.Via, "n2") }) {
		t.Errorf("n2 drew traffic: %v", changes())
	}
}
