package siblings_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// waitSettled waits until each agent's sessions have lasted long enough for their settings to count as working.
func (s *site) waitSettled() {
	s.t.Helper()
	for _, server := range s.servers {
		s.Until(server.Name+" has working peers", func() bool {
			stored, _ := os.ReadFile(filepath.Join(server.StateDir(), statedir.PeersFile))
			return strings.Count(string(stored), `"object"`) == len(server.Rack.Leaves)
		})
	}
}

func TestEditsToPeersGoThroughTheSiblingsInTurn(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1, 1)
	s.join(s.servers...)
	s.waitSettled()
	changes := s.Spine.Watch(lab.VIP)
	wantPaths := func(least int, during string) {
		t.Helper()
		if got := changes(); slices.ContainsFunc(got, func(c lab.Change) bool { return len(c.Via) < least }) {
			t.Fatalf("%s left fewer than %d paths: %v", during, least, got)
		}
	}
	edit := func(lines ...string) {
		lab.Reconfigure(s.servers, s.Peers(append(lines, lab.PatientBFD)...)+lab.Advertisement("drainTime: 1s")+lab.SiblingKey())
	}
	uploads := s.Client.StartUploads(10, bothVIPs...)

	edit("holdTime: 30s")
	for _, server := range s.servers {
		s.Until(server.Name+" has the edit", func() bool {
			stored, _ := os.ReadFile(filepath.Join(server.StateDir(), statedir.PeersFile))
			return strings.Contains(string(stored), `"holdTime":"30s"`)
		})
	}
	s.waitRoutes()
	wantPaths(2, "a right edit")
	uploads.WantNoneBroken("a right edit")

	edit("holdTime: 30s", "port: 1179")
	s.n1.Agent.WaitProblem(reason.RolledBack)
	s.n2.Agent.WaitProblem(reason.EditHeld)
	s.n3.Agent.WaitProblem(reason.EditHeld)
	s.waitRoutes()
	wantPaths(2, "a wrong edit")
	uploads.WantNoneBroken("a wrong edit")

	t.Log("a peer that is taken from all nodes stays on the last")
	edit("holdTime: 30s")
	for _, server := range s.servers {
		server.Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool { return len(status.Problems) == 0 })
		server.Agent.WaitSiblings(2)
	}
	edit("holdTime: 30s", "nodeSelector: {matchLabels: {rack: none}}")
	s.n3.Agent.WaitProblem(reason.EditHeld)
	s.Spine.WaitVia(lab.VIP, "n3")
	defer s.Spine.Hold(lab.VIP)()
	if !testing.Short() {
		s.n3.Backend.WaitProbes(60)
	}
	wantPaths(1, "a narrower selector")
}
