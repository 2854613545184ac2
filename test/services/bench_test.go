package services

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/test/lab"
)

const trials = 15

// timings are how long it took for the UPDATE to reach the switch, and for its
// kernel to act on it. The difference is the switch's own.
type timings struct{ sent, applied []time.Duration }

func (t timings) print(what string) {
	fmt.Printf("  %-26s UPDATE: %s; route: %s\n", what, lab.Summary(t.sent), lab.Summary(t.applied))
}

// timeRoute adds to took how long after act began the switch added, or removed, a route.
func (s *site) timeRoute(took *timings, addr netip.Addr, change uint16, act func()) {
	s.t.Helper()
	time.Sleep(100 * time.Millisecond) // for the last trial's writes to end
	updates, stop := make(chan netlink.RouteUpdate, 64), make(chan struct{})
	defer close(stop)
	var tap net.PacketConn
	lab.Must(s.t, s.leaf.Do(func() (err error) {
		tap, err = net.ListenPacket("ip4:tcp", s.leaf.Addr.String())
		return errors.Join(err, netlink.RouteSubscribe(updates, stop))
	}))
	defer tap.Close()
	start, sent := time.Now(), make(chan time.Duration, 1)
	go func() {
		for packet := make([]byte, 1<<16); ; {
			if n, _, err := tap.ReadFrom(packet); err != nil || bytes.Contains(packet[:n], append([]byte{32}, addr.AsSlice()...)) {
				sent <- time.Since(start)
				return
			}
		}
	}()
	act()
	for timeout := time.After(lab.Patience); ; {
		select {
		case u := <-updates:
			if u.Type == change && u.Dst != nil && u.Dst.IP.Equal(addr.AsSlice()) {
				took.applied, took.sent = append(took.applied, time.Since(start)), append(took.sent, <-sent)
				return
			}
		case <-timeout:
			s.t.Fatalf("the route to %v did not change", addr)
		}
	}
}

// measureChanges times new Services, whose pods are ready already, and those pods' turning unready.
func (c *crowd) measureChanges(pause time.Duration) {
	var added, withdrawn timings
	for i := range trials {
		name, addr := fmt.Sprint("trial", i), address(c.size+i)
		time.Sleep(pause)
		c.timeRoute(&added, addr, unix.RTM_NEWROUTE, func() {
			c.create(name)
			lab.Must(c.t, c.Client.Create(c.t.Context(), newSlice(name, true, c.n1.pod(ready))))
		})
		c.timeRoute(&withdrawn, addr, unix.RTM_DELROUTE, func() { c.setPods(name, c.n1.pod(unready)) })
	}
	added.print("new Service to route")
	withdrawn.print("unready to withdrawal")
	for i := range trials {
		c.delete(newService(fmt.Sprint("trial", i)), newSlice(fmt.Sprint("trial", i), true))
	}
}

// measureAPIVIP times the withdrawal of a static VIP whose backend dies.
func (c *crowd) measureAPIVIP() {
	var took timings
	for range 3 {
		c.timeRoute(&took, netip.MustParseAddr(lab.VIP), unix.RTM_DELROUTE, c.n1.backend.Kill)
		c.timeRoute(&timings{}, netip.MustParseAddr(lab.VIP), unix.RTM_NEWROUTE, c.n1.backend.Restore)
	}
	took.print("API backend to withdrawal")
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
