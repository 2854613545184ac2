package manifest

import (
	"fmt"
	"strings"
	"testing"
)

func TestParseClusterPassesOverOnlyWhatIsNotOurs(t *testing.T) {
	const meta = "\nmetadata: {name: s}\n"
	for _, c := range []struct{ extra, fault string }{
		{"apiVersion: apps/v1\nkind: Deployment" + meta, ""},
		{strings.Repeat("apiVersion: v1\nkind: ConfigMap"+meta+"data: {big: "+strings.Repeat("x", 1<<20)+"}\n---\n", maxConfigSize>>20), ""},
		{strings.Repeat("apiVersion: v1\nkind: ConfigMap"+meta+"---\n", maxObjects), ""},
		{"apiVersion: metallb.io/v1beta2\nkind: BGPPeer" + meta + "spec: {myASN: 1}\n", ""},
		{"apiVersion: example.com/v1\nkind: AllowList" + meta, ""},
		{secret + "---\napiVersion: v1\nkind: Secret\nmetadata: {name: s, namespace: other}\n", ""},
		{secret + "data: {password: 'ENC[AES256_GCM,data:x]'}\nsops: {version: 3.9.0}\n", ""},
		{"apiVersion: anyvip.dev/v1alpha1\nkind: OSImage" + meta, ""},
		{"apiVersion: anyvip.dev/v1alpha1\nkind: HostSet" + meta + "spec: {replikas: 1}\n", "spec.replikas"},
		{"apiVersion: anyvip.dev/v1alpha1\nkind: BgpPeer" + meta, "kind: must be"},
		{"apiVersion: anyvip.io/v1alpha1\nkind: BGPPeer" + meta, "apiVersion: must be"},
		{"apiVersion: v1alpha1\nkind: BGPPeer" + meta, "apiVersion: must be"},
		{"apiVersion: v1\nkind: BGPPeer" + meta, "apiVersion: must be"},
		{"apiVersion: example.com/v1\nkind: VIPAdvertisement" + meta, "apiVersion: must be"},
		{"apiVersion: v1\nkind: List\nitems:\n" + item(peer), "is already defined"},
		{secret + "data: {password: plain!}\n", "must be base64"},
	} {
		objects, err := ParseCluster("f.yaml", strings.NewReader(clean+"---\n"+c.extra))
		if c.fault == "" && (err != nil || len(objects.Peers) != 1) || c.fault != "" && !strings.Contains(fmt.Sprint(err), c.fault) {
			t.Errorf("with %.100q: got %.300v, want %q", c.extra, err, c.fault)
		}
	}
	if _, err := parse(clean + "---\napiVersion: apps/v1\nkind: Deployment" + meta); err == nil {
		t.Error("the agent's loader passed over a Deployment")
	}
}

func TestShared(t *testing.T) {
	adv := func(name, address string, port int, more string) string {
		return fmt.Sprintf("---\napiVersion: anyvip.dev/v1alpha1\nkind: VIPAdvertisement\nmetadata: {name: %s}\n"+
			"spec: {addresses: [%q], healthChecks: [{tcp: {port: %d}}], %s}\n", name, address, port, more)
	}
	api := adv("api", "10.200.0.1", 6443, "")
	pool := func(cidr string, standby int) string {
		return fmt.Sprintf("---\n{apiVersion: anyvip.dev/v1alpha1, kind: AddressPool, metadata: {name: p}, spec: {cidrs: [%s]}}\n"+
			"---\n{apiVersion: anyvip.dev/v1alpha1, kind: VIPAdvertisement, metadata: {name: s}, spec: {services: {}, standby: %d}}\n", cidr, standby)
	}
	const rack = "nodeSelector: {matchLabels: {rack: a}}"
	for name, c := range map[string]struct {
		clusters    []string
		errs, notes int
	}{
		"different addresses":            {[]string{api, adv("api", "10.200.0.2", 6443, "")}, 0, 0},
		"a copied overlay":               {[]string{api, adv("x", "10.200.0.2", 80, ""), api}, 1, 0},
		"two spellings":                  {[]string{adv("api", "2001:db8::1", 80, ""), adv("api", "2001:DB8:0::1", 80, "")}, 1, 0},
		"blue and green":                 {[]string{api, adv("api", "10.200.0.1", 6443, "standby: 1")}, 0, 1},
		"two standbys of one rank":       {[]string{api, adv("api", "10.200.0.1", 6443, "standby: 1"), adv("api", "10.200.0.1", 6443, "standby: 1")}, 1, 1},
		"ranks that preferredNodes ties": {[]string{adv("api", "10.200.0.1", 6443, "preferredNodes: [a]"), adv("api", "10.200.0.1", 6443, "standby: 1")}, 1, 0},
		"pools side by side":             {[]string{pool("10.200.0.0/25", 0), pool("10.200.0.128/25", 0)}, 0, 0},
		"a pool in another's":            {[]string{pool("10.200.0.128/25", 0), pool("10.200.0.0/24", 0)}, 1, 0},
		"a standby's pool":               {[]string{pool("10.200.0.0/24", 0), pool("10.200.0.0/24", 1)}, 0, 1},
		"a VIP in its own pool":          {[]string{api + pool("10.200.0.0/24", 0)}, 0, 0},
		"a VIP in another's pool":        {[]string{api, pool("10.200.0.0/24", 0)}, 1, 0},
		"API and ingress":                {[]string{api + adv("ingress", "10.200.0.1", 1936, rack)}, 1, 0},
		"one backend, by rack":           {[]string{api + adv("api-a", "10.200.0.1", 6443, rack)}, 0, 0},
	} {
		var clusters []Cluster
		for i, text := range c.clusters {
			objects, err := parse(text)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			clusters = append(clusters, Cluster{fmt.Sprint("cluster", i), objects.Config})
		}
		if errs, notes := Shared(clusters); len(errs) != c.errs || len(notes) != c.notes {
			t.Errorf("%s: got errors %q and notes %q", name, errs, notes)
		}
	}
}
