package day0

import (
	"fmt"
	"net/http"
	"slices"
	"syscall"
	"testing"
	"time"

	"anyvip.dev/anyvip/test/lab"
)

// handOverLab has a bootstrap machine in one rack and a master in each of two, with no backends yet.
type handOverLab struct {
	*lab.Fabric
	bootstrap *lab.Node
	masters   []*lab.Node
}

// patient gives init's config timers that a loaded machine does not trip, since the backends run in the test's process.
var patient = []string{
	"exclude=etcd-readiness\n", "exclude=etcd-readiness\n      timeout: 10s\n",
	"  defaultGateway: true\n", "  defaultGateway: true\n  " + lab.PatientBFD + "\n",
}

// editConfig replaces each old text in edits by the one after it.
func editConfig(t testing.TB, path string, edits ...string) {
	for edit := range slices.Chunk(edits, 2) {
		replaceIn(t, path, edit[0], edit[1])
	}
}

// newHandOverLab uses the config that init writes, after editConfig.
func newHandOverLab(t testing.TB, router lab.Router, edits ...string) *handOverLab {
	l := &handOverLab{Fabric: lab.NewFabric(t, lab.Options{Racks: 2, Router: router})}
	path := newInstaller(t, anyImage).config
	editConfig(t, path, edits...)
	config := read(t, path)
	l.bootstrap = l.Racks[0].AddNode("bootstrap")
	l.bootstrap.StartAgent(config, "--bootstrap")
	for i, rack := range l.Racks {
		m := rack.AddNode(fmt.Sprint("master", i))
		m.StartAgent(config, "--node-labels=node-role.kubernetes.io/control-plane=")
		l.masters = append(l.masters, m)
	}
	return l
}

// waitStandby waits until each master's leaf has its route, and bootstrap still gets the traffic.
func (l *handOverLab) waitStandby() {
	for i, m := range l.masters {
		l.Until(m.Name+" announces", func() bool {
			return slices.ContainsFunc(l.Racks[i].Leaf.Paths(lab.VIP), func(p lab.Path) bool { return p.From == m.Name })
		})
	}
	l.Client.WaitAnswers(apiURL, "bootstrap")
}

func TestBootstrapHandsTheAPIVIPToTheMasters(t *testing.T) {
	t.Parallel()
	l := newHandOverLab(t, lab.BIRD, patient...)
	tls := lab.BackendOptions{TLS: true}
	api := l.bootstrap.ServeWith(6443, tls)
	neighbour := l.Racks[1].AddNode("neighbour")
	neighbour.WaitAnswers(apiURL, "bootstrap")
	l.Client.WaitAnswers(apiURL, "bootstrap")
	loads := []*lab.Load{l.Client.StartLoad(apiURL, lab.LoadOptions{PerSecond: 20}), neighbour.StartLoad(apiURL, lab.LoadOptions{PerSecond: 20})}
	onlyBootstrap := func(when string) {
		t.Helper()
		for _, load := range loads {
			waitRequests(l.Lab, load, 20)
			if r := load.Report(); r.Err() != nil || r.Answers()["bootstrap"] != len(r) {
				t.Fatalf("%s: answers %v: %v", when, r.Answers(), r.Err())
			}
		}
	}

	for i, m := range l.masters {
		l.Racks[i].Leaf.WaitBFD(m.Name)
	}
	onlyBootstrap("while the masters are not ready")
	for _, m := range l.masters {
		m.ServeWith(6443, tls)
	}
	l.waitStandby()
	onlyBootstrap("once they are ready")

	api.Unready(http.StatusServiceUnavailable)
	l.Client.WaitAnswers(apiURL, "master0", "master1")
	l.bootstrap.WaitAnswers(apiURL, "master0")
	for _, load := range loads {
		if r := load.Stop(); failingFor(r) > maxGap {
			t.Errorf("a gap at the hand-over: %v", r.Err())
		}
	}

	t.Log("The installer restarts bootstrap's API if a step fails.")
	api.Restore()
	l.Client.WaitAnswers(apiURL, "bootstrap")
}

// With no master ready, the machine-config server on bootstrap is still needed, whatever its API does.
func TestBootstrapRidesOutTheLossOfItsAPI(t *testing.T) {
	t.Parallel()
	l := newHandOverLab(t, lab.BIRD, patient...)
	const configServer = "http://" + lab.VIP + ":22623/"
	l.bootstrap.Serve(22623)
	api := l.bootstrap.ServeWith(6443, lab.BackendOptions{TLS: true})
	l.Client.WaitAnswers(configServer, "bootstrap")
	l.Until("bootstrap has seen its API ready", func() bool { return api.Probes() > 4 })

	api.Kill()
	load := l.Client.StartLoad(configServer, lab.LoadOptions{PerSecond: 20, Timeout: time.Second})
	waitRequests(l.Lab, load, 40)
	l.masters[1].WaitAnswers(configServer, "bootstrap")
	t.Logf("the VIP was away for %v", failingFor(load.Stop()))

	l.masters[1].ServeWith(6443, lab.BackendOptions{TLS: true})
	l.Client.WaitAnswers(apiURL, "master1")
	l.bootstrap.WaitAnswers(apiURL, "master1")
}

// BenchmarkBootstrapHandOver measures the longest wait between two answers while bootstrap's kube-apiserver ends.
func BenchmarkBootstrapHandOver(b *testing.B) {
	l := newHandOverLab(b, lab.FRR)
	etcd := l.Client.StartEtcd()
	for _, m := range l.masters {
		m.StartAPIServer(etcd).WaitReady()
	}
	for _, end := range []struct {
		name, delay string
		signal      syscall.Signal
	}{{"SIGTERM, 2s shutdown delay", "2s", syscall.SIGTERM}, {"SIGTERM, no delay", "0s", syscall.SIGTERM}, {"SIGKILL", "0s", syscall.SIGKILL}} {
		api := l.bootstrap.StartAPIServer(etcd, "--shutdown-delay-duration="+end.delay)
		api.WaitReady()
		l.waitStandby()
		load := l.Client.StartLoad(apiURL, lab.LoadOptions{PerSecond: 100})
		waitRequests(l.Lab, load, 200)
		api.Signal(end.signal)
		waitRequests(l.Lab, load, 400)
		report := load.Stop()
		api.Kill()

		var answered []time.Time
		for _, r := range report {
			if r.Err == nil {
				answered = append(answered, r.Start.Add(r.Took))
			}
		}
		slices.SortFunc(answered, time.Time.Compare)
		var gap time.Duration
		for i := 1; i < len(answered); i++ {
			gap = max(gap, answered[i].Sub(answered[i-1]))
		}
		gap = max(gap, failingFor(report))
		fmt.Printf("%-28s longest gap %4d ms, %d of %d requests failed\n", end.name, gap.Milliseconds(), len(report.Failures()), len(report))
		if gap > maxGap {
			b.Errorf("%s: the gap is above %v", end.name, maxGap)
		}
	}
}
