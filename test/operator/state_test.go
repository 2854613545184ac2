package operator

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// The day-0 agent may be years older than the one whose state it finds. The test
// makes that state by editing what today's agent wrote.
func TestOldAgentFindsNewerState(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, lab.Options{NoGracefulRestart: true})
	n := s.nodes[0]
	const thirdVIP = "10.200.0.3"
	files := s.fabric.Peers() + advertise("api", lab.VIP)
	s.Apply(advertise("plain", secondVIP) + advertise("future", thirdVIP, "standby: 3"))
	n.start(files)
	path := filepath.Join(n.StateDir(), "objects.json")
	var written string
	s.fabric.Wait(func() error {
		data, _ := os.ReadFile(path)
		written = string(data)
		return contains(written, secondVIP, thirdVIP)
	})
	s.waitAll(lab.VIP)
	restartWith := func(old, newer string) {
		t.Helper()
		s.powerCut(n)
		lab.Must(t, contains(written, old))
		lab.Must(t, os.WriteFile(path, []byte(strings.Replace(written, old, newer, 1)), 0o600))
		n.agent = n.StartAgent(files)
		s.waitAll(lab.VIP)
	}

	t.Log("it honours the objects that it can read")
	for _, newer := range []string{`"standby":30`, `"standby":{"tier":3}`} {
		restartWith(`"standby":3`, newer)
		s.waitAll(secondVIP)
		lab.Must(t, lab.Expect(s.leaf.Via(thirdVIP) == nil, "an object with %s is announced", newer))
	}

	t.Log("it runs from its files if it can read none, and leaves the state for a newer agent")
	restartWith(`"format":1`, `"format":2`)
	n.agent.WaitProblem(reason.StateError)
	status := n.agent.WaitStatus(nil)
	lab.Must(t, lab.Expect(len(status.VIPs) == 1, "it has %+v", status.VIPs))
	n.agent.Stop()
	left, err := os.ReadFile(path)
	lab.Must(t, err)
	lab.Must(t, contains(string(left), `"format":2`, secondVIP))
}
