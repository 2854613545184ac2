package ovs

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

// peering is one way for a node to name its switch.
type peering struct {
	name       string
	unnumbered bool
	// spec is the BGPPeer's line that says where the switch is.
	spec string
	long bool
}

var peerings = []peering{
	{name: "address", spec: "address: 10.1.0.1", long: true},
	{name: "unnumbered", spec: "interface: eth*", unnumbered: true},
	{name: "IPv6 address", spec: "address: 2001:db8:1::1", long: true},
	{name: "default gateway", spec: "defaultGateway: true", long: true},
}

// newFabric returns one rack, and the agents' config for it.
func newFabric(t *testing.T, p peering) (*lab.Fabric, string) {
	spec := []string{p.spec, "localASN: 65101", lab.PatientBFD}
	vips := lab.Advertisement("drainTime: 1s") + lab.SiblingKey()
	if !p.unnumbered {
		return lab.NewFabric(t, lab.Options{}), lab.Manifest("BGPPeer", "tor", spec...) + vips
	}
	config := lab.Manifest("BGPPeer", "tor", append(spec, "acceptDefaultRoute: true")...) + vips
	return lab.NewFabric(t, lab.Options{Unnumbered: true, Render: func(s *lab.Switch) string {
		out, code := s.CLI("render", "switch", "--format=frr", "--config", s.WriteFile("anyvip.yaml", config), "--port=n1,n2", "--admit", fmt.Sprint("--asn=", s.ASN))
		if code != 0 {
			t.Fatalf("render switch: %s", out)
		}
		return out
	}}), config
}

// waitSessionOn waits until a node's only session is up on the link, with BFD.
func waitSessionOn(s *lab.Server, link string) {
	s.Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool {
		return len(status.Sessions) == 1 && slices.ContainsFunc(status.Sessions, func(session v1alpha1.SessionStatus) bool {
			return session.Interface == link && session.State == v1alpha1.SessionEstablished && session.BFD == v1alpha1.BFDUp
		})
	})
}

// drainInTurn drains each of two servers, while a client uploads to both on connections that must stay open.
func drainInTurn(t *testing.T, f *lab.Fabric, n1, n2 *lab.Server) {
	uploads := f.Client.StartUploads(15, lab.VIP+":80", "["+lab.VIP6+"]:80")
	run := func(s *lab.Server, command string, via ...string) {
		out, code := s.CLI(command, "--state-dir", s.StateDir())
		lab.Must(t, lab.Expect(code == 0, "%s: %s", command, out))
		s.Rack.Leaf.WaitVia(lab.VIP, via...)
		s.Rack.Leaf.WaitVia(lab.VIP6, via...)
		uploads.WantNoneBroken(command + " of " + s.Name)
	}
	for drained, other := range map[*lab.Server]*lab.Server{n1: n2, n2: n1} {
		run(drained, "drain", other.Name)
		run(drained, "undrain", n1.Name, n2.Name)
		f.Until(other.Name+" has passed packets", func() bool { return other.Passed("existing") > 0 })
		other.Agent.WaitSiblings(1)
	}
	t.Logf("None of the connections broke: %v", uploads.Nodes())
}

func TestNICMovesIntoTheBridge(t *testing.T) {
	t.Parallel()
	for _, p := range peerings {
		t.Run(p.name, func(t *testing.T) {
			if p.long && testing.Short() {
				t.Skip("make test-long runs it")
			}
			t.Parallel()
			f, config := newFabric(t, p)
			leaf := f.Racks[0].Leaf
			servers := f.AddServers(1, 1)
			n1 := startVSwitch(t, f, servers[0], !p.unnumbered)
			n2 := startVSwitch(t, f, servers[1], !p.unnumbered)
			if p.unnumbered {
				n1.routeFromLeaf()
				n2.routeFromLeaf()
			}
			// The second agent finds the first through the VIP.
			lab.Announce(servers[:1], config)
			leaf.WaitVia(lab.VIP, "n1")
			lab.Announce(servers[1:], config)
			waitServing := func(link string) {
				t.Helper()
				start := time.Now()
				waitSessionOn(n1.Server, link)
				t.Logf("The session and BFD are up on %s after %.1fs.", link, time.Since(start).Seconds())
				leaf.WaitBFD("n1", "n2")
				n1.Agent.WaitSiblings(1)
				n2.Agent.WaitSiblings(1)
				f.Client.WaitAnswers(lab.URL, "n1", "n2")
				f.Client.WaitAnswers(lab.URL6, "n1", "n2")
			}
			waitServing(nic)

			n1.enslave()
			waitServing(bridge)
			f.Until("the bridge keeps the VIPs out of ARP", func() bool {
				return strings.TrimSpace(n1.Run("cat", "/proc/sys/net/ipv4/conf/"+bridge+"/arp_ignore")) == "3"
			})

			t.Log("Siblings keep each other's connections open, from bridge to bridge.")
			n2.enslave()
			waitSessionOn(n2.Server, bridge)
			waitServing(bridge)
			drainInTurn(t, f, n1.Server, n2.Server)
			waitServing(bridge)

			t.Log("The VIPs follow the backend.")
			n1.Backend.Kill()
			leaf.WaitVia(lab.VIP, "n2")
			leaf.WaitVia(lab.VIP6, "n2")
			n1.Backend.Restore()
			waitServing(bridge)

			t.Log("BFD notices a bridge that stops forwarding, long before the hold time.")
			n1.vsctl("set-fail-mode", bridge, "secure")
			f.Until("the leaf has lost BFD with n1", func() bool { return !slices.Contains(leaf.BFDUp(), "n1") })
			leaf.WaitVia(lab.VIP, "n2")
			n1.vsctl("del-fail-mode", bridge)
			waitServing(bridge)

			t.Log("An agent that starts behind the bridge finds it too.")
			n1.Agent.Stop()
			n1.Agent = n1.StartAgent(config)
			waitServing(bridge)

			n1.release()
			waitServing(nic)
		})
	}
}
