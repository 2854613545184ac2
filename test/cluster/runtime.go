package cluster

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"anyvip.dev/anyvip/test/lab"
)

const containerdConfig = `
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "` + PauseImage + `"
  restrict_oom_score_adj = true
  disable_cgroup = true
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd]
  snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options = {BinaryName = "/etc/containerd/runc"}
`

// KubeletSettings are the lines that a KubeletConfiguration needs on a Machine.
const KubeletSettings = `cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
volumePluginDir: /var/lib/kubelet/volume-plugins
resolvConf: ""
`

// StartContainerd runs containerd on its usual socket, and loads image archives,
// among which must be that of Pause unless an earlier boot loaded it.
func (m *Machine) StartContainerd(archives ...string) {
	m.t.Helper()
	// Told that it is rootless, runc carries on where it cannot make cgroups.
	runc := m.WriteFile("/etc/containerd/runc", "#!/bin/sh\nexec runc --rootless=true \"$@\"\n")
	lab.Must(m.t, os.Chmod(m.Path(runc), 0o755))
	m.WriteFile("/etc/containerd/config.toml", containerdConfig)
	m.Start("containerd", "--log-level=warn")
	m.lab.Wait(func() error {
		_, err := output(m.Command("ctr", "version"))
		return err
	})
	for _, archive := range archives {
		m.Import(archive)
	}
}

// Import loads an image archive for the kubelet to use.
func (m *Machine) Import(archive string) {
	m.t.Helper()
	m.Run("ctr", "--namespace=k8s.io", "images", "import", "--snapshotter=native", archive)
}

// PodNetwork holds each node's pod subnet.
const PodNetwork = "10.244.0.0/16"

// InstallCNI gives pods addresses from subnet, and masquerades what they send
// outside PodNetwork. Routes between nodes' subnets are left to the test.
func (m *Machine) InstallCNI(subnet netip.Prefix) {
	m.t.Helper()
	m.WriteFile("/etc/cni/net.d/10-lab.conflist", fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "ptp",
		"ipam": {"type": "host-local", "subnet": %q, "routes": [{"dst": "0.0.0.0/0"}]}}]}`, subnet))
	m.Sysctl("net.ipv4.ip_forward=1")
	m.Nft(fmt.Sprintf("table ip pods { chain out { type nat hook postrouting priority 110; ip saddr %s ip daddr != %s masquerade; }; }", subnet, PodNetwork))
}

// PodLogs returns the logs of the containers of all pods, past and present, whose
// names begin with prefix.
func (m *Machine) PodLogs(prefix string) string {
	files, _ := filepath.Glob(m.Path("/var/log/pods/*_" + prefix + "*/*/*.log"))
	var logs strings.Builder
	for _, file := range files {
		text, _ := os.ReadFile(file)
		fmt.Fprintf(&logs, "== %s\n%s", strings.TrimPrefix(file, m.Path("/")), text)
	}
	return logs.String()
}

// StartKubelet runs a kubelet with the lab's settings and further flags.
func (m *Machine) StartKubelet(flags ...string) *lab.Process {
	m.t.Helper()
	config := m.WriteFile("/etc/kubernetes/kubelet.yaml", "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"+KubeletSettings)
	return m.Start(lab.Tool(m.t, "kubelet"), append([]string{"--config=" + config}, flags...)...)
}

// StartProxy runs kube-proxy on the host, since an image from scratch has no nft.
func (m *Machine) StartProxy(kubeconfig string) {
	m.t.Helper()
	m.Start(lab.Tool(m.t, "kube-proxy"), "--kubeconfig="+kubeconfig, "--proxy-mode=nftables",
		"--conntrack-max-per-core=0", "--oom-score-adj=0", "--cluster-cidr="+PodNetwork)
}
