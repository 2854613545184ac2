package chaos_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

const sigterm = syscall.SIGTERM

// fault is one thing that can go wrong at a master, or at one of its uplinks.
type fault struct {
	name string
	// loses lists the VIPs that the master must stop getting traffic for.
	loses []string
	// within is the documented time after which no request may fail; 0 if there is none.
	within time.Duration
	// alone is set if the fault touches more than one node, and so is not combined with another.
	alone  bool
	inject func(w *world, m *master, uplink int) (heal func())
}

var (
	both    = []string{lab.VIP, ingressVIP}
	api     = both[:1]
	ingress = both[1:]
)

const (
	// never is for a fault that is over when inject returns. No request may fail from when it begins.
	never    = time.Nanosecond
	atOnce   = 100 * time.Millisecond
	byBFD    = 500 * time.Millisecond
	byProbes = 1500 * time.Millisecond
	// An agent's route outlives it by the restart time; its going rehashes connections.
	byRestartTime = 5*time.Second + atOnce
)

// drains has the faults after which a least preferred route stays for the drain time.
var drains = map[string]bool{"agent stopped": true, "API server frozen": true, "router frozen": true, "router failing": true}

// routeWithin is the documented time after which the master's switches have no route to it.
func (f fault) routeWithin() time.Duration {
	if drains[f.name] {
		return f.within + drainTime*5/4
	}
	return f.within
}

func nothing() {}

func freeze(p *lab.Process) func() {
	p.Signal(syscall.SIGSTOP)
	return func() { p.Signal(syscall.SIGCONT) }
}

var faults = []fault{
	{"agent killed", both, byRestartTime, false, func(w *world, m *master, _ int) func() {
		m.Agent.Kill()
		return func() { w.startAgent(m) }
	}},
	{"agent frozen", both, byBFD, false, func(_ *world, m *master, _ int) func() { return freeze(m.Agent.Process) }},
	{"agent stopped", both, atOnce, false, func(w *world, m *master, _ int) func() {
		m.Agent.Signal(sigterm)
		return func() { m.Agent.Wait(); w.startAgent(m) }
	}},
	{"agent replaced", nil, atOnce, false, func(w *world, m *master, _ int) func() {
		old := m.Agent
		w.startAgent(m)
		return func() { old.Stop() }
	}},
	{"state corrupt, agent killed and restarted", nil, byRestartTime, false, func(w *world, m *master, _ int) func() {
		m.Agent.Kill()
		for _, name := range []string{"objects.json", "peers.json", "local.json"} {
			lab.Must(w.t, os.WriteFile(filepath.Join(m.StateDir(), name), []byte(`{"format":1,"da`), 0o600))
		}
		w.startAgent(m)
		return nothing
	}},
	{"state folder full", nil, atOnce, true, func(_ *world, m *master, _ int) func() {
		m.disk.Fill()
		m.api.Kubectl("", "label", "node", m.Name, "--overwrite", fmt.Sprint("edit=", time.Now().UnixNano()))
		m.WaitMetric(`reason="StateError"`)
		return m.disk.Mend
	}},
	{"state read-only, agent killed and restarted", nil, byRestartTime, false, func(w *world, m *master, _ int) func() {
		m.Agent.Kill()
		m.disk.MakeReadOnly()
		w.startAgent(m)
		return func() {
			m.disk.Mend()
			m.Agent.WaitStatus(nil)
		}
	}},
	{"manager killed", nil, atOnce, true, func(w *world, _ *master, _ int) func() {
		w.manager.Kill()
		return w.startManager
	}},
	{"manager frozen", nil, atOnce, true, func(w *world, _ *master, _ int) func() {
		w.manager.Kill() // it may have exited already, on losing its lease
		w.startManager()
		w.Until("the manager runs", func() bool { return w.manager.Log() != "" })
		return freeze(w.manager)
	}},
	{"API server killed", api, atOnce, false, func(_ *world, m *master, _ int) func() {
		m.api.Kill()
		return m.api.Start
	}},
	{"API server frozen", api, byProbes, false, func(_ *world, m *master, _ int) func() { return freeze(m.api.Process) }},
	{"etcd frozen", nil, atOnce, true, func(w *world, _ *master, _ int) func() { return freeze(w.etcd.Process) }},
	{"router killed", ingress, atOnce, false, func(_ *world, m *master, _ int) func() {
		m.Backend.Kill()
		return m.Backend.Restore
	}},
	{"router frozen", ingress, byProbes, false, func(_ *world, m *master, _ int) func() {
		m.Backend.Freeze()
		return m.Backend.Restore
	}},
	{"router failing", ingress, byBFD, false, func(_ *world, m *master, _ int) func() {
		m.Backend.Fail(503)
		return m.Backend.Restore
	}},
	{"link down", nil, byBFD, false, func(_ *world, m *master, uplink int) func() {
		leaf := m.Rack.Leaves[uplink]
		leaf.IP("link set %s down", m.Name)
		return func() { leaf.IP("link set %s up", m.Name) }
	}},
	{"packet loss", nil, 0, true, func(_ *world, m *master, uplink int) func() {
		m.Nft(fmt.Sprintf("table inet loss { chain in { type filter hook prerouting priority -400; iif eth%d numgen random mod 3 == 0 drop; }; }", uplink))
		return func() { m.Nft("delete table inet loss") }
	}},
	{"node cut off", both, byBFD, false, func(_ *world, m *master, _ int) func() {
		m.CutOff()
		return m.Reconnect
	}},
	{"switch restarted", nil, byProbes, true, func(_ *world, m *master, uplink int) func() {
		leaf := m.Rack.Leaves[uplink]
		leaf.Stop()
		return leaf.Start
	}},
	{"bad file", nil, atOnce, false, func(w *world, m *master, _ int) func() {
		m.Configure(w.files + webAdvertisement("stray", "10.200.9.9") + "---\nkind: [")
		m.Agent.WaitProblem(reason.InvalidConfig)
		return func() { m.Configure(w.files) }
	}},
	{"bad file, agent restarted", nil, never, true, func(w *world, m *master, _ int) func() {
		folder := m.Configure(strings.Replace(w.files, "addresses", "adresses", 1))
		m.Agent.Stop()
		m.Agent = m.StartAgent("", "--config", folder, "--kubeconfig", w.kubeconfig)
		m.Agent.WaitProblem(reason.InvalidConfig)
		w.waitWhole()
		return func() { m.Configure(w.files) }
	}},
	{"Secret deleted", nil, never, true, func(_ *world, m *master, _ int) func() {
		m.api.Kubectl(secret, "delete", "-f", "-")
		m.Agent.WaitProblem(reason.SecretDeleted)
		return func() { m.api.Kubectl(secret, "apply", "-f", "-") }
	}},
	{"right edit to all peers", nil, never, true, func(w *world, m *master, _ int) func() {
		w.editPeers(m, "12s")
		return func() { w.editPeers(m, "9s") }
	}},
	{"wrong edit to all peers", nil, never, true, func(w *world, m *master, _ int) func() {
		m.api.Kubectl(w.peers("port: 1179"), "apply", "-f", "-")
		w.Until("the edit is undone", func() bool {
			out, _ := w.anyvip(m, "status")
			return strings.Contains(out, string(reason.RolledBack))
		})
		return func() { w.editPeers(m, "9s") }
	}},
	{"drains of all nodes at once", nil, never, true, func(w *world, m *master, _ int) func() {
		var drains sync.WaitGroup
		var refusals atomic.Int32
		for _, target := range w.masters {
			drains.Go(func() {
				if out, _ := w.anyvip(m, "drain", target.Name); strings.Contains(out, "no other node announces") {
					refusals.Add(1)
				}
			})
		}
		drains.Wait()
		lab.Must(w.t, lab.Expect(refusals.Load() == 1, "%d drains were refused", refusals.Load()))
		for _, target := range w.masters {
			out, code := w.anyvip(m, "undrain", target.Name)
			lab.Must(w.t, lab.Expect(code == 0, "%s", out))
		}
		return nothing
	}},
	{"busy host", nil, atOnce, false, func(_ *world, m *master, _ int) func() {
		m.IP("link add ipvs type bridge\n%s", repeat(3000, func(i int) string { return fmt.Sprintf("address add 10.96.%d.%d/32 dev ipvs\n", i/250, i%250) }))
		changes := m.WriteFile("churn", strings.Repeat("address add 10.97.0.1/32 dev ipvs\naddress del 10.97.0.1/32 dev ipvs\n", 15))
		churn := m.Start("timeout", "600", "sh", "-c", `while ip -batch "$0"; do sleep 0.1; done`, changes)
		return func() {
			churn.Kill()
			m.IP("link del ipvs")
		}
	}},
	{"more routes than a switch allows", nil, byProbes, true, func(_ *world, m *master, uplink int) func() {
		limit := func(n int) {
			m.Rack.Leaves[uplink].Enter("router bgp", "address-family ipv4 unicast", fmt.Sprint("neighbor ANYVIP maximum-prefix ", n))
		}
		limit(10)
		many := webAdvertisement("many", crowd+"1"+repeat(29, func(i int) string { return fmt.Sprint(",", crowd, 2*i+3) }), "drainTime: 0s")
		m.api.Kubectl(many, "create", "-f", "-")
		m.Agent.WaitSession(m.Rack.Leaves[uplink].Name, v1alpha1.SessionEstablished, reason.PrefixLimit)
		return func() {
			m.api.Kubectl(many, "delete", "-f", "-")
			m.Rack.Leaves[1-uplink].WaitVia(crowd + "1")
			limit(1000)
		}
	}},
	{"agent frozen while another waits", nil, 0, true, func(w *world, m *master, _ int) func() {
		waiting := m.Agent
		handOvers := strings.Count(waiting.Log(), "handed over")
		w.startAgent(m)
		w.Until("the agent waits", func() bool { return strings.Count(waiting.Log(), "handed over") > handOvers })
		m.Agent.WaitStatus(nil)
		freeze(m.Agent.Process)
		m.Agent.Wait()
		m.Agent = waiting
		return nothing
	}},
	{"API server cut off from etcd", api, 0, true, func(_ *world, m *master, _ int) func() {
		m.Nft("table inet lost { chain out { type filter hook output priority 0; tcp dport 2379 drop; }; }")
		return func() { m.Nft("delete table inet lost") }
	}},
	{"wrong AS for one switch", nil, byProbes, true, func(w *world, m *master, uplink int) func() {
		m.api.Kubectl("", "patch", "bgppeer", m.Rack.Leaves[uplink].Name, "--type=merge", "-p", `{"spec": {"localASN": 64999, "peerASN": 64998}}`)
		return func() { w.editPeers(m, "9s") }
	}},
	{"address deleted", nil, atOnce, false, func(_ *world, m *master, uplink int) func() {
		m.IP("address del %s/32 dev anyvip0", both[uplink])
		return nothing
	}},
	{"anyvip0 deleted", nil, atOnce, false, func(_ *world, m *master, _ int) func() {
		m.IP("link del anyvip0")
		return nothing
	}},
}
