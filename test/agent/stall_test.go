package agent_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/test/lab"
)

// Each agent has a PID namespace of its own, below a first process that stands for a pod's.
func TestFrozenSpeakerIsReplaced(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{Router: lab.BIRD}, 1)
	inPod := []string{"unshare", "--pid", "--fork", "sh", "-c", `"$@"; exit`, "-"}
	waiting := r.n1.StartPlainAgent(r.config("drainTime: 0s"), inPod...)
	r.waitVia("n1")
	speaker := r.n1.StartPlainAgent(r.config("drainTime: 0s"), inPod...)
	r.Until("the first agent waits", func() bool { return strings.Contains(waiting.Log(), "handed over") })
	speaker.WaitStatus(nil)
	r.leaf.WaitBFD("n1")

	speaker.Signal(syscall.SIGSTOP)
	r.waitVia()
	r.waitVia("n1")
	r.waitAnswers("n1")
	r.n1.Backend.Kill()
	r.waitVia()
}

// A pipe in place of a state file blocks its reader, as a disk that hangs does.
func TestStuckAgentExits(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{Router: lab.BIRD}, 1)
	pipe := filepath.Join(r.n1.StateDir(), statedir.PeersFile)
	lab.Must(t, os.MkdirAll(r.n1.StateDir(), 0o700))
	lab.Must(t, syscall.Mkfifo(pipe, 0o600))
	stuck := r.n1.StartAgent(r.config())
	r.Until("the agent reads the pipe", func() bool {
		writer, err := os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err == nil {
			t.Cleanup(func() { writer.Close() })
		}
		return err == nil
	})
	lab.Must(t, os.Remove(pipe))
	r.n1.StartAgent(r.config())
	if code := stuck.Wait(); code != 1 || !strings.Contains(stuck.Log(), "main loop") {
		t.Errorf("the exit code is %d", code)
	}
	r.waitAnswers("n1")
}

// Both of BGP's own times are longer than the test waits, so only BFD can remove the route.
func TestPowerCutJustAfterACrashedAgentHasReturned(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 1)
	config := r.Peers(lab.PatientBFD, "holdTime: 3m", "gracefulRestartTime: 2m") + lab.Advertisement()
	r.announce(config)
	r.leaf.WaitBFD("n1")
	r.n1.Agent.Kill()
	r.Until("the switch has lost BGP and BFD", func() bool { return r.leaf.Established() == nil && r.leaf.BFDUp() == nil })

	r.n1.StartAgent(config)
	r.Until("the session is back", func() bool { return slices.Contains(r.leaf.Established(), "n1") })
	r.n1.CutOff()
	r.waitVia()
}
