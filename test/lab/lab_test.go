package lab_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

// announce makes a node serve the VIPs with BIRD, so that the lab is judged without the agent.
func announce(n *lab.Node, rack *lab.Rack) *lab.Process {
	n.Serve(80)
	n.IP("address add %s dev lo\naddress add %s dev lo", lab.VIP, lab.VIP6)
	return n.StartBIRD(fmt.Sprintf(`router id %s;
		protocol device {}
		protocol bfd {}
		protocol static { ipv4; route %s/32 blackhole; }
		protocol static { ipv6; route %s/128 blackhole; }
		protocol bgp {
			local as %d; neighbor %s external; bfd on; connect delay time 1; graceful restart on;
			ipv4 { import none; export filter { bgp_community.add((65535, 0)); bgp_large_community.add((1, 2, 3)); accept; }; };
			ipv6 { import none; export all; next hop address %s; };
		}`, n.Addr, lab.VIP, lab.VIP6, rack.NodeASN, rack.Leaf.Addr, n.Addr6))
}

func TestFabricSpreadsAndFailsOver(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f := lab.NewFabric(t, lab.Options{Router: router, Racks: 2, DownwardDefault: true, NoGracefulRestart: true})
		leaf := f.Racks[0].Leaf
		leaf.HashResiliently(lab.VIP)
		var nodes []*lab.Node
		for i, rack := range []*lab.Rack{f.Racks[0], f.Racks[0], f.Racks[1]} {
			nodes = append(nodes, rack.AddNode(fmt.Sprint("n", i+1)))
			announce(nodes[i], rack)
		}
		f.Client.WaitAnswers(lab.URL, "n1", "n2", "n3")
		f.Client.WaitAnswers(lab.URL6, "n1", "n2", "n3")
		leaf.WaitBFD("n1", "n2")

		if got, want := leaf.Established(), []string{"n1", "n2", "spine", "spine"}; !slices.Equal(got, want) {
			t.Errorf("sessions: got %v, want %v", got, want)
		}
		paths := leaf.Paths(lab.VIP)
		if len(paths) != 2 || paths[0].From != "n1" || paths[0].NextHop != nodes[0].Addr ||
			!slices.Equal(paths[0].ASPath, []uint32{65101}) || !slices.Equal(paths[0].Communities, []string{"65535:0", "1:2:3"}) {
			t.Errorf("paths: %+v", paths)
		}

		nodes[0].CutOff()
		leaf.WaitVia(lab.VIP, "n2")
		f.Client.WaitAnswers(lab.URL, "n2", "n3")
	})
}

func TestLabLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	var host *lab.Host
	var process *lab.Process
	t.Run("lab", func(t *testing.T) {
		l := lab.New(t)
		host = l.Host("a")
		process = host.Start("sh", "-c", "echo up; sleep 600")
		l.Until("it runs", func() bool { return process.Log() != "" })
	})
	lab.New(t).Until("the process is gone", func() bool { return !process.Running() })
	for _, path := range []string{host.Netns, host.Dir} {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s is still there", path)
		}
	}
}
