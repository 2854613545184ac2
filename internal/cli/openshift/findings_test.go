package openshift

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"testing"
)

//go:embed testdata/agent-config.yaml
var agentSample string

// site is an install-config with the API VIP 10.200.0.1, and the flags that go with it.
type site struct {
	// networks are the machine networks, with spaces between them.
	networks string
	// platform is baremetal unless set. more is added to its keys, and top to the file.
	platform, more, top string
	agentConfig         string
	// peers are 10.1.0.1 and 10.2.0.1 unless set.
	peers string
}

const twoNetworks = "10.1.0.0/24 10.2.0.0/24"

func (s site) text() string {
	text := "networking:\n  machineNetwork:\n"
	for network := range strings.FieldsSeq(s.networks) {
		text += fmt.Sprintf("    - cidr: %s # the network %[1]s\n", network)
	}
	switch s.platform {
	case "none":
		return text + "platform: {none: {}}\n" + s.top
	case "":
		s.platform = "baremetal"
	}
	return text + fmt.Sprintf("platform:\n  %s:\n    apiVIPs: [10.200.0.1]\n    ingressVIPs: [10.200.0.2]\n"+
		"    loadBalancer: {type: UserManaged}\n    %s\n%s\n", s.platform, s.more, s.top)
}

func (s site) findings(t *testing.T, text string) []Finding {
	t.Helper()
	o := twoRacks()
	if s.peers != "" {
		o.Peers = strings.Fields(s.peers)
	}
	if s.platform == "none" {
		o.APIVIPs, o.IngressVIPs = []string{"10.0.200.1"}, []string{"10.0.200.2"}
	}
	var err error
	o.InstallConfig, err = ReadInstallConfig(strings.NewReader(text))
	if err == nil && s.agentConfig != "" {
		err = o.InstallConfig.AddAgentConfig(strings.NewReader(s.agentConfig))
	}
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	_, findings, err := Init(o)
	if err != nil || strings.Contains(fmt.Sprint(findings), "SECRET") {
		t.Fatal(findings, err)
	}
	return findings
}

const (
	virtualMedia = "provisioningNetwork: Disabled"
	proxy        = "proxy:\n  httpsProxy: http://me:SECRET@proxy.example.com\n"
)

// hosts lists masters named after their addresses, each with further links if given.
func hosts(addresses string, links ...string) string {
	var list []string
	for address := range strings.FieldsSeq(addresses) {
		ip, length, _ := strings.Cut(address, "/")
		all := append([]string{fmt.Sprintf("{name: eno1, ipv4: {address: [{ip: %s, prefix-length: %s}]}}", ip, length)}, links...)
		list = append(list, fmt.Sprintf("{name: m-%s, networkConfig: {interfaces: [%s]}}", ip, strings.Join(all, ", ")))
	}
	return "hosts: [" + strings.Join(list, ", ") + "]"
}

func both(a, b string) string { return a + "\n    " + b }

func TestOrdinaryFilesRaiseNoAlarm(t *testing.T) {
	for name, s := range map[string]site{
		"user-provisioned, with no machine network": {platform: "none"},
		"a proxy with platform none":                {platform: "none", networks: twoNetworks, top: proxy},
		"a proxy that exempts the VIPs":             {networks: twoNetworks, more: virtualMedia, top: proxy + "  noProxy: .example.com, 10.200.0.1,10.200.0.2"},
		"a proxy that exempts their range":          {networks: twoNetworks, more: virtualMedia, top: proxy + "  noProxy: 10.0.0.0/8"},
		"a proxy on vSphere":                        {platform: "vsphere", networks: twoNetworks, top: proxy},
		"a proxy that exempts all":                  {networks: twoNetworks, more: virtualMedia, top: proxy + "  noProxy: '*'"},
		"a machine network for the VIPs":            {networks: twoNetworks + " 10.200.0.0/24", more: virtualMedia, top: proxy},
		"PXE in one rack, and the VIPs' network":    {networks: "10.1.0.0/24 10.200.0.0/30", peers: "10.1.0.1"},
		"PXE in one rack with four peers":           {networks: "10.1.0.0/24", peers: "10.1.0.1 10.1.0.2 10.1.0.3 10.1.0.4"},
		"one wide network over racks and VIPs":      {networks: "10.0.0.0/8", more: both(virtualMedia, hosts("10.1.0.11/24 10.2.0.11/24"))},
		"DHCP, and a static storage network":        {networks: twoNetworks, more: both(virtualMedia, hosts("172.16.0.11/24", "{ipv4: {dhcp: true}}"))},
		"peers on a second network": {networks: "10.9.0.0/24", peers: "10.1.0.1",
			more: hosts("10.9.0.11/24", "{ipv4: {address: [{ip: 10.1.0.11, prefix-length: 24}]}}")},
		"an address on a link that is off": {networks: twoNetworks,
			more: both(virtualMedia, hosts("10.1.0.11/24", "{ipv4: {enabled: false, address: [{ip: 10.200.0.9, prefix-length: 24}]}}"))},
		"agent-based":                  {networks: twoNetworks + " 10.200.0.0/30", agentConfig: agentSample, top: proxy},
		"agent-based with DHCP":        {networks: twoNetworks + " 10.200.0.0/24", agentConfig: "rendezvousIP: 10.2.0.11"},
		"agent-based on platform none": {platform: "none", networks: twoNetworks, agentConfig: agentSample},
		"PowerVC":                      {platform: "powervc", networks: twoNetworks, more: "cloud: lab"},
	} {
		if findings := s.findings(t, s.text()); len(findings) > 0 {
			t.Errorf("%s: %v", name, findings)
		}
	}
}

func TestWhatWouldHangAnInstall(t *testing.T) {
	const vipNetworks = twoNetworks + " 10.200.0.0/30"
	for _, c := range []struct {
		want  string
		fatal bool
		site  site
	}{
		{"add 10.200.0.1,10.200.0.2 to proxy.noProxy", true, site{networks: twoNetworks, more: virtualMedia, top: proxy}},
		{"add 10.200.0.1 to proxy.noProxy", false, site{networks: twoNetworks, top: proxy + "  noProxy: 10.200.0.2,10.200.0.10"}},
		{"the rack 10.1.2.0/24, so these hosts can announce no VIP: m-10.1.2.11, m-10.1.2.12", false,
			site{networks: "10.1.0.0/16", more: hosts("10.1.0.11/24 10.1.2.11/24 10.1.2.12/24"), peers: "10.1.0.1"}},
		{"no master has a peer", true, site{networks: "10.1.0.0/16", more: hosts("10.1.1.11/24 10.1.2.11/24 10.1.3.11/24"), peers: "10.1.0.1"}},
		{"no peer for the bootstrap machine in 10.1.7.0/24", true,
			site{platform: "vsphere", networks: "10.0.0.0/14", more: "hosts: [{role: bootstrap, networkDevice: {ipAddrs: [10.1.7.9/24]}}]"}},
		{"network 10.200.0.0/30 is the first", true, site{networks: "10.200.0.0/30 " + twoNetworks}},
		{"NODEIP_HINT=10.1.0.0", false, site{networks: vipNetworks, agentConfig: strings.Replace(agentSample, "      routes:\n        config:\n",
			"        - {name: eno2, ipv4: {address: [{ip: 172.16.0.11, prefix-length: 24}]}}\n      routes:\n        config:\n"+
				"          - {destination: 0.0.0.0/0, next-hop-interface: eno2}\n        ignored:\n", 1)}},
		{`add "- cidr: 10.200.0.0/30" at the end`, true, site{networks: twoNetworks, agentConfig: agentSample}},
		{"no peer for the rendezvous host in 10.1.0.0/24", true, site{networks: vipNetworks, agentConfig: agentSample, peers: "10.2.0.1"}},
		{"these hosts can announce no VIP: master-1", false, site{networks: vipNetworks, agentConfig: agentSample, peers: "10.1.0.1"}},
		{"the rack of the rendezvous host, 10.3.0.11, is missing", true, site{platform: "none", agentConfig: "rendezvousIP: 10.3.0.11"}},
		{"both IPv4 and IPv6", true, site{networks: vipNetworks + " 2001:db8:1::/64", agentConfig: agentSample}},
		{"no user-managed load balancer on platform nutanix", true, site{platform: "nutanix", networks: vipNetworks, agentConfig: agentSample}},
	} {
		findings := c.site.findings(t, c.site.text())
		if !slices.ContainsFunc(findings, func(f Finding) bool { return strings.Contains(f.String(), c.want) && f.Fatal == c.fatal }) {
			t.Errorf("want %q (fatal: %t), got %v", c.want, c.fatal, findings)
		}
	}
}

func TestRepair(t *testing.T) {
	const kept = "# The secrets.\npullSecret: '{\"auths\": \"a: #b\"}'\nsshKey: |\n  ssh-ed25519 AAAA\nbaseDomain: 0123\n"
	agentBased := site{networks: twoNetworks, agentConfig: agentSample}
	for name, c := range map[string]struct {
		site       site
		old, new   string
		wantInFile string
	}{
		"no loadBalancer":    {site{networks: twoNetworks}, "loadBalancer: {type: UserManaged}", virtualMedia, "type: UserManaged"},
		"empty loadBalancer": {site{networks: twoNetworks, more: virtualMedia}, "{type: UserManaged}", "", "type: UserManaged"},
		"keepalived":         {site{networks: twoNetworks, more: virtualMedia}, "loadBalancer: {type: UserManaged}", "loadbalancer: {Type: OpenShiftManagedDefault}", "{Type: UserManaged}"},
		"no noProxy":         {site: site{networks: twoNetworks, more: virtualMedia, top: proxy}, wantInFile: "noProxy: 10.200.0.1,10.200.0.2\n"},
		"a noProxy":          {site: site{networks: twoNetworks, more: virtualMedia, top: proxy + "  noProxy: .example.com # ours"}, wantInFile: "noProxy: .example.com,10.200.0.1,10.200.0.2 # ours\n"},
		"the VIPs' network is first": {site: site{networks: "10.200.0.0/30 " + twoNetworks, more: virtualMedia},
			wantInFile: "10.2.0.0/24\n    - cidr: 10.200.0.0/30 # the network 10.200.0.0/30\n"},
		"the VIPs have no network":     {site: agentBased, wantInFile: "10.2.0.0/24\n    - cidr: 10.200.0.0/30\nplatform"},
		"a VIP is a broadcast address": {agentBased, "10.200.0.2", "10.200.0.3", "10.2.0.0/24\n    - cidr: 10.200.0.0/29\nplatform"},
		"the VIPs are far apart":       {agentBased, "10.200.0.2", "10.201.0.2", "- cidr: 10.200.0.0/30\n    - cidr: 10.201.0.0/30\n"},
	} {
		text := strings.Replace(c.site.text(), c.old, c.new, 1) + kept
		repaired, fixed, err := Repair([]byte(text), c.site.findings(t, text))
		if err != nil || len(fixed) == 0 || !strings.Contains(string(repaired), c.wantInFile) || !strings.HasSuffix(string(repaired), kept) {
			t.Errorf("%s: fixed %v, error %v:\n%s", name, fixed, err, repaired)
		}
		if left := c.site.findings(t, string(repaired)); len(left) > 0 {
			t.Errorf("%s: these remain: %v", name, left)
		}
	}
}

func TestRepairLeavesASharedValueAlone(t *testing.T) {
	s := site{networks: twoNetworks, more: virtualMedia, top: proxy + "  noProxy: &domain example.com\nbaseDomain: *domain"}
	repaired, fixed, err := Repair([]byte(s.text()), s.findings(t, s.text()))
	if err != nil || len(fixed) > 0 || !sameMeaning(repaired, []byte(s.text())) {
		t.Errorf("fixed %v, error %v:\n%s", fixed, err, repaired)
	}
}

func TestAgentConfigIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"":                           "is not an agent-config",
		sample:                       "is not an agent-config",
		"rendezvousIP: 10.1.0.11/24": `rendezvousIP: "10.1.0.11/24" is not an IP address`,
		"hosts: {hostname: a}":       "hosts: must not be of type object",
	} {
		wantError(t, new(InstallConfig).AddAgentConfig(strings.NewReader(text)), want)
	}
}

func TestSiblingsAreListedFromTheAgentConfig(t *testing.T) {
	for agentConfig, want := range map[string]string{
		agentSample:               "10.1.0.11 10.2.0.11",
		"rendezvousIP: 10.2.0.99": "10.2.0.99",
		hosts("172.16.0.11/24", "{ipv4: {address: [{ip: 10.1.0.12, prefix-length: 24}]}}"): "10.1.0.12",
	} {
		o := twoRacks()
		var err error
		o.InstallConfig, err = ReadInstallConfig(strings.NewReader(site{networks: twoNetworks}.text()))
		if err != nil {
			t.Fatal(err)
		}
		if err := o.InstallConfig.AddAgentConfig(strings.NewReader(agentConfig)); err != nil {
			t.Fatal(err)
		}
		if config, _, err := Init(o); !strings.Contains(string(config), fmt.Sprintf("  addresses: %q\n", want)) {
			t.Errorf("want the siblings %s, got %v:\n%s", want, err, config)
		}
	}
}
