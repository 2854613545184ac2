// Package fabric_test runs anyvip on the kinds of network that data centres have, with switches
// configured by anyvip render switch.
package fabric_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// render runs anyvip render switch for the switch's router.
func render(t lab.T, s *lab.Switch, config string, flags ...string) string {
	t.Helper()
	var notes strings.Builder
	cmd := s.Command(lab.Binary(t, "anyvip"),
		append([]string{"render", "switch", "--config", s.WriteFile("anyvip.yaml", config), "--format", string(s.Options.Router)}, flags...)...)
	cmd.Stderr = &notes
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("render switch: %s", &notes)
	}
	return string(out)
}

// followPolicyAdvice enters the route-map entries that FRR's text gives as comments.
func followPolicyAdvice(text string) string {
	entry := regexp.MustCompile(`!   (route-map DOWN permit) <SEQ>\n!   ( match .*-V(\d))\n`)
	return entry.ReplaceAllString(text, "$1 $3\n$2\nexit\n")
}

func subnet(leaf *lab.Switch) string { return "--subnet=" + leaf.Addr.String() + "/24" }

func peer(leaf *lab.Switch, spec ...string) string {
	return lab.Manifest("BGPPeer", leaf.Name, append(spec, fmt.Sprint("localASN: ", leaf.Rack.NodeASN), lab.PatientBFD)...)
}

// leafSide gives a leaf's BGPPeers, and the flags that tell render switch the rest.
type leafSide func(leaf *lab.Switch) (peers string, flags []string)

func byAddress(spec ...string) leafSide {
	return func(leaf *lab.Switch) (string, []string) {
		return peer(leaf, append(spec, fmt.Sprint("address: ", leaf.Addr), fmt.Sprint("peerASN: ", leaf.ASN))...), []string{subnet(leaf)}
	}
}

func overIPv6(leaf *lab.Switch) (string, []string) {
	return peer(leaf, fmt.Sprintf("address: %q", leaf.Addr6), fmt.Sprint("peerASN: ", leaf.ASN)), []string{"--subnet", leaf.Addr6.String() + "/64"}
}

func asPerNode(leaf *lab.Switch) (peers string, flags []string) {
	for i := 1; i <= 3; i++ {
		peers += lab.Manifest("BGPPeer", fmt.Sprintf("%s-n%d", leaf.Name, i), fmt.Sprint("address: ", leaf.Addr), fmt.Sprint("peerASN: ", leaf.ASN),
			fmt.Sprint("localASN: ", 4200000000+i), fmt.Sprintf("nodeSelector: {matchLabels: {name: n%d}}", i), lab.PatientBFD)
	}
	return peers, []string{subnet(leaf)}
}

// One BGPPeer serves all racks in the two forms that name no address.
func byGateway(leaf *lab.Switch) (string, []string) {
	return lab.Manifest("BGPPeer", "tor", "defaultGateway: true", "localASN: 65100", lab.PatientBFD),
		[]string{subnet(leaf), fmt.Sprint("--asn=", leaf.ASN)}
}

func unnumbered(leaf *lab.Switch) (string, []string) {
	return lab.Manifest("BGPPeer", "tor", "interface: eth*", "localASN: 65100", "acceptDefaultRoute: true", lab.PatientBFD),
		[]string{"--port=n1,n2,n3", "--admit", fmt.Sprint("--asn=", leaf.ASN)}
}

// build makes a fabric whose leaves are rendered, and its spine too if asked. It returns the BGPPeers.
func build(t lab.T, options lab.Options, side leafSide, spine bool, more string) (f *lab.Fabric, peers string) {
	t.Helper()
	options.Render = func(s *lab.Switch) string {
		switch {
		case s.Rack != nil:
			own, flags := side(s)
			if !strings.Contains(peers, own) {
				peers += own
			}
			return render(t, s, own+lab.Advertisement()+more, append(flags, "--show-passwords")...)
		case spine:
			return followPolicyAdvice(render(t, s, lab.Advertisement(), "--spine", "--policy=DOWN"))
		}
		return ""
	}
	f = lab.NewFabric(t, options)
	return f, peers + more
}

func answers(from *lab.Node, names ...string) {
	from.WaitAnswers(lab.URL, names...)
	from.WaitAnswers(lab.URL6, names...)
}

// n1 is alone in rack 1 with a client, and n2 and n3 are in rack 2.
func TestFabrics(t *testing.T) {
	t.Parallel()
	tiers := lab.Options{LeafASN: 65001, NodeASN: 65100}
	tiersAllowed := lab.Options{LeafASN: 65001, NodeASN: 65100, AllowOwnAS: true}
	for _, c := range []struct {
		name    string
		options lab.Options
		side    leafSide
		spine   bool
		// staysLocal is true where a client in a rack cannot be ranked away from that rack's node.
		staysLocal bool
	}{
		{name: "AS per rack with MD5", side: byAddress("passwordSecretRef: {name: md5, key: key}")},
		{name: "AS per node", side: asPerNode},
		{name: "AS per tier", options: tiers, side: byGateway, staysLocal: true},
		{name: "AS per tier with allowas-in", options: tiersAllowed, side: overIPv6},
		{name: "iBGP in each rack", options: lab.Options{IBGP: true}, side: byAddress()},
		{name: "downward default unchanged", options: lab.Options{DownwardDefault: true}, side: byAddress(), staysLocal: true},
		{name: "downward default with VIPs", options: lab.Options{DownwardDefault: true}, side: byAddress(), spine: true},
		{name: "dual ToR", options: lab.Options{DualToR: true, DownwardDefault: true}, side: byAddress(), spine: true},
		{name: "unnumbered", options: lab.Options{Unnumbered: true}, side: unnumbered},
	} {
		t.Run(c.name, func(t *testing.T) {
			lab.EachRouter(t, func(t *testing.T, router lab.Router) {
				options := c.options
				options.Router, options.Racks = router, 2
				f, peers := build(t, options, c.side, c.spine, lab.Secret("md5", "key", "p#ss;w{o}rd"))
				servers, inside := f.AddServers(1, 2, 2), f.Racks[0].AddNode("inside")
				const unlisted = "10.200.0.66"
				for _, s := range servers {
					s.Agent = s.StartAgent(peers+lab.Advertisement()+
						lab.Manifest("VIPAdvertisement", "unlisted", "addresses: ["+unlisted+"]", "alwaysHealthy: true"), "--node-labels", "name="+s.Name)
				}
				answers(f.Client, "n1", "n2", "n3")
				leaf := f.Racks[0].Leaf
				leaf.WaitBFD("n1")
				servers[0].Agent.WaitVIP(unlisted, v1alpha1.VIPAnnounced, reason.NotRouted)
				servers[0].Agent.WaitVIP(lab.VIP, v1alpha1.VIPAnnounced, "")
				servers[0].Agent.WaitVIP(lab.VIP6, v1alpha1.VIPAnnounced, "")

				for _, order := range [][]string{{"n3"}, {"gone", "n1", "n2"}, {"gone", "n2", "n1"}} {
					t.Log("preferred:", order)
					lab.Reconfigure(servers, peers+lab.Advertisement("preferredNodes: ["+strings.Join(order, ", ")+"]"))
					best := order[len(order)/2]
					answers(f.Client, best)
					if c.staysLocal {
						best = "n1"
					}
					answers(inside, best)
					if leaf.Paths(unlisted) != nil {
						t.Error("the switch took an address that it was not told of")
					}
				}

				t.Log("withdrawal moves everyone")
				servers[0].Backend.Kill()
				answers(inside, "n2")
			})
		})
	}
}

func TestRouteReflector(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		var peers string
		f := lab.NewFabric(t, lab.Options{Router: router, IBGP: true, Reflector: true, Render: func(s *lab.Switch) string {
			if s.Rack != nil {
				return ""
			}
			peers = lab.Manifest("BGPPeer", "reflector", fmt.Sprint("address: ", s.Addr), "multihop: true", "sourceSubnet: 10.1.0.0/24",
				fmt.Sprint("peerASN: ", s.ASN), fmt.Sprint("localASN: ", s.ASN), lab.PatientBFD, "holdTime: 5m")
			return render(t, s, peers+lab.Advertisement())
		}})
		servers, inside := f.AddServers(1, 1, 1), f.Racks[0].AddNode("inside")
		lab.Announce(servers, peers+lab.Advertisement())
		answers(f.Client, "n1", "n2", "n3")

		lab.Reconfigure(servers, peers+lab.Advertisement("preferredNodes: [n2, n1]"))
		answers(f.Client, "n2")
		answers(inside, "n2")

		f.Reflector.WaitBFD("n2")
		servers[1].CutOff()
		answers(f.Client, "n1")
	})
}

func TestMultihopEBGP(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		var peers string
		f := lab.NewFabric(t, lab.Options{Router: router, Racks: 2, DownwardDefault: true, Render: func(s *lab.Switch) string {
			if s.Rack != nil {
				return ""
			}
			peers = lab.Manifest("BGPPeer", "far", fmt.Sprint("address: ", s.Addr), "multihop: true", "localASN: 65100", lab.PatientBFD)
			return render(t, s, peers+lab.Advertisement(), "--subnet=10.0.0.0/8", fmt.Sprint("--asn=", s.ASN))
		}})
		servers := f.AddServers(1, 2)
		lab.Announce(servers, peers+lab.Advertisement())
		f.Spine.WaitVia(lab.VIP, "leaf1", "leaf2")
		f.Spine.WaitBFD("n1", "n2")
		if paths := f.Spine.Paths(lab.VIP); len(paths) != 2 || paths[0].NextHop != servers[0].Addr || paths[1].NextHop != servers[1].Addr {
			t.Errorf("paths: %+v", paths)
		}
	})
}

func TestOpenBGPD(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD})
	leaf, n1 := f.Spine, f.AddServers(1)[0]
	leaf.Stop()
	rib := leaf.StartOpenBGPD(fmt.Sprintf(`AS %d
		router-id %s
		neighbor 10.1.0.0/24 {
			remote-as %d
			announce IPv4 unicast
			announce IPv6 unicast
		}
		allow from any`, leaf.ASN, leaf.Addr, n1.Rack.NodeASN))
	n1.StartAgent(f.Peers() + lab.Advertisement())
	selected := regexp.MustCompile(fmt.Sprintf(`(?m)^\*> .* (%s/32 +%s|%s/128 +%s) .* 65101 i$`, lab.VIP, n1.Addr, lab.VIP6, n1.Addr6))
	f.Until("both routes are selected", func() bool { return len(selected.FindAllString(rib(), -1)) == 2 })
	n1.Backend.Kill()
	f.Until("both routes are gone", func() bool { return !strings.Contains(rib(), "65101") })
}
