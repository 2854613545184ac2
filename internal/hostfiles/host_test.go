package hostfiles

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

const (
	peerYAML = `apiVersion: anyvip.dev/v1alpha1
kind: BGPPeer
metadata: {name: rack1, labels: {rack: "1"}, uid: 1-2-3, resourceVersion: "7"}
spec: {address: 10.1.0.1, localASN: 4200000001, passwordSecretRef: {name: bgp, key: rack1}}
`
	apiYAML = `---
apiVersion: anyvip.dev/v1alpha1
kind: VIPAdvertisement
metadata: {name: api}
spec:
  addresses: [10.200.0.1]
  standby: 1
  nodeSelector: {matchLabels: {node-role.kubernetes.io/control-plane: ""}}
  healthChecks: [{http: {url: "https://localhost:6443/readyz"}}]
`
	secretYAML = `---
apiVersion: v1
kind: Secret
metadata: {name: bgp}
stringData: {rack1: "{{ a }} %i $b\n---\n'\"", other: unused}
---
apiVersion: v1
kind: Secret
metadata: {name: pull-secret}
stringData: {auth: unused}
`
	wholeYAML = peerYAML + apiYAML + secretYAML
)

func parse(t *testing.T, text []byte) *manifest.Objects {
	t.Helper()
	objects, err := manifest.Parse("anyvip.yaml", bytes.NewReader(text))
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
	return objects
}

func newConfig(t *testing.T, text string) *Config {
	t.Helper()
	c, err := NewConfig(parse(t, []byte(text)))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestHostGetsTheSameConfigAndOnlyTheSecretsItUses(t *testing.T) {
	file := newConfig(t, wholeYAML).File()
	got, want := parse(t, file.Content).Config, parse(t, []byte(wholeYAML)).Config
	delete(want.Secrets, "pull-secret")
	delete(want.Secrets["bgp"], "other")
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	if file.Mode != 0o600 || bytes.Contains(file.Content, []byte("resourceVersion")) {
		t.Errorf("mode %o, content:\n%s", file.Mode, file.Content)
	}
}

func TestIncompleteConfigIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		apiYAML:            "no BGPPeer",
		peerYAML + apiYAML: `no Secret "bgp"`,
		strings.Replace(wholeYAML, "{{ a }}", strings.Repeat("x", 81), 1): "80 bytes",
	} {
		_, err := NewConfig(parse(t, []byte(text)))
		wantError(t, err, want)
	}
}

func TestUnitCarriesTheHostsIdentity(t *testing.T) {
	c := newConfig(t, wholeYAML)
	files, err := c.Systemd(Host{Name: "cp1", Labels: labels.Set{v1alpha1.ControlPlaneLabel: "", "rack": "1"}})
	if err != nil {
		t.Fatal(err)
	}
	want := "\nExecStart=/usr/local/bin/anyvip-agent --config=/etc/anyvip --state-dir=/var/lib/anyvip" +
		" --node-name=cp1 --node-labels=node-role.kubernetes.io/control-plane=,rack=1\n"
	if !strings.Contains(string(files[1].Content), want) {
		t.Errorf("unit:\n%s", files[1].Content)
	}
	for _, text := range []string{"a b", "%H", "$HOME", "a\nExecStartPost=/bin/true", "a,b=c"} {
		_, err = c.Systemd(Host{Name: text})
		wantError(t, err, "node name")
		_, err = c.Systemd(Host{Labels: labels.Set{"k": text}})
		wantError(t, err, "node labels")
	}
}
