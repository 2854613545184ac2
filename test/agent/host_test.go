package agent_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// These VIPs are in the nodes' own subnets, where the kernel is keenest to use them.
const (
	onLinkVIP  = "10.1.0.200"
	onLinkVIP6 = "2001:db8:1::200"
)

func TestVIPIsNeverTheNodesIdentity(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 2)
	r.announce(r.config() + static("near", fmt.Sprintf("%s, %q", onLinkVIP, onLinkVIP6)))
	r.leaf.WaitVia(onLinkVIP6, "n1", "n2")
	r.waitAnswers("n1", "n2")

	for _, s := range r.servers {
		// The last of each family differs from a VIP only in its final bits.
		for own, destinations := range map[string][]string{
			s.Addr.String():  {r.Client.Addr.String(), "10.1.0.201", "10.200.0.9"},
			s.Addr6.String(): {r.Client.Addr6.String(), "2001:db8:1::201", "2001:db8:ff::9"},
		} {
			for _, to := range destinations {
				if route := s.IP("route get %s", to); !strings.Contains(route, "src "+own+" ") {
					t.Errorf("%s does not use its own address: %s", s.Name, route)
				}
			}
		}
		// The kubelet and CNIs pick the node's IP among the global addresses that are not deprecated.
		candidates := s.IP("address show scope global -deprecated")
		for _, vip := range []string{lab.VIP, lab.VIP6, onLinkVIP, onLinkVIP6} {
			if strings.Contains(candidates, " "+vip+"/") {
				t.Errorf("%s could become the IP of %s:\n%s", vip, s.Name, candidates)
			}
		}
		if all := s.IP("address show dev anyvip0"); strings.Contains(all, "tentative") || strings.Contains(all, "dadfailed") {
			t.Errorf("a VIP is disabled on %s:\n%s", s.Name, all)
		}
	}
}

// The switch spreads the routed clients, and so the owner passes nothing on.
func TestVIPInTheSubnetIsAnnouncedBothWays(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 2)
	neighbour := r.Racks[0].AddNode("neighbour")
	r.announce(r.config() + static("near", fmt.Sprintf("%s, %q", lab.NearVIP, lab.NearVIP6)) + lab.SiblingKey())
	for url, vip := range map[string]string{lab.NearURL: lab.NearVIP, lab.NearURL6: lab.NearVIP6} {
		r.leaf.WaitVia(vip, "n1", "n2")
		r.Client.WaitAnswers(url, "n1", "n2")
		var owner string
		r.Until(vip+" has an owner", func() bool {
			owner = r.n1.Agent.WaitVIP(vip, v1alpha1.VIPAnnounced, "").Owner
			return owner != ""
		})
		neighbour.WaitAnswers(url, owner)
	}
}

// snapshot is all of a host's network that an agent might change.
func snapshot(s *lab.Server) string {
	return s.Run("ip", "-brief", "address") + s.Run("ip", "route", "show", "table", "all") + s.Run("ip", "rule") +
		s.Run("sh", "-c", "grep . /proc/sys/net/ipv4/conf/*/arp_* /proc/sys/net/ipv4/conf/*/rp_filter")
}

func TestCleanExitLeavesNothing(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 1)
	r.Client.WaitAnswers("http://["+r.n1.Addr6.String()+"]", "n1")
	before := snapshot(r.n1)
	r.announce(r.config(quickDrain))
	if code := r.n1.Agent.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	if r.leaf.Paths(lab.VIP) != nil {
		t.Error("the route outlived the agent")
	}
	if after := snapshot(r.n1); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
}

func TestRestartClearsItsLeftoversAndNothingElse(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 2)
	foreign := []string{"10.200.9.1", "10.200.9.2"}
	r.n1.IP("address add %s dev lo\naddress add %s dev eth0", foreign[0], foreign[1])
	r.announce(r.config() + static("other", otherVIP))
	r.leaf.WaitVia(otherVIP, "n1", "n2")

	r.n1.Agent.Kill()
	r.n1.Backend.Kill()
	r.n1.StartAgent(r.config())
	r.Until("the leftovers are gone", func() bool {
		return !r.n1.HasAddress(lab.VIP) && !r.n1.HasAddress(lab.VIP6) && !r.n1.HasAddress(otherVIP)
	})
	r.waitVia("n2")
	r.leaf.WaitVia(otherVIP, "n2")
	r.n1.WaitAnswers(lab.URL, "n2")
	for _, address := range foreign {
		if !r.n1.HasAddress(address) {
			t.Errorf("%s was removed", address)
		}
	}
}

func TestVanishedAddressIsRestored(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 1)
	r.announce(r.config())
	for _, damage := range []string{
		"address delete " + lab.VIP + "/32 dev anyvip0",
		"address delete " + lab.VIP6 + "/128 dev anyvip0",
		"address flush dev anyvip0",
		"link set anyvip0 down",
		"link delete anyvip0",
	} {
		t.Log(damage)
		r.n1.IP("%s", damage)
		r.waitAnswers("n1")
	}
	if metrics := r.n1.Page("/metrics"); !strings.Contains(metrics, "\nanyvip_address_repairs_total ") ||
		strings.Contains(metrics, "\nanyvip_address_repairs_total 0") {
		t.Errorf("the repairs are not counted:\n%s", metrics)
	}
	if all := r.n1.IP("address show dev anyvip0"); strings.Count(all, "valid_lft") != strings.Count(all, "valid_lft forever") {
		t.Errorf("an address will expire:\n%s", all)
	}
	if testing.Short() {
		return
	}
	defer r.leaf.Hold(lab.VIP)()
	defer r.leaf.HoldSessions()()
	time.Sleep(5 * time.Minute)
	r.waitAnswers("n1")
}

func TestNodesOwnAddressIsRefusedAsVIP(t *testing.T) {
	t.Parallel()
	r := newRack(t, lab.Options{}, 1)
	r.announce(r.config() + static("own", r.n1.Addr.String()) + static("gateway", r.leaf.Addr.String()))
	for _, address := range []string{r.n1.Addr.String(), r.leaf.Addr.String()} {
		r.n1.Agent.WaitVIP(address, v1alpha1.VIPWithdrawn, reason.AddressConflict)
		if paths := r.leaf.Paths(address); paths != nil {
			t.Errorf("%s is announced: %+v", address, paths)
		}
	}
}
