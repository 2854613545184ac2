package powervs_test

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/ibmcloud"
	"anyvip.dev/anyvip/test/lab"
)

func TestRouteMovesWhenItsOwnerLeaves(t *testing.T) {
	t.Parallel()
	s := newSite(t, &ibmcloud.Workspace{}, 3)
	s.start(s.servers...)
	first := s.settle()
	uploads, noneFailed := s.Client.StartUploads(12, lab.VIP+":80"), s.load()
	s.cli(first, "drain")
	second := s.waitOwner(s.without(first)...)
	s.waitAnswers(s.without(first)...)
	noneFailed("a drain")
	uploads.WantNoneBroken("a drain")

	stayed := s.holdRoute()
	s.cli(first, "undrain")
	s.settle()
	stayed("the first owner's return")

	second.CutOff()
	s.waitOwner(s.without(second)...)
	s.waitAnswers(s.without(second)...)
	for node, errs := range uploads.Broken() {
		if node != second.Name {
			t.Errorf("the death of %s broke a connection to %s: %v", second.Name, node, errs[0])
		}
	}
	second.Reconnect()
	third := s.settle()

	noneFailed = s.load()
	third.Agent.Stop()
	s.waitOwner(s.without(third)...)
	noneFailed("the owner's shutdown")

	t.Log("The route goes with the address.")
	lab.Reconfigure(s.servers, lab.SiblingKey(s.servers...))
	s.Until("the route is deleted", func() bool { return len(s.cloud.Routes()) == 0 })
}

func TestRouteStaysWhileItsOwnerDoes(t *testing.T) {
	t.Parallel()
	s := newSite(t, &ibmcloud.Workspace{}, 3)
	s.start(s.servers...)
	owner := s.settle()
	stayed := s.holdRoute()

	// A request that a backend has when it dies is lost with it, so the load starts at the next moment.
	owner.Backend.Kill()
	noneFailed := s.load()
	owner.Agent.WaitVIP(lab.VIP, v1alpha1.VIPWithdrawn, reason.BackendRefused)
	s.without(owner)[0].Backend.WaitProbes(8)
	s.waitAnswers(s.without(owner)...)
	owner.Backend.Restore()
	s.settle()
	noneFailed("a killed backend")
	stayed("a killed backend")

	noneFailed = s.load()
	owner.Backend.Unready(http.StatusServiceUnavailable)
	owner.Backend.WaitProbes(12)
	s.waitAnswers(s.without(owner)...)
	owner.Backend.Restore()
	s.settle()
	noneFailed("a sick backend")
	stayed("a sick backend")

	noneFailed = s.load()
	old := owner.Agent
	s.start(owner)
	s.Until("the new agent speaks", func() bool { return strings.Contains(owner.Agent.Log(), "speaking for this node") })
	old.Kill()
	owner.Backend.WaitProbes(12)
	s.settle()
	noneFailed("a hand-over to a new agent")
	stayed("a hand-over to a new agent")

	noneFailed = s.load()
	owner.Agent.Kill()
	s.start(owner)
	owner.Backend.WaitProbes(12)
	s.settle()
	noneFailed("an agent's crash")
	stayed("an agent's crash")
}

func TestNodeThatCannotReachIBMGivesWay(t *testing.T) {
	t.Parallel()
	s := newSite(t, &ibmcloud.Workspace{}, 2)
	cut, other := s.servers[0], s.servers[1]
	cut.Nft("table inet cloud { chain out { type filter hook output priority 0; tcp dport 443 reject with tcp reset; }; }")
	s.start(cut)
	s.waitReason(cut, reason.CloudUnreachable)
	s.start(other)
	s.waitOwner(other)
	s.settle()
}

// The config is init's, with no siblings listed: the masters must find the bootstrap machine by themselves.
func TestBootstrapHandsTheRouteToAMaster(t *testing.T) {
	t.Parallel()
	s := newSite(t, &ibmcloud.Workspace{}, 3)
	bootstrap, masters := s.servers[0], s.servers[1:]
	config, err := clitest.Run("", "init", "--install-config", s.Client.WriteFile("install-config.yaml", "platform: {none: {}}"),
		"--api-vip", lab.VIP, "--ingress-vip=10.200.0.2", "--powervs-private-endpoints",
		"--powervs-workspace", ibmcloud.CRN, "--powervs-api-key-file", s.Client.WriteFile("key", ibmcloud.APIKey))
	lab.Must(t, err)
	const apiURL = "https://" + lab.VIP + ":6443/"
	tls := lab.BackendOptions{TLS: true}

	t.Log("The machine-config server is reached before there is an API.")
	s.cloud.StartAgent(bootstrap.Host, config, "--bootstrap")
	s.waitAnswers(bootstrap)
	api := bootstrap.ServeWith(6443, tls)
	stayed := s.holdRoute()
	for _, m := range masters {
		m.ServeWith(6443, tls)
		m.Agent = s.cloud.StartAgent(m.Host, config, "--node-labels", v1alpha1.ControlPlaneLabel+"=")
	}
	for _, m := range masters {
		m.Agent.WaitSiblings(2)
	}
	s.Client.WaitAnswers(apiURL, bootstrap.Name)
	stayed("the masters' start")

	api.Kill()
	s.Client.WaitAnswers(apiURL, "n2", "n3")
	t.Log("The route leaves before the machine is deleted.")
	s.waitOwner(masters...)
	bootstrap.CutOff()
	s.Client.WaitAnswers(apiURL, "n2", "n3")
	for _, call := range s.cloud.Calls() {
		if !strings.HasPrefix(call.Host, "private.") {
			t.Fatalf("a call went to %s", call.Host)
		}
	}
}

// The emulator has no netfilter sockets, so these siblings cannot pass packets. The owner then serves
// alone, and must give up the route when its backend dies.
func TestPPC64LEBuild(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles the agent for another architecture")
	}
	agent := filepath.Join(t.TempDir(), "anyvip-agent")
	command := []string{lab.Tool(t, "qemu-ppc64le-static"), agent}
	build := exec.Command("go", "build", "-o", agent, "./cmd/anyvip-agent")
	build.Dir, build.Env = lab.Root(t), append(os.Environ(), "GOARCH=ppc64le", "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	lab.Must(t, lab.Expect(err == nil, "%v: %s", err, out))

	s := newSite(t, &ibmcloud.Workspace{}, 3)
	for _, server := range s.servers {
		server.Agent = s.cloud.StartAgentWith(command, server.Host, s.config)
	}
	for _, server := range s.servers {
		s.waitReason(server, reason.SiblingTunnelFiltered)
	}
	first := s.waitOwner(s.servers...)
	s.waitAnswers(first)

	first.Backend.Kill()
	second := s.waitOwner(s.without(first)...)
	s.waitAnswers(second)

	first.Backend.Restore()
	second.CutOff()
	third := s.waitOwner(s.without(second)...)
	s.waitAnswers(third)

	s.cli(third, "drain")
	last := slices.DeleteFunc(s.without(second), func(server *lab.Server) bool { return server == third })
	s.waitAnswers(s.waitOwner(last...))
}
