package fabric_test

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// dropDefaultRoutes leaves a node with only what it learns, and makes it spread flows over that.
func dropDefaultRoutes(n *lab.Node) {
	n.IP("route delete 0.0.0.0/0\nroute delete ::/0")
	n.Sysctl("net.ipv4.fib_multipath_hash_policy=1", "net.ipv6.fib_multipath_hash_policy=1")
}

// silence drops all that passes one of a node's links, and returns the undoing.
func silence(n *lab.Node, link string) func() {
	n.Nft(fmt.Sprintf(`table inet silence {
		chain in { type filter hook prerouting priority -400; iif %[1]s drop; }
		chain out { type filter hook postrouting priority -400; oif %[1]s drop; }
	}`, link))
	return func() { n.Nft("delete table inet silence") }
}

func waitDefault(n *lab.Node, leaves ...string) {
	n.WaitVia("0.0.0.0/0", leaves...)
	n.WaitVia("::/0", leaves...)
}

// The leaves send the node all that they know, and would take anything from it.
func TestTwoUplinks(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f := lab.NewFabric(t, lab.Options{Router: router, DualToR: true, FeedNodes: true})
		n1, leaves := f.AddServers(1)[0], f.Racks[0].Leaves
		dropDefaultRoutes(n1.Node)
		const foreign = "198.51.100.0/24"
		n1.IP("route add %s via %s", foreign, leaves[0].Addr)
		config := f.Peers(lab.PatientBFD, "acceptDefaultRoute: true", "holdTime: 5m") + lab.Advertisement("drainTime: 0s")
		agent := n1.StartAgent(config)

		waitDefault(n1.Node, "leaf1a", "leaf1b")
		f.Spine.WaitVia(lab.VIP, "leaf1a", "leaf1b")
		answers(f.Client, "n1")
		for i, leaf := range leaves {
			leaf.WaitBFD("n1")
			for vip, nextHop := range map[string]string{lab.VIP: "10.1.%d.11", lab.VIP6: "2001:db8:1:%d::b"} {
				leaf.WaitVia(vip, "n1")
				if got, want := leaf.NextHops(vip)[0].Addr, netip.MustParseAddr(fmt.Sprintf(nextHop, i)); got != want {
					t.Errorf("%s routes %s via %v, want %v", leaf.Name, vip, got, want)
				}
			}
			for _, learned := range []string{"0.0.0.0/0", "::/0", "192.0.2.0/24", "10.1.0.0/24", "10.1.1.0/24", foreign} {
				if slices.ContainsFunc(leaf.Paths(learned), func(p lab.Path) bool { return p.From == "n1" }) {
					t.Errorf("n1 offers %s transit to %s", leaf.Name, learned)
				}
			}
		}
		if routes := n1.Routes(); len(routes) != 3 {
			t.Errorf("n1 should have two default routes and %s: %v", foreign, routes)
		}

		t.Log("an uplink goes silent")
		undo := silence(n1.Node, "eth0")
		waitDefault(n1.Node, "leaf1b")
		answers(f.Client, "n1")
		undo()
		waitDefault(n1.Node, "leaf1a", "leaf1b")

		t.Log("the agent restarts")
		held := n1.Hold("0.0.0.0/0")
		agent.Stop()
		agent = n1.StartAgent(config)
		for _, leaf := range leaves {
			agent.WaitSession(leaf.Name, v1alpha1.SessionEstablished, "")
			leaf.WaitBFD("n1")
		}
		held()

		t.Log("the option is turned off")
		n1.IP("route add default via %s metric 500", leaves[1].Addr)
		n1.Configure(f.Peers(lab.PatientBFD, "holdTime: 5m") + lab.Advertisement())
		n1.WaitVia("0.0.0.0/0", "leaf1b")
		n1.WaitVia("::/0")
		n1.WaitVia(foreign, "leaf1a")
	})
}

func TestLeafThatLosesTheSpineIsNoGateway(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f, peers := build(t, lab.Options{Router: router, DualToR: true, IBGP: true}, byAddress("acceptDefaultRoute: true"), false, "")
		n1 := f.AddServers(1)[0]
		dropDefaultRoutes(n1.Node)
		n1.StartAgent(peers + lab.Advertisement())
		waitDefault(n1.Node, "leaf1a", "leaf1b")
		f.Spine.IP("link set leaf1a down")
		waitDefault(n1.Node, "leaf1b")
		answers(f.Client, "n1")
	})
}

func TestUplinkWithStrictReversePathIsNotUsed(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD, DualToR: true, DownwardDefault: true})
	n1, second := f.AddServers(1)[0], f.Racks[0].Leaves[1]
	n1.Sysctl("net.ipv4.conf.all.rp_filter=1")
	agent := n1.StartAgent(f.Peers(lab.PatientBFD) + lab.Advertisement())
	if s := agent.WaitSession(second.Name, v1alpha1.SessionEstablished, reason.ReversePathFilter); !strings.Contains(s.Message, "eth1") {
		t.Errorf("the link is not named: %+v", s)
	}
	second.WaitVia(lab.VIP6, "n1")
	f.Spine.WaitVia(lab.VIP, "leaf1a")
	answers(f.Client, "n1")

	n1.Sysctl("net.ipv4.conf.eth1.rp_filter=2")
	f.Spine.WaitVia(lab.VIP, "leaf1a", "leaf1b")
	answers(f.Client, "n1")
}

func TestDefaultGatewayIsFollowed(t *testing.T) {
	t.Parallel()
	f, peers := build(t, lab.Options{Router: lab.BIRD, DualToR: true, DownwardDefault: true}, byGateway, false, "")
	n1, leaves := f.AddServers(1)[0], f.Racks[0].Leaves
	dropDefaultRoutes(n1.Node)
	agent := n1.StartAgent(peers + lab.Advertisement())
	agent.WaitSession("tor", v1alpha1.SessionDown, reason.NoNeighbor)

	n1.IP("route add default via %s", leaves[0].Addr)
	f.Spine.WaitVia(lab.VIP, "leaf1a")
	n1.IP("route replace default nexthop via %s nexthop via %s", leaves[0].Addr, leaves[1].Addr)
	f.Spine.WaitVia(lab.VIP, "leaf1a", "leaf1b")
	n1.IP("route replace default via %s", leaves[1].Addr)
	f.Spine.WaitVia(lab.VIP, "leaf1b")
	f.Client.WaitAnswers(lab.URL, "n1")
}

func TestUnnumberedLinksAreFollowed(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f, peers := build(t, lab.Options{Router: router, DualToR: true, DownwardDefault: true, Unnumbered: true}, unnumbered, false, "")
		n1, second := f.AddServers(1)[0], f.Racks[0].Leaves[1]
		n1.IP("link delete eth1")
		n1.StartAgent(peers + lab.Advertisement())
		f.Spine.WaitVia(lab.VIP, "leaf1a")

		f.Link(n1.Host, "eth7", second.Host, "n1")
		f.Spine.WaitVia(lab.VIP, "leaf1a", "leaf1b")
		n1.WaitVia("0.0.0.0/0", "leaf1a", "leaf1b")
		if route := n1.IP("route get %s", f.Client.Addr); !strings.Contains(route, "src "+n1.Addr.String()+" ") {
			t.Errorf("the node does not use its own address: %s", route)
		}

		n1.IP("link set eth0 down")
		f.Spine.WaitVia(lab.VIP, "leaf1b")
		answers(f.Client, "n1")
		n1.IP("link set eth0 up")
		f.Spine.WaitVia(lab.VIP, "leaf1a", "leaf1b")
	})
}
