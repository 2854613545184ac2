package agent_test

import (
	"os"
	"path/filepath"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

func noProblems(s v1alpha1.NodeStatus) bool { return len(s.Problems) == 0 }

func TestBadDiskDoesNotStopAnnouncing(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{NoGracefulRestart: true}, 1)
	disk := r.n1.MountStateDir()
	r.announce(r.config())
	restart := func(damage func()) {
		t.Helper()
		r.n1.Agent.Kill()
		r.leaf.WaitVia(lab.VIP)
		damage()
		r.n1.Agent = r.n1.StartAgent(r.config())
		r.leaf.WaitVia(lab.VIP, "n1")
		r.n1.WaitMetric(`anyvip_problem{kind="",name="",reason="StateError"} 1`)
	}

	t.Log("read-only, as after an I/O error")
	restart(disk.MakeReadOnly)
	disk.Mend()
	r.n1.Agent.WaitStatus(noProblems)

	t.Log("full, with a damaged file that is replaced once there is room")
	restart(func() {
		lab.Must(t, os.WriteFile(filepath.Join(r.n1.StateDir(), "peers.json"), []byte(`{"format":1,"da`), 0o600))
		disk.Fill()
	})
	disk.Mend()
	r.n1.Agent.WaitStatus(noProblems)
}
