package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/diff"

	"anyvip.dev/anyvip/internal/spec/manifest"
)

func runMigrate(stdin string, args ...string) (stdout, stderr string, err error) {
	var out, errOut strings.Builder
	cmd := New()
	cmd.SetArgs(append([]string{"migrate"}, args...))
	cmd.SetIn(strings.NewReader(stdin))
	cmd.SetOut(&out)
	cmd.SetErr(&errOut)
	err = cmd.Execute()
	return out.String(), errOut.String(), err
}

// Beside each NAME.yaml is NAME.txt, from "anyvip migrate NAME.yaml >NAME.txt 2>&1".
func TestMigrateTranslatesEachProduct(t *testing.T) {
	for _, name := range []string{"metallb", "metallb-former", "kube-vip", "cilium", "cilium-former"} {
		path := filepath.Join("migrate/testdata", name)
		want, err := os.ReadFile(path + ".txt")
		if err != nil {
			t.Fatal(err)
		}
		manifests, report, err := runMigrate("", path+".yaml")
		if err != nil || manifests+report != string(want) {
			t.Errorf("%s: %v\n%s", name, err, diff.Diff(string(want), manifests+report))
		}
		if _, err := manifest.Parse(name, strings.NewReader(manifests)); err != nil {
			t.Errorf("the result is not valid: %v", err)
		}
	}
}

// What was announced at layer 2 alone must reach no switch's routing table.
func TestMigrateKeepsLayer2OutOfBGP(t *testing.T) {
	for _, input := range []string{
		"{apiVersion: metallb.io/v1beta1, kind: L2Advertisement, metadata: {name: a}}",
		"{apiVersion: cilium.io/v2alpha1, kind: CiliumL2AnnouncementPolicy, metadata: {name: a}, spec: {loadBalancerIPs: true}}",
		`{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{image: kube-vip:v1, env: [
			{name: vip_arp, value: "true"}, {name: cp_enable, value: "true"}, {name: address, value: 10.0.0.9}]}]}}`,
	} {
		manifests, report, err := runMigrate("---\n"+input, "-")
		if err != nil || !strings.Contains(manifests, "kind: VIPAdvertisement") || !strings.Contains(manifests, "layer-2-only") {
			t.Errorf("%s gives %v:\n%s%s", input, err, manifests, report)
		}
	}
}

func TestMigrateSaysWhatIsWrong(t *testing.T) {
	const (
		pool = "---\n{apiVersion: metallb.io/v1beta1, kind: IPAddressPool, metadata: {name: p}, spec: {addresses: [10.0.0.0/24]}}\n"
		adv  = "---\n{apiVersion: metallb.io/v1beta1, kind: BGPAdvertisement, metadata: {name: "
	)
	for input, want := range map[string]string{
		"":                                      "found no configuration",
		"a: [":                                  "line 1",
		pool + "---\njust text":                 "not a Kubernetes object",
		"metadata: {name: a}":                   "needs an apiVersion and a kind",
		strings.Replace(pool, "/24", "/33", 1):  `"10.0.0.0/33" is neither a network nor a range`,
		strings.Replace(pool, "10.", "127.", 1): "AddressPool/p: left out",
		pool + "---\n{apiVersion: metallb.io/v1beta2, kind: BgpPeer}":               "metallb.io/v1beta2 BgpPeer: objects of this kind are passed over",
		"address-pools: [{name: My_Pool, protocol: bgp, addresses: [10.0.0.0/24]}]": `the pool "My_Pool" is now my-pool`,
		"peers: [{peer-address: 10.0.0.1, peer-asn: 1, my-asn: 1}]":                 "if the iBGP peer 10.0.0.1",
		pool + pool: "overlaps AddressPool p",
		pool + adv + "a}, spec: {communities: [unknown]}}":                                       "VIPAdvertisement/a: left out",
		pool + adv + "a}, spec: {ipAddressPoolSelectors: [{matchLabels: {a: b}}]}}":              "it selects no pool",
		pool + adv + "a}, spec: {localPref: high}}":                                              "BGPAdvertisement/a: json: cannot unmarshal string",
		pool + adv + "a}, spec: {ipAddressPools: [p], localPref: 50}}\n" + adv + "b}}":           "it stood for all pools",
		"configInline: {address-pools: [{name: a, protocol: layer2, addresses: [10.0.0.0/24]}]}": "only for addresses in a node's own subnets",
	} {
		if _, report, _ := runMigrate(input, "-"); !strings.Contains(report, want) {
			t.Errorf("want %q for\n%s\ngot %s", want, input, report)
		}
	}
}
