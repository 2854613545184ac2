package agent_test

import (
	"slices"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

// If a leaf turned to the spine while the spine still used that leaf, packets would loop.
func TestSpineLeavesARackBeforeItsLeafTurnsToTheSpine(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Racks: 2})
	servers := f.AddServers(1, 2)
	lab.Announce(servers, f.Peers(lab.PatientBFD)+lab.Advertisement("drainTime: 2s"))
	for i, s := range servers {
		f.Spine.WaitVia(lab.VIP, "leaf1", "leaf2")
		leaf, spine := s.Rack.Leaf.Watch(lab.VIP), f.Spine.Watch(lab.VIP)
		if out, code := s.CLI("drain", "--force", "--state-dir", s.StateDir()); code != 0 {
			t.Fatal(out)
		}
		f.Until("both have moved", func() bool { return len(leaf()) > 1 && len(spine()) > 1 })
		up, away := leaf()[1], spine()[1]
		if !slices.Equal(away.Via, []string{servers[1-i].Rack.Leaf.Name}) || up.At.Before(away.At) {
			t.Errorf("draining %s: the leaf went %v, the spine %v", s.Name, leaf(), spine())
		}
		s.CLI("undrain", "--state-dir", s.StateDir())
	}
}
