package agent_test

import (
	"fmt"
	"slices"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

// A switch that is left without BFD would take the whole hold time to notice a dead node.
func TestBFDReturnsAfterEachReset(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f := lab.NewFabric(t, lab.Options{Router: router, NoGracefulRestart: true})
		leaf, s := f.Spine, f.AddServers(1)[0]
		config := func(hold int) string {
			return f.Peers(lab.PatientBFD, fmt.Sprintf("holdTime: %ds", hold)) + lab.Advertisement()
		}
		s.StartAgent(config(20))
		for i := range 4 {
			leaf.WaitVia(lab.VIP, s.Name)
			leaf.WaitBFD(s.Name)
			old := leaf.Connections()
			if i%2 == 0 {
				s.Configure(config(21 + i))
			} else {
				s.StartAgent(config(20 + i))
			}
			f.Until("the session is new", func() bool { now := leaf.Connections(); return len(now) == 1 && !slices.Equal(now, old) })
		}
		leaf.WaitVia(lab.VIP, s.Name)
		leaf.WaitBFD(s.Name)
	})
}
