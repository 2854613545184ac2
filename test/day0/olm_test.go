package day0

import (
	"path/filepath"
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
	"anyvip.dev/anyvip/test/release"
)

// TestOLMOfTheOldestOpenShift complements test/ship, which tests with the newest OLM.
func TestOLMOfTheOldestOpenShift(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles opm; make test-long runs it")
	}
	dist := release.Manifests(t, "VERSION=v1.2.3")

	t.Log("Its CRDs accept the subscription and the bundle.")
	const module = "github.com/operator-framework/api"
	release.Run(t, "opmcheck", "go", "mod", "download", module)
	crds := filepath.Join(strings.TrimSpace(release.Run(t, "opmcheck", "go", "list", "-m", "-f", "{{.Dir}}", module)), "crds")
	api := apiserver.Start(t, apiserver.Options{})
	for _, kind := range []string{"catalogsources", "clusterserviceversions", "operatorgroups", "subscriptions"} {
		api.Admin.MustKubectl("", "create", "-f", filepath.Join(crds, "operators.coreos.com_"+kind+".yaml"))
	}
	apiserver.Eventually(t, "the API accepts them", func() error {
		_, err := api.Admin.Kubectl("", "apply", "--dry-run=server", "--validate=strict", "--namespace=anyvip-system",
			"-f", filepath.Join(dist, "olm.yaml"), "-f", filepath.Join(dist, "olm/bundle/manifests"))
		return err
	})

	t.Log("Its opm serves the folders that the CatalogSource names, with the modes that they have in the image.")
	root := t.TempDir()
	archive := filepath.Join(dist, "anyvip-catalog_v1.2.3.oci.tar")
	blob := func(digest any) string {
		return release.Run(t, root, "tar", "-xOf", archive, "blobs/"+strings.Replace(digest.(string), ":", "/", 1))
	}
	document := release.Run(t, root, "tar", "-xOf", archive, "index.json")
	for _, list := range []string{"manifests", "manifests", "layers"} {
		document = blob(release.At(release.Parse(t, document)[0].Object, list, 0, "digest"))
	}
	release.Run(t, root, "tar", "--extract", "--preserve-permissions", "--file", write(t, filepath.Join(t.TempDir(), "layer.tgz"), document))
	var folders []string
	for _, o := range release.Parse(t, read(t, dist, "olm.yaml")) {
		if o.GetKind() != "CatalogSource" {
			continue
		}
		for _, key := range []string{"catalogDir", "cacheDir"} {
			folders = append(folders, filepath.Join(root, release.At(o.Object, "spec", "grpcPodConfig", "extractContent", key).(string)))
		}
	}
	wantText(t, release.Run(t, "opmcheck", "env", "CGO_ENABLED=0", "go", "run", ".", folders[0], folders[1]), "[anyvip]")
}

// OpenShift's own admission plugin cannot run here. Kubernetes has one that does the same.
func TestAgentsEscapeTheDefaultNodeSelector(t *testing.T) {
	t.Parallel()
	l := lab.NewFabric(t, lab.Options{Router: lab.BIRD})
	selector := l.Client.WriteFile("selector.yaml", "podNodeSelectorPluginConfig: {clusterDefaultNodeSelector: node-role.kubernetes.io/worker=}\n")
	admission := l.Client.WriteFile("admission.yaml",
		"apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugins: [{name: PodNodeSelector, path: "+selector+"}]\n")
	api := l.Client.StartAPIServer(l.Client.StartEtcd(),
		"--enable-admission-plugins=PodNodeSelector", "--disable-admission-plugins=ServiceAccount", "--admission-control-config-file="+admission)
	api.WaitReady()
	api.Kubectl("{apiVersion: v1, kind: Namespace, metadata: {name: other}}\n---\n"+read(t, lab.Root(t), "config/default/namespace.yaml"), "create", "-f", "-")
	for namespace, want := range map[string]string{"other": `{"node-role.kubernetes.io/worker":""}`, "anyvip-system": ""} {
		if got := api.Kubectl("", "-n", namespace, "run", "pod", "--image=none", "--dry-run=server", "-o", "jsonpath={.spec.nodeSelector}"); got != want {
			t.Errorf("a pod in %s gets the selector %q, want %q", namespace, got, want)
		}
	}
	wantText(t, api.Kubectl("", "get", "namespace", "anyvip-system", "-o", "jsonpath={.metadata.annotations}"), `"openshift.io/node-selector":""`)
}
