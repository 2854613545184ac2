package day0

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coreos/ignition/v2/config/v3_2/types"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/test/lab"
	"anyvip.dev/anyvip/test/release"
)

// This file stands in for "openshift-install agent". Its images are made and read by xorriso, cpio and gzip.

const (
	extraManifests = "/etc/assisted/extra-manifests/"
	clusterInstall = "/etc/assisted/manifests/agent-cluster-install.yaml"
	isoFile        = "agent.x86_64.iso"
	initrdFile     = "boot-artifacts/agent.x86_64-initrd.img"
)

// agentPlatforms are the platform sections of an install-config. The one for bare metal is left for init to fix.
var agentPlatforms = map[string]string{
	"baremetal": fmt.Sprintf("baremetal: {apiVIPs: [%s], ingressVIPs: [%s]}", lab.VIP, ingressVIP),
	"none":      "none: {}",
}

// agentInstaller does to a folder what the agent-based installer does.
type agentInstaller struct {
	installer
	// release is the version of OpenShift.
	release string
	// dropsLoadBalancer is true of installers from before May 2026.
	dropsLoadBalancer bool
	// baseInitrd is what precedes the Ignition config in the initrd.
	baseInitrd []byte
}

// newAgentInstaller writes the installer's two files, and has anyvip fix them and make a config from them.
func newAgentInstaller(t testing.TB, image, platform string) *agentInstaller {
	i := &agentInstaller{installer: installer{t: t, dir: t.TempDir(), image: image}, release: "4.20.1"}
	write(t, filepath.Join(i.dir, "agent-config.yaml"), "{kind: AgentConfig, rendezvousIP: 10.1.0.11}\n")
	path := write(t, filepath.Join(i.dir, "install-config.yaml"),
		"networking:\n  machineNetwork: [{cidr: 10.1.0.0/24}, {cidr: 10.2.0.0/24}]\nplatform:\n  "+agentPlatforms[platform]+"\n")
	i.config = write(t, filepath.Join(t.TempDir(), "anyvip.yaml"), mustAnyvip(t, "init", "--install-config", path, "--fix",
		"--api-vip", lab.VIP, "--ingress-vip", ingressVIP, "--local-asn=65101", "--peer-default-gateway"))
	return i
}

// consumeInputs returns the Ignition config of the live system, and removes the files that went into it.
func (i *agentInstaller) consumeInputs(pullSecret string) string {
	c := types.Config{Ignition: types.Ignition{Version: "3.2.0"}}
	embed(&c, "/root/.docker/config.json", pullSecret)
	embed(&c, "/etc/assisted/rendezvous-host.env", "#\nNODE_ZERO_IP=10.1.0.11\nWORKFLOW_TYPE=install\n")
	embed(&c, "/usr/local/share/assisted-service/assisted-service.env",
		fmt.Sprintf("IPV6_SUPPORT=true\nRELEASE_IMAGES=[{\"openshift_version\":%q,\"cpu_architecture\":\"x86_64\"}]\n", i.release))
	embed(&c, "/etc/assisted/manifests/agent-config.yaml", read(i.t, i.dir, "agent-config.yaml"))
	embed(&c, clusterInstall, i.clusterInstall())
	manifests, _ := filepath.Glob(filepath.Join(i.dir, "openshift/*.yaml"))
	for _, path := range manifests {
		// The installer numbers the documents of each file.
		embed(&c, extraManifests+strings.TrimSuffix(filepath.Base(path), ".yaml")+"-0.yaml", read(i.t, path))
	}
	for _, name := range []string{"install-config.yaml", "agent-config.yaml", "openshift"} {
		lab.Must(i.t, os.RemoveAll(filepath.Join(i.dir, name)))
	}
	return toJSON(i.t, c)
}

func (i *agentInstaller) clusterInstall() string {
	var config struct {
		Networking any
		Platform   struct{ Baremetal map[string]any }
	}
	lab.Must(i.t, yaml.Unmarshal([]byte(read(i.t, i.dir, "install-config.yaml")), &config))
	spec := map[string]any{"platformType": "None"}
	if config.Platform.Baremetal != nil {
		spec = config.Platform.Baremetal
		spec["platformType"] = "BareMetal"
	}
	if i.dropsLoadBalancer {
		delete(spec, "loadBalancer")
	}
	spec["networking"] = config.Networking
	text, err := yaml.Marshal(map[string]any{"kind": "AgentClusterInstall", "spec": spec})
	lab.Must(i.t, err)
	return string(text)
}

// archive returns a gzipped cpio archive of one file.
func (i *agentInstaller) archive(name, content string) []byte {
	dir := filepath.Dir(write(i.t, filepath.Join(i.t.TempDir(), name), content))
	return []byte(release.Run(i.t, dir, "sh", "-c", "ls | cpio --create --format=newc | gzip"))
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return string(data)
}

// createImage writes the ISO or the initrd, as name says.
func (i *agentInstaller) createImage(name, ignition string) {
	archive := i.archive("config.ign", ignition)
	if name == initrdFile {
		i.baseInitrd = append(i.archive("init", noise(1<<20)), i.archive("agent-tui", noise(1<<10))...)
		write(i.t, filepath.Join(i.dir, name), string(i.baseInitrd)+string(archive))
		return
	}
	const embedArea = 256 << 10
	root := i.t.TempDir()
	write(i.t, filepath.Join(root, "images/ignition.img"), string(archive)+string(make([]byte, embedArea-len(archive))))
	write(i.t, filepath.Join(root, "images/efiboot.img"), noise(1<<10))
	write(i.t, filepath.Join(root, "images/pxeboot/vmlinuz"), noise(1<<10))
	release.Run(i.t, i.dir, "xorriso", "-as", "mkisofs", "-rational-rock", "-output", name, root)
}

// ignitionOf returns the config that a host would find in the ISO or the initrd.
func (i *agentInstaller) ignitionOf(name string) string {
	archive := filepath.Join(i.t.TempDir(), "archive")
	if name == initrdFile {
		rest, intact := bytes.CutPrefix([]byte(read(i.t, i.dir, name)), i.baseInitrd)
		if !intact {
			i.t.Fatal("the initrd's other archives were changed")
		}
		write(i.t, archive, string(rest))
	} else {
		release.Run(i.t, i.dir, "xorriso", "-osirrox", "on", "-indev", name, "-extract", "/images/ignition.img", archive)
	}
	return release.Run(i.t, i.dir, "bash", "-o", "pipefail", "-c", `gzip -dc <"$0" | cpio --extract --to-stdout config.ign`, archive)
}
