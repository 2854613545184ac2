package fabric_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

const podCIDR = "10.128.1.0/24"

// startCNI runs BIRD as a CNI would: on port 179, with BFD, announcing the node's pods. It relays for
// a speaker on loopback.
func startCNI(s *lab.Server) {
	s.StartBIRD(fmt.Sprintf(`log stderr all;
		router id %[1]s;
		protocol device {}
		protocol direct { ipv4; ipv6; interface -"lo-anyvip", "*"; }
		protocol bfd { interface "*" { interval 500 ms; }; }
		protocol static { ipv4; route %[2]s blackhole; }
		protocol bgp tor {
			local %[1]s as %[3]d; neighbor %[4]s external; bfd on; connect delay time 1;
			ipv4 { import none; export where source != RTS_DEVICE; next hop self; };
		}
		protocol bgp anyvip {
			local 127.0.0.1 as %[3]d; neighbor 127.0.0.1 as 65500; multihop; passive;
			ipv4 { import all; export none; };
		}`, s.Addr, podCIDR, s.Rack.NodeASN, s.Rack.Leaf.Addr))
	s.Rack.Leaf.WaitVia(podCIDR, s.Name)
	s.Rack.Leaf.WaitBFD(s.Name)
}

func TestBesideAnotherSpeaker(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f := lab.NewFabric(t, lab.Options{Router: router})
		leaf, n1 := f.Spine, f.AddServers(1)[0]
		startCNI(n1)
		defer leaf.Hold(podCIDR)()

		t.Log("from the same address")
		undisturbed := leaf.HoldSessions()
		agent := n1.StartAgent(f.Peers(lab.PatientBFD) + lab.Advertisement())
		if s := agent.WaitSession("leaf1", v1alpha1.SessionDown, reason.SessionClash); !strings.Contains(s.Message, "bird") {
			t.Errorf("the other speaker is not named: %+v", s)
		}
		undisturbed()

		t.Log("from a second address")
		n1.IP("address add 10.1.0.111/24 dev eth0")
		n1.Configure(f.Peers(lab.PatientBFD, "sourceSubnet: 10.1.0.96/27") + lab.Advertisement())
		leaf.WaitVia(lab.VIP, "10.1.0.111")
		leaf.WaitBFD("n1", "10.1.0.111")
		answers(f.Client, "n1")

		t.Log("through the other speaker")
		n1.Configure(lab.Manifest("BGPPeer", "cni", "address: 127.0.0.1", "localASN: 65500") + lab.Advertisement())
		leaf.WaitVia(lab.VIP, "n1")
		f.Client.WaitAnswers(lab.URL, "n1")
		n1.Backend.Kill()
		leaf.WaitVia(lab.VIP)
	})
}

func TestTakenBFDPortIsNamed(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD})
	n1 := f.AddServers(1)[0]
	var other net.PacketConn
	if err := n1.Do(func() (err error) { other, err = net.ListenPacket("udp", ":3784"); return err }); err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	n1.StartAgent(f.Peers()+lab.Advertisement()).WaitSession("leaf1", v1alpha1.SessionEstablished, reason.BFDPortInUse)
	answers(f.Client, "n1")
}
