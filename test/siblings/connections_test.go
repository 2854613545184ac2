package siblings_test

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"syscall"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func TestNoConnectionBreaksAsNodesComeAndGo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options lab.Options
		racks   []int
		short   bool
	}{
		"FRR, across racks":      {lab.Options{Racks: 2}, []int{1, 1, 2, 2}, true},
		"BIRD, downward default": {lab.Options{Router: lab.BIRD, Racks: 2, DownwardDefault: true}, []int{1, 2, 2, 2}, true},
		"BIRD, one switch":       {lab.Options{Router: lab.BIRD}, []int{1, 1, 1, 1}, false},
		"FRR, downward default":  {lab.Options{Racks: 2, DownwardDefault: true}, []int{1, 2, 2, 2}, false},
		"no graceful restart":    {lab.Options{NoGracefulRestart: true}, []int{1, 1, 1, 1}, false},
	} {
		if testing.Short() && !c.short {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, c.options, c.racks...)
			for _, server := range s.servers {
				server.Sysctl("net.ipv4.conf.all.rp_filter=1")
			}
			s.join(s.n1, s.n2, s.n3)
			neighbour := s.n1.Rack.AddNode("neighbour")
			uploads := []*lab.Uploads{s.Client.StartUploads(20, bothVIPs...), neighbour.StartUploads(4, bothVIPs...), s.n1.StartUploads(1, bothVIPs...)}
			step := func(what string, do func()) {
				t.Helper()
				noneFailed := s.loads(s.Client, neighbour)
				do()
				for _, u := range uploads {
					u.WantNoneBroken(what)
				}
				noneFailed(what)
			}

			step("a drain", func() {
				s.cli(s.n1, "drain")
				s.waitRoutes(s.n1)
				waitAnswers(s.Client, "n2", "n3")
			})
			if s.n2.Passed("existing")+s.n3.Passed("existing") == 0 {
				t.Error("no connection moved, so the test shows nothing")
			}
			step("the return", func() {
				s.cli(s.n1, "undrain")
				s.waitRoutes()
			})
			step("a join", func() { s.join(s.servers[3]) })
			step("an upgrade of a drained node", func() {
				s.cli(s.n1, "drain")
				s.replaceAgent(s.n1)
				s.n1.Backend.WaitProbes(12)
				s.cli(s.n1, "undrain")
				s.waitRoutes()
			})
			step("an upgrade", func() {
				s.replaceAgent(s.n2)
				s.waitRoutes()
				s.n2.Agent.WaitSiblings(3)
			})
		})
	}
}

func (s *site) replaceAgent(server *lab.Server) {
	s.t.Helper()
	old := server.Agent
	server.Agent = server.StartAgent(s.config)
	s.Until("the agent has handed over", func() bool { return strings.Contains(old.Log(), "handed over") })
	old.Stop()
	server.Agent.WaitStatus(nil)
}

func TestNothingIsPassedInTheSteadyState(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1, 1)
	// With no check, a loaded machine cannot put a node in doubt.
	s.config = s.Peers(lab.PatientBFD) + lab.SiblingKey() +
		lab.Manifest("VIPAdvertisement", "api", fmt.Sprintf("addresses: [%s, %q]", lab.VIP, lab.VIP6), "alwaysHealthy: true", "drainTime: 0s")
	before := s.n1.Run("nft", "list", "ruleset") + s.n1.IP("link")
	s.join(s.servers...)
	uploads := s.Client.StartUploads(10, bothVIPs...)
	waitAnswers(s.Client, "n1", "n2", "n3")

	t.Log("conntrack is flushed, and then takes every packet in mid-stream for invalid")
	for _, server := range s.servers {
		server.Run("conntrack", "--flush")
	}
	uploads.WantNoneBroken("a flush")
	for _, server := range s.servers {
		server.Sysctl("net.netfilter.nf_conntrack_tcp_loose=0")
		server.Run("conntrack", "--flush")
	}
	uploads.WantNoneBroken("a flush")
	for _, server := range s.servers {
		for _, kind := range []string{"new", "existing", "asked"} {
			if n := server.Passed(kind); n > 0 {
				t.Errorf("%s has passed %d packets of kind %s", server.Name, n, kind)
			}
		}
	}

	t.Log("owners answer without conntrack, and rules that something removes come back")
	s.cli(s.n1, "drain")
	s.waitRoutes(s.n1)
	uploads.WantNoneBroken("a drain")
	s.n1.Run("nft", "flush", "ruleset")
	s.Until("the rules are back", func() bool { return strings.Contains(s.n1.Run("nft", "list", "ruleset"), "chain tunnel") })

	s.n1.Agent.Stop()
	if after := s.n1.Run("nft", "list", "ruleset") + s.n1.IP("link"); after != before {
		t.Errorf("a clean stop left:\n%s", after)
	}
	s.n2.Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool { return len(status.Siblings.Nodes) == 1 })
}

func TestDeathBreaksOnlyTheNodesOwnConnections(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		s := newSite(t, lab.Options{Router: router}, 1, 1, 1, 1)
		s.join(s.servers...)
		s.Spine.WaitBFD("n1", "n2", "n3", "n4")
		uploads := s.Client.StartUploads(24, bothVIPs...)
		wantBroken := func(names ...string) {
			t.Helper()
			broken := uploads.Broken()
			for _, name := range names {
				if len(broken[name]) != uploads.Nodes()[name] {
					t.Errorf("%d of %s's %d connections broke", len(broken[name]), name, uploads.Nodes()[name])
				}
				delete(broken, name)
			}
			if len(broken) > 0 {
				t.Fatalf("other nodes' connections broke: %v", broken)
			}
		}

		s.n1.CutOff()
		s.waitRoutes(s.n1)
		wantBroken("n1")
		for _, err := range uploads.Broken()["n1"] {
			if !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) {
				t.Errorf("a client of the dead node got no reset: %v", err)
			}
		}
		s.n2.Agent.WaitSibling("n1", reason.SiblingUnreachable)

		s.n2.Backend.Kill()
		s.waitRoutes(s.n1, s.n2)
		wantBroken("n1", "n2")

		t.Log("an agent crashes, and its node's kernel carries on")
		s.n3.Agent.Kill()
		s.waitRoutes(s.n1, s.n2)
		wantBroken("n1", "n2")
		s.servers[3].Agent.WaitSibling("n3", reason.SiblingAgentSilent)
		wantBroken("n1", "n2")
	})
}

func TestUplinkFlapBreaksNoConnection(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		s := newSite(t, lab.Options{Router: router, Racks: 2, DualToR: true, DownwardDefault: true, FeedNodes: true}, 1, 1, 2)
		for _, server := range s.servers {
			server.IP("route delete 0.0.0.0/0\nroute delete ::/0")
		}
		s.config = s.Peers(lab.PatientBFD, "acceptDefaultRoute: true") + lab.Advertisement() + lab.SiblingKey(s.n1)
		s.join(s.servers...)
		s.n1.Rack.Leaf.WaitBFD("n1", "n2", "spine")
		uploads := s.Client.StartUploads(20, bothVIPs...)
		for _, flap := range []struct {
			what       string
			down, undo func()
		}{
			{"a link that goes down", func() { s.n1.IP("link set eth0 down") }, func() { s.n1.IP("link set eth0 up") }},
			{"a link that goes silent", func() {
				s.n1.Nft(`table inet silence {
					chain in { type filter hook prerouting priority -400; iif eth1 drop; }
					chain out { type filter hook postrouting priority -400; oif eth1 drop; }
				}`)
			}, func() { s.n1.Nft("delete table inet silence") }},
		} {
			flap.down()
			s.Until("a switch has lost n1", func() bool {
				return len(s.n1.Rack.Leaves[0].Via(lab.VIP))+len(s.n1.Rack.Leaves[1].Via(lab.VIP)) == 3
			})
			uploads.WantNoneBroken(flap.what)
			flap.undo()
			s.waitRoutes()
			uploads.WantNoneBroken("the return of " + flap.what)
			s.n1.Rack.Leaves[1].WaitBFD("n1", "n2", "spine")
		}
	})
}

func TestIPv6OnlyNodes(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{}, 1, 1, 1)
	for _, server := range s.servers {
		server.IP("address delete %s/24 dev eth0", server.Addr)
	}
	s.config = lab.Manifest("BGPPeer", "leaf", `address: "2001:db8:1::1"`, "localASN: 65101", lab.PatientBFD) + lab.SiblingKey() +
		lab.Manifest("VIPAdvertisement", "api", fmt.Sprintf("addresses: [%q]", lab.VIP6), "healthChecks: [{tcp: {port: 80}}]", "drainTime: 0s")
	lab.Announce(s.servers, s.config)
	s.Spine.WaitVia(lab.VIP6, "n1", "n2", "n3")
	for _, server := range s.servers {
		server.Agent.WaitSiblings(2)
	}
	uploads := s.Client.StartUploads(30, bothVIPs[1])
	s.cli(s.n1, "drain")
	s.Spine.WaitVia(lab.VIP6, "n2", "n3")
	uploads.WantNoneBroken("a drain")
}

// A backend may listen on the VIP alone, as haproxy often does, or be behind NAT, as a pod with a hostPort is.
func TestBackendsThatHaveNoWildcardListener(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1, 1)
	for _, server := range s.servers {
		server.Sysctl("net.ipv4.ip_nonlocal_bind=1", "net.ipv4.ip_forward=1")
		server.ServeOn(lab.VIP + ":81")
		pod := s.Host(server.Name + "-pod")
		s.Link(server.Host, "veth", pod, "eth0")
		server.AddAddress("veth", netip.MustParsePrefix("10.244.0.1/24"))
		pod.AddAddress("eth0", netip.MustParsePrefix("10.244.0.2/24"))
		pod.IP("route add default via 10.244.0.1")
		pod.Serve(8080)
		server.Nft(`table ip hostport { chain in { type nat hook prerouting priority -100; fib daddr type local tcp dport 82 dnat to 10.244.0.2:8080; }; }`)
	}
	s.config = s.Peers(lab.PatientBFD) + lab.Advertisement() + lab.SiblingKey()
	s.join(s.servers...)
	uploads := s.Client.StartUploads(15, lab.VIP+":81", lab.VIP+":82")
	s.cli(s.n1, "drain", "--timeout=0")
	s.waitRoutes(s.n1)
	uploads.WantNoneBroken("a drain")

	t.Log("the switch keeps sending everything to the drained node")
	s.Spine.IP("route add %s via %s", lab.VIP, s.n1.Addr)
	s.Client.WaitAnswers("http://"+lab.VIP+":81", "n2", "n3")
	s.Client.WaitAnswers("http://"+lab.VIP+":82", "n2-pod", "n3-pod")
	uploads.WantNoneBroken("a detour")
}

// ECMP hashes an ICMP error apart from its connection.
func TestPathMTUDiscoveryReachesTheOwner(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1, 1)
	s.join(s.servers...)
	uploads := s.Client.StartUploads(12, bothVIPs...)
	s.cli(s.n2, "drain")
	s.Spine.IP("route add %s via %s\nroute add %s via %s metric 1", lab.VIP, s.n1.Addr, lab.VIP6, s.n1.Addr6)
	uploads.WantNoneBroken("a detour")

	// The switch's errors all go to n1 now, and the replies to the client no longer fit.
	s.Spine.IP("route add %s dev outside mtu lock 1300\nroute add %s dev outside mtu lock 1300", s.Client.Addr, s.Client.Addr6)
	for _, server := range s.servers {
		server.Backend.Pad(8192)
	}
	uploads.WantNoneBroken("a smaller MTU")
	if nodes := uploads.Nodes(); nodes["n2"] == 0 && nodes["n3"] == 0 {
		t.Errorf("the test shows nothing with the connections %v", nodes)
	}
}

// Clients behind NAT use a port again within seconds. The node that had it last still has a socket in TIME-WAIT.
func TestOldConnectionOnTheSamePortsDoesNotHideTheNewOne(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1, 1)
	s.config = s.Peers(lab.PatientBFD) + lab.SiblingKey() +
		lab.Manifest("VIPAdvertisement", "api", fmt.Sprintf("addresses: [%s, %q]", lab.VIP, lab.VIP6), "alwaysHealthy: true")
	s.join(s.servers...)
	s.Client.Sysctl("net.ipv4.ip_local_port_range=40000 40000")
	for _, server := range []*lab.Server{s.n1, s.n2} {
		s.pin(server)
		for _, address := range bothVIPs {
			conn := s.Client.Connect(address)
			_, err := io.WriteString(conn, "GET / HTTP/1.0\r\n\r\n")
			lab.Must(t, err)
			_, err = io.ReadAll(conn)
			lab.Must(t, errors.Join(err, conn.Close()))
		}
		s.Until("the client's port is free", func() bool { return !strings.Contains(s.Client.Run("ss", "-tan"), ":40000") })
	}
	s.pin(s.n3)
	uploads := s.Client.StartUploads(1, bothVIPs...)
	s.pin(s.n1)
	uploads.WantNoneBroken("a move to a node that knows the ports")
}

// The node has given its siblings up for dead, and its route is back before they answer it again.
func TestReturnFromBeingCutOffBreaksNoConnection(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1, 1)
	s.join(s.servers...)
	s.n1.CutOff()
	s.waitRoutes(s.n1)
	s.n1.Agent.WaitSibling("n2", reason.SiblingUnreachable)
	s.n1.Agent.WaitSibling("n3", reason.SiblingUnreachable)
	s.n1.Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool { return status.Sessions[0].State == v1alpha1.SessionDown })
	uploads := s.Client.StartUploads(20, bothVIPs...)
	s.n1.Nft(fmt.Sprintf("table inet late { chain out { type filter hook output priority 0; udp dport %d drop; }; }", v1alpha1.SiblingTunnelPort))
	s.n1.Reconnect()
	s.waitRoutes()
	s.n1.Backend.WaitProbes(2)
	s.n1.Nft("delete table inet late")
	uploads.WantNoneBroken("the return")
}
