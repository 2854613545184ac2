package fabric_test

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/mdlayher/ndp"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func TestPassiveNodes(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		passive := func(leaf *lab.Switch) (string, []string) {
			peers, _ := byAddress("passive: true", "passwordSecretRef: {name: md5, key: key}", "gracefulRestartTime: 60s")(leaf)
			return peers, []string{"--node=10.1.0.11", "--admit"}
		}
		f, peers := build(t, lab.Options{Router: router}, passive, false, lab.Secret("md5", "key", "s3cret"))
		leaf, servers := f.Spine, f.AddServers(1, 1)
		lab.Announce(servers, peers+lab.Advertisement())
		answers(f.Client, "n1")
		leaf.WaitBFD("n1")
		servers[1].Agent.WaitSession("leaf1", v1alpha1.SessionDown, reason.AwaitingPeer)
		if dialled := leaf.Connections(); dialled != nil {
			t.Errorf("a node has dialled: %v", dialled)
		}

		t.Log("a hand-over keeps the route")
		defer leaf.Hold(lab.VIP)()
		successor := servers[0].StartAgent(peers + lab.Advertisement())
		f.Until("the successor has the session", func() bool {
			return strings.Contains(servers[0].Run("ss", "-Htnp", "state", "established", "sport", "179"), fmt.Sprintf("pid=%d,", successor.PID()))
		})
		successor.WaitVIP(lab.VIP, v1alpha1.VIPAnnounced, "")
	})
}

func TestOneBGPPeerWithAnASForEachNode(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		side := func(leaf *lab.Switch) (string, []string) {
			return lab.Manifest("BGPPeer", "tor", "defaultGateway: true", "peerASN: 65001", lab.PatientBFD, "med: 77",
				"localASNFrom: {label: example.com/asn}", "routerIDFrom: {label: id}"), []string{subnet(leaf)}
		}
		f, peers := build(t, lab.Options{Router: router}, side, false, "")
		leaf, servers := f.Spine, f.AddServers(1, 1, 1, 1)
		for i, labels := range []string{"example.com/asn=4200000001,id=9.9.9.1", "example.com/asn=1.10", "example.com/asn=AS7", "role=worker"} {
			servers[i].Agent = servers[i].StartAgent(peers+lab.Advertisement(), "--node-labels", labels)
		}
		f.Until("the switch has two paths", func() bool { return len(leaf.Paths(lab.VIP)) == 2 })
		if paths := leaf.Paths(lab.VIP); !slices.Equal(paths[0].ASPath, []uint32{4200000001}) || !slices.Equal(paths[1].ASPath, []uint32{65546}) {
			t.Errorf("paths: %+v", paths)
		}
		shown := map[lab.Router][][2]string{
			lab.FRR:  {{"show bgp ipv4 " + lab.VIP, "(9.9.9.1)"}, {"show bgp ipv4 " + lab.VIP, "metric 77"}},
			lab.BIRD: {{"show protocols all", "9.9.9.1"}, {"show route all", "BGP.med: 77"}},
		}
		for _, c := range shown[router] {
			if said := leaf.Ask(c[0]); !strings.Contains(said, c[1]) {
				t.Errorf("%s lacks %s:\n%s", c[0], c[1], said)
			}
		}
		for i, want := range []string{`is "AS7"`, "has no label example.com/asn"} {
			if s := servers[2+i].Agent.WaitSession("tor", v1alpha1.SessionDown, reason.BadNodeValue); !strings.Contains(s.Message, want) {
				t.Errorf("got %+v", s)
			}
		}
	})
}

func TestDefaultRouteOutlastsTheSwitchsRestart(t *testing.T) {
	t.Parallel()
	const restarter = "router bgp 65001\n bgp graceful-restart\n bgp graceful-restart preserve-fw-state\nexit\n"
	var peers string
	f := lab.NewFabric(t, lab.Options{Render: func(leaf *lab.Switch) string {
		peers, _ = byAddress("acceptDefaultRoute: true")(leaf)
		return restarter + render(t, leaf, peers+lab.Advertisement(), subnet(leaf))
	}})
	leaf, n1 := f.Spine, f.AddServers(1)[0]
	dropDefaultRoutes(n1.Node)
	agent := n1.StartAgent(peers + lab.Advertisement())
	waitDefault(n1.Node, "leaf1")
	leaf.WaitBFD("n1")

	defer n1.Hold("0.0.0.0/0")()
	defer n1.Hold("::/0")()
	leaf.RestartBGP(restarter, func() {
		agent.WaitSession("leaf1", v1alpha1.SessionDown, reason.PeerRefused)
		n1.Backend.WaitProbes(12) // This takes longer than BFD does to time out.
	})
	answers(f.Client, "n1")
	leaf.WaitBFD("n1")
}

func TestShutdownMessageIsShown(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{})
	leaf, n1 := f.Spine, f.AddServers(1)[0]
	leaf.Enter("router bgp 65001", " neighbor 10.1.0.11 peer-group ANYVIP", " neighbor 10.1.0.11 passive")
	agent := n1.StartAgent(f.Peers(lab.PatientBFD) + lab.Advertisement())
	leaf.WaitVia(lab.VIP, "n1")
	leaf.Enter("router bgp 65001", " neighbor 10.1.0.11 shutdown message new optics until noon")
	if s := agent.WaitSession("leaf1", v1alpha1.SessionDown, reason.PeerRejected); !strings.Contains(s.Message, `"new optics until noon"`) {
		t.Errorf("got %+v", s)
	}
	leaf.Enter("router bgp 65001", " no neighbor 10.1.0.11 shutdown")
	leaf.WaitVia(lab.VIP, "n1")
}

// The switch takes the session for single-hop, and the node for multihop.
func TestMultihopPeerOnTheOwnSubnetHasBFD(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f := lab.NewFabric(t, lab.Options{Router: router})
		n1 := f.AddServers(1)[0]
		agent := n1.StartAgent(f.Peers(lab.PatientBFD, "multihop: true") + lab.Advertisement())
		f.Spine.WaitBFD("n1")
		agent.WaitStatus(func(s v1alpha1.NodeStatus) bool { return s.Sessions[0].BFD == v1alpha1.BFDUp })
	})
}

// Three hosts share a link: two nodes, and a router whose advertisements have neither a lifetime nor a hop limit.
func TestBlankRouterAdvertisement(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD})
	servers := f.AddServers(1, 1)
	lab.Announce(servers, lab.Manifest("BGPPeer", "tor", "interface: eth0", "localASN: 65101")+lab.Advertisement())
	for _, s := range servers {
		s.Agent.WaitSession("tor", v1alpha1.SessionDown, reason.NoNeighbor)
	}
	var conn *ndp.Conn
	var router netip.Addr
	lab.Must(t, f.Spine.Do(func() error {
		link, err := net.InterfaceByName("rack")
		if err == nil {
			conn, router, err = ndp.Listen(link, ndp.LinkLocal)
		}
		return err
	}))
	defer conn.Close()
	for _, s := range servers {
		status := s.Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool {
			lab.Must(t, f.Spine.Do(func() error { return conn.WriteTo(&ndp.RouterAdvertisement{}, nil, netip.IPv6LinkLocalAllNodes()) }))
			return status.Sessions[0].Address != ""
		})
		if got := status.Sessions[0].Address; got != router.WithZone("eth0").String() {
			t.Errorf("%s takes %s for the router %v", s.Name, got, router)
		}
	}
}
