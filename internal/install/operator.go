package install

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

var defaultImage = regexp.MustCompile(`localhost/anyvip:[\w.-]+`)

// Manifests returns the objects of the kustomization in dir, each as one YAML document, set to run image.
// It follows only the kustomizations' resources; a test checks that kustomize finds no more to do.
func Manifests(files fs.FS, dir, image string) ([][]byte, error) {
	resources, err := readResources(files, dir, image)
	return documents(resources), err
}

func readResources(files fs.FS, name, image string) ([]resource, error) {
	if path.Ext(name) == ".yaml" {
		return readObjects(files, name, image)
	}
	data, err := fs.ReadFile(files, path.Join(name, "kustomization.yaml"))
	if err != nil {
		return nil, err
	}
	var kustomization struct{ Resources []string }
	if err := yaml.Unmarshal(data, &kustomization); err != nil {
		return nil, err
	}
	var all []resource
	for _, entry := range kustomization.Resources {
		resources, err := readResources(files, path.Join(name, entry), image)
		if err != nil {
			return nil, err
		}
		all = append(all, resources...)
	}
	return all, nil
}

func readObjects(files fs.FS, name, image string) ([]resource, error) {
	data, err := fs.ReadFile(files, name)
	if err != nil {
		return nil, err
	}
	var all []resource
	for docs := kyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data))); ; {
		doc, err := docs.Read()
		if errors.Is(err, io.EOF) {
			return all, nil
		}
		// In JSON the image is inside quotes.
		if err == nil {
			doc, err = yaml.YAMLToJSON(doc)
		}
		if err == nil {
			doc, err = yaml.JSONToYAML(defaultImage.ReplaceAllLiteral(doc, []byte(image)))
		}
		var object metav1.TypeMeta
		if err := errors.Join(err, yaml.Unmarshal(doc, &object)); err != nil {
			return nil, err
		}
		if object.Kind != "" {
			all = append(all, resource{object.Kind, doc})
		}
	}
}
