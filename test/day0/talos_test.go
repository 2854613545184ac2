package day0

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/cluster"
	"anyvip.dev/anyvip/test/lab"
)

// talosPatch is what Talos takes from the documents of a patch.
type talosPatch struct {
	files                       []hostfiles.File
	pod                         map[string]any
	kubeletSubnets, etcdSubnets []string
}

func renderTalos(t *testing.T, config string, flags ...string) (patch talosPatch) {
	t.Helper()
	printed := mustAnyvip(t, append([]string{"render", "talos", "--config", config, "--image", "localhost/anyvip:dev"}, flags...)...)
	for text := range strings.SplitSeq(printed, "\n---\n") {
		var d struct {
			APIVersion, Kind, Name, Contents string
			Mode                             fs.FileMode
			Pod                              map[string]any
			NodeIP                           struct{ ValidSubnets []string }
			Cluster                          struct {
				Etcd struct{ AdvertisedSubnets []string }
			}
		}
		lab.Must(t, yaml.UnmarshalStrict([]byte(text+"\n"), &d))
		switch d.Kind {
		case "EtcFileConfig":
			patch.files = append(patch.files, hostfiles.File{Path: "/etc/" + d.Name, Mode: d.Mode, Content: []byte(d.Contents)})
		case "KubeStaticPodConfig":
			patch.pod = d.Pod
		case "KubeNodeConfig":
			patch.kubeletSubnets = d.NodeIP.ValidSubnets
		default:
			patch.etcdSubnets = d.Cluster.Etcd.AdvertisedSubnets
		}
	}
	return patch
}

func TestTalosGetsTheFilesOfKubeadm(t *testing.T) {
	t.Parallel()
	config, dir := initPlain(t), t.TempDir()
	mustAnyvip(t, "render", "kubeadm", "--config", config, "--dir", dir)
	var pod map[string]any
	lab.Must(t, yaml.Unmarshal([]byte(read(t, dir, "etc/kubernetes/manifests/anyvip.yaml")), &pod))

	patch := renderTalos(t, config)
	want := hostfiles.File{Path: hostfiles.ConfigPath, Mode: 0o600, Content: []byte(read(t, dir, hostfiles.ConfigPath))}
	if toJSON(t, patch.files) != toJSON(t, []hostfiles.File{want}) || toJSON(t, patch.pod) != toJSON(t, pod) {
		t.Errorf("got %+v", patch)
	}

	worker := renderTalos(t, config, "--role=worker")
	if len(worker.files) != 1 || worker.files[0].Path != "/etc/anyvip/README" || worker.pod != nil {
		t.Errorf("a worker with no VIP gets %+v", worker)
	}
}

func TestTalosCannotTakeAnIPv6VIPForItsOwnAddress(t *testing.T) {
	t.Parallel()
	config := initPlain(t)
	replaceIn(t, config, lab.VIP, lab.VIP6)
	for flag, want := range map[string]string{"--role=control-plane": "give the nodes' own subnets", "--node-subnet=2001:db8::/32": "holds the VIP"} {
		if _, err := clitest.Run("", "render", "talos", "--config", config, "--image", anyImage, flag); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flag, err, want)
		}
	}
	for role, want := range map[string]string{"control-plane": "[2001:db8:1::/48] [2001:db8:1::/48]", "worker": "[2001:db8:1::/48] []"} {
		patch := renderTalos(t, config, "--role", role, "--node-subnet=2001:db8:1::/48")
		if got := fmt.Sprint(patch.kubeletSubnets, patch.etcdSubnets); got != want {
			t.Errorf("%s: the kubelet and etcd get %s, want %s", role, got, want)
		}
	}
}

// TestReadOnlyEtc runs the patches' contents, and then the operator, on real kubelets whose /etc is read-only.
func TestReadOnlyEtc(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a minute; make test-long runs it")
	}
	f := lab.NewFabric(t, lab.Options{})
	config := initPlain(t)
	controlPlane := cluster.NewMachine(t, f.Lab, f.Racks[0].AddNode("cp1"))
	worker := cluster.NewMachine(t, f.Lab, f.Racks[0].AddNode("w1"))
	c := cluster.Start(t, f.Lab, cluster.Options{
		ControlPlane: []*cluster.Machine{controlPlane}, Workers: []*cluster.Machine{worker}, Images: []string{cluster.Anyvip(t, f.Lab)},
	})
	// The lab's kubelets run no static pods unless they are told where to find them.
	controlPlane.PowerOff()
	controlPlane.Boot()
	controlPlane.StartContainerd()
	controlPlane.WriteFile("/etc/kubernetes/manifests/.keep", "")
	controlPlane.StartKubelet("--pod-manifest-path=/etc/kubernetes/manifests",
		"--kubeconfig="+f.Kubeconfig(c.APIServers[0].URL, "system:node:cp1", "system:nodes"))
	controlPlane.StartProxy(f.Kubeconfig(c.APIServers[0].URL, "system:kube-proxy"))
	for _, m := range c.Machines {
		m.Run("mount", "-o", "remount,bind,ro", "/etc")
	}
	// Like Talos, the test writes the files from outside.
	applyPatch := func(m *cluster.Machine, role string) {
		patch := renderTalos(t, config, "--role", role)
		lab.Must(t, hostfiles.Write(m.Path("/"), patch.files...))
		if patch.pod != nil {
			m.WriteFile("/etc/kubernetes/manifests/anyvip.json", toJSON(t, patch.pod))
		}
	}

	applyPatch(controlPlane, "control-plane")
	f.Client.WaitAnswers(apiURL, "cp1")

	c.Kubectl("", "apply", "-k", filepath.Join(lab.Root(t), "config/default"))
	c.Wait("--for=condition=Established", "crd", "--all")
	c.Kubectl(read(t, config), "apply", "-f", "-")
	waitAgents := func(n int) {
		c.Wait("-n", "anyvip-system", "--for=create", "daemonset/anyvip-agent")
		c.Wait("-n", "anyvip-system", fmt.Sprint("--for=jsonpath={.status.numberReady}=", n), "daemonset/anyvip-agent")
	}
	waitAgents(1)
	if _, err := os.Stat(worker.Path("/etc/anyvip")); err == nil {
		t.Fatal("the worker's /etc is not read-only")
	}
	applyPatch(worker, "worker")
	waitAgents(2)
	c.Wait("--for=condition=Ready", "vipadvertisement/api")
	f.Client.WaitAnswers(apiURL, "cp1")
}
