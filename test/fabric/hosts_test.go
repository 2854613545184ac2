package fabric_test

import (
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// A rule sends one VIP's replies out of the second uplink, and the main table sends the other's out of the first.
func TestEachVIPGoesWhereTheKernelLetsItsClientsIn(t *testing.T) {
	t.Parallel()
	const other = "10.200.0.2"
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD, DualToR: true, DownwardDefault: true})
	n1, leaves := f.AddServers(1)[0], f.Racks[0].Leaves
	n1.Sysctl("net.ipv4.conf.all.rp_filter=1")
	n1.IP("route add default via %s table 100\nrule add from %s lookup 100", leaves[1].Addr, lab.VIP)
	config := f.Peers(lab.PatientBFD) + lab.Manifest("VIPAdvertisement", "api", fmt.Sprintf("addresses: [%s, %s]", lab.VIP, other), "alwaysHealthy: true")
	check(t, n1.Node, config, []string{patient}, "skipped leaf1a ReversePathFilter", "skipped leaf1b ReversePathFilter", "error leaf1b ReversePathFilter")

	neverWrong := []func(){leaves[0].Hold(lab.VIP), leaves[1].Hold(other)}
	n1.StartAgent(config)
	f.Spine.WaitVia(lab.VIP, "leaf1b")
	f.Spine.WaitVia(other, "leaf1a")
	f.Client.WaitAnswers(lab.URL, "n1")
	f.Client.WaitAnswers("http://"+other, "n1")
	for _, check := range neverWrong {
		check()
	}

	n1.IP("rule delete from %s lookup 100", lab.VIP)
	f.Spine.WaitVia(lab.VIP, "leaf1a")
	f.Client.WaitAnswers(lab.URL, "n1")
}

func TestPeerIsFoundWhereTheKernelRoutesIt(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]string{
		"by another table": `address flush dev eth0 scope global
			address add 10.1.0.11/32 dev eth0
			route add 10.1.0.0/24 dev eth0 table 100
			route add default via 10.1.0.1 dev eth0 onlink table 100
			rule add from all lookup 100`,
		"on the second of two links in its subnet": `link add name idle index 900 up type veth peer name idle-peer
			link set idle-peer up
			link set eth0 down
			link set eth0 name eth9
			link add name up0 index 901 up type bridge
			link set eth9 master up0 up
			address flush dev eth9
			address add 10.1.0.99/24 dev idle metric 500
			address add 10.1.0.11/24 dev up0
			route add default via 10.1.0.1`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := lab.NewFabric(t, lab.Options{Router: lab.BIRD})
			n1 := f.AddServers(1)[0]
			n1.IP("%s", setUp)
			n1.StartAgent(f.Peers(lab.PatientBFD) + lab.Advertisement())
			f.Client.WaitAnswers(lab.URL, "n1")
		})
	}
}

// kube-proxy's strictARP comes after the agent, as under kubeadm. A bridge stands in for kube-ipvs0.
func TestStrictARPIsNotWeakened(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD})
	n1, neighbour := f.AddServers(1)[0], f.Racks[0].AddNode("neighbour")
	const service, vip = "10.1.0.241", "10.1.0.242"
	n1.IP("link add kube-ipvs0 type bridge\naddress add %s/32 dev kube-ipvs0", service)
	agent := n1.StartAgent(f.Peers(lab.PatientBFD) + lab.CheckedVIP("near", vip, 80))
	f.Spine.WaitVia(vip, "n1")
	neighbour.Sysctl("net.ipv4.neigh.eth0.retrans_time_ms=100")
	answersARP := func(address string) bool {
		neighbour.IP("neighbour flush dev eth0")
		_, err := neighbour.Get("http://" + address)
		return err == nil
	}
	setting := func() string { return strings.TrimSpace(n1.Run("sysctl", "-n", "net.ipv4.conf.eth0.arp_ignore")) }
	f.Until("the node answers for the Service, as any does", func() bool { return answersARP(service) })

	n1.Sysctl("net.ipv4.conf.all.arp_ignore=1")
	f.Until("the agent has let go", func() bool { return setting() == "0" })
	if answersARP(service) {
		t.Error("the node answers ARP despite strictARP")
	}
	f.Until("the agent answers for its own VIP", func() bool { return answersARP(vip) })
	n1.Sysctl("net.ipv4.conf.all.arp_ignore=0")
	f.Until("the agent guards the VIP again", func() bool { return setting() == "3" })

	n1.Sysctl("net.ipv4.conf.eth0.arp_ignore=2")
	agent.Stop()
	if got := setting(); got != "2" {
		t.Errorf("another program's setting became %s", got)
	}
}

// Calico's default detection takes the first global address of the newest link, of any scope, unless the link's name rules it out.
func TestCalicoFindsTheNodesOwnAddress(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD})
	n1 := f.AddServers(1)[0]
	n1.StartAgent(f.Peers(lab.PatientBFD) + lab.Advertisement())
	answers(f.Client, "n1")
	skipped := regexp.MustCompile(`^(docker|cbr|dummy|virbr|lxcbr|veth|lo|cali|tunl|flannel|kube-ipvs|cni)`)
	var candidates []string
	lab.Must(t, n1.Do(func() error {
		links, err := net.Interfaces()
		for _, link := range slices.Backward(links) {
			addresses, _ := link.Addrs()
			for _, a := range addresses {
				if ip := a.(*net.IPNet).IP; ip.IsGlobalUnicast() && !skipped.MatchString(link.Name) {
					candidates = append(candidates, ip.String())
				}
			}
		}
		return err
	}))
	if !slices.Equal(candidates, []string{n1.Addr.String(), n1.Addr6.String()}) {
		t.Errorf("Calico would choose among %v", candidates)
	}
}

func TestPortThatTheFirewallDropsIsNamed(t *testing.T) {
	t.Parallel()
	passive := func(leaf *lab.Switch) (string, []string) {
		peers, _ := byAddress("passive: true")(leaf)
		return peers, []string{"--node=10.1.0.11", "--admit"}
	}
	for name, c := range map[string]struct {
		side       leafSide
		hook, rule string
		state      v1alpha1.SessionState
		want       string
	}{
		"BFD in":           {byAddress(), "input", "udp dport 3784 reject", v1alpha1.SessionEstablished, "sends to UDP port 3784"},
		"BFD in over IPv6": {overIPv6, "input", "udp dport 3784 drop", v1alpha1.SessionEstablished, "sends to UDP port 3784"},
		"BFD out":          {byAddress(), "output", "udp dport 3784 drop", v1alpha1.SessionEstablished, "UDP port 3784 of 10.1.0.1"},
		"BGP out":          {byAddress(), "output", "tcp dport 179 drop", v1alpha1.SessionDown, "TCP port 179 of 10.1.0.1"},
		"BGP in":           {passive, "input", "tcp dport 179 drop", v1alpha1.SessionDown, "dials TCP port 179"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, peers := build(t, lab.Options{Router: lab.BIRD}, c.side, false, "")
			n1 := f.AddServers(1)[0]
			n1.Nft(fmt.Sprintf("table inet firewall { chain filter { type filter hook %s priority 0; %s; }; }", c.hook, c.rule))
			if !testing.Short() || name == "BFD in" {
				result := map[v1alpha1.SessionState]string{v1alpha1.SessionEstablished: "warning", v1alpha1.SessionDown: "error"}[c.state]
				check(t, n1.Node, peers+lab.Advertisement(), []string{patient}, result+" leaf1 PortBlocked: "+c.want)
			}
			agent := n1.StartAgent(peers + lab.Advertisement())
			if s := agent.WaitSession("leaf1", c.state, reason.PortBlocked); !strings.Contains(s.Message, c.want) {
				t.Errorf("got %+v", s)
			}
			n1.Nft("delete table inet firewall")
			agent.WaitSession("leaf1", v1alpha1.SessionEstablished, "")
			f.Spine.WaitBFD("n1")
		})
	}
}

// While firewalld reloads, it drops all but established flows. Here that lasts for longer than BFD's detection time.
func TestBFDOutlastsAFirewallsReload(t *testing.T) {
	t.Parallel()
	for name, side := range map[string]leafSide{"IPv4": byAddress(), "IPv6": overIPv6} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, peers := build(t, lab.Options{Router: lab.BIRD}, side, false, "")
			n1 := f.AddServers(1)[0]
			firewall := func(policy string) {
				for _, hook := range []string{"input", "output"} {
					n1.Nft(fmt.Sprintf(`table inet %[1]s { chain %[2]s_filter { type filter hook %[2]s priority 0; policy %[3]s;
						ct state established udp dport 3784 counter; ct state established accept; oif lo accept; iif lo accept; meta l4proto ipv6-icmp accept; }; }`,
						"firewall_"+policy, hook, policy))
				}
			}
			firewall("accept")
			n1.StartAgent(peers + lab.Advertisement())
			f.Spine.WaitVia(lab.VIP, "n1")
			f.Until("BFD counts as established both ways", func() bool { return !strings.Contains(n1.Run("nft", "list", "ruleset"), "packets 0 ") })
			defer f.Spine.HoldSessions()()
			defer f.Spine.Hold(lab.VIP)()
			firewall("drop")
			n1.Backend.WaitProbes(12)
		})
	}
}
