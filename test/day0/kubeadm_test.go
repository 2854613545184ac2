package day0

import (
	"debug/elf"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"anyvip.dev/anyvip/test/cluster"
	"anyvip.dev/anyvip/test/lab"
)

const (
	kubeadmToken = "labtok.0123456789abcdef"
	// The settings that init and join share. There is no registry, and the machines are not whole ones.
	kubeadmNode = `
nodeRegistration: {imagePullPolicy: Never, ignorePreflightErrors: [all]}
timeouts: {kubeletHealthCheck: 1m, controlPlaneComponentHealthCheck: 2m}
patches: {directory: /etc/kubernetes/patches}
`
	// The etcd at hand is older than kubeadm's, and lacks the URLs that it would probe.
	etcdPatch = "spec: {containers: [{name: etcd, startupProbe: null, livenessProbe: null, readinessProbe: null}]}"
	// A position-independent program needs the system's loader, which an image from scratch lacks.
	loaderPatch = `spec:
  containers: [{name: %s, volumeMounts: [{name: loader, mountPath: %[2]s, readOnly: true}]}]
  volumes: [{name: loader, hostPath: {path: %[2]s}}]`
)

var certificateKey = strings.Repeat("ab", 32)

// kubeadmCluster is the machines of a control plane.
type kubeadmCluster struct {
	*lab.Lab
	endpoint string
	t        *testing.T
	version  string
	machines []*cluster.Machine
}

// TestKubeadm installs a real cluster through its own VIP, and then the operator.
func TestKubeadm(t *testing.T) {
	if testing.Short() {
		t.Skip("takes minutes; make test-long runs it")
	}
	f := lab.NewFabric(t, lab.Options{Racks: 3})
	c := &kubeadmCluster{Lab: f.Lab, t: t, endpoint: lab.VIP + ":6443"}
	config := initPlain(t)
	c.prepare(f.Racks)
	for _, m := range c.machines {
		m.Run(lab.Binary(t, "anyvip"), "render", "kubeadm", "--config", m.WriteFile("/etc/anyvip.yaml", read(t, config)), "--dir=/")
	}
	first := c.machines[0]

	c.kubeadm(first, "init", "--upload-certs", "--skip-phases=addon", "--config", first.WriteFile("/etc/kubeadm.yaml", c.initConfig()))
	f.Client.WaitAnswers(apiURL, "kube-apiserver")
	f.Spine.WaitVia(lab.VIP, f.Racks[0].Leaf.Name)
	for _, m := range c.machines[1:] {
		c.kubeadm(m, "join", "--config", m.WriteFile("/etc/kubeadm.yaml", c.joinConfig()))
	}
	c.waitAllAnnounce(f)

	t.Log("The operator's agents take over from the static pods.")
	var routes []func() []lab.Change
	for i, m := range c.machines {
		m.StartProxy("/etc/kubernetes/admin.conf")
		f.Racks[i].Leaf.WaitBFD(m.Name)
		routes = append(routes, f.Racks[i].Leaf.Watch(lab.VIP))
	}
	load := f.Client.StartLoad(apiURL, lab.LoadOptions{PerSecond: 20, Timeout: 20 * time.Second})
	c.kubectl("apply", "-k", filepath.Join(lab.Root(t), "config/default"))
	c.kubectl("wait", "--for=condition=Established", "crd", "--all")
	c.kubectl("apply", "-f", first.WriteFile("/etc/anyvip.yaml", read(t, config)))
	c.kubectl("-n", "anyvip-system", "wait", "--for=create", "daemonset/anyvip-agent", "--timeout=3m")
	c.kubectl("-n", "anyvip-system", "wait", "--for=jsonpath={.status.numberReady}=3", "daemonset/anyvip-agent", "--timeout=3m")
	c.kubectl("wait", "--for=condition=Ready", "vipadvertisement/api", "--timeout=3m")
	waitRequests(c.Lab, load, 200) // past the graceful restart time
	report := load.Stop()
	lab.Must(t, report.Err())
	t.Logf("%d requests, none failed", len(report))
	for _, changes := range routes {
		if len(changes()) > 1 {
			t.Errorf("a route changed: %v", changes())
		}
	}

	t.Log("Every node loses power.")
	c.cyclePower(func() { f.Spine.WaitVia(lab.VIP) })
	c.waitAllAnnounce(f)
	c.kubectl("create", "namespace", "after-the-power-cut")
}

func (c *kubeadmCluster) cyclePower(whileOff func()) {
	for _, m := range c.machines {
		m.CutPower()
	}
	whileOff()
	for _, m := range c.machines {
		m.Reconnect()
		m.Boot()
		m.StartContainerd()
		c.startKubelet(m)
	}
}

// prepare adds a machine to each of the racks, with what a kubeadm host has, and with further images.
func (c *kubeadmCluster) prepare(racks []*lab.Rack, images ...string) {
	t := c.t
	c.version = strings.TrimSpace(racks[0].Leaf.Run(lab.Tool(t, "kubeadm"), "version", "-o", "short"))
	images = append(images, cluster.Pause(t, c.Lab), cluster.Anyvip(t, c.Lab), cluster.ScratchImage(t, c.Lab, "localhost/etcd:3.4.16", lab.Tool(t, "etcd")))
	patches := map[string]string{"etcd": etcdPatch}
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"} {
		if path := loader(t, lab.Tool(t, name)); path != "" {
			patches[name] = fmt.Sprintf(loaderPatch, name, path)
		}
		images = append(images, cluster.ScratchImage(t, c.Lab, "localhost/"+name+":"+c.version, lab.Tool(t, name)))
	}
	for i, rack := range racks {
		m := cluster.NewMachine(t, c.Lab, rack.AddNode(fmt.Sprint("cp", i+1)))
		c.machines = append(c.machines, m)
		m.InstallCNI(netip.MustParsePrefix(fmt.Sprintf("10.244.%d.0/24", i+1)))
		m.StartContainerd(images...)
		for name, patch := range patches {
			m.WriteFile("/etc/kubernetes/patches/"+name+".yaml", patch)
		}
		lab.Must(t, os.Chmod(m.Path(m.WriteFile("/var/lib/bin/systemctl", read(t, "testdata/systemctl"))), 0o755))
		c.startKubelet(m)
	}
	t.Cleanup(func() {
		for _, m := range c.machines {
			if t.Failed() {
				t.Logf("on %s:\n%s", m.Name, m.PodLogs("anyvip"))
			}
		}
	})
}

func loader(t *testing.T, program string) string {
	f, err := elf.Open(program)
	lab.Must(t, err)
	defer f.Close()
	section := f.Section(".interp")
	if section == nil {
		return ""
	}
	path, err := section.Data()
	lab.Must(t, err)
	return strings.TrimRight(string(path), "\x00")
}

func (c *kubeadmCluster) initConfig() string {
	return fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: %s}]
certificateKey: %s%s---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
controlPlaneEndpoint: %s
kubernetesVersion: %s
imageRepository: localhost
controllerManager:
  extraArgs:
    - {name: flex-volume-plugin-dir, value: /var/lib/flex}
    - {name: leader-elect-lease-duration, value: 60s}
    - {name: leader-elect-renew-deadline, value: 50s}
etcd: {local: {imageTag: 3.4.16}}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
%s`, kubeadmToken, certificateKey, kubeadmNode, c.endpoint, c.version, cluster.KubeletSettings)
}

func (c *kubeadmCluster) joinConfig() string {
	return fmt.Sprintf(`apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery: {bootstrapToken: {apiServerEndpoint: %q, token: %s, unsafeSkipCAVerification: true}}
controlPlane: {certificateKey: %s}%s`, c.endpoint, kubeadmToken, certificateKey, kubeadmNode)
}

func (c *kubeadmCluster) startKubelet(m *cluster.Machine) {
	m.Start("/var/lib/bin/systemctl", "supervise", lab.Tool(c.t, "kubelet"))
}

func (c *kubeadmCluster) kubeadm(m *cluster.Machine, args ...string) {
	c.t.Helper()
	start, kubeadm := time.Now(), lab.Tool(c.t, "kubeadm")
	m.Run("env", slices.Concat([]string{"PATH=/var/lib/bin:" + filepath.Dir(kubeadm) + ":" + os.Getenv("PATH"), kubeadm}, args)...)
	c.t.Logf("kubeadm %s on %s: %.0fs", args[0], m.Name, time.Since(start).Seconds())
}

func (c *kubeadmCluster) kubectl(args ...string) {
	c.t.Helper()
	c.machines[0].Run(lab.Tool(c.t, "kubectl"), append([]string{"--kubeconfig=/etc/kubernetes/admin.conf"}, args...)...)
}

func (c *kubeadmCluster) waitAllAnnounce(f *lab.Fabric) {
	c.t.Helper()
	var leaves []string
	for i, m := range c.machines {
		f.Racks[i].Leaf.WaitVia(lab.VIP, m.Name)
		leaves = append(leaves, f.Racks[i].Leaf.Name)
	}
	f.Spine.WaitVia(lab.VIP, leaves...)
	f.Client.WaitAnswers(apiURL, "kube-apiserver")
}
