package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

func TestAddKey(t *testing.T) {
	const peer = `{"apiVersion": "anyvip.dev/v1alpha1", "kind": "BGPPeer", "metadata": {"name": "p"}, "spec": {"address": "10.1.0.1", "localASN": 1}}`
	for name, c := range map[string]struct {
		file, content string
		folder        bool
		fault         string
	}{
		"a file":                   {file: "a.yaml", content: "# mine\n" + peer + "\n"},
		"no line break at its end": {file: "a.yaml", content: peer + " # mine"},
		"saved on Windows":         {file: "a.yaml", content: "\ufeff# mine\r\n" + peer + "\r\n"},
		"a folder":                 {file: "a.json", content: peer, folder: true},
		"a JSON file":              {file: "a.json", content: peer, fault: "give the folder"},
		"an invalid file":          {file: "a.yaml", content: "kind: BGPPeer\n", fault: "apiVersion"},
	} {
		dir := t.TempDir()
		file := filepath.Join(dir, c.file)
		path := file
		if c.folder {
			path = dir
		}
		if err := os.WriteFile(file, []byte(c.content), 0o644); err != nil {
			t.Fatal(err)
		}
		var keys []string
		for range 2 {
			cmd := New()
			cmd.SetOut(&bytes.Buffer{})
			cmd.SetErr(&bytes.Buffer{})
			cmd.SetArgs([]string{"add-key", path, "--sibling", "10.1.0.11,2001:db8::1"})
			err := cmd.Execute()
			content, _ := os.ReadFile(file)
			if !strings.HasPrefix(string(content), c.content) || (err != nil) != (c.fault != "") || err != nil && !strings.Contains(err.Error(), c.fault) {
				t.Fatalf("%s: got %v and %q", name, err, content)
			}
			if err != nil {
				break
			}
			objects, err := manifest.Load(path)
			if err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			siblings, _ := spec.ParseSiblings(objects.Config.Secrets[v1alpha1.SiblingSecret])
			keys = append(keys, siblings.Keys...)
			if len(objects.Peers) != 1 || len(siblings.Addresses) != 2 || keys[len(keys)-1] != keys[0] {
				t.Errorf("%s: got %+v after %q", name, siblings, keys)
			}
		}
		if info, err := os.Stat(file); c.fault == "" && !c.folder && (err != nil || info.Mode().Perm() != 0o600) {
			t.Errorf("%s: the file has %v, %v", name, info, err)
		}
	}
}
