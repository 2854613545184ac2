package fabric_test

import (
	"math"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

func TestBlueGreenAcrossClusters(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f := lab.NewFabric(t, lab.Options{Router: router, Racks: 2})
		servers, peers := f.AddServers(1, 2, 1, 2), f.Peers(lab.PatientBFD)
		blue, green := servers[:2], servers[2:]
		lab.Announce(blue, peers+lab.Advertisement("standby: 1"))
		lab.Announce(green, peers+lab.Advertisement("standby: 2"))
		for _, s := range green {
			s.Agent.WaitVIP(lab.VIP, v1alpha1.VIPAnnounced, "")
		}
		answers(f.Client, "n1", "n2")

		load := f.Client.StartLoad(lab.URL, lab.LoadOptions{})
		lab.Reconfigure(green, peers+lab.Advertisement())
		f.Racks[0].Leaf.WaitVia(lab.VIP, "n3")
		f.Racks[1].Leaf.WaitVia(lab.VIP, "n4")
		if lost := load.Finish().Lost(); len(lost) > 0 {
			t.Error(lost.Err())
		}
		answers(f.Client, "n3", "n4")

		for _, s := range green {
			s.Backend.Kill()
		}
		answers(f.Client, "n1", "n2")
	})
}

// BIRD 2.0 does not read the link-bandwidth community.
func TestWeight(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.FRR})
	servers := f.AddServers(1, 1)
	servers[0].StartAgent(f.Peers(lab.PatientBFD) + lab.Advertisement("weight: 1"))
	servers[1].StartAgent(f.Peers(lab.PatientBFD) + lab.Advertisement("weight: 3"))
	f.Spine.WaitVia(lab.VIP, "n1", "n2")
	if hops := f.Spine.NextHops(lab.VIP); math.Abs(float64(hops[1].Weight)/float64(hops[0].Weight)-3) > 0.1 {
		t.Errorf("next hops: %+v", hops)
	}
}

// Rack 2 has its weight of 6 from two nodes.
func TestWeightAcrossRacks(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.FRR, Racks: 2})
	for i, s := range f.AddServers(1, 2, 2) {
		s.StartAgent(f.Peers(lab.PatientBFD) + lab.Advertisement([]string{"weight: 2", "weight: 2", "weight: 4"}[i]))
	}
	for _, vip := range []string{lab.VIP, lab.VIP6} {
		f.Wait(func() error {
			hops := f.Spine.NextHops(vip)
			return lab.Expect(len(hops) == 2 && hops[1].Weight == 3*hops[0].Weight, "the spine's next hops are %+v", hops)
		})
		t.Logf("%s: %+v", vip, f.Spine.NextHops(vip))
	}
}

func TestStandbyComingOrGoingResetsNothing(t *testing.T) {
	t.Parallel()
	if left, returned := rehash(t, preferred, 60); left != 0 || returned != 0 {
		t.Errorf("%.0f%% were reset as it left, and %.0f%% as it returned", left, returned)
	}
}

type spreading int

const (
	plain spreading = iota
	resilient
	preferred
)

// rehash lets n1, one of four servers, leave and return. Each time it gives the percentage of the
// long-lived connections to the other three that broke.
func rehash(t lab.T, how spreading, connections int) (left, returned float64) {
	f := lab.NewFabric(t, lab.Options{})
	leaf, servers := f.Spine, f.AddServers(1, 1, 1, 1)
	advertisement := lab.Advertisement()
	switch how {
	case resilient:
		leaf.HashResiliently(lab.VIP)
	case preferred:
		advertisement = lab.Advertisement("preferredNodes: [n2]")
	}
	lab.Announce(servers, f.Peers(lab.PatientBFD)+advertisement)
	paths := func(n int) {
		f.Until("the switch has the paths", func() bool { return len(leaf.Paths(lab.VIP)) == n })
		servers[1].Backend.WaitProbes(2) // and has programmed them
	}
	paths(4)

	broken := func(change func()) float64 {
		var unrelated []*lab.Conn
		for range connections {
			c := f.Client.Connect(lab.VIP + ":80")
			if name, err := c.Ask(); err != nil {
				t.Fatalf("%v", err)
			} else if name != "n1" {
				unrelated = append(unrelated, c)
			}
		}
		change()
		failed := 0
		for _, c := range unrelated {
			if _, err := c.Ask(); err != nil {
				failed++
			}
		}
		return 100 * float64(failed) / float64(len(unrelated))
	}
	left = broken(func() { servers[0].Backend.Kill(); paths(3) })
	returned = broken(func() { servers[0].Backend.Restore(); paths(4) })
	return left, returned
}
