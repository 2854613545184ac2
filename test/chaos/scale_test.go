package chaos_test

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"anyvip.dev/anyvip/test/lab"
)

// BenchmarkAgents starts agents in ten racks, and times until every switch routes to all of them.
func BenchmarkAgents(b *testing.B) {
	f := lab.NewFabric(b, lab.Options{Racks: 10})
	var racks []int
	for i := range 100 {
		racks = append(racks, 1+i%10)
	}
	servers := f.AddServers(racks...)
	config := f.Peers() + webAdvertisement("api", lab.VIP, "drainTime: 0")
	lab.Binary(b, "anyvip-agent")
	for _, size := range []int{10, 100} {
		began := time.Now()
		lab.Announce(servers[:size], config)
		launched := time.Now()
		for _, leaf := range f.Leaves() {
			f.Until("the leaf routes to its nodes", func() bool { return len(leaf.Via(lab.VIP)) == size/10 })
		}
		f.Until("the spine routes to all racks", func() bool { return len(f.Spine.NextHops(lab.VIP)) == 10 })
		fmt.Printf("%3d agents: launched in %v, converged %v later\n", size, launched.Sub(began).Round(time.Millisecond), time.Since(launched).Round(time.Millisecond))
		for _, s := range servers[:size] {
			s.Agent.Signal(sigterm)
		}
		for _, s := range servers[:size] {
			s.Agent.Wait()
		}
	}
}

func manyVIPs(n int) string {
	return repeat(n, func(i int) string {
		return lab.CheckedVIP(fmt.Sprint("vip", i), fmt.Sprintf("10.200.%d.%d", 1+i/250, 1+i%250), 81)
	})
}

// BenchmarkManyVIPs times what users do on a node that has other health-checked VIPs beside the API's.
func BenchmarkManyVIPs(b *testing.B) {
	for _, size := range []int{0, 100, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			f := lab.NewFabric(b, lab.Options{})
			leaf, n := f.Spine, f.Racks[0].AddNode("n1")
			backend, others, config := n.Serve(80), n.Serve(81), f.Peers()+manyVIPs(size)
			agent := n.StartAgent(config)
			f.Until("all are routed", func() bool { return len(leaf.Routes()) >= size })

			// A new address and check each time, so that no trial remembers the last.
			vip := netip.MustParseAddr(lab.VIP)
			trials := func(edit *lab.RouteTimes) (kill lab.RouteTimes) {
				for range 10 {
					vip = vip.Next()
					leaf.TimeRoute(edit, vip, lab.Added, func() { n.Configure(config + lab.CheckedVIP("api", vip.String(), 80)) })
					leaf.TimeRoute(&kill, vip, lab.Removed, backend.Kill)
					backend.Restore()
				}
				return kill
			}
			var edit lab.RouteTimes
			fmt.Printf("\n%d other VIPs\n", size)
			trials(&edit).Print("backend killed to withdrawal")
			edit.Print("file saved to route")
			fmt.Printf("  %.0f MiB resident\n", lab.ResidentMiB(b, agent.PID()))
			lab.TimeCommand(b, "anyvip validate", "validate", n.Dir+"/config")
			lab.TimeCommand(b, "anyvip status", "status", "--state-dir", n.StateDir())
			n.TimeCommand("anyvip preflight", "preflight", "--config", n.Dir+"/config", "--state-dir", n.StateDir())

			others.Freeze()
			trials(&edit).Print("killed, with the others frozen")
			fmt.Printf("  %.0f MiB resident\n", lab.ResidentMiB(b, agent.PID()))
			others.Kill()
			trials(&edit).Print("killed, with the others dead")
		})
	}
}
