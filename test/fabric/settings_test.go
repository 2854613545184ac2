package fabric_test

import (
	"fmt"
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

// These tests give the switches settings that defeat ranking or draining. Siblings must hide that from clients.

type racks struct {
	*lab.Fabric
	t  *testing.T
	n1 *lab.Server
}

// settings describe two racks with a node each, n1 and n2, which are siblings.
type settings struct {
	// leaf and spine are commands under "router bgp". In the first, SPINE stands for the spine's address.
	leaf, spine string
	// spec has further lines of the VIPAdvertisement.
	spec []string
	// rackMate adds a third sibling beside n1.
	rackMate bool
}

func newRacks(t *testing.T, s settings) racks {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Racks: 2, DownwardDefault: true})
	for i, leaf := range f.Leaves() {
		leaf.Enter(fmt.Sprint("router bgp ", leaf.ASN), strings.ReplaceAll(s.leaf, "SPINE", fmt.Sprintf("10.0.%d.1", i+1)))
	}
	f.Spine.Enter("router bgp 65000", s.spine)
	placement := []int{1, 2}
	if s.rackMate {
		placement = append(placement, 1)
	}
	servers := f.AddServers(placement...)
	lab.Announce(servers, f.Peers(lab.PatientBFD)+lab.Advertisement(s.spec...)+lab.SiblingKey(servers...))
	for _, server := range servers {
		server.Agent.WaitSiblings(len(servers) - 1)
	}
	f.Spine.WaitVia(lab.VIP, "leaf1", "leaf2")
	return racks{f, t, servers[0]}
}

// losesNothing fails the test if a new or an open connection fails during a change.
func (r racks) losesNothing(what string, change func()) {
	r.t.Helper()
	uploads, load := r.Client.StartUploads(10, lab.VIP+":80"), r.Client.StartLoad(lab.URL, lab.LoadOptions{})
	change()
	report := load.Finish()
	if err := report.Err(); err != nil {
		r.t.Errorf("%s: %v", what, err)
	}
	uploads.WantNoneBroken(what)
	r.t.Logf("%s: %d requests were answered by %v", what, len(report), report.Answers())
}

func (r racks) run(s *lab.Server, command string) {
	r.t.Helper()
	if out, code := s.CLI(command, "--state-dir", s.StateDir()); code != 0 {
		r.t.Fatalf("anyvip %s: %s", command, out)
	}
}

// The spine sees both racks as equal, although n2 stands by.
func TestRemovedPrivateASNumbersLoseNoRequest(t *testing.T) {
	r := newRacks(t, settings{
		leaf: "address-family ipv4 unicast\n neighbor SPINE remove-private-AS all",
		spec: []string{"preferredNodes: [n1]", "drainTime: 1s"},
	})
	r.losesNothing("nothing changes", func() { r.n1.Backend.WaitProbes(4) })
	r.losesNothing("a drain and the return", func() {
		r.run(r.n1, "drain")
		r.Spine.WaitVia(lab.VIP, "leaf2")
		r.run(r.n1, "undrain")
		r.Spine.WaitVia(lab.VIP, "leaf1", "leaf2")
	})
}

func TestDampeningLosesNoRequest(t *testing.T) {
	r := newRacks(t, settings{spine: "address-family ipv4 unicast\n bgp dampening", spec: []string{"drainTime: 1s"}})
	r.losesNothing("three drains", func() {
		for range 3 {
			r.run(r.n1, "drain")
			r.n1.Rack.Leaf.WaitVia(lab.VIP)
			r.run(r.n1, "undrain")
			r.n1.Rack.Leaf.WaitVia(lab.VIP, "n1")
		}
		r.Wait(func() error {
			paths := r.Spine.Ask("show bgp ipv4 unicast " + lab.VIP)
			return lab.Expect(strings.Contains(paths, "suppressed due to dampening"), "the spine has not suppressed the rack:\n%s", paths)
		})
	})
}

// A leaf that has no route can give a packet to no node. So the last node of a rack must keep its route until the spine knows.
func TestAdvertisementIntervalLosesNoRequest(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits out the interval several times")
	}
	t.Parallel()
	const interval = 30
	leaf := fmt.Sprint("neighbor SPINE advertisement-interval ", interval)
	for name, s := range map[string]settings{
		"another node in the rack": {leaf: leaf, spec: []string{"drainTime: 1s"}, rackMate: true},
		"the rack's last node":     {leaf: leaf},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRacks(t, s)
			// An update starts the interval, which then holds back all of the drain.
			const other = "10.200.0.2/32"
			leaf := r.n1.Rack.Leaf
			leaf.Enter("router bgp 65001", "address-family ipv4 unicast", "network "+other)
			r.Spine.WaitVia(other, "leaf1")
			r.losesNothing("a drain", func() {
				r.run(r.n1, "drain")
				if s.rackMate {
					leaf.WaitVia(lab.VIP, "n3")
				} else {
					leaf.WaitVia(lab.VIP)
					r.Spine.WaitVia(lab.VIP, "leaf2")
				}
			})
		})
	}
}
