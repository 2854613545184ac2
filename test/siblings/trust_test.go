package siblings_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func TestNodeWithAnotherKeyIsNoSiblingAndKeysChangeWithNoGap(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1, 1)
	withKeys := func(entries string) string {
		return strings.Replace(s.Peers(lab.PatientBFD)+lab.Advertisement()+lab.SiblingKey(s.servers...), "key: the key of the lab's nodes", entries, 1)
	}
	const oldKey, newKey = "the first key of these nodes", "the second key of these nodes"
	s.config = withKeys("key: " + oldKey)
	s.join(s.n1, s.n2)
	s.n3.Agent = s.n3.StartAgent(withKeys("key: " + newKey))
	s.n3.Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool { return status.Siblings.Reason == reason.NoSiblingAnswers })
	s.n1.Agent.WaitSiblings(1)

	s.pin(s.n1)
	s.cli(s.n1, "drain", "--timeout=0")
	waitAnswers(s.Client, "n2")
	uploads := s.Client.StartUploads(5, bothVIPs...)
	for _, entries := range []string{"key: " + oldKey + ", otherKey: " + newKey, "key: " + newKey} {
		for _, server := range s.servers[:2] {
			server.Configure(withKeys(entries))
			server.Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool { return status.Siblings.Reachable == 2 })
			uploads.WantNoneBroken("a change of key")
		}
	}
	waitAnswers(s.Client, "n2", "n3")
}

func filter(server *lab.Server, port int) (undo func()) {
	server.Nft(fmt.Sprintf(`table inet firewall { chain in { type filter hook input priority 0; iif eth0 udp dport %d drop; }; }`, port))
	return func() { server.Nft("delete table inet firewall") }
}

func TestFilteredPortsAreNamedAndGetNoTraffic(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1, 1)
	s.join(s.n1, s.n2)
	preflight := func(want string) {
		t.Helper()
		out, _ := s.n3.CLI("preflight", "--joining", "--state-dir", s.n3.StateDir(), "--config", s.n3.Configure(s.config))
		if !strings.Contains(out, want) {
			t.Errorf("preflight does not say %q:\n%s", want, out)
		}
	}
	preflight("reaches both ports of this host")
	undo := filter(s.n3, v1alpha1.SiblingTunnelPort)
	preflight(string(reason.SiblingTunnelFiltered))
	undo()
	undo = filter(s.n3, v1alpha1.SiblingMessagePort)
	preflight(string(reason.SiblingPortFiltered))

	s.n3.Agent = s.n3.StartAgent(strings.Replace(s.config, lab.SiblingKey(), lab.SiblingKey(s.n1), 1))
	s.waitRoutes()
	s.n1.Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool { return status.Siblings.Reason == reason.SiblingPortFiltered })
	s.n3.Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool { return status.Siblings.Reason == reason.NoSiblingAnswers })

	s.n3.Nft(fmt.Sprintf("flush chain inet firewall in\nadd rule inet firewall in udp dport %d drop", v1alpha1.SiblingTunnelPort))
	s.n1.Agent.WaitSibling("n3", reason.SiblingTunnelFiltered)
	if out := s.cli(s.n1, "why", "api"); !strings.Contains(out, string(reason.SiblingTunnelFiltered)) {
		t.Errorf("why says:\n%s", out)
	}
	s.pin(s.n1)
	s.cli(s.n1, "drain", "--timeout=0")
	waitAnswers(s.Client, "n2")
	s.loads(s.Client)("a filtered tunnel")
	s.n1.WaitMetric(`anyvip_sibling_up{reason="SiblingTunnelFiltered",sibling="n3"} 0`)

	undo()
	waitAnswers(s.Client, "n2", "n3")
	if out := s.cli(s.n1, "status"); !strings.Contains(out, "passing to n2,n3") {
		t.Errorf("status says:\n%s", out)
	}
}

func TestHostFirewallAlsoCoversConnectionsThatWouldBePassed(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1)
	for _, server := range s.servers {
		server.Serve(22)
		server.Nft(`table inet firewall { chain in { type filter hook input priority 0; iif eth0 tcp dport 22 reject with tcp reset; }; }`)
	}
	s.join(s.servers...)
	s.pin(s.n1)
	s.cli(s.n1, "drain", "--timeout=0")
	waitAnswers(s.Client, "n2")
	if name, err := s.Client.Get("http://" + lab.VIP + ":22"); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("got %q, %v", name, err)
	}
}

// The neighbour sends into n1's tunnel through a VXLAN link of its own.
func TestTunnelDeliversOnlyVIPsAndOnlyToThoseWhoKnowTheID(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1)
	s.join(s.servers...)
	var id net.HardwareAddr
	lab.Must(t, s.n1.Do(func() error {
		link, err := netlink.LinkByName("lo-anyvip-pass")
		if err == nil {
			id = link.Attrs().HardwareAddr
		}
		return err
	}))
	neighbour := s.n1.Rack.AddNode("neighbour")
	neighbour.Sysctl("net.ipv4.ip_default_ttl=64")
	neighbour.IP(`link add tunnel type vxlan id 179 dstport %d remote %s
		link set tunnel up arp off`, v1alpha1.SiblingTunnelPort, s.n1.Addr)
	s.n1.Nft(`table inet count { chain in { type filter hook input priority 0; iif lo-anyvip-pass tcp dport 80 counter; }; }`)
	s.n1.IP("address add 10.99.0.1/32 dev lo")
	delivered := func(to string, mac string) bool {
		neighbour.IP("route replace %s dev tunnel\nneighbour replace %[1]s lladdr %s dev tunnel", to, mac)
		ctx, cancel := context.WithTimeout(t.Context(), 1500*time.Millisecond)
		defer cancel()
		if conn, err := neighbour.DialContext(ctx, "tcp", to+":80"); err == nil {
			_ = conn.Close()
		}
		return !strings.Contains(s.n1.Run("nft", "list", "table", "inet", "count"), "packets 0 ")
	}
	for _, c := range [][2]string{{lab.VIP, "ff:ff:ff:ff:ff:ff"}, {lab.VIP, "02:00:00:00:00:01"}, {"10.99.0.1", id.String()}} {
		if delivered(c[0], c[1]) {
			t.Fatalf("a packet for %s at %s was delivered", c[0], c[1])
		}
	}
	if !delivered(lab.VIP, id.String()) {
		t.Error("not even the right packet was delivered, so the test shows nothing")
	}
}

func TestStrayPacketsAndMessagesAreBounded(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1, 1)
	s.n1.Agent = s.n1.StartPlainAgent(s.config)
	s.waitRoutes()
	s.join(s.n2, s.n3)
	s.Spine.WaitBFD("n1", "n2", "n3")
	defer s.Spine.HoldSessions()()
	defer s.Spine.Hold(lab.VIP)()
	uploads := s.Client.StartUploads(10, bothVIPs...)
	memory := lab.ResidentMiB(t, s.n1.Agent.PID())
	s.n1.Nft(`table inet count { chain out { type filter hook postrouting priority 0; ip daddr 10.1.0.14 counter; }; }`)

	neighbour := s.n1.Rack.AddNode("neighbour")
	neighbour.IP("route add %s via %s", lab.VIP, s.n1.Addr)
	var messages, segments net.Conn
	lab.Must(t, neighbour.Do(func() (err error) {
		if messages, err = net.Dial("udp", netip.AddrPortFrom(s.n1.Addr, v1alpha1.SiblingMessagePort).String()); err == nil {
			segments, err = net.Dial("ip4:tcp", lab.VIP)
		}
		return err
	}))
	defer messages.Close()
	defer segments.Close()
	const packets = 50_000
	random, began := rand.New(rand.NewPCG(1, 0)), time.Now()
	for i := range packets {
		// This is an ACK to port 80, of a connection that nobody has.
		segment := []byte{byte(i >> 8), byte(i), 0, 80, byte(random.Uint32()), 0, 0, 0, 0, 0, 0, 1, 5 << 4, 0x10, 1, 0, 0, 0, 0, 0}
		_, segmentErr := segments.Write(segment)
		_, messageErr := messages.Write(segment)
		lab.Must(t, errors.Join(segmentErr, messageErr))
	}
	limit := 5000 + int(12_500*time.Since(began).Seconds())

	uploads.WantNoneBroken("a flood")
	s.n1.Agent.WaitSiblings(2)
	if asked := s.n1.Passed("asked"); asked == 0 || asked > limit {
		t.Errorf("n1 asked about %d packets, and the limit is %d", asked, limit)
	}
	var answers int
	_, counted, _ := strings.Cut(s.n1.Run("nft", "list", "table", "inet", "count"), "packets ")
	if _, err := fmt.Sscan(counted, &answers); err != nil || answers > packets {
		t.Errorf("n1 sent %d answers to %d segments: %v", answers, packets, err)
	}
	if grown := lab.ResidentMiB(t, s.n1.Agent.PID()) - memory; grown > 20 {
		t.Errorf("the agent grew by %.0f MiB", grown)
	}
}

func TestSiblingsAreRememberedAcrossRacks(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD, Racks: 2, DownwardDefault: true}, 1, 2)
	s.join(s.servers...)
	for _, server := range s.servers {
		server.Agent.Stop()
		// Greetings of the VIP get nowhere, as when both nodes start at the same moment.
		server.Nft(`table inet novip { chain out { type filter hook output priority 0; udp dport 8178 ip daddr ` + lab.VIP + ` drop; udp dport 8178 ip6 daddr ` + lab.VIP6 + ` drop; }; }`)
	}
	s.join(s.servers...)
}

func TestReleasedAgentAmongSiblings(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1, 1)
	s.join(s.n1, s.n2)
	s.n3.Agent = s.n3.StartReleasedAgent(s.config)
	s.waitRoutes()
	waitAnswers(s.Client, "n1", "n2", "n3")
	s.cli(s.n1, "drain")
	waitAnswers(s.Client, "n2", "n3")
	s.cli(s.n1, "undrain")
	waitAnswers(s.Client, "n1", "n2", "n3")

	t.Log("the released agent is upgraded, and another goes back to the release")
	uploads := s.Client.StartUploads(15, bothVIPs...)
	s.replaceAgent(s.n3)
	s.n3.Agent.WaitSiblings(2)
	newer := s.n2.Agent
	s.n2.Agent = s.n2.StartReleasedAgent(s.config)
	s.Until("the agent has handed over", func() bool { return strings.Contains(newer.Log(), "handed over") })
	s.n1.Agent.WaitSibling("n2", reason.SiblingAgentSilent)
	s.cli(s.n1, "drain")
	uploads.WantNoneBroken("the changes of version")
	waitAnswers(s.Client, "n2", "n3")
}
