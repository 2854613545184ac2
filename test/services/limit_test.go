package services

import (
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func TestWhatAPrefixLimitLeavesOutIsNotShownAsAnnounced(t *testing.T) {
	t.Parallel()
	const noRoom = "False PrefixLimit"
	c := newCrowd(t, lab.BIRD, lab.PatientBFD, "maxPrefixes: 2")
	add := func(name string, options ...option) string {
		_, addr := c.expose(name, options...)
		c.setPods(name, c.n1.pod(ready))
		return addr
	}
	c.leaf.WaitVia(add("first"), "n1")
	second := add("second")
	add("third")
	c.waitAnnounced("second", noRoom)
	c.waitAnnounced("third", noRoom)
	c.waitAnnounced("first", "announced from 1 node")
	c.waitWhy(second, "0/1 nodes announcing", "PrefixLimit", "BGPPeer leaf1")

	t.Log("a Service takes the room that another leaves")
	c.setPods("first")
	c.leaf.WaitVia(second, "n1")
	c.waitAnnounced("second", "announced from 1 node")
	c.waitAnnounced("first", "False NoEndpoints")
	c.waitAnnounced("third", noRoom)

	t.Log("the Services of a pool share the lot of its aggregate")
	c.Apply(advertise("services", aggregated))
	c.leaf.WaitVia(poolCIDR, "n1")
	c.waitAnnounced("third", "announced from 1 node")
	c.Apply(c.fabric.Peers(lab.PatientBFD, "maxPrefixes: 1") +
		advertise("more", "addresses: [10.200.0.2]", "alwaysHealthy: true") + advertise("pods", "podCIDRs: true"))
	c.leaf.WaitVia(poolCIDR)
	c.waitAnnounced("third", noRoom)
	c.n1.waitEntry("more", v1alpha1.VIPWithdrawn, reason.PrefixLimit)
	c.n1.waitEntry("pods", v1alpha1.VIPWithdrawn, reason.PrefixLimit)
	c.n1.waitEntry("api", v1alpha1.VIPAnnounced, "")
}
