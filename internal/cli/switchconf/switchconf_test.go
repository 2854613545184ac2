package switchconf_test

import (
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"anyvip.dev/anyvip/internal/cli/switchconf"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

// test/fabric runs the FRR and BIRD output on those routers.

func object(kind, name, spec string) string {
	return "---\napiVersion: anyvip.dev/v1alpha1\nkind: " + kind + "\nmetadata: {name: " + name + "}\nspec: {" + spec + "}\n"
}

func secret(password string) string {
	return "---\napiVersion: v1\nkind: Secret\nmetadata: {name: md5}\nstringData: {key: " + password + "}\n"
}

var (
	vips    = object("VIPAdvertisement", "api", `addresses: [10.200.0.1, "2001:db8:ff::1"], alwaysHealthy: true`)
	rack1   = object("BGPPeer", "rack1", "address: 10.1.0.1, peerASN: 4200000001, localASN: 65101")
	rack2   = object("BGPPeer", "rack2", "address: 10.2.0.1, peerASN: 65002, localASN: 65102")
	guarded = object("BGPPeer", "rack1", "address: 10.1.0.1, peerASN: 65001, localASN: 65101, passwordSecretRef: {name: md5, key: key}")
)

func render(t *testing.T, config, format string, o switchconf.Options) (string, error) {
	t.Helper()
	objects, err := manifest.Parse("test", strings.NewReader(config))
	if err != nil {
		t.Fatal(err)
	}
	switches, err := switchconf.Switches(objects.Config, o)
	var out strings.Builder
	for _, s := range switches {
		if err := switchconf.Render(&out, format, s); err != nil {
			return "", err
		}
	}
	return out.String(), err
}

func ranges(text string) []netip.Prefix { return []netip.Prefix{netip.MustParsePrefix(text)} }

func TestEveryFormatSaysWhatTheConfigDoes(t *testing.T) {
	for name, c := range map[string]struct {
		config     string
		options    switchconf.Options
		want, omit []string
	}{
		"each switch": {
			config: vips + rack1 + rack2,
			want:   []string{"10.200.0.1/32", "2001:db8:ff::1/128", "4200000001", "65101", "10.1.0.0/24", "10.2.0.0/24", "150", "bfd"},
			omit:   []string{"DRAFT", "password", "authentication"},
		},
		"one switch": {
			config:  vips + rack1 + rack2,
			options: switchconf.Options{Peers: []string{"rack2"}, Subnets: ranges("10.2.0.9/26"), Prefixes: ranges("10.128.0.0/14")},
			want:    []string{"10.2.0.0/26", "65002", "10.128.0.0/14"},
			omit:    []string{"10.1.0.", "/24", "4200000001"},
		},
		"an AS for each node": {
			config:  vips + rack1 + object("BGPPeer", "more", "address: 10.1.0.1, localASN: 65111"),
			options: switchconf.Options{Peers: []string{"rack1"}},
			want:    []string{"BGPPeer rack1, more"},
			omit:    []string{"remote-as 65101", "peer-as 65101", " as 65101"},
		},
		"pools and pods": {
			config: rack1 + object("AddressPool", "p", "cidrs: [10.201.0.0/22]") + object("VIPAdvertisement", "pods", "podCIDRs: true"),
			want:   []string{"10.201.0.0/22", "VIPAdvertisement pods", "--prefix", "1124"},
			omit:   []string{"ANYVIP-V6", "IP6"},
		},
		"no BFD": {
			config: vips + object("BGPPeer", "a", "address: 10.1.0.1, peerASN: 1, localASN: 2, bfd: {enabled: false}"),
			omit:   []string{"bfd"},
		},
		"unknowns": {
			config: vips + object("BGPPeer", "a", "defaultGateway: true, localASN: 2") + object("BGPPeer", "b", "interface: ens*, localASN: 2"),
			want:   []string{"<ASN>", "<SUBNET>", "<PORT>", "--asn", "--subnet", "--port"},
			omit:   []string{"ens*", "invalid"},
		},
		"spine": {
			config:  vips + rack1,
			options: switchconf.Options{Spine: true, ASN: 65000},
			want:    []string{"10.200.0.1/32", "2001:db8:ff::1/128"},
			omit:    []string{"10.1.0.", "65101", "DRAFT"},
		},
		"an AS from each Node": {
			config: vips + object("BGPPeer", "a", "address: 10.1.0.1, peerASN: 65001, localASN: 65101, localASNFrom: {label: asn}"),
			omit:   []string{"65101", "DRAFT"},
		},
		"passive": {
			config:  vips + object("BGPPeer", "a", "address: 10.1.0.1, peerASN: 65001, localASN: 65101, passive: true"),
			options: switchconf.Options{Addresses: []netip.Addr{netip.MustParseAddr("10.1.0.11")}, Admit: true},
			want:    []string{"neighbor 10.1.0.11 "},
			omit:    []string{"10.1.0.0/24", "DRAFT"},
		},
		"existing group": {
			config: vips + rack1, options: switchconf.Options{Group: "METALLB"},
			want: []string{"10.200.0.1/32", "METALLB"}, omit: []string{"10.1.0.", "65101"},
		},
		"hidden password": {config: vips + guarded + secret("s3cret"), want: []string{"<PASSWORD>"}, omit: []string{"s3cret"}},
		"shown password": {
			config: vips + guarded + secret(`"s3c#;}ret\n"`), options: switchconf.Options{ShowPasswords: true},
			want: []string{"s3c#;}ret"}, omit: []string{"<PASSWORD>"},
		},
	} {
		for _, format := range switchconf.Formats {
			t.Run(name+"/"+format, func(t *testing.T) {
				out, err := render(t, c.config, format, c.options)
				if err != nil {
					t.Fatal(err)
				}
				for _, text := range c.want {
					if !strings.Contains(out, text) {
						t.Errorf("lacks %q:\n%s", text, out)
					}
				}
				for _, text := range c.omit {
					if strings.Contains(out, text) {
						t.Errorf("holds %q:\n%s", text, out)
					}
				}
				if marked := strings.Contains(out, "NOT RUN"); marked != (format != "frr" && format != "bird") {
					t.Errorf("marked as not run: %v", marked)
				}
			})
		}
	}
}

// A command at the top level must name an object of anyvip's, or enter a section. So must one in the
// section "router bgp", which the user shares. Deeper commands are inside such an object.
func TestLiveCommandsTouchOnlyAnyvipsObjects(t *testing.T) {
	everything := "localASN: 65101, peerASN: 65001, passwordSecretRef: {name: md5, key: key}, "
	sections := regexp.MustCompile(`^ *(router bgp \d+|bfd|address-family ipv[46]( unicast)?|exit|exit-address-family|})$`)
	for name, c := range map[string]struct {
		peer    string
		options switchconf.Options
	}{
		"numbered":   {everything + "address: 10.1.0.1, acceptDefaultRoute: true", switchconf.Options{Policy: "EDGE"}},
		"multihop":   {everything + "address: 10.1.0.1, multihop: true", switchconf.Options{Subnets: ranges("10.0.0.0/8"), ShowPasswords: true}},
		"unnumbered": {everything + "interface: ens*", switchconf.Options{Ports: []string{"swp1"}, ShowPasswords: true}},
		"unknowns":   {"localASN: 65101, defaultGateway: true", switchconf.Options{}},
		"no ports":   {everything + "interface: ens*", switchconf.Options{}},
		"no nodes":   {everything + "address: 10.1.0.1, passive: true", switchconf.Options{}},
		"spine":      {everything + "address: 10.1.0.1", switchconf.Options{Spine: true, Policy: "EDGE"}},
	} {
		for _, format := range switchconf.Formats {
			out, err := render(t, vips+object("BGPPeer", "a", c.peer)+secret("s3cret"), format, c.options)
			if err != nil {
				t.Fatal(err)
			}
			const outside = 100
			ownFrom := outside // Lines that are indented further than this are inside an object of anyvip's.
			for line := range strings.Lines(out) {
				line, _, _ = strings.Cut(strings.TrimSuffix(line, "\n"), "#")
				command := strings.TrimSpace(line)
				indent := strings.Index(line, command)
				switch {
				case command == "" || command[0] == '!':
				case strings.Contains(command, "<") || strings.Contains(command, "EDGE"):
					t.Errorf("%s, %s: a placeholder or the user's policy in %q", name, format, command)
				case indent > ownFrom:
				case strings.Contains(strings.ToUpper(command), "ANYVIP"):
					ownFrom = indent
				case sections.MatchString(line):
					ownFrom = outside
				default:
					t.Errorf("%s, %s: %q is not anyvip's own", name, format, command)
				}
			}
		}
	}
}

func TestRefusals(t *testing.T) {
	show := switchconf.Options{ShowPasswords: true}
	unnumbered := vips + object("BGPPeer", "a", "interface: ens*, localASN: 2")
	for _, c := range []struct {
		config  string
		options switchconf.Options
		want    string
	}{
		{rack1, switchconf.Options{}, "no addresses"},
		{vips + object("BGPPeer", "a", "address: 127.0.0.1, localASN: 2"), switchconf.Options{}, "no BGPPeer that is a switch"},
		{vips + rack1, switchconf.Options{Peers: []string{"rack9"}}, `no BGPPeer "rack9"; the configuration has: rack1`},
		{vips + rack1 + rack2, switchconf.Options{Subnets: ranges("10.0.0.0/8")}, "choose it with --peer"},
		{vips + rack1 + rack2, switchconf.Options{Peers: []string{"rack1", "rack2"}}, "both AS 4200000001 and AS 65002"},
		{vips + guarded + rack2, switchconf.Options{Peers: []string{"rack1", "rack2"}}, "must agree"},
		{vips + rack1, switchconf.Options{Ports: []string{"swp1"}}, "give this one --subnet"},
		{unnumbered, switchconf.Options{Subnets: ranges("10.0.0.0/8")}, "give this one --port"},
		{unnumbered, switchconf.Options{ASN: 2}, "the nodes' own"},
		{unnumbered, switchconf.Options{Ports: []string{"swp1\nno router bgp"}}, "not the name of one interface"},
		{vips + rack1, switchconf.Options{Policy: "A permit 1"}, "--policy"},
		{vips + rack1, switchconf.Options{Group: "A\nno router bgp"}, "--peer-group"},
		{vips + rack1, switchconf.Options{Addresses: []netip.Addr{netip.MustParseAddr("10.1.0.11")}}, "--node is for passive"},
		{vips + rack1, switchconf.Options{Admit: true}, "--admit is for"},
		{vips + guarded, show, `no Secret "md5"`},
		{vips + guarded + secret(`"a\nno router bgp"`), show, "by hand"},
		{vips + guarded + secret(`'a"; export all; #'`), show, "by hand"},
	} {
		if out, err := render(t, c.config, "frr", c.options); err == nil || !strings.Contains(err.Error(), c.want) || out != "" {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	if _, err := render(t, vips+rack1, "ios", switchconf.Options{}); err == nil || !strings.Contains(err.Error(), "frr, bird") {
		t.Errorf("unknown format: %v", err)
	}
}
