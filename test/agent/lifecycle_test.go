package agent_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// noneRefused fails the test if a connection was refused or timed out, or if more broke than
// were under way at a rehash.
func noneRefused(t *testing.T, load *lab.Load) {
	t.Helper()
	report := load.Finish()
	const rehashes, spacing = 4, 20 * time.Millisecond
	answered := slices.DeleteFunc(slices.Clone(report), func(q lab.Request) bool { return q.Err != nil })
	underWay := 1 + int(answered.Slowest()/spacing)
	if len(report.Lost()) > 0 || len(report.Failures()) > rehashes*underWay {
		t.Error(report.Err())
	}
}

// With a downward default and n1 alone in its rack, its neighbour is moved only by the withdrawal,
// which reaches the leaf a second late.
func TestLeavingRefusesNoConnection(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f := lab.NewFabric(t, lab.Options{Router: router, Racks: 2, DownwardDefault: true})
		servers := f.AddServers(1, 2)
		n1, neighbour := servers[0], f.Racks[0].AddNode("neighbour")
		peers := f.Peers(lab.PatientBFD, "holdTime: 5m", "gracefulRestartTime: 5m")
		lab.Announce(servers, peers+lab.Advertisement(quickDrain))
		f.Client.WaitAnswers(lab.URL, "n1", "n2")
		n1.Rack.Leaf.DelayBGP(n1.Node, time.Second)

		leave := func(how func()) {
			loads := []*lab.Load{f.Client.StartLoad(lab.URL, lab.LoadOptions{}), neighbour.StartLoad(lab.URL, lab.LoadOptions{})}
			changes, told := n1.Rack.Leaf.Watch(lab.VIP), time.Now()
			how()
			f.Until("n1 drops the address", func() bool { return !n1.HasAddress(lab.VIP) })
			if c := changes(); len(c) != 2 || c[1].Via != nil {
				t.Errorf("the address went before the route: %v", c)
			} else if c[1].At.Sub(told) < 2*time.Second {
				t.Errorf("the route went before the drain and the delay were over: %v", c)
			}
			for _, load := range loads {
				noneRefused(t, load)
			}
		}

		leave(func() { n1.Configure(peers + lab.Advertisement(quickDrain, "suspend: true")) })
		n1.Agent.WaitVIP(lab.VIP, v1alpha1.VIPWithdrawn, reason.Suspended)
		n1.Configure(peers + lab.Advertisement(quickDrain))
		f.Client.WaitAnswers(lab.URL, "n1", "n2")

		leave(func() { n1.Agent.Signal(syscall.SIGTERM) })
		if code := n1.Agent.Wait(); code != 0 {
			t.Errorf("exit code %d", code)
		}
	})
}

// End-of-RIB before the slow first check has passed would make the switch drop the stale routes.
func TestCrashedAgentResumesWithoutAGap(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		r := newRack(t, lab.Options{Router: router, NoBFD: true}, 1)
		config := r.Peers("gracefulRestartTime: 1m") + checked("api", lab.VIP, `http: {url: "http://localhost/readyz"}`)
		agent := r.n1.StartAgent(config)
		r.leaf.WaitVia(lab.VIP, "n1")
		defer r.leaf.Hold(lab.VIP)()
		load := r.Client.StartLoad(lab.URL, lab.LoadOptions{PerSecond: 20})

		agent.Kill()
		r.n1.Backend.Slow(1500 * time.Millisecond)
		r.n1.StartAgent(config).WaitVIP(lab.VIP, v1alpha1.VIPAnnounced, "")
		r.n1.Backend.WaitProbes(4)
		served(t, load)
	})
}

func TestHandOver(t *testing.T) {
	t.Parallel()
	for _, graceful := range []bool{true, false} {
		t.Run(fmt.Sprint("graceful restart ", graceful), func(t *testing.T) {
			lab.EachRouter(t, func(t *testing.T, router lab.Router) { testHandOver(t, router, graceful) })
		})
	}
}

func testHandOver(t *testing.T, router lab.Router, graceful bool) {
	r := newRack(t, lab.Options{Router: router, NoGracefulRestart: !graceful}, 2)
	config := r.Peers(lab.PatientBFD, "gracefulRestartTime: 30s") + lab.Advertisement()
	r.announce(config)
	r.leaf.WaitBFD("n1")
	routeHeld, load := r.leaf.Hold(lab.VIP), r.Client.StartLoad(lab.URL, lab.LoadOptions{})
	var conns []*lab.Conn
	for range 16 {
		conns = append(conns, r.Client.Connect(lab.VIP+":80"))
	}

	handOver := func(how func()) {
		before := r.leaf.Connections()
		how()
		r.Until("the switch has a new session", func() bool {
			now := r.leaf.Connections()
			return len(now) == 2 && !slices.Equal(now, before)
		})
		r.waitVia("n1", "n2")
		r.leaf.WaitBFD("n1")
		r.n1.Backend.WaitProbes(8) // Longer than BFD takes to time out.
	}
	socket := filepath.Join(r.n1.Dir, "probe.sock")
	var newer *lab.Agent
	handOver(func() { newer = r.n1.StartAgent(config, "--probe-socket", socket) })
	r.n1.Run(lab.Binary(t, "anyvip-agent"), "probe", "ready", "--probe-socket", socket)
	if !r.n1.Agent.Running() {
		t.Fatal("the older agent did not stay to take the node back")
	}
	handOver(func() {
		if code := newer.Stop(); code != 0 {
			t.Errorf("exit code %d", code)
		}
	})

	if !graceful {
		noneRefused(t, load)
		return
	}
	served(t, load)
	routeHeld()
	for _, c := range conns {
		if _, err := c.Ask(); err != nil {
			t.Errorf("a long-lived connection broke: %v", err)
		}
	}
}

func TestWaitingAgentTakesOverFromACrashedOne(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 1)
	r.announce(r.config())
	newer := r.n1.StartAgent("", "--config", r.n1.WriteFile("newer.yaml", r.config()+static("other", otherVIP)))
	r.leaf.WaitVia(otherVIP, "n1")
	newer.Kill()
	r.leaf.WaitVia(otherVIP)
	r.waitAnswers("n1")
	r.n1.Agent.WaitVIP(lab.VIP, v1alpha1.VIPAnnounced, "")
}
