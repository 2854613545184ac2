// Package ship tests what a release holds, and the manual.
package ship

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/util/diff"

	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
	"anyvip.dev/anyvip/test/release"
)

const (
	version = "v1.2.3"
	image   = "registry.example.com/net/anyvip:" + version
)

func write(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	lab.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	lab.Must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// copyConfig returns a folder that has a copy of config/ in it.
func copyConfig(t testing.TB) string {
	dir := t.TempDir()
	lab.Must(t, os.CopyFS(filepath.Join(dir, "config"), os.DirFS(filepath.Join(lab.Root(t), "config"))))
	return dir
}

// byName indexes a YAML stream by "Kind/name".
func byName(t testing.TB, stream string) map[string]any {
	objects := map[string]any{}
	for _, o := range release.Parse(t, stream) {
		objects[o.GetKind()+"/"+o.GetName()] = o.Object
	}
	return objects
}

func wantEqual(t testing.TB, what string, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n%s", what, diff.Diff(want, got))
	}
}

func TestManifests(t *testing.T) {
	t.Parallel()
	variables := []string{"VERSION=" + version, "IMAGE=" + image}
	dist := release.Manifests(t, variables...)
	api := apiserver.Start(t, apiserver.Options{Bare: true})
	api.Admin.MustKubectl("", "apply", "-f", filepath.Join(dist, "install.yaml"), "-f", filepath.Join(dist, "baremetal.yaml"))
	api.Admin.MustKubectl("", "wait", "--for=condition=Established", "crd", "--all", "--timeout=3m")

	t.Run("are reproducible", func(t *testing.T) {
		release.Run(t, dist, "sha256sum", "--check", "--strict", "SHA256SUMS")
		wantEqual(t, "a second run", release.Read(t, release.Manifests(t, variables...), "SHA256SUMS"), release.Read(t, dist, "SHA256SUMS"))
	})
	t.Run("agree with kustomize", func(t *testing.T) { checkOneSource(t, dist) })
	t.Run("chart values", func(t *testing.T) { checkValues(t, dist, api) })
	t.Run("OLM", func(t *testing.T) { checkOLM(t, dist, api) })
	t.Run("samples and docs", func(t *testing.T) { checkExamples(t, dist, api) })
	t.Run("schema", func(t *testing.T) { checkSchema(t, dist) })
}

func helmTemplate(t testing.TB, dist string, flags ...string) *exec.Cmd {
	return exec.Command(lab.Tool(t, "helm"), append([]string{"template", "anyvip", filepath.Join(dist, "anyvip-1.2.3.tgz"), "--kube-version=1.34.0"}, flags...)...)
}

func render(t testing.TB, dist string, flags ...string) string {
	cmd := helmTemplate(t, dist, flags...)
	return release.Run(t, dist, cmd.Path, cmd.Args[1:]...)
}

func checkOneSource(t *testing.T, dist string) {
	dir := copyConfig(t)
	kustomize := func(parts string) map[string]any {
		write(t, dir, "kustomization.yaml", parts+"\nimages: [{name: localhost/anyvip, newName: registry.example.com/net/anyvip, newTag: v1.2.3}]")
		return byName(t, release.Run(t, dir, lab.Tool(t, "kubectl"), "kustomize"))
	}
	plain, full := kustomize("resources: [config/default]"), kustomize("resources: [config/default, config/baremetal]\ncomponents: [config/monitoring]")
	wantEqual(t, "install.yaml", byName(t, release.Read(t, dist, "install.yaml")), plain)
	extras := byName(t, release.Read(t, dist, "monitoring.yaml")+"---\n"+release.Read(t, dist, "baremetal.yaml"))
	wantEqual(t, "the number of optional objects", len(extras), len(full)-len(plain))
	for name, o := range extras {
		wantEqual(t, name, o, full[name])
	}

	for values, want := range map[string]map[string]any{"monitoring.enabled=false": plain, "monitoring.enabled=true,baremetal.enabled=true": full} {
		got := byName(t, render(t, dist, "--namespace=anyvip-system", "--set="+values))
		delete(want, "Namespace/anyvip-system")
		for name, o := range want {
			if strings.HasPrefix(name, "CustomResourceDefinition/") {
				release.At(o, "metadata", "annotations").(map[string]any)["helm.sh/resource-policy"] = "keep"
			}
		}
		wantEqual(t, "the chart with "+values, got, want)
	}
}

func checkValues(t *testing.T, dist string, api *apiserver.Server) {
	release.Run(t, dist, lab.Tool(t, "helm"), "lint", "--strict", "--kube-version=1.34.0", "anyvip-1.2.3.tgz")
	values := write(t, t.TempDir(), "values.yaml", `
image: mirror.example.com/anyvip:v9
imagePullSecrets: [{name: pull}]
agent: {nodeSelector: {edge: "true"}, tolerations: [], resources: {requests: {cpu: 1}}, priorityClassName: high,
  affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: rack, operator: Exists}]}]}}}}
manager: {replicas: 2, nodeSelector: {infra: "true"}, tolerations: [{operator: Exists}], resources: {limits: {memory: 1Gi}}, extraArgs: [--agent-max-surge=10%]}
monitoring: {enabled: true, labels: {release: prometheus}}
baremetal: {enabled: true, storage: 1Ti, storageClassName: fast}`)
	stream := render(t, dist, "--namespace=default", "--values="+values)
	if strings.Contains(stream, "anyvip-system") {
		t.Error("in another namespace, the chart still names anyvip-system")
	}
	objects := byName(t, stream)
	for name, wants := range map[string][]string{
		"Deployment/anyvip-manager": {
			`"mirror.example.com/anyvip:v9"`, `"imagePullSecrets":[{"name":"pull"}]`, `"nodeSelector":{"infra":"true"}`,
			`"tolerations":[{"operator":"Exists"}]`, `"resources":{"limits":{"memory":"1Gi"}}`, `,"--agent-max-surge=10%"]`, `"replicas":2`,
		},
		"Deployment/anyvip-baremetal":         {`"mirror.example.com/anyvip:v9"`, `"imagePullSecrets":[{"name":"pull"}]`},
		"PersistentVolumeClaim/anyvip-images": {`"storage":"1Ti"`, `"storageClassName":"fast"`},
		"PodMonitor/anyvip-agent":             {`"labels":{"release":"prometheus"}`},
		"ConfigMap/anyvip-dashboard":          {`"labels":{"grafana_dashboard":"1","release":"prometheus"}`},
	} {
		got, _ := json.Marshal(objects[name])
		for _, want := range wants {
			if !strings.Contains(string(got), want) {
				t.Errorf("%s lacks %s", name, want)
			}
		}
		if strings.HasPrefix(name, "Deployment/") {
			api.Admin.MustKubectl(string(got), "create", "--dry-run=server", "-f", "-")
		}
	}
	checkAgentPod(t, api, objects["Deployment/anyvip-manager"])
	if out, err := helmTemplate(t, dist, "--set=monitoring.enable=true").CombinedOutput(); err == nil || !strings.Contains(string(out), "enable") {
		t.Errorf("a misspelt value gave: %.200s", out)
	}
}

// checkAgentPod gives a manager the setting that the chart has put in its Deployment.
func checkAgentPod(t *testing.T, api *apiserver.Server, deployment any) {
	env := release.At(deployment, "spec", "template", "spec", "containers", 0, "env").([]any)
	setting := env[len(env)-1]
	wantEqual(t, "the variable", release.At(setting, "name"), "AGENT_POD")
	manager := api.RunManager(lab.Binary(t, "anyvip-manager"), "--agent-pod", release.At(setting, "value").(string))
	defer manager.Stop(syscall.SIGTERM)
	const want = `{"edge":"true","kubernetes.io/os":"linux"} [] {"requests":{"cpu":"1"}} high rack`
	apiserver.Eventually(t, "the DaemonSet has the values", func() error {
		got, err := api.Admin.Kubectl("", "get", "--namespace=anyvip-system", "daemonset/anyvip-agent", "-o",
			"jsonpath={range .spec.template.spec}{.nodeSelector} [{.tolerations}] {.containers[0].resources} {.priorityClassName} {.affinity..key}{end}")
		return lab.Expect(got == want, "it has %s: %v", got, err)
	})
}

func checkOLM(t *testing.T, dist string, api *apiserver.Server) {
	// Without cgo it shares what was compiled for the programs.
	release.Run(t, "olmcheck", "env", "CGO_ENABLED=0", "go", "run", ".", filepath.Join(dist, "olm/bundle"))

	// OLM's own schemas know a misspelt field, which its validators pass over.
	for _, kind := range []string{"catalogsources", "clusterserviceversions", "operatorgroups", "subscriptions"} {
		api.Admin.MustKubectl("", "create", "-f", filepath.Join(release.OLMCRDs(t), "operators.coreos.com_"+kind+".yaml"))
	}
	apiserver.Eventually(t, "the API accepts the bundle and the subscription", func() error {
		_, err := api.Admin.Kubectl("", "apply", "--dry-run=server", "--validate=strict", "--namespace=anyvip-system",
			"-f", filepath.Join(dist, "olm.yaml"), "-f", filepath.Join(dist, "olm/bundle/manifests"))
		return err
	})

	csv := release.Parse(t, release.Read(t, dist, "olm/bundle/manifests/*.clusterserviceversion.yaml"))[0]
	for _, arch := range []string{"amd64", "arm64", "ppc64le"} {
		wantEqual(t, "the label for "+arch, csv.GetLabels()["operatorframework.io/arch."+arch], "supported")
	}
	wantEqual(t, "permissions that OLM would extend to all namespaces", release.At(csv.Object, "spec", "install", "spec", "permissions"), nil)
	if role := release.Read(t, dist, "olm/bundle/manifests/anyvip-agent.role.yaml"); !strings.Contains(role, "securitycontextconstraints") {
		t.Errorf("the agents may use no SCC:\n%s", role)
	}

	// From the subscription to the operator's image, each part names the next.
	subscription := byName(t, release.Read(t, dist, "olm.yaml"))
	catalog := release.Parse(t, release.Read(t, dist, "olm/catalog/configs/anyvip/catalog.yaml"))
	pkg, channel, bundle := catalog[0].Object, catalog[1].Object, catalog[2].Object
	wantEqual(t, "the catalog's image", release.At(subscription["CatalogSource/anyvip"], "spec", "image"),
		"registry.example.com/net/anyvip-catalog@"+imageDigest(t, dist, "anyvip-catalog"))
	wantEqual(t, "the package", release.At(subscription["Subscription/anyvip"], "spec", "name"), pkg["name"])
	wantEqual(t, "the channel", []any{release.At(subscription["Subscription/anyvip"], "spec", "channel"), pkg["defaultChannel"]}, []any{channel["name"], channel["name"]})
	wantEqual(t, "the bundle", []any{release.At(channel, "entries", 0, "name"), bundle["name"]}, []any{"anyvip.v1.2.3", csv.GetName()})
	wantEqual(t, "the bundle's image", bundle["image"], "registry.example.com/net/anyvip-bundle@"+imageDigest(t, dist, "anyvip-bundle"))
	wantEqual(t, "the related images", []any{release.At(bundle, "relatedImages", 0, "image"), release.At(csv.Object, "spec", "relatedImages", 0, "image")}, []any{image, image})
}

func imageDigest(t testing.TB, dist, name string) string {
	index := release.Run(t, dist, "tar", "-xOf", name+"_"+version+".oci.tar", "index.json")
	return fmt.Sprint(release.At(release.Parse(t, index)[0].Object, "manifests", 0, "digest"))
}

// schemaFaults holds each document of a YAML stream against the JSON schema.
func schemaFaults(t testing.TB, dist, stream string) []string {
	const script = `
import json, jsonschema, sys, yaml
schema = json.load(open("anyvip.schema.json"))
jsonschema.Draft7Validator.check_schema(schema)
for doc in filter(None, yaml.safe_load_all(open(sys.argv[1]))):
    for fault in jsonschema.Draft7Validator(schema).iter_errors(doc):
        print(doc["metadata"]["name"], fault.message)`
	return slices.Collect(strings.Lines(release.Run(t, dist, "/usr/bin/python3", "-c", script, write(t, t.TempDir(), "objects.yaml", stream))))
}

func checkSchema(t *testing.T, dist string) {
	faults := schemaFaults(t, dist, lab.Manifest("BGPPeer", "field", "localASN: 1", "neighbour: 10.1.0.1")+
		lab.Manifest("BGPPeer", "type", "localASN: one")+
		lab.Manifest("BGPPeer", "range", "localASN: 1", "bfd: {multiplier: 1}")+
		lab.Manifest("BGPPeer", "missing", "localASN: 1", "passwordSecretRef: {name: a}")+
		lab.Manifest("VIPAdvertisement", "nested", "healthChecks: [{tcp: {port: 1, host: a}}]")+
		lab.Manifest("Peer", "kind", "localASN: 1"))
	for i, fault := range faults {
		faults[i], _, _ = strings.Cut(fault, " ")
	}
	wantEqual(t, "the objects that the schema refuses", faults, []string{"field", "type", "range", "missing", "nested", "kind"})
}

func TestDistRefusesBadInput(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	precious := write(t, dir, "notes.txt", "mine")
	for variable, want := range map[string]string{
		"VERSION=1.2":     "v1.2.3",
		"IMAGE=anyvip:v1": "must have a registry",
		"VERSION=v1.2.3":  "not an earlier release",
	} {
		out, err := exec.Command("make", "-C", lab.Root(t), "manifests", "DIST="+dir, variable).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("with %s: %s", variable, out)
		}
	}
	wantEqual(t, "a file that was in the way", release.Read(t, precious), "mine")
}
