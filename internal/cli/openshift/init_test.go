package openshift

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

//go:embed testdata/install-config.yaml
var sample string

// edit is the sample with each old text replaced by the new one after it.
func edit(t *testing.T, pairs ...string) string {
	t.Helper()
	text := sample
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			t.Fatalf("the sample has no %q", pairs[i])
		}
		text = strings.Replace(text, pairs[i], pairs[i+1], 1)
	}
	return text
}

func parse(t *testing.T, text []byte) *manifest.Objects {
	t.Helper()
	objects, err := manifest.Parse("anyvip.yaml", bytes.NewReader(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return objects
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func twoRacks() InitOptions {
	return InitOptions{APIPort: 6443, LocalASN: 65101, Peers: []string{"10.1.0.1=65001", "10.2.0.1"}}
}

// runInit also checks that no secret of the install-config shows anywhere.
func runInit(t *testing.T, text string, o InitOptions) (config []byte, findings []Finding, err error) {
	t.Helper()
	o.InstallConfig, err = ReadInstallConfig(strings.NewReader(text))
	if err == nil {
		config, findings, err = Init(o)
	}
	if all := fmt.Sprint(string(config), findings, err); strings.Contains(all, "SECRET") {
		t.Errorf("a secret leaked:\n%s", all)
	}
	return config, findings, err
}

func mustInit(t *testing.T, text string, o InitOptions) ([]byte, []Finding) {
	t.Helper()
	config, findings, err := runInit(t, text, o)
	if err != nil {
		t.Fatal(err)
	}
	return config, findings
}

func vipsOf(t *testing.T, config []byte) (vips string) {
	t.Helper()
	for _, a := range parse(t, config).Config.Advertisements {
		vips += fmt.Sprint(a.Name, a.Addresses)
	}
	return vips
}

func TestInitForOpenShift(t *testing.T) {
	text, findings := mustInit(t, sample, twoRacks())
	if len(findings) > 0 {
		t.Errorf("findings in a sound file: %v", findings)
	}
	if got := vipsOf(t, text); got != "api[10.200.0.1 2001:db8:ff::1]ingress[10.200.0.2 2001:db8:ff::2]" {
		t.Errorf("VIPs: %s", got)
	}
	c, err := hostfiles.NewConfig(parse(t, text))
	if err != nil {
		t.Fatal(err)
	}
	if warnings, err := checkConfig(c, nil); err != nil || len(warnings) > 0 {
		t.Error(warnings, err)
	}
	if got := fmt.Sprint(c.Announced(master), c.Announced(worker)); got != "[api ingress] [ingress]" {
		t.Errorf("masters and workers announce %s", got)
	}
	if p := c.Spec.Peers; len(p) != 2 || p[0].PeerASN != 65001 || p[1].PeerASN != 0 || p[1].LocalASN != 65101 {
		t.Errorf("peers: %+v", p)
	}
}

func TestInitForOtherClusters(t *testing.T) {
	text, _, err := Init(InitOptions{
		APIVIPs: []string{"10.200.0.1"}, APIPort: 8443, LocalASN: 4200000001, PeerASN: 65001,
		PeerInterfaces: []string{"*", "ens*", "ens?"}, PeerDefaultGateway: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	c := parse(t, text).Config
	if len(c.Peers) != 4 || c.Peers[0].Interface != "*" || !c.Peers[3].DefaultGateway || c.Peers[3].PeerASN != 65001 {
		t.Errorf("peers: %+v", c.Peers)
	}
	api := c.Advertisements[0]
	if len(c.Advertisements) != 1 || api.Standby != 0 || !strings.Contains(string(text), "localhost:8443/readyz") {
		t.Errorf("config:\n%s", text)
	}
	// kubeadm leaves the label empty; k3s and RKE2 set it to true.
	for _, value := range []string{"", "true"} {
		if !api.Nodes.Matches(labels.Set{v1alpha1.ControlPlaneLabel: value}) {
			t.Errorf("a control plane node labelled %q is not selected", value)
		}
	}
}

func TestVIPsOfEachPlatform(t *testing.T) {
	const lists = "{apiVIPs: [10.200.0.1], ingressVIPs: [10.200.0.2], loadBalancer: {type: UserManaged}}"
	for platform, flags := range map[string]bool{
		"baremetal: " + lists: false, "vsphere: " + lists: false, "openstack: " + lists: false, "nutanix: " + lists: true,
		"vsphere: {apiVIP: 10.200.0.1, ingressVIP: 10.200.0.2, loadBalancer: {type: UserManaged}}":                        false,
		"vsphere: {apiVIP: 10.200.0.1, apiVIPs: [10.200.0.1], ingressVIP: 10.200.0.2, loadBalancer: {type: UserManaged}}": false,
		"powervc: " + lists: false, "ovirt: {api_vips: [10.200.0.1], ingress_vip: 10.200.0.2, loadBalancer: {type: UserManaged}}": false,
		"none: {}": true, "external: {platformName: x}": true, "vsphere: {vcenters: [{password: SECRET}]}": true,
	} {
		o := InitOptions{APIPort: 6443, LocalASN: 65101, PeerDefaultGateway: true}
		if flags {
			o.APIVIPs, o.IngressVIPs = []string{"10.200.0.1"}, []string{"10.200.0.2"}
		}
		config, findings := mustInit(t, "platform: {"+platform+"}", o)
		if got := vipsOf(t, config); got != "api[10.200.0.1]ingress[10.200.0.2]" || len(findings) > 0 {
			t.Errorf("%s: %s, %v", platform, got, findings)
		}
	}
}

var siblingKey = regexp.MustCompile(`(?m)^  key: "\w{26}"$`)

// withoutKey leaves out the one part of a config that is random.
func withoutKey(config []byte) string { return siblingKey.ReplaceAllString(string(config), "") }

func TestEachConfigHasANewKeyAndTheHostsAddresses(t *testing.T) {
	first, _ := mustInit(t, sample, twoRacks())
	second, _ := mustInit(t, sample, twoRacks())
	if key := siblingKey.Find(first); key == nil || bytes.Contains(second, key) || !bytes.Contains(first, []byte(`  addresses: "10.1.0.11`)) {
		t.Errorf("got:\n%s", first)
	}
}

func TestInstallConfigAsPeopleWriteIt(t *testing.T) {
	want, _ := mustInit(t, sample, twoRacks())
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+sample)))
	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(sample, "\n", "\r\n"),
		"byte order mark":  "\ufeff" + sample,
		"UTF-16":           string(wide),
		"comments":         "# racks\n---\n" + strings.ReplaceAll(sample, "\n", " # note\n") + "...\n",
		"unknown sections": sample + "site: {owner: network, token: SECRET}\n",
		"anchors": "x-lb: &lb {type: UserManaged}\nx-vips: &vips {apiVIPs: [10.200.0.1, '2001:db8:ff::1']}\n" +
			edit(t, "{type: UserManaged}", "*lb", `apiVIPs: [10.200.0.1, "2001:db8:ff::1"]`, "<<: *vips"),
		"case of keys":     edit(t, "apiVIPs", "apiVips", "loadBalancer", "loadbalancer"),
		"long IPv6":        edit(t, "2001:db8:ff::1", "2001:DB8:FF:0:0:0:0:1"),
		"quoted numbers":   edit(t, "prefix-length: 24", `prefix-length: "24"`),
		"empty sections":   edit(t, "platform:\n", "proxy:\nplatform:\n  none:\n"),
		"numeric password": edit(t, "SECRET-bmc", "1234"),
	} {
		got, findings, err := runInit(t, text, twoRacks())
		if err != nil || withoutKey(got) != withoutKey(want) {
			t.Errorf("%s: %v\n%s", name, err, got)
		}
		for _, f := range findings {
			if f.Fatal || !strings.Contains(f.Problem, "keys that they do not know") {
				t.Errorf("%s: %v", name, f)
			}
		}
	}
}

func TestPeersFromTheInstallConfig(t *testing.T) {
	text := edit(t, "    hosts:\n", `    bgpVIPConfig:
      localASN: 4200000001
      communities: ["64512:100"]
      peers:
        - {peerAddress: 10.1.0.1, peerASN: 4242000042, password: "a: #b\n\"{{", holdTime: 90, keepaliveTime: "30s"}
    hosts:
`, "master-0\n", "master-0\n        bgpPeers: [{peerAddress: 10.1.0.1, peerASN: 4242000042, bfdEnabled: \"true\"}]\n",
		"master-1\n", "master-1\n        bgpPeers: [{peerAddress: 10.2.0.1, peerASN: '65002', port: 1179, bfdEnabled: false, ebgpMultiHop: \"true\"}]\n")
	config, findings := mustInit(t, text, InitOptions{APIPort: 6443})
	c := parse(t, config).Config
	if len(c.Peers) != 2 {
		t.Fatalf("peers: %+v", c.Peers)
	}
	a, b := c.Peers[0], c.Peers[1]
	if password, _ := a.Password(c.Secrets); password != "a: #b\n\"{{" || a.LocalASN != 4200000001 || a.PeerASN != 4242000042 ||
		a.HoldTime != 90*time.Second || a.KeepaliveTime != 30*time.Second || !a.BFD.Enabled() || a.Multihop {
		t.Errorf("first peer: %+v", a)
	}
	if b.PeerASN != 65002 || b.Port != 1179 || b.BFD.Enabled() || !b.Multihop || b.PasswordRef != nil {
		t.Errorf("second peer: %+v", b)
	}
	for _, adv := range c.Advertisements {
		if fmt.Sprint(adv.Communities) != fmt.Sprint([]uint32{64512<<16 | 100}) {
			t.Errorf("communities of %s: %v", adv.Name, adv.Communities)
		}
	}
	if len(findings) != 1 || !strings.Contains(findings[0].Problem, "refuse platform.baremetal.bgpVIPConfig and platform.baremetal.hosts[].bgpPeers") {
		t.Errorf("findings: %v", findings)
	}
}

func TestFindings(t *testing.T) {
	for _, c := range []struct {
		want  string
		fatal bool
		edits []string
	}{
		{"loadBalancer.type is not UserManaged", true, []string{"UserManaged", "OpenShiftManagedDefault"}},
		{"loadBalancer.type is not UserManaged", true, []string{"    loadBalancer: {type: UserManaged}\n", ""}},
		{"do not know: bgp, platform.baremetal.peers, platform.baremetal.hosts[0].rack", false,
			[]string{"baseDomain", "bgp: {}\nbaseDomain", "    hosts:", "    peers: []\n    hosts:", "role: master", "rack: 1"}},
		{"a key is set twice", false, []string{"baseDomain", "baseDomain: x\nbaseDomain"}},
		{"add its rack to that list: \"- cidr: 10.2.0.0/24\"", false, []string{"    - cidr: 10.2.0.0/24\n", ""}},
		{"the rack of peer 10.2.0.1 is missing", false, []string{"    - cidr: 10.2.0.0/24\n", ""}},
		{"no peer is in the machine network 10.3.0.0/24", false, []string{"  machineNetwork:\n", "  machineNetwork:\n    - cidr: 10.3.0.0/24\n"}},
		{"PXE needs one layer-2", false, []string{"    provisioningNetwork: Disabled\n", ""}},
		{"PXE needs one layer-2", false, []string{"Disabled", "Unmanaged", "10.1.0.0/24\n    - cidr: 10.2.0.0/24", "10.0.0.0/14", "    - cidr: 2001:db8:2::/64\n", ""}},
		{"no peer for the bootstrap machine in 10.3.0.0/24", true, []string{"10.1.0.9", "10.3.0.9", "  machineNetwork:\n", "  machineNetwork:\n    - cidr: 10.3.0.0/24\n"}},
		{"the rack of the bootstrap machine, 10.3.0.9, is missing", true, []string{"10.1.0.9", "10.3.0.9"}},
		{"names no peer for the bootstrap machine", false,
			[]string{"    bootstrapExternalStaticIP: 10.1.0.9\n", "", "role: master", "bgpPeers: [{peerAddress: 10.1.0.1}]"}},
		{`VIP 10.1.0.11 is the address of host "master-0"`, true, []string{"10.200.0.1", "10.1.0.11"}},
		{"VIP 10.1.0.9 is the bootstrap machine's address", true, []string{"10.200.0.2", "10.1.0.9"}},
	} {
		_, findings := mustInit(t, edit(t, c.edits...), twoRacks())
		found := false
		for _, f := range findings {
			found = found || strings.Contains(f.String(), c.want) && f.Fatal == c.fatal
		}
		if !found {
			t.Errorf("want %q (fatal: %t), got %v", c.want, c.fatal, findings)
		}
	}
}

func TestInitRefuses(t *testing.T) {
	peers := func(list string) string { return edit(t, "role: master", "bgpPeers: ["+list+"]") }
	for text, want := range map[string]string{
		"":                         "exactly one platform",
		"- a list":                 "is not an install-config",
		"platform: {powervs: {}}":  "platform powervs has no VIPs",
		"platform: {baremetl: {}}": "check its spelling",
		"platform: {ovirt: {}}":    "platform.ovirt.api_vips and",
		"platform: {none: {}}":     "--api-vip and --ingress-vip",
		"platform: {none: {apiVIPs: [10.200.0.1]}}":                     "refuse VIPs under platform.none",
		"platform: {baremetal: {apiVIP: 10.200.0.1}}":                   "platform.baremetal.ingressVIPs must be set",
		"platform: {baremetal: {apiVIPs: 10.200.0.1}}":                  "apivips: must not be of type string",
		sample + strings.Repeat("#", maxInstallConfig):                  "limit of 4 MiB",
		edit(t, "  baremetal:", "\tbaremetal:"):                         "line 15: not valid YAML: found character that cannot start any token: indent with spaces, not tabs",
		edit(t, "SECRET-bmc", "*SECRET"):                                "quote any value that begins with *",
		edit(t, "SECRET-bmc", "{{ SECRET }}"):                           "fill in templates first",
		edit(t, "SECRET-bmc", "!!int SECRET"):                           "does not fit its tag",
		edit(t, "10.200.0.1", "10.200.0.1/32"):                          `apiVIPs: "10.200.0.1/32" is not an IP address`,
		edit(t, "10.200.0.1", "127.0.0.1"):                              "routable unicast",
		edit(t, "10.200.0.2", "10.200.0.1"):                             "both the API VIP and the ingress VIP",
		edit(t, "10.1.0.0/24", "10.1.0.0"):                              "is not a network",
		edit(t, "    hosts:", "    apiVIP: 10.200.0.9\n    hosts:"):     "10.200.0.9 is not in platform.baremetal.apiVIPs",
		peers("{peerAddress: 10.1.0.1, peerASN: 65009}"):                "two values of peerASN",
		peers("{peerAddress: 10.1.0.1, password: 0123}"):                "put its password in quotes",
		peers("{peerAddress: 10.1.0.1, bfdEnabled: maybe}"):             "bfdEnabled must be",
		peers("{peerAddress: 10.1.0.1, holdTime: \"9s\\n  port: 1\"}"):  "holdTime",
		peers("{peerAddress: 10.3.0.1, peerASN: \"1\\n  port: 1179\"}"): "number",
	} {
		_, _, err := runInit(t, text, twoRacks())
		wantError(t, err, want)
	}
	for want, change := range map[string]func(*InitOptions){
		"there are no peers":  func(o *InitOptions) { o.Peers = nil },
		"--local-asn":         func(o *InitOptions) { o.LocalASN = 0 },
		"not an AS number":    func(o *InitOptions) { o.Peers = []string{"10.1.0.1=x"} },
		"not an IP address":   func(o *InitOptions) { o.Peers = []string{"leaf1"} },
		"leave the flags out": func(o *InitOptions) { o.APIVIPs = []string{"10.200.0.9"} },
	} {
		o := twoRacks()
		change(&o)
		_, _, err := runInit(t, sample, o)
		wantError(t, err, want)
	}
}

// FuzzInit wants an error or a valid config, in which no text of the file has become an object.
func FuzzInit(f *testing.F) {
	f.Add(sample)
	f.Add(`platform: {baremetal: {apiVIP: 10.200.0.1, ingressVIPs: [10.200.0.2], bootstrapExternalStaticIP: 10.1.0.9,
  bgpVIPConfig: {localASN: 65101, communities: ["1:2"], peers: [{peerAddress: 10.3.0.1, peerASN: 1, password: "p", holdTime: 9, bfdEnabled: "true"}]}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		o := twoRacks()
		var err error
		if o.InstallConfig, err = ReadInstallConfig(strings.NewReader(text)); err != nil {
			return
		}
		if config, _, err := Init(o); err == nil {
			if got := parse(t, config); len(got.Advertisements) != 2 || len(got.Pools) > 0 {
				t.Errorf("want api and ingress alone:\n%s", config)
			}
		}
	})
}
