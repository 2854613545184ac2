package services

import (
	"fmt"
	"net/netip"
	"os"
	"testing"
	"time"

	"anyvip.dev/anyvip/test/lab"
)

const trials = 15

// measureChanges times new Services, whose pods are ready already, and those pods' turning unready.
func (c *crowd) measureChanges(pause time.Duration) {
	var added, withdrawn lab.RouteTimes
	for i := range trials {
		name, addr := fmt.Sprint("trial", i), address(c.size+i)
		time.Sleep(pause)
		c.leaf.TimeRoute(&added, addr, lab.Added, func() {
			c.create(name)
			lab.Must(c.t, c.Client.Create(c.t.Context(), newSlice(name, true, c.n1.pod(ready))))
		})
		c.leaf.TimeRoute(&withdrawn, addr, lab.Removed, func() { c.setPods(name, c.n1.pod(unready)) })
	}
	added.Print("new Service to route")
	withdrawn.Print("unready to withdrawal")
	for i := range trials {
		c.delete(newService(fmt.Sprint("trial", i)), newSlice(fmt.Sprint("trial", i), true))
	}
}

// measureAPIVIP times the withdrawal of a static VIP whose backend dies.
func (c *crowd) measureAPIVIP() {
	var took lab.RouteTimes
	for range 3 {
		c.leaf.TimeRoute(&took, netip.MustParseAddr(lab.VIP), lab.Removed, c.n1.backend.Kill)
		c.leaf.TimeRoute(&lab.RouteTimes{}, netip.MustParseAddr(lab.VIP), lab.Added, c.n1.backend.Restore)
	}
	took.Print("API backend to withdrawal")
}

// measureRestart starts an agent that has nothing from its predecessor, and a switch that has no routes.
func (c *crowd) measureRestart() {
	c.n1.agent.Stop()
	c.waitRoutes(0)
	lab.Must(c.t, os.RemoveAll(c.n1.StateDir()))
	start := time.Now()
	c.n1.startAgent()
	c.waitRoutes(c.size)
	took := time.Since(start)
	fmt.Printf("  restart to all routes      %d ms, in %.0f MiB\n", took.Milliseconds(), lab.ResidentMiB(c.t, c.n1.agent.PID()))
}

// BenchmarkServices measures anyvip's own part, with a proxy that takes no time.
func BenchmarkServices(b *testing.B) {
	for _, size := range []int{10, 1000, 10000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			c := newCrowd(b, lab.FRR)
			c.grow(size)
			fmt.Printf("\n%d Services, FRR\n", size)
			messages, bytes := c.updates(c.n1)
			c.measureChanges(0)
			messagesAfter, bytesAfter := c.updates(c.n1)
			fmt.Printf("  sent for each change       %.2f UPDATEs, %d bytes\n", float64(messagesAfter-messages)/(2*trials), (bytesAfter-bytes)/(2*trials))
			lab.TimeCommand(b, "anyvip why service/…", "why", "service/default/s0", "--kubeconfig", c.Admin.Kubeconfig())
			c.measureAPIVIP()
			c.measureRestart()
		})
	}
	b.Run("BIRD", func(b *testing.B) {
		c := newCrowd(b, lab.BIRD)
		c.grow(1000)
		fmt.Printf("\n1000 Services, BIRD\n")
		c.measureChanges(0)
	})
}

// BenchmarkServicesWithKubeProxy adds the wait for kube-proxy, idle and with its defaults.
func BenchmarkServicesWithKubeProxy(b *testing.B) {
	s := newSite(b, lab.FRR, 1)
	c := &crowd{site: s, n1: s.nodes[0]}
	c.n1.startProxy()
	c.n1.startAgent()
	c.grow(10)
	fmt.Printf("\n10 Services, FRR and kube-proxy\n")
	c.measureChanges(1500 * time.Millisecond)
}
