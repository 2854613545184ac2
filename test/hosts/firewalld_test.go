package hosts_test

import (
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// firewalld runs with its defaults, which filter IPv6 by its reverse path.
func TestSiblingsBesideFirewalld(t *testing.T) {
	root := unpacked(t, "daemons")
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{})
	servers := f.AddServers(1, 1)
	n1, n2 := servers[0], servers[1]
	var sandboxes []*sandbox
	open := func(ports string) {
		for _, s := range sandboxes {
			s.sh("for port in " + ports + "; do firewall-cmd --permanent --add-port=$port; done; firewall-cmd --reload")
		}
	}
	for _, server := range servers {
		s := newSandbox(t, f.Lab, server.Host, root)
		s.startFirewalld()
		sandboxes = append(sandboxes, s)
	}
	open("80/tcp 3784/udp 8178/udp")
	rules := n2.Run("ip", "-6", "rule")
	lab.Announce(servers, f.Peers(lab.PatientBFD)+lab.Advertisement("drainTime: 1s")+lab.SiblingKey(servers...))
	n1.Agent.WaitSibling("n2", reason.SiblingTunnelFiltered)
	open("8179/udp")
	n1.Agent.WaitSiblings(1)
	n2.Agent.WaitSiblings(1)
	f.Client.WaitAnswers(lab.URL, "n1", "n2")
	f.Client.WaitAnswers(lab.URL6, "n1", "n2")

	uploads := f.Client.StartUploads(20, lab.VIP+":80", "["+lab.VIP6+"]:80")
	t.Log("connections:", uploads.Nodes())
	n1.CLI("drain", "--state-dir", n1.StateDir())
	f.Spine.WaitVia(lab.VIP, "n2")
	f.Spine.WaitVia(lab.VIP6, "n2")
	uploads.WantNoneBroken("a drain")
	open("")
	uploads.WantNoneBroken("a reload of firewalld")
	n1.CLI("undrain", "--state-dir", n1.StateDir())
	f.Spine.WaitVia(lab.VIP6, "n1", "n2")
	uploads.WantNoneBroken("the return")
	n1.Agent.WaitSiblings(1)
	n2.Agent.WaitSiblings(1)

	n2.Agent.Stop()
	if left := n2.Run("ip", "-6", "rule"); left != rules {
		t.Errorf("the agent has left the rules:\n%s", left)
	}
}

func TestIPv6VIPAvoidsTheUplinkThatFirewalldFilters(t *testing.T) {
	root := unpacked(t, "daemons")
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD, DualToR: true, DownwardDefault: true})
	n1 := f.AddServers(1)[0]
	agent := n1.StartAgent(f.Peers(lab.PatientBFD) + lab.Advertisement())
	f.Spine.WaitVia(lab.VIP6, "leaf1a", "leaf1b")

	s := newSandbox(t, f.Lab, n1.Host, root)
	s.sh("firewall-offline-cmd --add-port=80/tcp --add-port=3784/udp")
	firewalld := s.startFirewalld()
	if status := agent.WaitSession("leaf1b", v1alpha1.SessionEstablished, reason.ReversePathFilter); !strings.Contains(status.Message, "IPv6_rpfilter") {
		t.Errorf("got %+v", status)
	}
	f.Spine.WaitVia(lab.VIP6, "leaf1a")
	f.Spine.WaitVia(lab.VIP, "leaf1a", "leaf1b")
	f.Client.WaitAnswers(lab.URL6, "n1")

	firewalld.Stop()
	s.sh("sed -i s/^IPv6_rpfilter=.*/IPv6_rpfilter=no/ /etc/firewalld/firewalld.conf")
	s.startFirewalld()
	f.Spine.WaitVia(lab.VIP6, "leaf1a", "leaf1b")
	f.Client.WaitAnswers(lab.URL6, "n1")
}
