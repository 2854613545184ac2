package firstboot

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/metal3/inventory"
)

var nics = []inventory.NIC{
	{Name: "eno1", MAC: "02:00:00:00:00:01"},
	{Name: "enp175s0f1np1", MAC: "02:00:00:00:00:02"},
	{Name: "ens1f0", MAC: "02:00:00:00:00:03"},
	{Name: "ens1f1", MAC: "02:00:00:00:00:04"},
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func specOf(text string) (spec v1alpha1.HostSetSpec) {
	if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
		panic(err)
	}
	return spec
}

func layoutOf(text string, os v1alpha1.OSFamily) (Layout, error) {
	networks, err := ParseNetworks(specOf(text), os)
	if err != nil {
		return Layout{}, err
	}
	return NewAllocator(networks, nil).Place(nics, nil, nil)
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	const r = "subnet: 10.1.0.0/24, from: 10.1.0.10, to: 10.1.0.20"
	one := func(fields string) string { return "networks: [{name: a, interfaces: [eno1], " + fields + "}]" }
	two := func(a, b string) string { return "networks: [{name: a, " + a + "}, {name: b, " + b + "}]" }
	const bond = "interfaces: [ens1*], bond: 802.3ad"
	for text, want := range map[string]string{
		one("ranges: [{subnet: 10.1.0.1/24, from: 10.1.0.2, to: 10.1.0.3}]"):                                           "write 10.1.0.0/24",
		one("ranges: [{subnet: 10.1.0.0/24, from: 10.1.0.2, to: 10.2.0.3}]"):                                           "to 10.2.0.3 is outside",
		one("ranges: [{subnet: 10.1.0.0/24, from: 10.1.0.9, to: 10.1.0.3}]"):                                           "is after",
		one("ranges: [{subnet: 10.1.0.0/24, from: 10.1.0.2/24, to: 10.1.0.3}]"):                                        "not a plain",
		one("ranges: [{" + r + ", gateway: 'fe80::1'}]"):                                                               "gateway fe80::1 is outside",
		one("ranges: [{" + r + ", routes: [{to: '2001:db8::/32', via: 10.1.0.1}]}]"):                                   "family",
		one("ranges: [{" + r + ", routes: [{to: 0.0.0.0/0, via: 10.1.0.1}]}]"):                                         "write it as gateway",
		one("ranges: [{" + r + ", hostSelector: {matchLabels: {rack: a}}}]"):                                           "no IPv4 range of network a selects it",
		one("dhcp4: true, ranges: [{" + r + "}]"):                                                                      "both DHCP and",
		one("dhcp4: true") + "\ndns: [10.0.0.53]":                                                                      "needs a network with a static IPv4",
		"networks: [{name: a, interfaces: ['[']}]":                                                                     "syntax error",
		"networks: [{name: a, interfaces: [eth9]}]":                                                                    "no NIC named eth9",
		"networks: [{name: a, interfaces: [ens1*]}]":                                                                   "2 NICs and has no bond",
		two("interfaces: [eno1]", "interfaces: [eno*]"):                                                                "same NICs and VLAN as network a",
		two(bond, "interfaces: [ens1f0], vlan: 5"):                                                                     "has in a bond",
		two("interfaces: [ens1f1], vlan: 5", bond):                                                                     "bonds ens1f1",
		two(bond, "interfaces: [ens1*], bond: active-backup, vlan: 5"):                                                 "different way",
		two(bond, bond+", vlan: 5, mtu: 9000"):                                                                         "larger mtu",
		two(bond+", ranges: [{"+r+", gateway: 10.1.0.1}]", "interfaces: [eno1], ranges: [{"+r+", gateway: 10.1.0.1}]"): "both have an IPv4 gateway",
	} {
		_, err := layoutOf(text, v1alpha1.OSLinux)
		wantError(t, err, want)
	}
	for text, want := range map[string]string{
		one("vlan: 5"): "network a: vlan needs a bond on Windows",
		one("ranges: [{" + r + ", routes: [{to: 10.0.0.0/8, via: 10.1.0.1}]}]"): "network a: routes cannot be set on Windows",
	} {
		must(layoutOf(text, v1alpha1.OSLinux))
		_, err := layoutOf(text, v1alpha1.OSWindows)
		wantError(t, err, want)
	}
}

func TestAddresses(t *testing.T) {
	networks := must(ParseNetworks(specOf(`
dns: [10.1.0.3]
networks:
- name: a
  interfaces: [eno1]
  ranges:
  - {subnet: 10.2.0.0/31, from: 10.2.0.0, to: 10.2.0.1, gateway: 10.2.0.1, hostSelector: {matchLabels: {rack: two}}}
  - {subnet: 10.1.0.0/29, from: 10.1.0.0, to: 10.1.0.7, gateway: 10.1.0.1}
  - {subnet: "2001:db8::/64", from: "2001:db8::", to: "2001:db8::ffff:ffff:ffff:ffff"}`), v1alpha1.OSLinux))
	own := netip.MustParseAddr("10.1.0.5")
	a := NewAllocator(networks, []netip.Addr{own})
	for i, c := range []struct {
		rack string
		has  []netip.Addr
		want string
	}{
		{"two", nil, "[10.2.0.0 2001:db8::1]"},
		{"two", nil, "[10.1.0.2 2001:db8::2]"},
		{"", []netip.Addr{netip.MustParseAddr("10.9.9.9")}, "[10.1.0.4 2001:db8::3]"},
		{"", nil, "[10.1.0.6 2001:db8::4]"},
		{"", nil, "[]"},
		{"", []netip.Addr{own}, "[10.1.0.5 2001:db8::5]"},
	} {
		l, err := a.Place(nics, labels.Set{"rack": c.rack}, c.has)
		if got := fmt.Sprint(l.Addresses()); got != c.want || (err != nil) != (c.want == "[]") {
			t.Errorf("host %d: got %s, %v; want %s", i, got, err, c.want)
		}
	}
}

// FuzzNetworks wants no address given twice, and a valid first boot for each host that is accepted.
func FuzzNetworks(f *testing.F) {
	f.Add(`{"dns": ["10.1.0.2"], "networks": [{"name": "a", "interfaces": ["ens1*"], "bond": "802.3ad", "vlan": 5, "mtu": 9000, "ranges": [
		{"subnet": "10.1.0.0/24", "from": "10.1.0.0", "to": "10.1.0.5", "gateway": "10.1.0.1", "routes": [{"to": "10.0.0.0/8", "via": "10.1.0.3"}]}]},
		{"name": "b", "interfaces": ["eno1"], "dhcp4": true, "ranges": [{"subnet": "2001:db8::/64", "from": "2001:db8::5", "to": "2001:db8::9"}]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		var spec v1alpha1.HostSetSpec
		// The CRD demands an interface.
		if json.Unmarshal([]byte(text), &spec) != nil || slices.ContainsFunc(spec.Networks, func(n v1alpha1.HostNetwork) bool { return len(n.Interfaces) == 0 }) {
			return
		}
		networks, err := ParseNetworks(spec, v1alpha1.OSCoreOS)
		if err != nil {
			return
		}
		addresses, given := NewAllocator(networks, nil), map[netip.Addr]bool{}
		for range 3 {
			layout, err := addresses.Place(nics, nil, nil)
			if err != nil {
				return
			}
			for _, addr := range layout.Addresses() {
				if given[addr] {
					t.Fatalf("%v is given twice", addr)
				}
				given[addr] = true
			}
			must(json.Marshal(layout.networkData()))
			if err := checkIgnition(must(ignition("host", layout, nil))); err != nil {
				t.Fatal(err)
			}
		}
	})
}
