package day0

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

func TestAgentImagesArePatchedOnceAndLoseNothing(t *testing.T) {
	t.Parallel()
	i := newAgentInstaller(t, anyImage, "baremetal")
	wantText(t, i.mustRender(), "Next: openshift-install agent create image")
	original := i.consumeInputs("{}")
	i.createImage(isoFile, original)
	i.createImage(initrdFile, original)
	isoBefore := read(t, i.dir, isoFile)

	replaceIn(t, i.config, "65101", "65199")
	wantText(t, i.mustRender(), "agent wait-for install-complete")
	for _, name := range []string{isoFile, initrdFile} {
		ignition := i.ignitionOf(name)
		files := unpack(t, ignition)
		for path, content := range unpack(t, original) {
			if !strings.Contains(path, "99_anyvip") && files[path] != content {
				t.Errorf("%s: %s was changed", name, path)
			}
		}
		for _, config := range []string{ignition, poolIgnition(t, ignition, "master"), poolIgnition(t, ignition, "worker")} {
			wantText(t, unpack(t, config)["/etc/anyvip/anyvip.yaml"], "localASN: 65199")
		}
	}
	iso := read(t, i.dir, isoFile)
	start := strings.Index(isoBefore, "\x1f\x8b\x08\x00\x00\x00\x00\x00")
	if end := start + 256<<10; iso[:start] != isoBefore[:start] || iso[end:] != isoBefore[end:] {
		t.Error("the ISO was changed outside its embed area")
	}

	before := snapshot(t, i.dir)
	i.mustRender()
	if !maps.Equal(before, snapshot(t, i.dir)) {
		t.Error("a further run changed the images")
	}

	i.mustRender("--operator=false")
	for _, name := range []string{isoFile, initrdFile} {
		if strings.Contains(i.ignitionOf(name), "_day2_") {
			t.Errorf("%s still has the operator", name)
		}
	}
}

func TestLoadBalancerThatTheInstallerDroppedIsPutBack(t *testing.T) {
	t.Parallel()
	i := newAgentInstaller(t, anyImage, "baremetal")
	i.dropsLoadBalancer = true
	i.createImage(isoFile, i.consumeInputs("{}"))
	i.mustRender()
	patched := unpack(t, i.ignitionOf(isoFile))[clusterInstall]
	for _, want := range []string{"\n  loadBalancer:\n    type: UserManaged\n", "- cidr: 10.200.0.0/30\n", "kind: AgentClusterInstall\n"} {
		wantText(t, patched, want)
	}
}

func TestClusterManifestsServeInPlaceOfTheInstallConfig(t *testing.T) {
	t.Parallel()
	i := newAgentInstaller(t, anyImage, "baremetal")
	path := write(t, filepath.Join(i.dir, "cluster-manifests/agent-cluster-install.yaml"), i.clusterInstall())
	i.consumeInputs("{}")
	wantText(t, i.mustRender(), "Next: openshift-install agent create image")

	replaceIn(t, path, "- "+lab.VIP, "- 10.200.0.9")
	if _, err := i.render(); err == nil || !strings.Contains(err.Error(), "API VIP 10.200.0.9 is not") {
		t.Errorf("got %v", err)
	}
}

func TestAgentImageIsRefused(t *testing.T) {
	t.Parallel()
	create := func(i *agentInstaller) { i.createImage(isoFile, i.consumeInputs("{}")) }
	inInstallConfig := func(old, text string) func(*agentInstaller) {
		return func(i *agentInstaller) {
			replaceIn(t, filepath.Join(i.dir, "install-config.yaml"), old, text)
			create(i)
		}
	}
	for want, prepare := range map[string]func(*agentInstaller){
		"wants each VIP inside": inInstallConfig("10.200.0.0/30", "10.201.0.0/30"),
		"is not UserManaged":    inInstallConfig("UserManaged", "ClusterManaged"),
		"the installer is 4.18": func(i *agentInstaller) { i.release = "4.18"; create(i) },
		"and this is 4.18":      func(i *agentInstaller) { i.release, i.dropsLoadBalancer = "4.18", true; create(i) },
		"has room for 256 KiB":  func(i *agentInstaller) { i.createImage(isoFile, i.consumeInputs(noise(240<<10))) },
		"not install a cluster": func(i *agentInstaller) {
			create(i)
			i.createImage(initrdFile, `{"ignition": {"version": "3.2.0"}}`)
			remove(i, isoFile)
		},
		"not a whole CoreOS": func(i *agentInstaller) { create(i); lab.Must(t, os.Truncate(filepath.Join(i.dir, isoFile), 100<<10)) },
		"no Ignition config in": func(i *agentInstaller) {
			create(i)
			write(t, filepath.Join(i.dir, initrdFile), noise(1<<16))
			remove(i, isoFile)
		},
		"no peer for the rendez": func(i *agentInstaller) {
			replaceIn(t, i.config, "defaultGateway: true", "address: 10.2.0.1")
			create(i)
		},
	} {
		i := newAgentInstaller(t, anyImage, "baremetal")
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

func remove(i *agentInstaller, name string) { lab.Must(i.t, os.Remove(filepath.Join(i.dir, name))) }
