package fabric_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/lab"
)

// These tests load the rendered text over switches that are in use. Their other neighbour, MetalLB's
// speaker, is played by BIRD on the host "metallb".

const metalLBRoute = "10.200.9.1"

const busyFRR = `ip prefix-list BOGONS seq 5 permit 192.0.2.0/24 le 32
route-map EDGE deny 4
 match ip address prefix-list BOGONS
exit
route-map EDGE permit 6
 set metric 7
exit
router bgp 65001
 bgp bestpath as-path multipath-relax as-set
 bgp listen limit 6000
 neighbor METALLB peer-group
 neighbor METALLB remote-as external
 bgp listen range %s peer-group METALLB
 address-family ipv4 unicast
  maximum-paths 60
  neighbor METALLB activate
  neighbor METALLB route-map EDGE in
 exit-address-family
exit
`

// startMetalLB adds the rack's second host, 10.1.0.12.
func startMetalLB(f *lab.Fabric) {
	n := f.Racks[0].AddNode("metallb")
	n.StartBIRD(fmt.Sprintf(`router id %s; protocol device {}
		protocol static { ipv4; route %s/32 blackhole; }
		protocol bgp { local as 64500; neighbor 10.1.0.1 as 65001; connect delay time 1; connect retry time 1; error wait time 1, 1; ipv4 { import none; export all; }; }`,
		n.Addr, metalLBRoute))
	f.Spine.WaitVia(metalLBRoute, "metallb")
}

// holdConfig returns a function that fails the test if a line of FRR's configuration has gone, or one has come that is not anyvip's.
func holdConfig(t *testing.T, s *lab.Switch) func() {
	before := strings.Split(s.Ask("show running-config"), "\n")
	return func() {
		t.Helper()
		inOurs, kept := false, 0
		for line := range strings.SplitSeq(s.Ask("show running-config"), "\n") {
			ours := strings.Contains(line, "ANYVIP")
			inOurs = inOurs && strings.HasPrefix(line, " ") || ours && (strings.HasPrefix(line, "route-map") || strings.HasPrefix(line, " profile"))
			if kept < len(before) && line == before[kept] {
				kept++
			} else if word := strings.TrimSpace(line); !ours && !inOurs && word != "!" && word != "exit" {
				t.Errorf("a line that is not anyvip's has come: %q", line)
			}
		}
		if kept < len(before) {
			t.Errorf("a line has gone: %q", before[kept])
		}
	}
}

func TestTextOnlyAddsToABusyFRR(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Render: func(*lab.Switch) string { return fmt.Sprintf(busyFRR, "10.1.0.12/30") }})
	leaf, n1 := f.Spine, f.AddServers(1)[0]
	startMetalLB(f)
	defer leaf.Hold(metalLBRoute)()
	metalLB := leaf.Connections()[0]
	config := f.Peers(lab.PatientBFD, "passwordSecretRef: {name: md5, key: key}") + lab.Advertisement() + lab.Secret("md5", "key", "s3cret")
	load := func(config string, flags ...string) {
		t.Helper()
		unchanged := holdConfig(t, leaf)
		lab.Must(t, leaf.Load(render(t, leaf, config, append(flags, "--policy=EDGE")...)))
		unchanged()
	}

	t.Log("with the password left out, no node is let in")
	load(config, "--subnet=10.1.0.8/30")
	if running := leaf.Ask("show running-config"); strings.Contains(running, "10.1.0.8/30") || strings.Contains(running, "password") {
		t.Errorf("the switch has:\n%s", running)
	}
	load(config, "--subnet=10.1.0.8/30", "--show-passwords")
	n1.StartAgent(config)
	answers(f.Client, "n1")
	leaf.WaitBFD("n1")
	if !slices.Contains(leaf.Connections(), metalLB) {
		t.Error("MetalLB's session was reset")
	}

	t.Log("rendered again, with any flags, the text resets nothing")
	defer leaf.Hold(lab.VIP)()
	defer leaf.HoldSessions()()
	load(config, "--subnet=10.1.0.8/30", "--show-passwords")
	load(config, "--subnet=10.1.0.8/30")
	load(strings.Replace(config, "  peerASN: 65001\n", "", 1))
	n1.Backend.WaitProbes(8)
}

func TestNodesInMetalLBsGroup(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Render: func(*lab.Switch) string { return fmt.Sprintf(busyFRR, "10.1.0.0/24") }})
	leaf, n1 := f.Spine, f.AddServers(1)[0]
	startMetalLB(f)
	defer holdConfig(t, leaf)()
	defer leaf.Hold(metalLBRoute)()
	undisturbed := leaf.HoldSessions()
	config := f.Peers() + lab.Advertisement()
	lab.Must(t, leaf.Load(render(t, leaf, config, "--peer-group=METALLB")))

	// Without the flag, FRR refuses the last command and no other.
	err := leaf.Load(render(t, leaf, config, subnet(leaf)))
	if err == nil || strings.Count(err.Error(), "Failure") != 1 || !strings.Contains(err.Error(), "listen range") {
		t.Errorf("got %v", err)
	}
	undisturbed()
	n1.StartAgent(config)
	f.Client.WaitAnswers(lab.URL, "n1")
}

// Both neighbours are outside any group, which is when FRR lets a group take one.
func TestTextTakesOverNoNeighbour(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f := lab.NewFabric(t, lab.Options{Router: router, Render: func(s *lab.Switch) string {
			if router == lab.FRR {
				return `router bgp 65001
					neighbor 10.1.0.12 remote-as external
					neighbor swp9 interface remote-as external
					address-family ipv4 unicast
					neighbor 10.1.0.12 activate
					exit-address-family
					exit
				`
			}
			return fmt.Sprintf(`include %q;
				protocol bgp metallb { local as 65001; neighbor 10.1.0.12 external; passive; ipv4 { import all; export none; }; }`, s.WriteFile("anyvip.conf", ""))
		}})
		leaf := f.Spine
		f.AddServers(1)
		startMetalLB(f)
		defer leaf.Hold(metalLBRoute)()
		defer leaf.HoldSessions()()
		for flag, peers := range map[string]string{
			"--node=10.1.0.12": f.Peers("passive: true"),
			"--port=swp9":      lab.Manifest("BGPPeer", "tor", "interface: eth*", "localASN: 65101", "peerASN: 65001"),
		} {
			text := render(t, leaf, peers+lab.Advertisement(), flag)
			if router == lab.BIRD {
				leaf.WriteFile("anyvip.conf", text)
				if said := leaf.Ask("configure"); strings.Contains(said, "Reconfigur") {
					t.Errorf("with %s, BIRD says: %s", flag, said)
				}
				continue
			}
			unchanged := holdConfig(t, leaf)
			lab.Must(t, leaf.Load(text))
			unchanged()
		}
	})
}

// BIRD starts only one of two protocols that listen on the same range.
func TestARangeOfMetalLBsStaysItsOwnWhenBIRDRestarts(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD, Render: func(s *lab.Switch) string {
		return render(t, s, peer(s, "address: 10.1.0.1", "peerASN: 65001")+lab.Advertisement(), subnet(s)) +
			`protocol bgp metallb { local as 65001; neighbor range 10.1.0.0/24 external; dynamic name "metallb_"; ipv4 { import all; export none; }; }`
	}})
	startMetalLB(f)
}

func TestIPv6OnlyTextFiltersIPv4Too(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Render: func(*lab.Switch) string { return "router bgp 65001\n bgp default ipv4-unicast\nexit\n" }})
	leaf, n1 := f.Spine, f.AddServers(1)[0]
	peers, flags := overIPv6(leaf)
	only6 := lab.Manifest("VIPAdvertisement", "api", fmt.Sprintf("addresses: [%q]", lab.VIP6), "alwaysHealthy: true")
	lab.Must(t, leaf.Load(render(t, leaf, peers+only6, flags...)))
	agent := n1.StartAgent(peers + lab.Advertisement())
	agent.WaitVIP(lab.VIP, v1alpha1.VIPAnnounced, reason.NotRouted)
	leaf.WaitVia(lab.VIP6, "n1")
	n1.Backend.WaitProbes(4)
	if paths := leaf.Paths(lab.VIP); paths != nil {
		t.Errorf("the switch took a stray IPv4 route: %+v", paths)
	}
}

func TestTextOnlyAddsToABusyBIRD(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD, Render: func(s *lab.Switch) string {
		return fmt.Sprintf(`define ANYVIP_PASSWORD = "s3cret";
			include %q;
			filter edge { if net ~ [192.0.2.0/24+] then reject; bgp_med = 7; accept; }
			protocol bgp metallb { local as 65001; neighbor range 10.1.0.12/30 external; dynamic name "metallb_"; ipv4 { import filter edge; export none; }; }`,
			s.WriteFile("anyvip.conf", ""))
	}})
	leaf, n1 := f.Spine, f.AddServers(1)[0]
	startMetalLB(f)
	defer leaf.Hold(metalLBRoute)()
	load := func(config string, flags ...string) string {
		leaf.WriteFile("anyvip.conf", render(t, leaf, config, flags...))
		return leaf.Ask("configure")
	}

	t.Log("anyvip's range holds MetalLB's")
	undisturbed := leaf.HoldSessions()
	config := f.Peers(lab.PatientBFD) + lab.Advertisement()
	if said := load(config, subnet(leaf)); !strings.Contains(said, "Reconfigured") {
		t.Fatal(said)
	}
	undisturbed()
	n1.StartAgent(config)
	answers(f.Client, "n1")
	leaf.WaitBFD("n1")
	f.Racks[0].AddNode("metallb2").StartBIRD(`router id 10.1.0.13; protocol device {}
		protocol bgp { local as 64500; neighbor 10.1.0.1 as 65001; connect delay time 1; ipv4 { import none; export none; }; }`)
	f.Until("MetalLB's range gets its next speaker", func() bool { return strings.Count(leaf.Ask("show protocols"), "metallb_") == 2 })
	f.Until("it has its session", func() bool { return len(leaf.Established()) == 3 })

	t.Log("BIRD refuses a draft, and takes a password from its own constant")
	defer leaf.HoldSessions()()
	if said := load(strings.Replace(config, "  peerASN: 65001\n", "", 1)); strings.Contains(said, "Reconfigur") {
		t.Error(said)
	}
	leaf.WriteFile("anyvip.conf", render(t, leaf, f.Peers("passwordSecretRef: {name: md5, key: key}")+lab.Advertisement(), subnet(leaf)))
	if said := leaf.Ask("configure check"); !strings.Contains(said, "Configuration OK") {
		t.Error(said)
	}
}

func TestRenderReadsTheClusterAndStandardInput(t *testing.T) {
	t.Parallel()
	config := lab.Manifest("BGPPeer", "tor", "address: 10.1.0.1", "peerASN: 65001", "localASN: 65101", "passwordSecretRef: {name: md5, key: key}") +
		lab.Advertisement() + lab.Manifest("AddressPool", "pool", "cidrs: [10.201.0.0/24]") +
		"---\n{apiVersion: v1, kind: Secret, metadata: {name: md5, namespace: anyvip-system}, stringData: {key: s3cret}}\n"
	h := lab.New(t).Host("admin")
	command := []string{"render", "switch", "--format=frr", "--subnet=10.1.0.0/24", "--show-passwords"}
	want, code := h.CLI(append(command, "--config", h.WriteFile("anyvip.yaml", config))...)
	if code != 0 || !strings.Contains(want, "password s3cret") || !strings.Contains(want, "10.201.0.0/24") {
		t.Fatal(want)
	}

	other := "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: other}}\n"
	if got, err := clitest.Run(config+other, append(command, "--config=-")...); err != nil || got != want {
		t.Errorf("from standard input: %v\n%s", err, got)
	}

	server := apiserver.Start(t, apiserver.Options{})
	server.Apply(config)
	if got, err := clitest.Run("", append(command, "--kubeconfig", server.Admin.Kubeconfig())...); err != nil || got != want {
		t.Errorf("from the cluster: %v\n%s", err, got)
	}
}
