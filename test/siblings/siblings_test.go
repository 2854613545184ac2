// Package siblings_test judges, from the clients' side, how the nodes that serve one VIP keep each
// other's connections open.
package siblings_test

import (
	"slices"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

var bothVIPs = []string{lab.VIP + ":80", "[" + lab.VIP6 + "]:80"}

// site is a fabric with servers that are siblings.
type site struct {
	*lab.Fabric
	t          *testing.T
	servers    []*lab.Server
	n1, n2, n3 *lab.Server
	config     string
}

// newSite adds a server to each of the racks, and starts no agent. BFD is patient, for a loaded machine.
func newSite(t *testing.T, options lab.Options, racks ...int) *site {
	t.Helper()
	s := &site{Fabric: lab.NewFabric(t, options), t: t}
	s.servers = s.AddServers(racks...)
	s.n1, s.n2, s.n3 = s.servers[0], s.servers[1], s.servers[min(2, len(racks)-1)]
	s.config = s.Peers(lab.PatientBFD) + lab.Advertisement("drainTime: 1s") + lab.SiblingKey()
	return s
}

// join starts the servers' agents one after another, so that each finds the others through the VIP.
func (s *site) join(servers ...*lab.Server) {
	s.t.Helper()
	for _, server := range servers {
		server.Agent = server.StartAgent(s.config)
		s.waitRoutes()
	}
	running := s.running()
	for _, server := range running {
		server.Agent.WaitSiblings(len(running) - 1)
	}
}

func (s *site) running() []*lab.Server {
	return slices.DeleteFunc(slices.Clone(s.servers), func(x *lab.Server) bool { return x.Agent == nil || !x.Agent.Running() })
}

// waitRoutes waits until every switch routes both VIPs to the running servers, but for those that are away.
func (s *site) waitRoutes(away ...*lab.Server) {
	s.t.Helper()
	below := map[*lab.Switch][]string{}
	for _, server := range s.running() {
		if slices.Contains(away, server) {
			continue
		}
		for _, leaf := range server.Rack.Leaves {
			below[leaf] = append(below[leaf], server.Name)
			if leaf != s.Spine && len(below[leaf]) == 1 {
				below[s.Spine] = append(below[s.Spine], leaf.Name)
			}
		}
	}
	for at, names := range below {
		at.WaitVia(lab.VIP, names...)
		at.WaitVia(lab.VIP6, names...)
	}
}

func (s *site) cli(server *lab.Server, args ...string) string {
	s.t.Helper()
	out, code := server.CLI(append(args, "--state-dir", server.StateDir())...)
	lab.Must(s.t, lab.Expect(code == 0, "anyvip %v: %s", args, out))
	return out
}

// loads opens new connections to both VIPs from each client, and returns a check that none has failed.
func (s *site) loads(clients ...*lab.Node) func(during string) {
	var all []*lab.Load
	for _, client := range clients {
		all = append(all, client.StartLoad(lab.URL, lab.LoadOptions{PerSecond: 25}), client.StartLoad(lab.URL6, lab.LoadOptions{PerSecond: 25}))
	}
	return func(during string) {
		s.t.Helper()
		for _, load := range all {
			if err := load.Finish().Err(); err != nil {
				s.t.Fatalf("%s: %v", during, err)
			}
		}
	}
}

// waitAnswers waits until exactly the named servers answer a client on both VIPs.
func waitAnswers(client *lab.Node, names ...string) {
	client.WaitAnswers(lab.URL, names...)
	client.WaitAnswers(lab.URL6, names...)
}
