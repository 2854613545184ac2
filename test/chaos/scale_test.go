package chaos_test

import (
	"fmt"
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

// manyVIPs gives each VIP a check of its own, against port 81.
func manyVIPs(n int) string {
	return repeat(n, func(i int) string {
		return lab.Manifest("VIPAdvertisement", fmt.Sprint("vip", i), fmt.Sprintf("addresses: [10.200.%d.%d]", 1+i/250, 1+i%250),
			fmt.Sprintf(`healthChecks: [{http: {url: "http://localhost:81/readyz?%d"}}]`, i))
	})
}

// BenchmarkManyVIPs times what users do on a node that has other health-checked VIPs beside the API's.
func BenchmarkManyVIPs(b *testing.B) {
	for _, size := range []int{0, 100, 1000} {
		f := lab.NewFabric(b, lab.Options{})
		leaf, n := f.Spine, f.Racks[0].AddNode("n1")
		n.Serve(81)
		backend, config := n.Serve(80), f.Peers()+manyVIPs(size)
		agent := n.StartAgent(config)
		f.Until("all are routed", func() bool { return len(leaf.Routes()) >= size })

		// until times act to the next change of the route at the switch.
		until := func(vip string, act func()) time.Duration {
			route, began := leaf.Watch(vip), time.Now()
			act()
			f.Until("the route changes", func() bool { return len(route()) > 1 })
			return route()[1].At.Sub(began)
		}
		cli := func(args ...string) time.Duration {
			began := time.Now()
			if out, code := n.CLI(args...); code != 0 {
				b.Fatal(out)
			}
			return time.Since(began)
		}
		lab.Binary(b, "anyvip")
		var edit, kill, validate, status, preflight []time.Duration
		for i := range 10 {
			// A new address each time, so that no hold-down applies.
			vip := fmt.Sprint("10.200.0.", i+1)
			edit = append(edit, until(vip, func() { n.Configure(config + webAdvertisement("api", vip, "drainTime: 0")) }))
			validate = append(validate, cli("validate", n.Dir+"/config"))
			status = append(status, cli("status", "--state-dir", n.StateDir()))
			preflight = append(preflight, cli("preflight", "--config", n.Dir+"/config", "--state-dir", n.StateDir()))
			kill = append(kill, until(vip, backend.Kill))
			backend.Restore()
			n.Configure(config)
			f.Until("the VIP is gone", func() bool { return !n.HasAddress(vip) && len(leaf.Via(vip)) == 0 })
		}
		fmt.Printf("%d other VIPs, %.0f MiB resident\n", size, lab.ResidentMiB(b, agent.PID()))
		fmt.Println("  backend killed to withdrawal ", lab.Summary(kill))
		fmt.Println("  file saved to route          ", lab.Summary(edit))
		fmt.Println("  anyvip validate              ", lab.Summary(validate))
		fmt.Println("  anyvip status                ", lab.Summary(status))
		fmt.Println("  anyvip preflight             ", lab.Summary(preflight))
		agent.Kill()
	}
}
