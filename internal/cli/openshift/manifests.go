package openshift

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/config"
	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/kustomization"
)

const (
	// The names of our files among the installer's manifests begin with these.
	manifestPrefix = "99_anyvip_"
	machinePrefix  = manifestPrefix + "machineconfig_"
	operatorPrefix = manifestPrefix + "day2_"
)

// renderManifests returns the files for the installer's openshift folder. Each holds one
// object, since that is all that the bootstrap machine reads of a file.
func renderManifests(c *hostfiles.Config, image string, operator bool) ([]hostfiles.File, error) {
	files, err := machineConfigs(c, image)
	if err != nil || !operator {
		return files, err
	}
	operatorDocs, err := kustomization.Build(config.Files, "default", image)
	if err != nil {
		return nil, err
	}
	for i, doc := range slices.Concat(operatorDocs, c.Documents) {
		var object metav1.TypeMeta
		if err := yaml.Unmarshal(doc, &object); err != nil {
			return nil, err
		}
		// The files are numbered, so that each comes after what it needs.
		name := fmt.Sprintf("%s%03d_%s.yaml", operatorPrefix, i, strings.ToLower(object.Kind))
		files = append(files, hostfiles.File{Path: name, Mode: 0o600, Content: doc})
	}
	return files, nil
}
