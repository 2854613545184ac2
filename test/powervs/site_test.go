// Package powervs_test runs agents in a rack that stands for a PowerVS workspace. IBM's host names
// lead to a stand-in inside the lab, which has no way out.
package powervs_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/ibmcloud"
	"anyvip.dev/anyvip/test/lab"
)

type site struct {
	*lab.Fabric
	t       *testing.T
	cloud   *lab.Cloud
	servers []*lab.Server
	config  string
}

// newSite adds n servers, and starts no agent.
func newSite(t *testing.T, workspace *ibmcloud.Workspace, n int) *site {
	t.Helper()
	s := &site{Fabric: lab.NewFabric(t, lab.Options{Router: lab.BIRD}), t: t}
	s.cloud = s.AddCloud(workspace)
	s.servers = s.AddServers(slices.Repeat([]int{1}, n)...)
	s.config = advertisement(ibmcloud.APIKey) + lab.SiblingKey(s.servers...)
	return s
}

func advertisement(key string) string {
	return lab.Secret("ibm", "key", key) + lab.Manifest("VIPAdvertisement", "api",
		"addresses: ["+lab.VIP+"]", "drainTime: 1s", `healthChecks: [{http: {url: "http://localhost/readyz"}, timeout: 2s}]`,
		fmt.Sprintf("powerVS: {workspaceCRN: %q, apiKeySecretRef: {name: ibm, key: key}}", ibmcloud.CRN))
}

func (s *site) start(servers ...*lab.Server) {
	s.t.Helper()
	for _, server := range servers {
		server.Agent = s.cloud.StartAgent(server.Host, s.config)
	}
}

// settle waits until all servers answer and know each other, and returns the one that has the route.
func (s *site) settle() *lab.Server {
	s.t.Helper()
	s.waitAnswers(s.servers...)
	for _, server := range s.servers {
		server.Agent.WaitSiblings(len(s.servers) - 1)
	}
	s.Until("there is one route", func() bool { return len(s.cloud.Routes()) == 1 })
	return s.waitOwner(s.servers...)
}

// waitOwner waits until the route points at one of the servers.
func (s *site) waitOwner(among ...*lab.Server) *lab.Server {
	s.t.Helper()
	i := -1
	s.Wait(func() error {
		name := s.cloud.NextHop(lab.VIP)
		i = slices.IndexFunc(among, func(server *lab.Server) bool { return server.Name == name })
		return lab.Expect(i >= 0, "the route points at %q", name)
	})
	return among[i]
}

func (s *site) waitAnswers(servers ...*lab.Server) {
	s.t.Helper()
	var names []string
	for _, server := range servers {
		names = append(names, server.Name)
	}
	s.Client.WaitAnswers(lab.URL, names...)
}

func (s *site) without(server *lab.Server) []*lab.Server {
	return slices.DeleteFunc(slices.Clone(s.servers), func(other *lab.Server) bool { return other == server })
}

func (s *site) cli(server *lab.Server, args ...string) {
	s.t.Helper()
	out, code := server.CLI(append(args, "--state-dir", server.StateDir())...)
	lab.Must(s.t, lab.Expect(code == 0, "anyvip %v: %s", args, out))
}

// load opens new connections to the VIP, and returns a check that none has failed.
func (s *site) load() func(during string) {
	load := s.Client.StartLoad(lab.URL, lab.LoadOptions{PerSecond: 25})
	return func(during string) {
		s.t.Helper()
		if err := load.Finish().Err(); err != nil {
			s.t.Fatalf("%s: %v", during, err)
		}
	}
}

// holdRoute returns a check that no agent has tried to change a route meanwhile.
func (s *site) holdRoute() func(during string) {
	before := s.cloud.Writes()
	return func(during string) {
		s.t.Helper()
		if writes := s.cloud.Writes() - before; writes > 0 {
			s.t.Fatalf("%s: there were %d writes, and the route points at %s", during, writes, s.cloud.NextHop(lab.VIP))
		}
	}
}

// waitReason waits until an agent gives a reason, for the VIP or as a problem. No status on the way may hold a secret.
func (s *site) waitReason(server *lab.Server, why v1alpha1.Reason) {
	s.t.Helper()
	server.Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool {
		text, err := json.Marshal(status)
		lab.Must(s.t, err)
		s.wantNoSecret("the status", string(text))
		return strings.Contains(string(text), `"reason":"`+string(why)+`"`)
	})
}

func (s *site) wantNoSecret(where, text string) {
	s.t.Helper()
	for _, secret := range append(s.cloud.Tokens(), ibmcloud.APIKey, wrongKey) {
		if strings.Contains(text, secret[:20]) {
			s.t.Fatalf("%s holds a key or a token:\n%s", where, text)
		}
	}
}

const wrongKey = "revoked_KEY-0123456789abcdefghijklmnopqrstuv"
