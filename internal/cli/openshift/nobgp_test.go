package openshift

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/test/ibmcloud"
)

// wantFatal wants a fatal finding with the text, or no finding at all if the text is empty.
func wantFatal(t *testing.T, name string, findings []Finding, text string) {
	t.Helper()
	has := slices.ContainsFunc(findings, func(f Finding) bool { return f.Fatal && strings.Contains(f.String(), text) })
	if text == "" && len(findings) > 0 || text != "" && !has {
		t.Errorf("%s: want %q, got %v", name, text, findings)
	}
}

func TestVIPsInTheHostsSubnetNeedNoPeer(t *testing.T) {
	const own, masters = "10.200.0.0/24", "10.200.0.11/24 10.200.0.12/24 10.200.0.13/24"
	const elsewhere = "10.1.0.11/24 10.1.0.12/24 10.1.0.13/24"
	const worker = ", {role: worker, networkConfig: {interfaces: [{ipv4: {address: [{ip: 10.200.0.21, prefix-length: 24}]}}]}}]"
	for name, c := range map[string]struct {
		site site
		want string
	}{
		"DHCP":                        {site: site{networks: own}},
		"a proxy":                     {site: site{networks: own, top: proxy}},
		"static addresses":            {site: site{networks: own, more: both("bootstrapExternalStaticIP: 10.200.0.9", hosts(masters))}},
		"agent-based":                 {site: site{networks: own, agentConfig: "rendezvousIP: 10.200.0.11\n" + hosts(masters)}},
		"peers in another rack":       {site: site{networks: own + " 10.1.0.0/24", more: both(virtualMedia, hosts(masters)), peers: "10.1.0.1"}},
		"outside the machine network": {site{networks: "10.1.0.0/24"}, "VIP 10.200.0.2 is in no subnet of the hosts, and there is no peer"},
		"outside the hosts' subnets":  {site{networks: "10.0.0.0/8", more: hosts(elsewhere)}, "VIP 10.200.0.1 is in no subnet"},
		"bootstrap in another rack": {site{networks: own + " 10.1.0.0/24", more: both("bootstrapExternalStaticIP: 10.1.0.9", hosts(masters))},
			"no peer for the bootstrap machine"},
		"masters in another rack": {site{networks: "10.1.0.0/24 " + own, more: strings.TrimSuffix(hosts(elsewhere), "]") + worker, peers: "10.1.0.1"},
			"where no master is to answer for it"},
	} {
		o := InitOptions{APIPort: 6443, Peers: strings.Fields(c.site.peers)}
		if len(o.Peers) > 0 {
			o.LocalASN = 65101
		}
		var err error
		o.InstallConfig, err = ReadInstallConfig(strings.NewReader(c.site.text()))
		if err == nil && c.site.agentConfig != "" {
			err = o.InstallConfig.AddAgentConfig(strings.NewReader(c.site.agentConfig))
		}
		if err != nil {
			t.Fatal(err)
		}
		text, findings, err := Init(o)
		if err != nil {
			t.Fatal(name, err)
		}
		wantFatal(t, name, findings, c.want)
		config, err := hostfiles.NewConfig(parse(t, text))
		if err != nil {
			t.Fatal(name, err)
		}
		if _, err := checkConfig(config, o.InstallConfig); (err == nil) != (c.want == "") {
			t.Errorf("%s: render says %v", name, err)
		}
	}
}

func inPowerVS() InitOptions {
	return InitOptions{APIPort: 6443, APIVIPs: []string{"10.200.0.1"}, IngressVIPs: []string{"10.200.0.2"}, Siblings: []string{"10.1.0.9", "10.1.0.11"},
		PowerVS: &PowerVSOptions{WorkspaceCRN: ibmcloud.CRN, APIKey: ibmcloud.APIKey, PrivateEndpoints: true}}
}

func TestInitForPowerVS(t *testing.T) {
	const power = "controlPlane: {architecture: ppc64le}\n"
	for want, s := range map[string]site{
		"":                                       {platform: "none", networks: "10.1.0.0/24", top: power + "compute: [{architecture: ppc64le}]"},
		`the architecture "amd64"`:               {platform: "none", top: power + "compute: [{architecture: amd64}]"},
		"VIP 10.200.0.1 is inside 10.200.0.0/24": {platform: "none", networks: "10.200.0.0/24"},
		"platform baremetal does not run":        {networks: "10.1.0.0/24"},
	} {
		text, findings := mustInit(t, s.text(), inPowerVS())
		wantFatal(t, s.text(), findings, want)
		c := parse(t, text).Config
		for _, a := range c.Advertisements {
			key, err := c.Secrets.Get(a.PowerVS.APIKey)
			if err != nil || key != ibmcloud.APIKey || a.PowerVS.APIHost() != "private."+ibmcloud.APIHost {
				t.Errorf("%s has %+v: %v", a.Name, a.PowerVS, err)
			}
		}
		if len(c.Advertisements) != 2 || len(c.Peers) > 0 || !strings.Contains(string(text), `addresses: "10.1.0.9 10.1.0.11"`) {
			t.Errorf("the config is:\n%s", text)
		}
	}
	for want, change := range map[string]func(*InitOptions){
		"cannot speak BGP":        func(o *InitOptions) { o.PeerDefaultGateway = true },
		"must be IPv4":            func(o *InitOptions) { o.APIVIPs = []string{"2001:db8:ff::1"} },
		"must be a workspace's":   func(o *InitOptions) { o.PowerVS.WorkspaceCRN = ibmcloud.APIKey },
		"--sibling: item 1 must ": func(o *InitOptions) { o.Siblings = []string{"master-0"} },
	} {
		o := inPowerVS()
		change(&o)
		_, _, err := runInit(t, "platform: {none: {}}", o)
		wantError(t, err, want)
		if strings.Contains(fmt.Sprint(err), ibmcloud.APIKey) {
			t.Errorf("the key is in: %v", err)
		}
	}
}

func TestAPIKeyFile(t *testing.T) {
	const key = ibmcloud.APIKey
	for text, valid := range map[string]bool{
		key: true, "\ufeff " + key + " \r\n\r\n": true, `"` + key + `"`: true,
		"{\n\t\"name\": \"anyvip\",\n\t\"createdAt\": \"2026-01-01T00:00+0000\",\n\t\"apikey\": \"" + key + "\"\n}": true,
		"": false, key + "\n" + key: false, "IBMCLOUD_API_KEY=" + key: false, `{"key": "` + key + `"}`: false, `{"apikey": "` + key: false,
	} {
		got, err := ReadAPIKey(strings.NewReader(text))
		if valid != (err == nil) || valid && got != key || strings.Contains(fmt.Sprint(err), key) {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}
