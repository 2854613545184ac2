package operator

import (
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func TestRoutesSurviveAnAPIOutage(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	route, sessionsHeld := s.leaf.Watch(lab.VIP), s.leaf.HoldSessions()
	load := s.fabric.Client.StartLoad(vipURL, lab.LoadOptions{PerSecond: 20})

	// A refusal is noticed at once. Silence takes most of a minute, so only the long form has it.
	refused, silent := s.nodes[0], s.nodes[1]
	refused.api.Close()
	if testing.Short() {
		silent.api.Close()
	} else {
		silent.Nft(fmt.Sprintf("table inet api { chain in { type filter hook input priority 0; tcp dport %d drop; tcp sport %[1]d drop; }; }", apiPort))
		time.Sleep(10 * time.Minute)
	}
	s.Apply(advertise("late", secondVIP))
	for _, n := range s.nodes {
		n.agent.WaitProblem(reason.APIUnreachable)
		n.Page("/healthz")
	}
	lab.Must(t, load.Stop().Err())
	lab.Must(t, lab.Expect(len(route()) == 1, "the route changed: %v", route()))

	t.Log("health still decides")
	refused.backend.Kill()
	s.leaf.WaitVia(lab.VIP, silent.Name)

	t.Log("both directions catch up")
	refused.api.Open()
	if testing.Short() {
		silent.api.Open()
	} else {
		silent.Nft("delete table inet api")
	}
	s.leaf.WaitVia(secondVIP, silent.Name)
	s.waitStatus(vip, "late", "1/2 nodes announcing", "Degraded=True/BackendRefused")
	for _, n := range s.nodes {
		n.agent.WaitStatus(func(s v1alpha1.NodeStatus) bool { return len(s.Problems) == 0 })
	}
	sessionsHeld()
}

func TestRoutesChangeWhileStatusWritesTimeOut(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	s.waitStatus(vip, "api", "2/2 nodes announcing")
	mute, err := net.Listen("tcp", "127.0.0.1:0")
	lab.Must(t, err)
	defer mute.Close()
	s.Apply(`---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: stall}, webhooks: [{
		name: stall.anyvip.dev, clientConfig: {url: "https://` + mute.Addr().String() + `"}, timeoutSeconds: 5, sideEffects: None, admissionReviewVersions: [v1],
		rules: [{apiGroups: [anyvip.dev], apiVersions: ["*"], operations: ["*"], resources: [bgpnodestates]}]}]}`)
	s.fabric.Until("writes time out", func() bool {
		_, err := s.Admin.Kubectl("", "annotate", "bgpnodestate/n1", "a=b", "--dry-run=server", "--request-timeout=2s")
		return err != nil
	})

	s.nodes[0].backend.Kill()
	s.leaf.WaitVia(lab.VIP, "n2")
	s.Apply(advertise("late", secondVIP))
	s.leaf.WaitVia(secondVIP, "n2")
	s.nodes[0].Page("/healthz")

	s.kubectl("delete", "validatingwebhookconfiguration", "stall")
	s.waitStatus(vip, "late", "1/2 nodes announcing", "Degraded=True/BackendRefused")
}

const password = "correct-horse-battery"

func (s *site) createPassword() {
	s.kubectl("create", "secret", "generic", "bgp", "-n", namespace, "--from-literal=password="+password)
}

const usePassword = "passwordSecretRef: {name: bgp, key: password}"

func TestRebootWithoutTheAPI(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2, lab.Options{Password: password})
	s.createPassword()
	s.Apply(s.fabric.Peers(usePassword, "gracefulRestartTime: 0") + advertise("api", lab.VIP, "nodeSelector: {matchExpressions: [{key: name, operator: Exists}]}"))
	s.startAgents()
	s.waitStatus(vip, "api", "2/2 nodes announcing")
	s.mustAnyvip("drain", "n2")

	for _, n := range s.nodes {
		n.api.Close()
		s.powerCut(n)
		lab.Must(t, filepath.WalkDir(n.StateDir(), func(path string, entry fs.DirEntry, err error) error {
			lab.Must(t, err)
			info, err := entry.Info()
			lab.Must(t, err)
			return lab.Expect(info.Mode().Perm()&0o077 == 0, "%s has mode %v", path, info.Mode())
		}))
	}
	s.startAgents()
	s.nodes[1].agent.WaitStatus(func(s v1alpha1.NodeStatus) bool {
		return len(s.VIPs) == 1 && s.VIPs[0].Reason == reason.NodeDrained && s.Sessions[0].State == v1alpha1.SessionEstablished
	})
	s.fabric.Client.WaitAnswers(vipURL, "n1")

	t.Log("the day-0 agent, which has no API at all, honours the same objects")
	n := s.nodes[0]
	s.powerCut(n)
	n.agent = n.StartAgent(advertise("file", secondVIP))
	s.leaf.WaitVia(lab.VIP, "n1")
	s.leaf.WaitVia(secondVIP, "n1")
}

func TestFixReachesAnAgentWhoseVIPIsDown(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, lab.Options{})
	n := s.nodes[0]
	check := func(port int) string {
		return lab.Manifest(vip, "api", "addresses: ["+lab.VIP+"]", fmt.Sprintf("healthChecks: [{tcp: {port: %d}}]", port))
	}
	n.kubeconfig = s.Agent(n.Name).At(fmt.Sprint(lab.VIP, ":", apiPort)).Kubeconfig()
	n.start(s.fabric.Peers() + check(apiPort))
	s.Apply(check(apiPort))
	s.waitStatus(vip, "api", "Ready=True")

	s.Apply(check(apiPort + 1))
	s.leaf.WaitVia(lab.VIP)
	s.fabric.Until("the address is gone", func() bool { return !n.HasAddress(lab.VIP) })
	s.waitStatus(vip, "api", "Ready=False/BackendRefused")

	t.Log("even a restarted agent, which finds the bad version on its disk")
	n.agent.Kill()
	n.start(s.fabric.Peers() + check(apiPort))
	s.Apply(check(apiPort))
	s.leaf.WaitVia(lab.VIP, n.Name)
	s.waitStatus(vip, "api", "Ready=True")
}

func TestIdleClusterAndDeadManager(t *testing.T) {
	t.Parallel()
	s := startSite(t, 3)
	s.leaf.WaitBFD("n1", "n2", "n3")
	s.waitStatus(vip, "api", "3/3 nodes announcing; Ready=True", "Degraded=False")
	s.waitStatus(peer, "leaf1", "3/3 sessions; Ready=True", "Degraded=False")
	if writes := s.writesWhileIdle(4); len(writes) > 0 {
		t.Errorf("the idle cluster wrote %+v", writes)
	}

	t.Log("changes reach the switch, and the CLI sees them, with no manager")
	route := s.leaf.Watch(lab.VIP)
	s.manager.Stop(syscall.SIGKILL)
	s.Apply(advertise("late", secondVIP))
	s.waitAll(secondVIP)
	s.fabric.Wait(func() error { return contains(s.mustAnyvip("status"), "late 10.200.0.2 API True 3/3 nodes announcing") })
	lab.Must(t, lab.Expect(len(route()) == 1, "the route changed: %v", route()))
}
