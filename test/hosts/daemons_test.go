package hosts_test

import (
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// site is one node in a sandbox, below FRR.
type site struct {
	*sandbox
	fabric *lab.Fabric
	node   *lab.Server
}

func newSite(t *testing.T) site {
	root := unpacked(t, "daemons")
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{FeedNodes: true})
	n1 := f.AddServers(1)[0]
	return site{newSandbox(t, f.Lab, n1.Host, root), f, n1}
}

// undisturbed runs each step, and fails the test if a request, a session or one of the switch's routes notices.
func (s site) undisturbed(steps ...func()) {
	s.t.Helper()
	leaf, client := s.fabric.Spine, s.fabric.Client
	client.WaitAnswers(lab.URL, "n1")
	client.WaitAnswers(lab.URL6, "n1")
	leaf.WaitBFD("n1")
	defer leaf.HoldSessions()()
	defer leaf.Hold(lab.VIP)()
	defer leaf.Hold(lab.VIP6)()
	options := lab.LoadOptions{PerSecond: 20, Timeout: lab.Patience}
	loads := []*lab.Load{client.StartLoad(lab.URL, options), client.StartLoad(lab.URL6, options)}
	for _, step := range steps {
		step()
		s.node.Backend.WaitProbes(12) // This takes longer than BFD does to time out.
	}
	for _, load := range loads {
		report := load.Finish()
		lab.Must(s.t, report.Err())
		s.t.Logf("%d requests, of which the slowest took %v", len(report), report.Slowest())
	}
}

func (s *sandbox) startFirewalld() *lab.Process {
	s.t.Helper()
	firewalld := s.start("firewalld --nofork --nopid")
	s.sh("firewall-cmd --state")
	return firewalld
}

func TestFirewalld(t *testing.T) {
	s := newSite(t)
	firewalld := s.startFirewalld()
	config := s.fabric.Peers(lab.PatientBFD) + lab.Advertisement()
	out, _ := s.CLI("preflight", "--config", s.WriteFile("try.yaml", config), "--state-dir", s.StateDir(), "--timeout=1m")
	if !strings.Contains(out, "PortBlocked") || !strings.Contains(out, "UDP port 3784") {
		t.Errorf("preflight says:\n%s", out)
	}
	agent := s.StartAgent(config)
	agent.WaitSession("leaf1", v1alpha1.SessionEstablished, reason.PortBlocked)

	s.sh("firewall-cmd --permanent --add-port=3784/udp --add-port=80/tcp && firewall-cmd --reload")
	agent.WaitSession("leaf1", v1alpha1.SessionEstablished, "")
	s.undisturbed(
		func() { s.sh("firewall-cmd --reload") },
		func() { firewalld.Stop() },
		func() { s.startFirewalld() },
	)
}

func TestNetworkManager(t *testing.T) {
	s := newSite(t)
	// The first section has it manage a veth link as it would a NIC.
	s.write("/etc/NetworkManager/conf.d/lab.conf", "[device]\nmatch-device=interface-name:eth0\nmanaged=true\n[main]\ndns=none\nauth-polkit=false\n")
	start := func() *lab.Process {
		manager := s.start("NetworkManager --debug")
		s.sh("nmcli -t -f RUNNING general | grep -x running")
		return manager
	}
	manager := start()
	s.sh("nmcli connection add type ethernet ifname eth0 con-name uplink ip4 10.1.0.11/24 ip6 2001:db8:1::b/64")
	s.sh("nmcli connection up uplink")
	s.StartAgent(s.fabric.Peers(lab.PatientBFD, "acceptDefaultRoute: true") + lab.Advertisement())
	s.undisturbed(
		func() { s.sh("nmcli general reload && nmcli connection reload") },
		func() { s.sh("nmcli device reapply eth0") },
		func() { manager.Stop() },
		func() { start() },
	)

	t.Log("the uplink is activated anew")
	s.sh("nmcli connection down uplink && nmcli connection up uplink")
	s.fabric.Client.WaitAnswers(lab.URL, "n1")
	s.fabric.Client.WaitAnswers(lab.URL6, "n1")
	s.fabric.Spine.WaitBFD("n1")
}

func TestSystemdNetworkd(t *testing.T) {
	s := newSite(t)
	s.write("/etc/systemd/network/uplink.network", "[Match]\nName=eth0\n[Network]\nAddress=10.1.0.11/24\nAddress=2001:db8:1::b/64\nIPv6AcceptRA=no\n")
	s.IP("address flush dev eth0 scope global")
	const configured = "networkctl list eth0 | grep -w configured"
	start := func() *lab.Process {
		manager := s.start("/lib/systemd/systemd-networkd")
		s.sh(configured)
		return manager
	}
	manager := start()
	s.StartAgent(s.fabric.Peers(lab.PatientBFD, "acceptDefaultRoute: true") + lab.Advertisement())
	// Each step but the stop removes the agent's default route, as a foreign one. The agent puts it back.
	s.undisturbed(
		func() { s.sh("touch /etc/systemd/network/uplink.network && networkctl reload"); s.sh(configured) },
		func() { s.sh("networkctl reconfigure eth0"); s.sh(configured) },
		func() { manager.Stop() },
		func() { start() },
	)
}
