package services

import (
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

// A pool and a static VIP have been added, and the switch's filter has not been told.
func TestFilteredAddressesAreNotReady(t *testing.T) {
	t.Parallel()
	const forgotten = "10.200.9.0/24"
	s := newSite(t, lab.FRR, 2, lab.PatientBFD)
	n1, n2 := s.nodes[0], s.nodes[1]
	// One node's routes are in reserve, as in a rack that has more nodes than ECMP has paths. That is no fault.
	s.leaf.Enter("router bgp 65001", "address-family ipv4 unicast", "maximum-paths 1")
	s.leaf.Refuse(forgotten, lab.VIP)
	s.Apply(lab.Manifest("AddressPool", "new", "cidrs: ["+forgotten+"]") + advertise("static", "addresses: ["+lab.VIP+"]", "alwaysHealthy: true"))
	for name, pool := range map[string]string{"old": "default", "first": "new", "second": "new"} {
		s.expose(name, annotate(v1alpha1.PoolAnnotation, pool))
		s.setPods(name, n1.pod(ready))
	}
	for _, n := range []*node{n1, n2} {
		n.startProxy()
		n.startAgent()
	}
	waitReady := func(want string) {
		t.Helper()
		s.waitOutput(want, "get", "vip", "static", "-o", `jsonpath={range .status.conditions[?(@.type=="Ready")]}{.status} {.reason}{end}`)
	}
	waitReady("False NotRouted")
	s.waitAnnounced("first", "False NotRouted")
	s.waitAnnounced("second", "False NotRouted")
	s.waitAnnounced("old", "True Announced: announced from 2 nodes")

	s.leaf.Refuse()
	waitReady("True Announced")
	s.waitAnnounced("second", "True Announced: announced from 2 nodes")
}
