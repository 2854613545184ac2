package fabric_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"anyvip.dev/anyvip/test/lab"
)

// dualHomed is one node on two leaves, at anyvip's defaults, with the default route from BGP.
type dualHomed struct {
	*lab.Fabric
	n1 *lab.Server
}

func newDualHomed(t lab.T, router lab.Router) dualHomed {
	f := lab.NewFabric(t, lab.Options{Router: router, DualToR: true, DownwardDefault: true, FeedNodes: true})
	d := dualHomed{f, f.AddServers(1)[0]}
	f.Client.Serve(80)
	dropDefaultRoutes(d.n1.Node)
	d.n1.StartAgent(f.Peers("acceptDefaultRoute: true") + lab.Advertisement())
	return d
}

func (d dualHomed) settle() {
	for _, leaf := range d.Leaves() {
		leaf.WaitBFD("n1", "spine")
	}
	waitDefault(d.n1.Node, "leaf1a", "leaf1b")
	d.Spine.WaitVia(lab.VIP, "leaf1a", "leaf1b")
	time.Sleep(time.Second + rand.N(time.Second))
}

// lose silences the first uplink or its whole switch, and returns the undoing.
func (d dualHomed) lose(wholeSwitch bool) func() {
	if wholeSwitch {
		leaf := d.n1.Rack.Leaf
		leaf.CutOff()
		return leaf.Reconnect
	}
	return silence(d.n1.Node, "eth0")
}

// regain times the VIP's return to the first leaf.
func (d dualHomed) regain(undo func()) time.Duration {
	changes := d.n1.Rack.Leaf.Watch(lab.VIP)
	start := time.Now()
	undo()
	d.Until("the route is back", func() bool { return len(changes()) > 1 })
	return changes()[1].At.Sub(start)
}

func eachLoss(b *testing.B, title string, measure func(d dualHomed, wholeSwitch bool) string) {
	lab.Binary(b, "anyvip-agent")
	names := []string{"FRR, uplink", "BIRD, uplink", "FRR, switch", "BIRD, switch"}
	lab.Compare(b, title, names, func(t lab.T, i int) string { return measure(newDualHomed(t, lab.Routers[i%2]), i >= 2) })
}

func BenchmarkUplinkLoss(b *testing.B) {
	eachLoss(b, "One of two uplinks or switches goes silent", func(d dualHomed, wholeSwitch bool) string {
		var inward, outward, back []time.Duration
		for range 30 {
			d.settle()
			in := d.Client.StartLoad(lab.URL, lab.Measuring)
			out := d.n1.StartLoad("http://"+d.Client.Addr.String(), lab.Measuring)
			undo := d.lose(wholeSwitch)
			var trials sync.WaitGroup
			trials.Go(func() { inward = append(inward, in.Trial(func() {})) })
			outward = append(outward, out.Trial(func() {}))
			trials.Wait()
			time.Sleep(rand.N(time.Second))
			back = append(back, d.regain(undo))
		}
		return fmt.Sprintf("to the VIP:    %s\n%35sfrom the node: %s\n%35[2]sroute back:    %[4]s", lab.Summary(inward), "", lab.Summary(outward), lab.Summary(back))
	})
}

func BenchmarkLongOutage(b *testing.B) {
	eachLoss(b, "The route is back after five minutes of silence", func(d dualHomed, wholeSwitch bool) string {
		d.settle()
		undo := d.lose(wholeSwitch)
		time.Sleep(5 * time.Minute)
		return fmt.Sprintf("%5d ms", d.regain(undo).Milliseconds())
	})
}

func BenchmarkRehash(b *testing.B) {
	lab.Binary(b, "anyvip-agent")
	names := []string{plain: "plain ECMP", resilient: "resilient hashing", preferred: "preferredNodes"}
	lab.Compare(b, "Unrelated connections reset when one of four nodes", names, func(t lab.T, i int) string {
		left, returned := rehash(t, spreading(i), 400)
		return fmt.Sprintf("leaves: %3.0f%%, returns: %3.0f%%", left, returned)
	})
}
