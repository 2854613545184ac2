package siblings_test

import (
	"slices"
	"strings"
	"sync"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

func TestDrainsOnTheNodesLeaveOneOfThem(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1, 1)
	s.config = strings.Replace(s.config, "drainTime: 1s", "drainTime: 3s", 1)
	s.join(s.servers...)
	changes := s.Spine.Watch(lab.VIP)
	var drains sync.WaitGroup
	refused := make(chan *lab.Server, len(s.servers))
	for _, server := range s.servers {
		drains.Go(func() {
			out, code := server.CLI("drain", "--state-dir", server.StateDir())
			if code == 0 {
				return
			}
			refused <- server
			if !strings.Contains(out, "no other node that announces "+lab.VIP) {
				t.Errorf("the drain of %s says: %s", server.Name, out)
			}
		})
	}
	drains.Wait()
	var left []string
	for len(refused) > 0 {
		left = append(left, (<-refused).Name)
	}
	if left == nil || slices.ContainsFunc(changes(), func(c lab.Change) bool { return c.Via == nil }) {
		t.Fatalf("the drains of %v were refused, and the route went %v", left, changes())
	}
	s.Spine.WaitVia(lab.VIP, left...)

	for _, server := range s.servers {
		s.cli(server, "drain", "--force")
	}
	s.Spine.WaitVia(lab.VIP)
}
