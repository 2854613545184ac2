// Package layer2_test judges, from the clients' side, VIPs that are in the nodes' own subnet.
package layer2_test

import (
	"slices"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

var (
	vips = []string{lab.NearVIP, lab.NearVIP6}
	urls = []string{lab.NearURL, lab.NearURL6}
	// sockets are the VIPs with the backends' port.
	sockets = []string{lab.NearVIP + ":80", "[" + lab.NearVIP6 + "]:80"}
)

// site is three servers on a segment with no BGP.
type site struct {
	*lab.Segment
	t      *testing.T
	config string
}

// newSite starts no agent. Each of spec is a further line of the VIPAdvertisement.
func newSite(t *testing.T, spec ...string) *site {
	t.Helper()
	return &site{Segment: lab.NewSegment(t, 3), t: t, config: lab.NearAdvertisement(spec...) + lab.SiblingKey()}
}

// start starts all agents at once, as after a power cut, and waits until they are siblings.
func (s *site) start() {
	s.t.Helper()
	lab.Announce(s.Servers, s.config)
	s.waitSiblings()
}

func (s *site) waitSiblings() {
	s.t.Helper()
	for _, server := range s.Servers {
		server.Agent.WaitSiblings(len(s.Servers) - 1)
	}
}

func (s *site) without(server *lab.Server) []*lab.Server {
	return slices.DeleteFunc(slices.Clone(s.Servers), func(x *lab.Server) bool { return x == server })
}

// waitAnswers waits until exactly these servers answer both clients on both VIPs.
func (s *site) waitAnswers(servers ...*lab.Server) {
	s.t.Helper()
	var names []string
	for _, server := range servers {
		names = append(names, server.Name)
	}
	for _, url := range urls {
		s.Client.WaitAnswers(url, names...)
		s.Neighbour.WaitAnswers(url, names...)
	}
}

// loads opens new connections to both VIPs from both clients, and returns a check that none has failed.
func (s *site) loads() func(during string) {
	var all []*lab.Load
	for _, url := range urls {
		all = append(all, s.Client.StartLoad(url, lab.LoadOptions{PerSecond: 20}), s.Neighbour.StartLoad(url, lab.LoadOptions{PerSecond: 20}))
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

// wantBrokenOnly stops the test if a connection has broken that was not to the named node.
func (s *site) wantBrokenOnly(uploads *lab.Uploads, node string) {
	s.t.Helper()
	for name, errs := range uploads.Broken() {
		lab.Must(s.t, lab.Expect(name == node, "%d connections to %s broke: %v", len(errs), name, errs[0]))
	}
}

func (s *site) cli(server *lab.Server, args ...string) string {
	s.t.Helper()
	out, code := server.CLI(append(args, "--state-dir", server.StateDir())...)
	lab.Must(s.t, lab.Expect(code == 0, "anyvip %v: %s", args, out))
	return out
}
