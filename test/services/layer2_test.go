package services

import (
	"net"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

// The pool is in the nodes' subnet, and there is no BGPPeer.
func TestServicesAtLayer2(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.BIRD, 3)
	n1, n2, n3 := s.nodes[0], s.nodes[1], s.nodes[2]
	peer := &v1alpha1.BGPPeer{}
	peer.Name = s.leaf.Name
	s.delete(peer)
	s.Apply(lab.Manifest("AddressPool", "near", "cidrs: [10.1.0.192/27, '2001:db8:1::200/120']"))
	inPool := annotate(v1alpha1.PoolAnnotation, "near")
	everywhere := s.waitGrant(s.create("everywhere", inPool, local, dualStack), "Allocated")
	_, single := s.expose("single", inPool, local)
	_, cluster := s.expose("cluster", inPool)
	s.expose("far", annotate(v1alpha1.PoolAnnotation, "default"))
	pods := []pod{n1.pod(ready), n2.pod(ready), n3.pod(ready)}
	s.setPods("everywhere", pods...)
	lab.Must(t, s.Client.Create(t.Context(), newSlice("everywhere", false, pods...)))
	s.setPods("single", n2.pod(ready))
	s.setPods("cluster", n3.pod(ready))
	s.setPods("far", pods...)
	for _, n := range s.nodes {
		n.startProxy()
		n.startAgent()
	}
	client := s.fabric.Client
	waitAnswers := func(names ...string) {
		t.Helper()
		for _, addr := range everywhere {
			client.WaitAnswers(url(addr, 80), names...)
		}
	}
	waitAnswers("n1", "n2", "n3")
	client.WaitAnswers(url(single, 80), "n2")
	client.WaitAnswers(url(cluster, 80), "n3")
	s.waitAnnounced("everywhere", "True Announced: announced from 3 nodes")
	s.waitAnnounced("single", "True Announced: announced from 1 node")
	s.waitAnnounced("far", "False NoPeer")

	// UDP is not passed, so the owner must be a node that has an endpoint.
	wantAt := func(n *node) {
		t.Helper()
		s.fabric.Until("the switch sends "+single+" to "+n.Name, func() bool { return strings.Contains(s.leaf.IP("neighbour show to %s", single), n.MAC()) })
	}
	wantAt(n2)
	load := client.StartLoad(url(single, 80), lab.LoadOptions{})
	s.setPods("single", n1.pod(ready), n2.pod(terminating))
	wantAt(n1)
	client.WaitAnswers(url(single, 80), "n1")
	lab.Must(t, load.Finish().Err())

	var sockets []string
	for _, addr := range append(everywhere, cluster) {
		sockets = append(sockets, net.JoinHostPort(addr, "80"))
	}
	uploads := client.StartUploads(8, sockets...)
	for _, n := range []*node{n2, n3} {
		s.anyvip("drain", n.Name, "--timeout=1m")
		waitAnswers(slices.DeleteFunc([]string{"n1", "n2", "n3"}, func(name string) bool { return name == n.Name })...)
		uploads.WantNoneBroken("a drain")
		s.anyvip("undrain", n.Name)
	}
}
