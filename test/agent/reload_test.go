package agent_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func TestReloadDisturbsOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 1)
	r.announce(r.config())
	defer r.leaf.Hold(lab.VIP)()
	defer r.leaf.HoldSessions()()
	load := r.Client.StartLoad(lab.URL, lab.LoadOptions{})

	// As an editor on Windows would save it.
	more := r.n1.WriteFile("config/more.yaml", "\ufeff# more\r\n"+strings.ReplaceAll(static("other", otherVIP, quickDrain), "\n", "\r\n"))
	r.Client.WaitAnswers("http://"+otherVIP, "n1")

	r.n1.Configure(r.config(`communities: ["65000:7"]`))
	r.Until("the community arrives", func() bool { return slices.Contains(r.leaf.Paths(lab.VIP)[0].Communities, "65000:7") })

	// A changed check starts with no verdict, which must not count as a failure.
	r.n1.Configure(strings.Replace(r.config(), "timeout: 2s", "timeout: 3s", 1))
	r.Until("the community goes", func() bool { return len(r.leaf.Paths(lab.VIP)[0].Communities) == 0 })

	if err := os.Remove(more); err != nil {
		t.Fatal(err)
	}
	r.leaf.WaitVia(otherVIP)
	r.Until("the address goes", func() bool { return !r.n1.HasAddress(otherVIP) })
	served(t, load)
}

func TestBadReloadChangesNothing(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 1)
	good := r.config("drainTime: 0s")
	r.announce(good)
	defer r.leaf.Hold(lab.VIP)()
	defer r.leaf.HoldSessions()()

	for _, bad := range []struct{ file, named string }{
		{r.config("standbye: 1"), "standbye"},
		{strings.Replace(good, lab.VIP, "10.200.0.256", 1), "10.200.0.256"},
		{good + "\t- {", "anyvip.yaml"},
		{"", "no resources"},
	} {
		r.n1.Configure(bad.file)
		if p := r.n1.Agent.WaitProblem(reason.InvalidConfig); !strings.Contains(p.Message, bad.named) {
			t.Errorf("%q is not named: %+v", bad.named, p)
		}
		r.n1.Backend.WaitProbes(2)
		r.n1.Configure(good)
		r.n1.Agent.WaitStatus(func(s v1alpha1.NodeStatus) bool { return len(s.Problems) == 0 })
	}
	r.waitAnswers("n1")
}

// The kubelet updates a mounted ConfigMap by swapping a link that the files point through.
func TestReloadFollowsAConfigMap(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 1)
	dir := filepath.Join(r.n1.Dir, "mount")
	publish := func(version, content string) {
		r.n1.WriteFile("mount/.."+version+"/anyvip.yaml", content)
		r.n1.Run("ln", "-sfn", ".."+version, filepath.Join(dir, "..data"))
	}
	publish("1", r.config())
	r.n1.Run("ln", "-s", "..data/anyvip.yaml", dir)
	r.announce("", "--config", dir)
	publish("2", r.config()+static("other", otherVIP))
	r.leaf.WaitVia(otherVIP, "n1")
}

func TestBadConfigStopsTheStart(t *testing.T) {
	t.Parallel()
	agent := lab.New(t).Host("n1").StartAgent(lab.Advertisement("standbye: 1"))
	if code, log := agent.Wait(), agent.Log(); code == 0 || !strings.Contains(log, "anyvip.yaml:8") || !strings.Contains(log, "standbye") {
		t.Errorf("exit code %d after: %s", code, log)
	}
}
