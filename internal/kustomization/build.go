// Package kustomization reads the objects that the kustomizations in config/ install, for the CLI and for releases.
package kustomization

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"regexp"

	kyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

var defaultImage = regexp.MustCompile(`localhost/anyvip:[\w.-]+`)

// Build returns the objects of a kustomization folder or YAML file, each as one YAML document, set
// to run image. It follows only the kustomizations' resources; a test checks that kustomize finds no more to do.
func Build(files fs.FS, name, image string) ([][]byte, error) {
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
	var all [][]byte
	for _, entry := range kustomization.Resources {
		resources, err := Build(files, path.Join(name, entry), image)
		if err != nil {
			return nil, err
		}
		all = append(all, resources...)
	}
	return all, nil
}

func readObjects(files fs.FS, name, image string) ([][]byte, error) {
	data, err := fs.ReadFile(files, name)
	if err != nil {
		return nil, err
	}
	var all [][]byte
	docs := kyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for {
		doc, err := docs.Read()
		if errors.Is(err, io.EOF) {
			return all, nil
		}
		if err != nil {
			return nil, err
		}
		// In JSON the image is inside quotes, so the new one stays a string.
		doc, err = yaml.YAMLToJSON(doc)
		if err != nil {
			return nil, err
		}
		if string(doc) == "null" { // the document has only comments
			continue
		}
		doc, err = yaml.JSONToYAML(defaultImage.ReplaceAllLiteral(doc, []byte(image)))
		if err != nil {
			return nil, err
		}
		all = append(all, doc)
	}
}
