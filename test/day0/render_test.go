package day0

import (
	"crypto/rand"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/lab"
)

const anyImage = "registry.example.com/anyvip:v1"

// snapshot returns the content of every file below dir.
func snapshot(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	lab.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			files[name] = read(t, dir, name)
		}
		return err
	}))
	return files
}

func wantText(t testing.TB, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("%q is missing from:\n%s", want, text)
	}
}

func replaceIn(t testing.TB, path, old, text string) {
	t.Helper()
	wantText(t, read(t, path), old)
	write(t, path, strings.Replace(read(t, path), old, text, 1))
}

func TestRenderingAgainChangesNothing(t *testing.T) {
	t.Parallel()
	i := newInstaller(t, anyImage)
	twice := func(next string) {
		t.Helper()
		wantText(t, i.mustRender(), next)
		before := snapshot(t, i.dir)
		i.mustRender()
		if !maps.Equal(before, snapshot(t, i.dir)) {
			t.Errorf("a second run changed the folder, before %q", next)
		}
	}
	i.createManifests()
	twice("Next: openshift-install create ignition-configs")
	i.createIgnitionConfigs("{}")
	twice("Next: openshift-install create cluster")
}

func TestPatchLosesNothing(t *testing.T) {
	t.Parallel()
	i := newInstaller(t, anyImage)
	const original = `{"ignition": {"version": "3.4.0", "proxy": {"httpProxy": "http://proxy.example.com"}},
		"kernelArguments": {"shouldExist": ["quiet"]}, "fromTheFuture": 12345678901234567890,
		"passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 AAAA <a&b>"]}]},
		"storage": {"links": [{"path": "/a", "target": "/b"}], "files": [{"path": "/etc/anyvip/ca.pem", "note": "kept"}]},
		"systemd": {"units": [{"name": "bootkube.service", "mask": true},
			{"name": "anyvip-agent.service", "dropins": [{"name": "own.conf", "contents": "[Service]\nNice=0\n"}]}]}}`
	// The file may be a link into a web server's folder.
	target := write(t, filepath.Join(t.TempDir(), "served.ign"), original)
	lab.Must(t, os.Chmod(target, 0o640))
	lab.Must(t, os.Symlink(target, filepath.Join(i.dir, "bootstrap.ign")))
	i.mustRender()

	decode := func(text string) (v any) {
		dec := json.NewDecoder(strings.NewReader(text))
		dec.UseNumber()
		lab.Must(t, dec.Decode(&v))
		return v
	}
	patched := read(t, target)
	if !holds(decode(patched), decode(original)) {
		t.Errorf("something was lost: %.2000s", patched)
	}
	wantText(t, patched, " --bootstrap")
	if info, err := os.Stat(target); err != nil || info.Mode() != 0o640 {
		t.Errorf("mode: %v, %v", info, err)
	}
}

// holds reports whether whole is part, with perhaps more fields and longer lists.
func holds(whole, part any) bool {
	switch part := part.(type) {
	case map[string]any:
		fields, _ := whole.(map[string]any)
		return !slices.ContainsFunc(slices.Collect(maps.Keys(part)), func(key string) bool { return !holds(fields[key], part[key]) })
	case []any:
		list, _ := whole.([]any)
		return len(list) >= len(part) && slices.EqualFunc(list[:len(part)], part, holds)
	}
	return whole == part
}

func TestSecondRunRenewsEveryHostsConfig(t *testing.T) {
	t.Parallel()
	i := newInstaller(t, anyImage)
	i.createManifests()
	i.mustRender()
	i.createIgnitionConfigs("{}")
	replaceIn(t, i.config, "65101", "65199")
	i.mustRender()
	for _, ignition := range []string{i.bootstrap(), poolIgnition(t, i.bootstrap(), "master"), poolIgnition(t, i.bootstrap(), "worker")} {
		wantText(t, unpack(t, ignition)["/etc/anyvip/anyvip.yaml"], "localASN: 65199")
	}
}

func TestEveryResourceReachesTheCluster(t *testing.T) {
	t.Parallel()
	i := newInstaller(t, anyImage)
	replaceIn(t, i.config, "  defaultGateway: true\n", "  defaultGateway: true\n  passwordSecretRef: {name: bgp, key: key}\n")
	write(t, i.config, read(t, i.config)+`---
{apiVersion: v1, kind: Secret, metadata: {name: bgp}, stringData: {key: text}}
---
{apiVersion: anyvip.dev/v1alpha1, kind: AddressPool, metadata: {name: pool}, spec: {cidrs: [10.201.0.0/24]}}
`)
	i.createManifests()
	i.mustRender()
	all := strings.Join(slices.Collect(maps.Values(snapshot(t, i.dir))), "")
	for _, object := range []string{
		"Secret\nmetadata:\n  name: bgp\n  namespace: anyvip-system", "BGPPeer\nmetadata:\n  name: peer-gateway",
		"VIPAdvertisement\nmetadata:\n  name: ingress", "AddressPool\nmetadata:\n  name: pool",
	} {
		if !strings.Contains(all, "\nkind: "+object+"\n") {
			t.Errorf("there is no manifest of %s", object)
		}
	}
}

func TestLeavingTheOperatorOutIsRemembered(t *testing.T) {
	t.Parallel()
	i := newInstaller(t, anyImage)
	i.createManifests()
	i.mustRender()
	i.mustRender("--operator=false")
	i.createIgnitionConfigs("{}")
	i.mustRender()
	var manifests []string
	for path := range unpack(t, i.bootstrap()) {
		if name, ok := strings.CutPrefix(path, "/opt/openshift/openshift/"); ok {
			manifests = append(manifests, name)
		}
	}
	slices.Sort(manifests)
	if want := []string{"99_anyvip_machineconfig_master.yaml", "99_anyvip_machineconfig_worker.yaml", "openshift-install-manifests.yaml"}; !slices.Equal(manifests, want) {
		t.Errorf("manifests: %v", manifests)
	}
}

func TestOperatorManifestsAreThoseOfKustomize(t *testing.T) {
	t.Parallel()
	i := newInstaller(t, anyImage)
	i.createManifests()
	i.mustRender()
	// Kustomize changes the line breaks in folded text.
	spaces := regexp.MustCompile(`(\\n| )+`)
	flat := func(object any) string { return spaces.ReplaceAllString(toJSON(t, object), " ") }
	var rendered []string
	for _, content := range snapshot(t, filepath.Join(i.dir, "openshift")) {
		var object any
		lab.Must(t, yaml.Unmarshal([]byte(content), &object))
		rendered = append(rendered, flat(object))
	}
	out, err := exec.Command(lab.Tool(t, "kubectl"), "kustomize", filepath.Join(lab.Root(t), "config/default")).Output()
	lab.Must(t, err)
	for doc := range strings.SplitSeq(strings.ReplaceAll(string(out), "localhost/anyvip:dev", anyImage), "\n---\n") {
		var want map[string]any
		lab.Must(t, yaml.Unmarshal([]byte(doc), &want))
		if strings.HasPrefix(doc, "apiVersion: admissionregistration.k8s.io/") {
			delete(want["metadata"].(map[string]any), "namespace") // Kustomize does not know that these have none.
		}
		if !slices.Contains(rendered, flat(want)) {
			t.Errorf("not rendered as kustomize has it:\n%.600s", doc)
		}
	}
}

func TestRenderRefusesWhatWouldHangTheInstall(t *testing.T) {
	t.Parallel()
	inConfig := func(old, text string) func(*installer) {
		return func(i *installer) { replaceIn(t, i.config, old, text); i.createManifests() }
	}
	inInstallConfig := func(old, text string) func(*installer) {
		return func(i *installer) {
			replaceIn(t, filepath.Join(i.dir, "install-config.yaml"), old, text)
			i.createManifests()
			i.createIgnitionConfigs("{}")
		}
	}
	for want, prepare := range map[string]func(*installer){
		"create manifests":             func(*installer) {},
		"is not an agent-config":       func(i *installer) { write(t, filepath.Join(i.dir, "agent-config.yaml"), "") },
		"to proxy.noProxy":             inInstallConfig("platform:", "proxy: {httpProxy: 'http://proxy.example.com'}\nplatform:"),
		"not a valid Ignition":         func(i *installer) { write(t, filepath.Join(i.dir, "bootstrap.ign"), `{"ignition": {"vers`) },
		"must be a full reference":     func(i *installer) { i.image = "anyvip:v1"; i.createManifests() },
		"invalid reference format":     func(i *installer) { i.image += " $(reboot)"; i.createManifests() },
		`named "api"`:                  inConfig("name: api", "name: kube"),
		"standby: 1":                   inConfig("standby: 1", "standby: 0"),
		"does not select the masters":  inConfig("node-role.kubernetes.io/control-plane", "own/label"),
		"no BGPPeer both":              inConfig("defaultGateway: true", "defaultGateway: true\n  nodeSelector: {matchLabels: {rack: a}}"),
		"API VIP 10.200.0.1 is not":    inConfig(lab.VIP, "10.200.0.9"),
		"ingress VIP 10.200.0.2 is in": inConfig(ingressVIP, "10.200.0.9"),
		"is not UserManaged":           inInstallConfig("UserManaged", "OpenShiftManagedDefault"),
		"second BGP speaker":           inInstallConfig("provisioningNetwork: Disabled", "bgpVIPConfig: {localASN: 1}"),
		"the installer is v4.18.3": func(i *installer) {
			i.createManifests()
			replaceIn(t, filepath.Join(i.dir, "openshift/openshift-install-manifests.yaml"), "v4.19.0", "v4.18.3")
		},
		"that a live ISO holds": func(i *installer) {
			noise := make([]byte, 245<<10)
			_, _ = rand.Read(noise)
			i.createManifests()
			i.createIgnitionConfigs(string(noise))
		},
	} {
		i := newInstaller(t, anyImage)
		prepare(i)
		before := snapshot(t, i.dir)
		if _, err := i.render(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		if !maps.Equal(before, snapshot(t, i.dir)) {
			t.Errorf("%s: the folder was changed", want)
		}
	}
}

func TestInitPrintsTheConfigAndFailsOnAFatalFinding(t *testing.T) {
	t.Parallel()
	text := strings.Replace(installConfig, "UserManaged", "OpenShiftManagedDefault", 1)
	path := write(t, filepath.Join(t.TempDir(), "install-config.yaml"), text)
	out, err := clitest.Run("", "init", "--install-config", path, "--local-asn=65101", "--peer=10.1.0.1")
	wantText(t, out, "kind: VIPAdvertisement")
	if err == nil || read(t, path) != text {
		t.Errorf("error %v, file:\n%s", err, read(t, path))
	}
}

func TestRenderWarnsOfChecksThatMissEtcd(t *testing.T) {
	t.Parallel()
	i := newInstaller(t, anyImage)
	i.createManifests()
	render := func() string {
		out, err := exec.Command(lab.Binary(t, "anyvip"), "render", "openshift", "--config", i.config, "--dir", i.dir, "--image", i.image).CombinedOutput()
		lab.Must(t, err)
		return string(out)
	}
	if out := render(); strings.Contains(out, "warning") {
		t.Error(out)
	}
	replaceIn(t, i.config, "6443/livez", "6443/readyz")
	wantText(t, render(), "warning: no health check of VIPAdvertisement api would notice that a master has lost etcd")
}

// initPlain writes the config of a cluster other than OpenShift.
func initPlain(t testing.TB) string {
	return write(t, filepath.Join(t.TempDir(), "anyvip.yaml"), mustAnyvip(t, "init", "--api-vip", lab.VIP, "--local-asn=65101", "--peer-default-gateway"))
}

func TestHostThatWouldAnnounceNothingIsRefused(t *testing.T) {
	t.Parallel()
	for role, want := range map[string]string{"": "--role must be", "worker": "no VIPAdvertisement selects"} {
		if _, err := clitest.Run("", "render", "systemd", "--config", initPlain(t), "--dir", t.TempDir(), "--role", role); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("role %q: %v", role, err)
		}
	}
}
