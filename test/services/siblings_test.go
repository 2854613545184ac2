package services

import (
	"net"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

// Nobody gives these nodes a key or each other's addresses, so the manager must.
func TestConnectionsToServicesSurviveADrain(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"nftables", "iptables"} {
		t.Run(mode, func(t *testing.T) {
			if testing.Short() && mode == "iptables" {
				t.Skip("this runs in the long form")
			}
			t.Parallel()
			s := newSite(t, lab.BIRD, 3, lab.PatientBFD)
			n1, n2, n3 := s.nodes[0], s.nodes[1], s.nodes[2]
			pods := []pod{n1.pod(ready), n2.pod(ready), n3.pod(ready)}
			_, spread := s.expose("spread")
			_, near := s.expose("near", local)
			s.setPods("spread", pods...)
			s.setPods("near", pods...)
			for _, n := range s.nodes {
				n.startProxy("--proxy-mode=" + mode)
				n.startAgent()
			}
			routed := func(nodes ...string) {
				t.Helper()
				s.leaf.WaitVia(spread, nodes...)
				s.leaf.WaitVia(near, nodes...)
			}
			routed("n1", "n2", "n3")
			for _, n := range s.nodes {
				n.agent.WaitSiblings(2)
			}
			addresses := []string{net.JoinHostPort(spread, "80"), net.JoinHostPort(near, "80")}
			before := s.fabric.Client.StartUploads(15, addresses...)
			before.WantNoneBroken("the start")
			for _, n := range s.nodes {
				if asked := n.Passed("asked"); asked > 0 {
					t.Errorf("%s passed %d packets with nothing changing", n.Name, asked)
				}
			}

			s.anyvip("drain", "n1", "--timeout=1m")
			routed("n2", "n3")
			before.WantNoneBroken("a drain")
			during := s.fabric.Client.StartUploads(15, addresses...)
			s.anyvip("undrain", "n1")
			routed("n1", "n2", "n3")
			before.WantNoneBroken("the return")
			during.WantNoneBroken("the return")
			if n1.Passed("existing") == 0 || n2.Passed("existing") == 0 {
				t.Error("no connection moved, so the test shows nothing")
			}
		})
	}
}
