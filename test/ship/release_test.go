package ship

import (
	"debug/elf"
	"debug/macho"
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
	"anyvip.dev/anyvip/test/release"
)

// TestRelease builds the last commit as a stranger would, and runs what comes out.
func TestRelease(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles for five platforms")
	}
	clone := func() string {
		dir := t.TempDir()
		release.Run(t, dir, "git", "clone", "--quiet", "file://"+lab.Root(t), ".")
		return dir
	}
	first, second := clone(), clone()
	variables := []string{"VERSION=" + version, "IMAGE=" + image}
	release.Run(t, first, "make", append(variables, "dist")...)
	dist := filepath.Join(first, "dist")
	release.Run(t, dist, "sha256sum", "--check", "--strict", "SHA256SUMS")
	unpack := func(t *testing.T, platform string) string {
		dir, name := t.TempDir(), "anyvip_"+version+"_"+platform
		release.Run(t, dir, "tar", "-xzf", filepath.Join(dist, name+".tar.gz"))
		return filepath.Join(dir, name)
	}

	t.Run("is reproducible", func(t *testing.T) {
		release.Run(t, second, "env", append([]string{"TZ=Asia/Tokyo", "make", "dist"}, variables...)...)
		wantEqual(t, "the checksums from another folder", release.Read(t, second, "dist/SHA256SUMS"), release.Read(t, dist, "SHA256SUMS"))
		// That shared the compiler's cache. One platform does without.
		release.Run(t, second, "env", append([]string{"GOCACHE=" + t.TempDir(), "make", "dist", "PLATFORMS=linux/amd64"}, variables...)...)
		const archive = "anyvip_" + version + "_linux_amd64.tar.gz"
		release.Run(t, second, "cmp", "dist/"+archive, filepath.Join(dist, archive))
	})
	t.Run("from a clone", func(t *testing.T) {
		release.Run(t, second, "make", "build", "VERSION="+version)
		checkMainJob(t, "env", filepath.Join(second, "bin"))
	})
	t.Run("the bundle pins the image", func(t *testing.T) {
		csv := release.Read(t, dist, "olm/bundle/manifests/*.clusterserviceversion.yaml")
		if pinned := "registry.example.com/net/anyvip@" + imageDigest(t, dist, "anyvip"); !strings.Contains(csv, pinned) || strings.Contains(csv, image) {
			t.Errorf("the CSV does not name only %s", pinned)
		}
	})
	for arch, c := range map[string]struct {
		machine  elf.Machine
		emulator string
	}{"amd64": {elf.EM_X86_64, "x86_64"}, "arm64": {elf.EM_AARCH64, "aarch64"}, "ppc64le": {elf.EM_PPC64, "ppc64le"}} {
		t.Run("linux "+arch, func(t *testing.T) {
			dir := unpack(t, "linux_"+arch)
			program, err := elf.Open(filepath.Join(dir, "anyvip-agent"))
			lab.Must(t, err)
			defer program.Close()
			wantEqual(t, "the machine", program.Machine, c.machine)
			checkImage(t, dist, arch, dir)
			runner := "env"
			if arch != runtime.GOARCH {
				runner = lab.Tool(t, "qemu-"+c.emulator+"-static")
			}
			checkMainJob(t, runner, dir)
		})
	}
	for arch, cpu := range map[string]macho.Cpu{"amd64": macho.CpuAmd64, "arm64": macho.CpuArm64} {
		t.Run("darwin "+arch, func(t *testing.T) {
			program, err := macho.Open(filepath.Join(unpack(t, "darwin_"+arch), "kubectl-anyvip"))
			lab.Must(t, err)
			defer program.Close()
			wantEqual(t, "the CPU", program.Cpu, cpu)
		})
	}
	t.Run("as a kubectl plugin", func(t *testing.T) {
		path := "PATH=" + unpack(t, "linux_"+runtime.GOARCH)
		for args, want := range map[string]string{"anyvip why --help": "kubectl anyvip why VIP", "__complete anyvip undr": "undrain"} {
			if out := release.Run(t, "", "env", append([]string{path, lab.Tool(t, "kubectl")}, strings.Fields(args)...)...); !strings.Contains(out, want) {
				t.Errorf("kubectl %s printed:\n%s", args, out)
			}
		}
	})
}

// checkImage has podman pick one architecture from the image, which must hold the archive's programs.
func checkImage(t *testing.T, dist, arch, programs string) {
	dir := t.TempDir()
	podman := func(args ...string) string {
		return strings.TrimSpace(release.Run(t, dist, "podman", append([]string{"--storage-driver=vfs", "--root", dir + "/root", "--runroot", dir + "/run"}, args...)...))
	}
	id := podman("pull", "--quiet", "--arch", arch, "oci-archive:anyvip_"+version+".oci.tar")
	wantEqual(t, "the image's user and architecture", podman("image", "inspect", "--format", "{{.Config.User}} {{.Architecture}}", id), "65532:65532 "+arch)
	root := podman("image", "mount", id)
	for _, name := range []string{"anyvip", "anyvip-agent", "anyvip-manager"} {
		release.Run(t, root, "cmp", name, filepath.Join(programs, name))
	}
}

// checkMainJob runs the programs of dir through runner, against FRR.
func checkMainJob(t *testing.T, runner, dir string) {
	options, peer := lab.Options{}, []string{lab.PatientBFD}
	if runner == "env" { // qemu does not pass on TCP_MD5SIG
		options.Password, peer = "secret", append(peer, "passwordSecretRef: {name: bgp, key: password}")
	}
	f := lab.NewFabric(t, options)
	n := f.AddServers(1)[0]
	config := n.Configure(f.Peers(peer...) + lab.Advertisement("drainTime: 1s") +
		"---\n{apiVersion: v1, kind: Secret, metadata: {name: bgp}, stringData: {password: secret}}\n")
	agent := n.Start(runner, filepath.Join(dir, "anyvip-agent"), "--config", config, "--state-dir", n.StateDir())
	f.Client.WaitAnswers(lab.URL, n.Name)
	f.Client.WaitAnswers(lab.URL6, n.Name)
	f.Spine.WaitBFD(n.Name)
	status := release.Run(t, dir, runner, "./anyvip", "status", "--state-dir", n.StateDir())
	if !strings.Contains(status, "agent "+version) || !strings.Contains(status, string(v1alpha1.VIPAnnounced)) || strings.Contains(status, "Problem") {
		t.Errorf("the status is:\n%s", status)
	}
	n.Backend.Kill()
	f.Spine.WaitVia(lab.VIP)
	n.Backend.Restore()
	f.Client.WaitAnswers(lab.URL, n.Name)
	wantEqual(t, "the exit code", agent.Stop(), 0)
	f.Spine.WaitVia(lab.VIP)
	wantEqual(t, "whether the address is left", n.HasAddress(lab.VIP), false)
	if out, _ := exec.Command(runner, filepath.Join(dir, "anyvip-manager")).CombinedOutput(); !strings.Contains(string(out), fmt.Sprint("version=", version)) {
		t.Errorf("the manager printed: %s", out)
	}
}
