package decide_test

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

var (
	ip   = netip.MustParseAddr
	node = decide.Node{Name: "n1", Labels: map[string]string{"role": "master"}}
)

func prefixes(list ...string) (out []netip.Prefix) {
	for _, s := range list {
		out = append(out, netip.MustParsePrefix(s))
	}
	return out
}

// onLinkRoutes has a prefix for each link index.
type onLinkRoutes map[int]netip.Prefix

func (r onLinkRoutes) OnLink(link int, _, to netip.Addr) bool { return r[link].Contains(to) }

func host() decide.Host {
	return decide.Host{Routing: onLinkRoutes{2: netip.MustParsePrefix("2001:db8:1::/64")}, Links: []decide.Link{
		{Name: "lo", Index: 1, Up: true, Loopback: true, Addrs: prefixes("127.0.0.1/8", "10.99.0.1/32")},
		{
			Name: "eth0", Index: 2, Up: true, Reach: decide.ReachDefault, Gateways: []netip.Addr{ip("10.1.0.1"), ip("fe80::1%eth0")},
			Addrs: prefixes("10.1.0.11/24", "10.1.0.200/24", "2001:db8:1::b/128", "fe80::b/64"), OnLink: prefixes("2001:db8:1::/64"),
		},
		{Name: "eth1", Index: 3, Up: true, Addrs: prefixes("10.1.1.11/24", "fe80::c/64"), Router: ip("fe80::2%eth1")},
		{Name: "eth2", Index: 4, Addrs: prefixes("10.1.2.11/24")},
	}}
}

// config takes one spec for each object: a peer's if it has no "addresses".
func config(t *testing.T, specs ...string) spec.Config {
	t.Helper()
	var text strings.Builder
	for i, spec := range specs {
		kind, more := "BGPPeer", "localASN: 65101"
		if strings.Contains(spec, "addresses") {
			kind, more = "VIPAdvertisement", "alwaysHealthy: true"
		}
		fmt.Fprintf(&text, "---\n{apiVersion: anyvip.dev/v1alpha1, kind: %s, metadata: {name: o%d, labels: {name: o%[2]d}}, spec: {%s, %s}}\n", kind, i, spec, more)
	}
	objects, err := manifest.Parse("test", strings.NewReader(text.String()))
	if err != nil {
		t.Fatal(err)
	}
	return objects.Config
}

func TestWhichPeersApply(t *testing.T) {
	for spec, want := range map[string]string{
		"address: 10.1.0.1":                                                 "10.1.0.11>10.1.0.1 ",
		"address: 10.2.0.1":                                                 "",
		"address: 10.1.2.1":                                                 "10.1.2.11>10.1.2.1 PeerUnreachable",
		`address: "2001:db8:1::1"`:                                          "2001:db8:1::b>2001:db8:1::1 ",
		`address: "fe80::1%eth0"`:                                           "fe80::b%eth0>fe80::1%eth0 ",
		`address: "fe80::1%eth9"`:                                           "",
		"address: 10.1.0.1, sourceSubnet: 10.1.0.128/25":                    "10.1.0.200>10.1.0.1 ",
		"address: 10.1.0.1, sourceSubnet: 10.7.0.0/24":                      "",
		"address: 10.9.9.9, multihop: true":                                 "invalid IP>10.9.9.9 ",
		"address: 10.9.9.9, multihop: true, sourceSubnet: 10.99.0.0/16":     "10.99.0.1>10.9.9.9 ",
		"address: 10.1.0.1, nodeSelector: {matchLabels: {role: worker}}":    "",
		"address: 10.1.0.1, passwordSecretRef: {name: gone, key: password}": "10.1.0.11>10.1.0.1 SecretMissing",
		"defaultGateway: true":                                              "10.1.0.11>10.1.0.1 ",
		`interface: "eth[01]"`:                                              "fe80::b%eth0>invalid IP NoNeighbor,fe80::c%eth1>fe80::2%eth1 ",
	} {
		c := config(t, spec)
		var got []string
		for _, s := range decide.Sessions(c.Peers, c.Secrets, node, host()) {
			got = append(got, fmt.Sprintf("%v>%v %s", s.Local, s.Remote, s.Blocked.Reason))
		}
		if strings.Join(got, ",") != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestNamedPeerWinsOverGateway(t *testing.T) {
	c := config(t, "defaultGateway: true", "address: 10.1.0.1")
	s := decide.Sessions(c.Peers, c.Secrets, node, host())
	if len(s) != 2 || s[0].Peer.Name != "o1" || !s[0].Blocked.OK() || s[1].Blocked.Reason != reason.DuplicatePeer {
		t.Errorf("got %+v", s)
	}
}

func TestAddressesThatMustNotBeVIPs(t *testing.T) {
	c := config(t, "address: 10.1.1.1",
		"addresses: [10.200.0.1, 10.1.0.11, 10.1.0.1, 10.1.1.1]",
		"addresses: [10.200.0.1, 10.200.0.2], nodeSelector: {matchLabels: {role: master}}",
		"addresses: [10.200.0.3], nodeSelector: {matchLabels: {role: worker}}")
	var got []v1alpha1.Reason
	for _, v := range decide.VIPs(c.Advertisements, node, host(), decide.Sessions(c.Peers, nil, node, host())) {
		got = append(got, v.Excluded.Reason)
	}
	conflict := reason.AddressConflict
	if want := []v1alpha1.Reason{"", conflict, conflict, conflict, conflict, "", reason.NotSelected}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

const bothVIPs = `addresses: [10.200.0.1, "2001:db8:ff::1"]`

// nextHops returns, by peer, the next hop of one family of the first advertisement's routes. It
// leaves out the sessions that must not carry them.
func nextHops(c spec.Config, h decide.Host, is4 bool) string {
	hops := map[string]netip.Addr{}
	sessions := decide.Sessions(c.Peers, c.Secrets, node, h)
	for _, s := range sessions {
		if adv := &c.Advertisements[0]; s.Selected(adv) && s.Withholds(adv, decide.AnyAddress(is4), sessions).OK() {
			hops[s.Peer.Name] = s.NextHop6
			if is4 {
				hops[s.Peer.Name] = s.NextHop4
			}
		}
	}
	return fmt.Sprint(hops)
}

func TestEachLinkGivesItsOwnNextHop(t *testing.T) {
	c := config(t, "address: 10.1.0.1", "address: 10.1.1.1", "address: 127.0.0.1", bothVIPs)
	if got := nextHops(c, host(), true); got != "map[o0:10.1.0.11 o1:10.1.1.11 o2:10.1.0.11]" {
		t.Errorf("IPv4: got %s", got)
	}
	if got := nextHops(c, host(), false); got != "map[o0:2001:db8:1::b o2:2001:db8:1::b]" {
		t.Errorf("IPv6: got %s", got)
	}
}

func TestStrictRPFilterNeverWithholdsTheOnlyUplink(t *testing.T) {
	h := host()
	h.Links[1].StrictRPFilter, h.Links[2].StrictRPFilter = true, true
	h.Links[1].Clients = map[netip.Addr]decide.Reach{decide.AnyAddress(true): decide.ReachDefault}
	if got := nextHops(config(t, "address: 10.1.0.1", "address: 10.1.1.1", bothVIPs), h, true); got != "map[o0:10.1.0.11]" {
		t.Errorf("both uplinks: got %s", got)
	}
	got := nextHops(config(t, "address: 10.1.0.1", "address: 10.1.1.1", bothVIPs+", peerSelector: {matchLabels: {name: o1}}"), h, true)
	if got != "map[o1:10.1.1.11]" {
		t.Errorf("one selected: got %s", got)
	}
}

func TestPeerOrderChangesNothingAndOnlyVIPsGoOut(t *testing.T) {
	specs := []string{"address: 10.1.0.1", "address: 10.1.0.1", "address: 10.1.1.1", "defaultGateway: true", `interface: "eth*"`, `address: "2001:db8:1::1"`, "address: 10.5.0.1"}
	for seed := range uint64(50) {
		r := rand.New(rand.NewPCG(seed, 0))
		c := config(t, append(slices.DeleteFunc(slices.Clone(specs), func(string) bool { return r.IntN(3) == 0 }), bothVIPs)...)
		want := decide.Sessions(c.Peers, nil, node, host())
		r.Shuffle(len(c.Peers), func(i, j int) { c.Peers[i], c.Peers[j] = c.Peers[j], c.Peers[i] })
		if got := decide.Sessions(c.Peers, nil, node, host()); !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: got %+v, want %+v", seed, got, want)
		}
		open := map[decide.SessionID]bool{}
		for _, s := range want {
			if s.Blocked.OK() && open[s.ID()] {
				t.Fatalf("seed %d: two sessions %v", seed, s.ID())
			}
			open[s.ID()] = open[s.ID()] || s.Blocked.OK()
		}
		start := decide.Start{Memory: decide.Memory{Peers: &decide.PeerMemory{}, Routes: &decide.RouteMemory{}}}
		desired := decide.New(start).Decide(decide.Inputs{Now: time.Unix(1e9, 0), Config: &decide.Config{Config: c, Node: node}, Host: new(host()), Siblings: &decide.Siblings{}})
		announced := slices.SortedFunc(desired.Announcements.Intents.Prefixes(), netip.Prefix.Compare)
		if !slices.Equal(announced, prefixes("10.200.0.1/32", "2001:db8:ff::1/128")) {
			t.Fatalf("seed %d: announces %v", seed, announced)
		}
	}
}

func TestProbeLimitRefusesTheNewcomers(t *testing.T) {
	var advs []spec.Advertisement
	for i := range 103 {
		// Each has a check of its own, but for the last, which shares the first's.
		check := spec.Check{Port: uint16(i % 102), Interval: 20 * time.Millisecond}
		advs = append(advs, spec.Advertisement{
			Nodes: labels.Everything(), Addresses: []netip.Addr{netip.AddrFrom4([4]byte{10, 200, 0, byte(i)})}, Checks: []spec.Check{check},
		})
	}
	services := spec.Advertisement{Nodes: labels.Everything(), Services: labels.Everything(), Checks: []spec.Check{{Port: 999, Interval: time.Second}}}
	advs = slices.Insert(advs, 0, services)
	if set := decide.RouteSets(advs, node)[0]; set.Excluded.Reason != reason.TooManyProbes {
		t.Errorf("Services must share the limit, and come last: %+v", set.Excluded)
	}
	for i, v := range decide.VIPs(advs, node, host(), nil) {
		if refused := v.Excluded.Reason == reason.TooManyProbes; refused != (i == 100 || i == 101) {
			t.Errorf("advertisement %d: %+v", i, v.Excluded)
		}
	}
}

func TestSessionLimit(t *testing.T) {
	var peers []spec.Peer
	for i := range 70 {
		peers = append(peers, spec.Peer{
			Name: fmt.Sprintf("p%02d", i), Nodes: labels.Everything(), Address: netip.AddrFrom4([4]byte{10, 9, 0, byte(i)}),
			SessionOptions: spec.SessionOptions{Multihop: true},
		})
	}
	sessions := decide.Sessions(peers, nil, node, host())
	for i := range peers {
		if blocked := sessions[i].Blocked; (blocked.Reason == reason.TooManySessions) != (i >= 64) {
			t.Errorf("session %d: %+v", i, blocked)
		}
	}
}
