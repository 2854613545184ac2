// Package agent_test runs anyvip-agent against real switches, and judges it by their routes and by
// clients' traffic.
package agent_test

import (
	"slices"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

const (
	otherVIP   = "10.200.0.2"
	quickDrain = "drainTime: 1s"
)

// rack is one switch with servers below it and a client behind it.
type rack struct {
	*lab.Fabric
	leaf    *lab.Switch
	servers []*lab.Server
	n1      *lab.Server
}

func newRack(t *testing.T, options lab.Options, servers int) *rack {
	t.Helper()
	f := lab.NewFabric(t, options)
	r := &rack{Fabric: f, leaf: f.Spine, servers: f.AddServers(slices.Repeat([]int{1}, servers)...)}
	r.n1 = r.servers[0]
	return r
}

// config is the usual configuration, with further lines for the advertisement.
func (r *rack) config(spec ...string) string {
	return r.Peers(lab.PatientBFD) + lab.Advertisement(spec...)
}

// announce starts every agent, and waits until the switch uses them all.
func (r *rack) announce(manifests string, flags ...string) {
	lab.Announce(r.servers, manifests, flags...)
	var names []string
	for _, s := range r.servers {
		names = append(names, s.Name)
	}
	r.waitVia(names...)
}

func (r *rack) waitVia(names ...string) {
	r.leaf.WaitVia(lab.VIP, names...)
	r.leaf.WaitVia(lab.VIP6, names...)
}

func (r *rack) waitAnswers(names ...string) {
	r.Client.WaitAnswers(lab.URL, names...)
	r.Client.WaitAnswers(lab.URL6, names...)
}

func static(name, address string, spec ...string) string {
	return lab.Manifest("VIPAdvertisement", name, append([]string{"addresses: [" + address + "]", "alwaysHealthy: true"}, spec...)...)
}

func checked(name, address, check string) string {
	return lab.Manifest("VIPAdvertisement", name, "addresses: ["+address+"]", "healthChecks: [{timeout: 5s, "+check+"}]", "drainTime: 0s")
}

// served fails the test unless every request of the load succeeded.
func served(t *testing.T, load *lab.Load) lab.Report {
	t.Helper()
	report := load.Finish()
	if err := report.Err(); err != nil {
		t.Error(err)
	}
	return report
}
