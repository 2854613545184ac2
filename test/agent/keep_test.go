package agent_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func TestLastGoodFilesAndPasswordOutlastARestart(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{Router: lab.BIRD, Password: "s3cret"}, 1)
	secret := r.n1.WriteFile("config/secret.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: bgp}, stringData: {password: s3cret}}")
	config := r.Peers(lab.PatientBFD, "passwordSecretRef: {name: bgp, key: password}") + lab.Advertisement("drainTime: 0s")
	r.announce(config)
	sessionsHeld := r.leaf.HoldSessions()
	lab.Must(t, os.Remove(secret))
	r.n1.Agent.WaitProblem(reason.SecretDeleted)
	r.n1.Backend.WaitProbes(3)
	sessionsHeld()

	r.n1.Agent.Stop()
	r.waitVia()
	r.announce(strings.Replace(config, "drainTime", "drainTim", 1))
	r.n1.Agent.WaitProblem(reason.InvalidConfig)
	r.n1.WriteFile("config/more.yaml", static("other", otherVIP))
	r.leaf.WaitVia(otherVIP, "n1")
}

func TestNodeInstalledIntoAnotherClusterForgetsTheOldOne(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{Router: lab.BIRD}, 1)
	r.announce(r.config("drainTime: 0s") + lab.SiblingKey())
	drainAndStop := func() {
		t.Helper()
		out, code := r.n1.CLI("drain", "--force", "--state-dir", r.n1.StateDir())
		lab.Must(t, lab.Expect(code == 0, "%s", out))
		r.n1.Agent.Stop()
	}
	drainAndStop()

	t.Log("an edit is no new cluster")
	r.n1.Agent = r.n1.StartAgent(r.config("drainTime: 1s") + lab.SiblingKey())
	r.n1.Agent.WaitVIP(lab.VIP, v1alpha1.VIPWithdrawn, reason.NodeDrained)
	r.n1.Agent.Stop()

	t.Log("the same VIP with a new key")
	newKey := strings.Replace(lab.SiblingKey(), "the key", "a new key", 1)
	r.announce(r.config("drainTime: 0s") + newKey)
	drainAndStop()

	t.Log("another VIP")
	r.n1.Agent = r.n1.StartAgent(r.Peers(lab.PatientBFD) + static("api", otherVIP) + newKey)
	r.leaf.WaitVia(otherVIP, "n1")
}

func TestRestartDuringASharedFaultKeepsTheLastResort(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{Router: lab.BIRD}, 1)
	r.announce(r.config("drainTime: 0s"))
	r.n1.Backend.Unready(500)
	r.n1.Agent.WaitVIP(lab.VIP, v1alpha1.VIPLastResort, reason.BackendNotReady)
	r.n1.Agent.Stop()
	r.waitVia()
	r.announce(r.config("drainTime: 0s"))
	r.waitAnswers("n1")
}

// The limit belongs to a user namespace of the test's own.
func TestFilesAreFollowedWithNoInotifyLeft(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"max_inotify_instances", "max_inotify_watches"} {
		h := lab.New(t).Host("n1")
		script := fmt.Sprintf(`echo 0 >/proc/sys/user/%s && exec "$@"`, limit)
		agent := h.StartPlainAgent(static("first", lab.VIP), "unshare", "--map-root-user", "sh", "-c", script, "-")
		for _, name := range []string{"first", "second", "third"} {
			h.Configure(static(name, lab.VIP))
			agent.WaitStatus(func(s v1alpha1.NodeStatus) bool { return len(s.VIPs) == 1 && s.VIPs[0].Advertisement == name })
		}
	}
}

func TestUnreadLogDelaysNoWithdrawal(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{Router: lab.BIRD}, 1)
	path := filepath.Join(r.n1.Dir, "log")
	lab.Must(t, syscall.Mkfifo(path, 0o600))
	pipe, err := syscall.Open(path, syscall.O_RDWR|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	lab.Must(t, err)
	defer syscall.Close(pipe)
	for !errors.Is(err, syscall.EAGAIN) {
		_, err = syscall.Write(pipe, make([]byte, 4096))
	}
	agent := r.n1.StartPlainAgent(r.config("drainTime: 0s"), "sh", "-c", `exec "$@" 2>"$0"`, path)
	r.waitVia("n1")
	r.n1.Backend.Kill()
	r.waitVia()
	if code := agent.Stop(); code != 0 {
		t.Errorf("the exit code is %d", code)
	}
}

// kube-proxy's IPVS mode has this many addresses, and a host that routes has this many routes.
func TestBusyHostKeepsItsVIPs(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{Router: lab.BIRD}, 1)
	routes := 100_000
	if testing.Short() {
		routes = 10_000
	}
	var script strings.Builder
	script.WriteString("link add ipvs type bridge\n")
	for i := range 3000 {
		fmt.Fprintf(&script, "address add 10.96.%d.%d/32 dev ipvs\n", i/250, i%250)
	}
	for i := range routes {
		fmt.Fprintf(&script, "route add 11.%d.%d.%d/32 via %s\n", i>>16, i>>8&255, i&255, r.leaf.Addr)
	}
	r.n1.IP("%s", script.String())
	churn := r.n1.WriteFile("churn", strings.Repeat("address add 10.97.0.1/32 dev ipvs\naddress del 10.97.0.1/32 dev ipvs\n", 500))
	r.n1.Start("timeout", "300", "sh", "-c", `while ip -batch "$0"; do :; done`, churn)

	r.announce(r.config("drainTime: 0s"))
	defer r.leaf.Hold(lab.VIP)()
	r.n1.WriteFile("config/more.yaml", static("other", otherVIP))
	r.leaf.WaitVia(otherVIP, "n1")
	r.n1.Backend.WaitProbes(16)
	if log := r.n1.Agent.Log(); strings.Contains(log, string(reason.HostNetworkError)) {
		t.Errorf("a read failed: %s", log)
	}
}

func TestRoutesPastTheSwitchsLimitDoNotCostTheAPIVIP(t *testing.T) {
	t.Parallel()
	const limit = 20
	r := newRack(t, lab.Options{}, 1)
	setLimit := func(n int) {
		r.leaf.Ask(fmt.Sprint("configure\nrouter bgp\naddress-family ipv4 unicast\nneighbor ANYVIP maximum-prefix ", n))
	}
	setLimit(limit)
	var addresses []string
	for i := range 40 {
		addresses = append(addresses, fmt.Sprint("10.200.1.", i+1))
	}
	routed := func(want int) {
		t.Helper()
		r.Wait(func() error {
			got := 0
			for prefix := range r.leaf.Routes() {
				if strings.HasPrefix(prefix.String(), "10.200.") {
					got++
				}
			}
			return lab.Expect(got == want, "the switch has %d routes, want %d", got, want)
		})
		r.waitVia("n1")
	}
	config := func(peer ...string) string {
		return r.Peers(append(peer, lab.PatientBFD)...) + lab.Advertisement("drainTime: 0s") +
			static("a", strings.Join(addresses[:20], ","), "drainTime: 0s") + static("b", strings.Join(addresses[20:], ","), "drainTime: 0s")
	}
	r.announce(r.config())
	r.n1.Configure(config())
	r.waitVia()
	r.leaf.Ask("clear bgp *") // FRR stays shut until it is told otherwise, or its restart time has passed.
	routed(limit)
	r.n1.Agent.WaitSession("leaf1", v1alpha1.SessionEstablished, reason.PrefixLimit)

	t.Log("the next agent knows the limit")
	r.n1.Agent.Stop()
	r.announce(config())
	routed(limit)

	t.Log("a stated limit replaces it, with no reset")
	defer r.leaf.HoldSessions()()
	setLimit(30)
	r.n1.Configure(config("maxPrefixes: 30"))
	routed(30)
	r.n1.Configure(config("maxPrefixes: 1"))
	routed(1)
}
