package e2e

import (
	"strings"
	"testing"
	"time"

	"anyvip.dev/anyvip/test/cluster"
	"anyvip.dev/anyvip/test/lab"
)

var (
	apiOnly  = map[string]string{apiVIP: apiURL + "/version"}
	bothVIPs = map[string]string{apiVIP: apiURL + "/version", ingressVIP: ingressURL}
)

// TestLifecycle takes one cluster from day 0 to the uninstall. Each step builds on the last.
func TestLifecycle(t *testing.T) {
	s := startSite(t)
	for _, step := range []struct {
		name string
		run  func()
		long bool
	}{
		{"install", s.install, false},
		{"confinement", s.checkConfinement, false},
		{"upgrade with graceful restart", s.upgradeGracefully, false},
		{"a dead node", s.loseNode, true},
		{"a power cut", s.losePower, true},
		{"upgrade without graceful restart", s.upgradePlainly, false},
		{"a dead manager", s.loseManager, false},
		{"uninstall", s.uninstall, false},
		{"install and uninstall as OLM does", s.throughOLM, false},
		{"install, monitor and uninstall with Helm", s.throughHelm, true},
	} {
		if step.long && testing.Short() {
			continue
		}
		start := time.Now()
		step.run()
		if t.Failed() {
			t.Fatalf("%s failed", step.name)
		}
		t.Logf("%s: passed in %v", step.name, time.Since(start).Round(time.Second))
	}
}

func (s *site) install() {
	s.unnoticed(apiOnly, func() {
		s.Kubectl("", "apply", "-k", s.config("default"))
		s.waitAgents(cluster.Image)
		s.Kubectl("", "apply", "-k", s.config("samples"))
		s.waitHealthy()
	})
	s.fabric.Client.WaitAnswers(ingressURL, "cp1", "cp2", "worker")
}

// checkConfinement asks the kernel about the worker's agent, which runs in a pod.
func (s *site) checkConfinement() {
	got := s.worker.Run("sh", "-c", `
		for p in /proc/[0-9]*; do grep -qz -- '^--node-name=' $p/cmdline && break; done 2>/dev/null
		awk '/^(CapEff|NoNewPrivs|Seccomp):/ {print $1, $2}' $p/status
		awk '$2 == "/" || $2 == "/etc/anyvip" {print $2, substr($4, 1, 2)}' $p/mounts
		find /var/lib/anyvip -type s -printf '%f %U %m\n' | sort`)
	const agentCapabilities = "0000000000003400" // NET_ADMIN, NET_BIND_SERVICE and NET_RAW
	if want := "CapEff: " + agentCapabilities + "\nNoNewPrivs: 1\nSeccomp: 2\n/ ro\n/etc/anyvip ro\ncontrol.sock 0 600\nevict.sock 0 600\n"; got != want {
		s.t.Errorf("the agent has:\n%swant:\n%s", got, want)
	}
}

func (s *site) upgradeGracefully() {
	conns := make([]*lab.Conn, 100)
	askAll := func() {
		for _, conn := range conns {
			_, err := conn.Ask()
			lab.Must(s.t, err)
		}
	}
	for i := range conns {
		conns[i] = s.fabric.Client.Connect(ingressVIP + ":80")
	}
	askAll()
	s.unnoticed(bothVIPs, func() {
		s.upgrade("second")
		s.waitHealthy()
	})
	askAll()
}

func (s *site) upgradePlainly() {
	s.setGracefulRestart(false)
	load := s.fabric.Client.StartLoad(ingressURL, lab.LoadOptions{PerSecond: 100})
	s.upgrade("third")
	s.waitHealthy()
	lab.Must(s.t, load.Stop().Err())
}

func (s *site) loseManager() {
	for _, leaf := range s.fabric.Leaves() {
		defer leaf.HoldSessions()()
	}
	s.unnoticed(bothVIPs, func() {
		killed := ""
		for _, m := range s.Machines {
			killed += m.Run("sh", "-c", `for p in /proc/[0-9]*; do
				if grep -qzx /anyvip-manager $p/cmdline 2>/dev/null; then kill -KILL ${p#/proc/} && echo killed; fi
			done`)
		}
		if !strings.Contains(killed, "killed") {
			s.t.Error("found no manager to kill")
		}
		s.Kubectl("", "delete", namespace, "deployment/anyvip-manager", "--cascade=foreground")
		s.waitAgents("localhost/anyvip:third")
	})
}

func (s *site) powerOn(m *cluster.Machine) {
	m.Reconnect()
	m.Boot()
	s.StartNode(m)
}

func (s *site) loseNode() {
	// The manager must not die with the node.
	s.Kubectl("", "cordon", "worker")
	s.Kubectl("", "delete", "pods", namespace, "--selector=app.kubernetes.io/name=anyvip-manager")
	s.worker.CutPower()
	s.fabric.Client.WaitAnswers(ingressURL, "cp1", "cp2")
	s.waitSummary("vip/ingress", "2/3 nodes announcing")
	s.powerOn(s.worker)
	s.waitHealthy()
}

// losePower leaves the kubelets no way to the API, and so no pods, until the day-0
// agents have brought its VIP back.
func (s *site) losePower() {
	for _, m := range s.Machines {
		m.CutPower()
	}
	s.fabric.Spine.WaitVia(apiVIP)
	s.fabric.Spine.WaitVia(ingressVIP)
	for _, m := range s.Machines {
		s.powerOn(m)
	}
	for _, m := range s.controlPlane {
		s.startDay0Agent(m)
	}
	s.waitAPIRoutes()
	s.waitAgents("localhost/anyvip:second")
	s.waitHealthy()
}

func (s *site) uninstall() {
	// With graceful restart, the way back to the day-0 agents is as smooth as the way there.
	s.setGracefulRestart(true)
	s.leavesOnlyDay0(func() { s.Kubectl("", "delete", "-k", s.config("default"), "--ignore-not-found", "--timeout=3m") })
}
