package manifest

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
)

const (
	peer = `apiVersion: anyvip.dev/v1alpha1
kind: BGPPeer
metadata: {name: rack1}
spec:
  address: 10.1.0.1
  peerASN: 4242000042
  localASN: 4200000001
`
	vip = `apiVersion: anyvip.dev/v1alpha1
kind: VIPAdvertisement
metadata: {name: api}
spec:
  addresses: [10.200.0.1, "2001:db8:ff::1"]
  healthChecks:
    - http: {url: "https://localhost:6443/readyz"}
`
	clean  = peer + "---\n" + vip
	secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\n"
)

func parse(text string) (*Objects, error) { return Parse("f.yaml", strings.NewReader(text)) }

func item(doc string) string {
	return "- " + strings.ReplaceAll(strings.TrimSpace(doc), "\n", "\n  ") + "\n"
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, err := parse(clean)
	if err != nil {
		t.Fatal(err)
	}
	if p := want.Config.Peers[0]; p.LocalASN != 4200000001 || p.PeerASN != 4242000042 || len(want.Config.Advertisements[0].Addresses) != 2 {
		t.Fatalf("misread: %+v", want.Config)
	}
	wide, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune("\ufeff"+clean)))
	fromKubectl := strings.Replace(peer, "metadata: {name: rack1}", `metadata:
  name: rack1
  generation: 7
  creationTimestamp: "2026-01-02T03:04:05Z"
  resourceVersion: "12"
  uid: 0b7f
  managedFields: [{manager: kubectl, fieldsType: FieldsV1, fieldsV1: {"f:spec": {}}}]`, 1) + "status: {summary: 1/1, newer: field}\n"

	for name, text := range map[string]string{
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":              "\ufeff" + clean,
		"UTF-16":           string(wide),
		"comments":         "# ours\n" + strings.ReplaceAll(clean, "\n", " # note\n"),
		"empty documents":  "---\n# nothing\n---\n" + clean + "---\n...\n",
		"no final newline": strings.TrimSpace(clean),
		"kubectl get":      "apiVersion: v1\nkind: List\nmetadata: {resourceVersion: \"\"}\nitems:\n" + item(fromKubectl) + item(vip),
		"merge keys":       strings.Replace(clean, "  address: 10.1.0.1\n", "  <<: {address: 10.1.0.1, localASN: overridden}\n", 1),
		"JSON with tabs": "{\n\t\"kind\": \"List\",\n\t\"items\": [" +
			`{"apiVersion":"anyvip.dev/v1alpha1","kind":"BGPPeer","metadata":{"name":"rack1"},"spec":{"address":"10.1.0.1","peerASN":4242000042,"localASN":4200000001}},` +
			`{"apiVersion":"anyvip.dev/v1alpha1","kind":"VIPAdvertisement","metadata":{"name":"api"},"spec":{"addresses":["10.200.0.1","2001:DB8:FF:0::1"],"healthChecks":[{"http":{"url":"https://localhost:6443/readyz"}}]}}` +
			"]\n}",
	} {
		got, err := parse(text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if !reflect.DeepEqual(got.Config, want.Config) {
			t.Errorf("%s: got %+v, want %+v", name, got.Config, want.Config)
		}
	}
}

func TestErrorsNameLineFieldAndCause(t *testing.T) {
	edit := func(from, to string) string { return strings.Replace(clean, from, to, 1) }
	bomb := "a0: &a0 [x,x,x,x,x,x,x,x,x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for _, c := range []struct{ text, want string }{
		{edit("4200000001", `"65101"`), "f.yaml:7: BGPPeer/rack1: spec.localASN: must be a number: write 65101 without quotes"},
		{edit("4200000001", "1.10"), "f.yaml:7: BGPPeer/rack1: spec.localASN: must be a plain number: in asdot notation, 1.10 is 65546"},
		{edit("4200000001", "065101"), "spec.localASN: must have no leading zero"},
		{edit("4200000001", "4294967296"), "f.yaml:7: BGPPeer/rack1: spec.localASN: Invalid value: 4294967296: must be from 1 to 4294967294"},
		{edit("  localASN: 4200000001\n", ""), "f.yaml:4: BGPPeer/rack1: spec.localASN: Required value"},
		{edit("peerASN", "peer_asn"), "f.yaml:6: BGPPeer/rack1: spec.peer_asn: unknown field; did you mean peerASN?"},
		{edit("url:", "uri:"), "f.yaml:15: VIPAdvertisement/api: spec.healthChecks[0].http.uri: unknown field; the fields here are"},
		{edit("10.200.0.1", "10.200.0.1/32"), `f.yaml:13: VIPAdvertisement/api: spec.addresses[0]: Invalid value: "10.200.0.1/32": must be one address`},
		{edit("  peerASN: 4242000042", "  holdTime: 9"), `f.yaml:6: BGPPeer/rack1: spec.holdTime: Invalid value: "9": must be a duration with a unit`},
		{edit("  peerASN: 4242000042", "  nodeSelector: {matchLabels: {master: }}"), `spec.nodeSelector.matchLabels[master]: has no value`},
		{edit("  peerASN: 4242000042", "  multihop: yes"), "spec.multihop: must be true or false"},
		{edit(`[10.200.0.1, "2001:db8:ff::1"]`, "10.200.0.1"), "f.yaml:13: VIPAdvertisement/api: spec.addresses: must be a list"},
		{edit("  address:", "\taddress:"), "f.yaml:5: not valid YAML: found character that cannot start any token: indent with spaces"},
		{edit("peerASN: ", "peerASN:\u00a0"), "f.yaml:6: has a no-break space"},
		{edit("4200000001", "65101.0"), "spec.localASN: must be a whole number, in digits alone"},
		{edit("---\n", ""), `f.yaml:8: not valid YAML: mapping key "apiVersion" already defined at line 1: put a line of "---"`},
		{edit("anyvip.dev/v1alpha1", "metallb.io/v1beta2"), "f.yaml:1: BGPPeer/rack1: apiVersion: must be anyvip.dev/v1alpha1"},
		{edit("kind: BGPPeer", "kind: Peer"), "f.yaml:2: Peer/rack1: kind: must be BGPPeer"},
		{clean + "---\n" + peer, "f.yaml:19: BGPPeer/rack1: metadata.name: is already defined at f.yaml:3"},
		{clean + "---\n" + strings.Replace(vip, "name: api", "name: other", 1), "10.200.0.1 is already announced from the same nodes at f.yaml:13"},
		{"just words", "f.yaml:1: is not a resource"},
		{bomb, "f.yaml:6: with any aliases written out, a document has more values than the limit of 500000"},
		{"a: &a [*a]", "f.yaml:1: an alias is inside its own anchor"},
	} {
		if _, err := parse(c.text); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %.300v\nwant %s", err, c.want)
		}
	}
}

func TestErrorsHoldNoPassword(t *testing.T) {
	for _, body := range []string{"data: {p: hunter2!}", "stringData: {p: *hunter2}", "stringData: {p: [hunter2]}", "stringData: hunter2", "stringData: {p: !!int hunter2}", "stringData:\n  p: {{hunter2}}"} {
		if _, err := parse(secret + body); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", body, err)
		}
	}
}

func TestFolder(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"a.yaml": peer, "b.YML": vip, "empty.json": "", "a.yaml~": "junk", ".#a.yaml": "junk", "README": "junk",
		"s.yaml": secret + "data: {a: b25lCg==}\nstringData: {b: two}",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	got, err := Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	if s := got.Config.Secrets["s"]; got.Len() != 3 || len(got.Empty) != 1 || string(s["a"]) != "one\n" || string(s["b"]) != "two" {
		t.Errorf("got %+v", got)
	}
	if _, err := Load(filepath.Join(dir, "gone")); err == nil || !strings.HasSuffix(err.Error(), "gone: no such file or directory") {
		t.Errorf("got %v", err)
	}
}
