package day0

import (
	"crypto/rand"
	"fmt"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/spec/manifest"
	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/lab"
	"anyvip.dev/anyvip/test/release"
)

// writeClusterAPIFiles holds the output for a config to Cluster API's rules, and writes the files that it gives a host.
func writeClusterAPIFiles(t *testing.T, config string) (root string, files []hostfiles.CloudInitFile) {
	t.Helper()
	var spec struct{ Files []hostfiles.CloudInitFile }
	lab.Must(t, yaml.UnmarshalStrict([]byte(mustAnyvip(t, "render", "kubeadm", "--config", config, "--cluster-api")), &spec))
	root = t.TempDir()
	decoders := map[string]string{"base64": "base64 -d", "gzip+base64": "base64 -d | gzip -d"}
	for _, f := range spec.Files {
		if len(f.Content) > 10_240 || f.Permissions != "0600" {
			t.Errorf("%s has %d characters and the mode %s", f.Path, len(f.Content), f.Permissions)
		}
		write(t, filepath.Join(root, f.Path), release.Run(t, root, "sh", "-c", `printf %s "$0" | `+decoders[f.Encoding], f.Content))
	}
	if written := len(snapshot(t, root)); written != len(spec.Files) {
		t.Errorf("%d entries have only %d paths", len(spec.Files), written)
	}
	return root, spec.Files
}

func TestClusterAPIGetsTheFilesOfKubeadm(t *testing.T) {
	t.Parallel()
	config, dir := initPlain(t), t.TempDir()
	mustAnyvip(t, "render", "kubeadm", "--config", config, "--dir", dir)
	root, files := writeClusterAPIFiles(t, config)
	if got, want := snapshot(t, root), snapshot(t, dir); len(want) != 2 || !maps.Equal(got, want) {
		t.Errorf("got %v\nwant %v", got, want)
	}
	if files[0].Encoding != "base64" {
		t.Errorf("a short config is in %s, which the Ignition format refuses", files[0].Encoding)
	}
}

func TestClusterAPITakesManyPeers(t *testing.T) {
	t.Parallel()
	configWith := func(peers int, secretOf func(peer int) string) string {
		text := read(t, initPlain(t))
		secrets := map[string][]string{}
		for i := range peers {
			secrets[secretOf(i)] = append(secrets[secretOf(i)], fmt.Sprintf("k%d: %s", i, rand.Text()))
			text += lab.Manifest("BGPPeer", fmt.Sprint("leaf-", i), fmt.Sprintf("address: 10.%d.%d.1", 1+i/200, i%200), "localASN: 65101",
				fmt.Sprint("peerASN: ", 4200000000+i), fmt.Sprintf("passwordSecretRef: {name: %s, key: k%d}", secretOf(i), i))
		}
		for name, keys := range secrets {
			text += fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, metadata: {name: %s}, stringData: {%s}}\n", name, strings.Join(keys, ", "))
		}
		return write(t, filepath.Join(t.TempDir(), "anyvip.yaml"), text)
	}
	for _, peers := range []int{51, 500, 2000} {
		root, files := writeClusterAPIFiles(t, configWith(peers, func(peer int) string { return fmt.Sprint("row-", peer/50) }))
		objects, err := manifest.Load(filepath.Join(root, "etc/anyvip"))
		lab.Must(t, err)
		if len(objects.Peers) != peers+1 {
			t.Errorf("the host has %d of %d peers", len(objects.Peers), peers+1)
		}
		for _, p := range objects.Config.Peers {
			_, err := p.Password(objects.Config.Secrets)
			lab.Must(t, err)
		}
		t.Logf("%d peers, each with its own password, take %d files", peers, len(files))
	}

	_, err := clitest.Run("", "render", "kubeadm", "--cluster-api", "--config", configWith(500, func(int) string { return "all" }))
	if err == nil || !strings.Contains(err.Error(), "divide the largest Secret") {
		t.Errorf("with one Secret that cannot fit: %v", err)
	}
}
