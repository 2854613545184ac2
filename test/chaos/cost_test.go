package chaos_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"anyvip.dev/anyvip/test/lab"
)

var costWindow = flag.Duration("cost-window", 2*time.Minute, "how long each of the Cost benchmarks measures")

// BenchmarkCostOfKernelRoutes changes five of a host's 100,000 routes each second.
func BenchmarkCostOfKernelRoutes(b *testing.B) {
	f := lab.NewFabric(b, lab.Options{Router: lab.BIRD})
	n := f.AddServers(1)[0]
	n.IP("%s", repeat(100_000, func(i int) string {
		return fmt.Sprintf("route add 11.%d.%d.%d/32 via %s\n", i>>16, i>>8&255, i&255, f.Spine.Addr)
	}))
	agent := n.StartPlainAgent(f.Peers() + webAdvertisement("api", lab.VIP) + lab.SiblingKey())
	f.Spine.WaitVia(lab.VIP, "n1")
	f.Spine.WaitBFD("n1")
	fmt.Println("100,000 routes, no changes:", agent.CostOver(*costWindow/4))
	for _, kind := range []struct{ name, way string }{
		{"behind a gateway", fmt.Sprint("via ", f.Spine.Addr)},
		{"on a link, as to pods", "dev eth0"},
	} {
		churn := n.Start("timeout", "3600", "sh", "-c", `while sleep 0.2 && ip route add $0 && sleep 0.2; do ip route del $0; done`, "12.0.0.1/32 "+kind.way)
		fmt.Printf("100,000 routes, changes %s: %v\n", kind.name, agent.CostOver(*costWindow))
		lab.Must(b, lab.Expect(churn.Running(), "the routes did not change: %s", churn.Log()))
		churn.Kill()
		n.IP("route flush 12.0.0.1/32")
	}
}

// BenchmarkCostOfASickNode counts the probes that a node with an unready backend sends its neighbour through 2,000 VIPs.
func BenchmarkCostOfASickNode(b *testing.B) {
	const vips, perAdvertisement = 2000, 50
	for _, c := range []struct{ name, key string }{{"siblings", lab.SiblingKey()}, {"no siblings", ""}} {
		b.Run(c.name, func(b *testing.B) {
			f := lab.NewFabric(b, lab.Options{Router: lab.BIRD})
			servers := f.AddServers(1, 1)
			sick, well := servers[0], servers[1]
			config := f.Peers(lab.PatientBFD) + c.key + repeat(vips/perAdvertisement, func(i int) string {
				addresses := repeat(perAdvertisement, func(j int) string { return fmt.Sprintf("10.200.%d.%d,", i+1, j+1) })
				return lab.Manifest("VIPAdvertisement", fmt.Sprint("vips", i), "addresses: ["+strings.TrimSuffix(addresses, ",")+"]", "drainTime: 0s",
					`healthChecks: [{http: {url: "http://localhost/readyz"}, timeout: 5s}]`)
			})
			const last = "10.200.40.50"
			well.Agent = well.StartPlainAgent(config)
			f.Spine.WaitVia(last, "n2")
			sick.Agent = sick.StartPlainAgent(config)
			f.Spine.WaitVia(last, "n1", "n2")
			if c.key != "" {
				sick.Agent.WaitSiblings(1)
			}
			sick.Backend.Unready(503)
			f.Until("the sick node has let go", func() bool { return !sick.HasAddress(last) })
			sick.Agent.CostOver(*costWindow / 4) // Each VIP's first probe is not put off.

			before := well.Backend.Probes()
			cost := sick.Agent.CostOver(*costWindow)
			fmt.Printf("2,000 VIPs, %s: the neighbour gets %.0f probes a second, its own included; the sick node takes %v\n",
				c.name, float64(well.Backend.Probes()-before)/costWindow.Seconds(), cost)

			began := time.Now()
			well.Backend.Kill()
			f.Until("the sick node is the last resort for all", func() bool {
				routed := 0
				for prefix, hops := range f.Spine.Routes() {
					if prefix.IsSingleIP() && len(hops) == 1 && hops[0].Node == "n1" {
						routed++
					}
				}
				return routed == vips
			})
			fmt.Printf("  it is the last resort for all of them %v after the neighbour fails\n", time.Since(began).Round(100*time.Millisecond))
		})
	}
}

// BenchmarkCostOfAFrozenBackend gives each of 1,000 VIPs a check of its own, at the default timers.
func BenchmarkCostOfAFrozenBackend(b *testing.B) {
	f := lab.NewFabric(b, lab.Options{Router: lab.BIRD, NoBFD: true})
	n := f.Racks[0].AddNode("n1")
	backend := n.Serve(81)
	agent := n.StartPlainAgent(f.Peers(lab.PatientBFD) + manyVIPs(1000) + lab.SiblingKey())
	f.Until("all are routed", func() bool { return len(f.Spine.Routes()) >= 1000 })
	fmt.Println("1,000 checks that pass:", agent.CostOver(*costWindow/4))
	backend.Freeze()
	fmt.Println("1,000 checks of a frozen backend:", agent.CostOver(*costWindow))
}
