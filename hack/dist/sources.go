package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/hack/dist/pack"
	"anyvip.dev/anyvip/internal/kustomization"
)

// object is a Kubernetes object, or any part of one.
type object = map[string]any

// get returns the value at a path that must exist, without copying it.
func get[T any](o object, path ...string) T {
	value, _, _ := unstructured.NestedFieldNoCopy(o, path...)
	return value.(T)
}

func nameOf(o object) string { return get[string](o, "metadata", "name") }

func ofKind(objects []object, kinds ...string) []object {
	return slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return !slices.Contains(kinds, get[string](o, "kind")) })
}

func clone[T any](v T) (copied T) {
	must(0, json.Unmarshal(must(json.Marshal(v)), &copied))
	return copied
}

func yamlStream(objects []object) []byte {
	var docs [][]byte
	for _, o := range objects {
		docs = append(docs, must(yaml.Marshal(o)))
	}
	return bytes.Join(docs, []byte("---\n"))
}

func indentedJSON(v any) []byte { return append(must(json.MarshalIndent(v, "", "  ")), '\n') }

func configFile(name string) []byte { return must(os.ReadFile("config/" + name)) }

func configObject(name string) (o object) {
	must(0, yaml.Unmarshal(configFile(name), &o))
	return o
}

// sources are the objects of config/, with the release's image and links.
type sources struct {
	operator, monitoring, baremetal, samples, subscription []object
	license                                                pack.File
}

func readSources(r release) (sources, error) {
	license, err := os.ReadFile("LICENSE")
	if err != nil {
		return sources{}, fmt.Errorf("run this from the root of the repository: %w", err)
	}
	read := func(name string) (objects []object) {
		for _, doc := range must(kustomization.Build(os.DirFS("config"), name, r.image.String())) {
			var o object
			must(0, yaml.Unmarshal(doc, &o))
			objects = append(objects, o)
		}
		return objects
	}
	s := sources{read("default"), read("monitoring"), read("baremetal"), nil, read("olm/subscription.yaml"), pack.Text(license)}
	for _, name := range must(fs.Glob(os.DirFS("config"), "samples/*.yaml")) {
		s.samples = append(s.samples, slices.DeleteFunc(read(name), func(o object) bool { return o["apiVersion"] != v1alpha1.GroupVersion.String() })...)
	}

	for _, group := range get[[]any](ofKind(s.monitoring, "PrometheusRule")[0], "spec", "groups") {
		for _, rule := range get[[]any](group.(object), "rules") {
			annotations := get[object](rule.(object), "annotations")
			annotations["runbook_url"] = r.docsURL + get[string](annotations, "runbook_url")[len("docs"):]
		}
	}
	// What the kustomization's configMapGenerator makes.
	s.monitoring = append(s.monitoring, object{
		"apiVersion": "v1", "kind": "ConfigMap",
		"metadata": object{"name": "anyvip-dashboard", "namespace": v1alpha1.DefaultNamespace, "labels": object{"grafana_dashboard": "1"}},
		"data":     object{"anyvip.json": string(configFile("monitoring/dashboard.json"))},
	})
	return s, nil
}

func (s sources) crds() []object {
	return ofKind(slices.Concat(s.operator, s.baremetal), "CustomResourceDefinition")
}

// crdVersion is a CRD's only version.
func crdVersion(crd object) object { return get[[]any](crd, "spec", "versions")[0].(object) }

func crdSchema(crd object) object { return get[object](crdVersion(crd), "schema", "openAPIV3Schema") }
