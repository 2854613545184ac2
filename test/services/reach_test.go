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
	s := newSite(t, lab.FRR, 1, lab.PatientBFD)
	n1 := s.nodes[0]
	s.leaf.Refuse(forgotten, lab.VIP)
	s.Apply(lab.Manifest("AddressPool", "new", "cidrs: ["+forgotten+"]") + advertise("static", "addresses: ["+lab.VIP+"]", "alwaysHealthy: true"))
	for name, pool := range map[string]string{"old": "default", "first": "new", "second": "new"} {
		s.expose(name, annotate(v1alpha1.PoolAnnotation, pool))
		s.setPods(name, n1.pod(ready))
	}
	n1.startProxy()
	n1.startAgent()
	waitReady := func(want string) {
		t.Helper()
		s.waitOutput(want, "get", "vip", "static", "-o", `jsonpath={range .status.conditions[?(@.type=="Ready")]}{.status} {.reason}{end}`)
	}
	waitReady("False NotRouted")
	s.waitAnnounced("first", "False NotRouted")
	s.waitAnnounced("second", "False NotRouted")
	s.waitAnnounced("old", "True Announced")

	s.leaf.Refuse()
	waitReady("True Announced")
	s.waitAnnounced("second", "True Announced")
}
