package day0

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coreos/ignition/v2/config/v3_2"
	"github.com/coreos/ignition/v2/config/v3_2/types"
	"github.com/vincent-petithory/dataurl"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/lab"
)

// This file stands in for the parts of OpenShift that cannot run here.

const ingressVIP = "10.200.0.2"

var installConfig = fmt.Sprintf(`apiVersion: v1
metadata: {name: lab}
baseDomain: example.com
networking:
  machineNetwork: [{cidr: 10.0.0.0/13}]
platform:
  baremetal:
    apiVIPs: [%s, %q]
    ingressVIPs: [%s]
    loadBalancer: {type: UserManaged}
    provisioningNetwork: Disabled
`, lab.VIP, lab.VIP6, ingressVIP)

func mustAnyvip(t testing.TB, args ...string) string {
	t.Helper()
	out, err := clitest.Run("", args...)
	lab.Must(t, err)
	return out
}

// installer does to a folder what openshift-install does.
type installer struct {
	t           testing.TB
	dir, config string
	image       string
}

// newInstaller writes an install-config and has anyvip make a config from it.
func newInstaller(t testing.TB, image string) *installer {
	i := &installer{t: t, dir: t.TempDir(), image: image}
	path := write(t, filepath.Join(i.dir, "install-config.yaml"), installConfig)
	i.config = write(t, filepath.Join(t.TempDir(), "anyvip.yaml"),
		mustAnyvip(t, "init", "--install-config", path, "--local-asn=65101", "--peer-default-gateway"))
	return i
}

func (i *installer) render(flags ...string) (string, error) {
	return clitest.Run("", append([]string{"render", "openshift", "--config", i.config, "--dir", i.dir, "--image", i.image}, flags...)...)
}

func (i *installer) mustRender(flags ...string) string {
	i.t.Helper()
	out, err := i.render(flags...)
	lab.Must(i.t, err)
	return out
}

func (i *installer) createManifests() {
	path := filepath.Join(i.dir, "install-config.yaml")
	configMap, err := yaml.Marshal(map[string]any{"kind": "ConfigMap", "data": map[string]string{"install-config": read(i.t, path)}})
	lab.Must(i.t, err)
	write(i.t, filepath.Join(i.dir, "manifests/cluster-config.yaml"), string(configMap))
	write(i.t, filepath.Join(i.dir, "openshift/openshift-install-manifests.yaml"), "{kind: ConfigMap, data: {version: v4.19.0}}\n")
	lab.Must(i.t, os.Remove(path))
}

// createIgnitionConfigs moves the manifests into bootstrap.ign.
func (i *installer) createIgnitionConfigs(pullSecret string) {
	c := types.Config{Ignition: types.Ignition{Version: "3.2.0"}}
	embed(&c, "/root/.docker/config.json", pullSecret)
	for _, dir := range []string{"manifests", "openshift"} {
		names, err := fs.Glob(os.DirFS(i.dir), dir+"/*")
		lab.Must(i.t, err)
		for _, name := range names {
			embed(&c, "/opt/openshift/"+name, read(i.t, i.dir, name))
		}
		lab.Must(i.t, os.RemoveAll(filepath.Join(i.dir, dir)))
	}
	write(i.t, filepath.Join(i.dir, "bootstrap.ign"), toJSON(i.t, c))
}

func (i *installer) bootstrap() string { return read(i.t, i.dir, "bootstrap.ign") }

func embed(c *types.Config, path, content string) {
	c.Storage.Files = append(c.Storage.Files, hostfiles.Ignition([]hostfiles.File{{Path: path, Mode: 0o600, Content: []byte(content)}}).Storage.Files...)
}

func toJSON(t testing.TB, v any) string {
	t.Helper()
	data, err := json.Marshal(v)
	lab.Must(t, err)
	return string(data)
}

// unpack returns the files of an Ignition config, by path.
func unpack(t testing.TB, ignition string) map[string]string {
	t.Helper()
	c, _, err := v3_2.Parse([]byte(ignition))
	lab.Must(t, err)
	files := map[string]string{}
	for _, f := range c.Storage.Files {
		url, err := dataurl.DecodeString(*f.Contents.Source)
		lab.Must(t, err)
		files[f.Path] = string(url.Data)
	}
	return files
}

// poolIgnition is what the machine-config server makes of the pool's MachineConfig in bootstrap.ign or an agent-based image.
func poolIgnition(t testing.TB, bootstrap, pool string) string {
	t.Helper()
	files := unpack(t, bootstrap)
	var manifests []string
	for path, content := range files {
		if strings.HasPrefix(path, "/opt/openshift/openshift/") || strings.HasPrefix(path, extraManifests) {
			manifests = append(manifests, content)
		}
	}
	config := machineConfigOf(t, pool, manifests...)
	embed(&config, "/var/lib/kubelet/config.json", files["/root/.docker/config.json"])
	return toJSON(t, config)
}

// machineConfigOf returns the Ignition config of the one MachineConfig for a pool among manifests.
func machineConfigOf(t testing.TB, pool string, manifests ...string) types.Config {
	t.Helper()
	var found []types.Config
	for _, manifest := range manifests {
		var mc struct {
			Kind     string
			Metadata struct{ Labels map[string]string }
			Spec     struct{ Config types.Config }
		}
		lab.Must(t, yaml.Unmarshal([]byte(manifest), &mc))
		if mc.Kind == "MachineConfig" && mc.Metadata.Labels["machineconfiguration.openshift.io/role"] == pool {
			found = append(found, mc.Spec.Config)
		}
	}
	if len(found) != 1 {
		t.Fatalf("there are %d MachineConfigs for %s", len(found), pool)
	}
	return found[0]
}

func serve(t testing.TB, l net.Listener, handler http.HandlerFunc) {
	s := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = s.Serve(l) }()
	t.Cleanup(func() { _ = s.Close() })
}

// startRouter serves port 80, and on port 1936 the health of the named shard, which the result turns off.
func startRouter(m *machine, shard string) (stopping *atomic.Bool) {
	stopping = new(atomic.Bool)
	m.Serve(80)
	cert := m.lab.CA().Server(m.Name, "router-internal-"+shard+".openshift-ingress.svc")
	serve(m.t, tls.NewListener(m.Listen(":1936"), &tls.Config{Certificates: []tls.Certificate{cert.TLS}}), func(w http.ResponseWriter, r *http.Request) {
		if stopping.Load() || r.URL.Path != "/healthz/ready" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	return stopping
}
