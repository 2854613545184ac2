package openshift

import (
	"bytes"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/hostfiles"
)

// The labels that OpenShift's kubelets give their Nodes.
var (
	master = hostfiles.Host{Labels: labels.Set{v1alpha1.ControlPlaneLabel: "", v1alpha1.MasterLabel: ""}}
	worker = hostfiles.Host{Labels: labels.Set{v1alpha1.WorkerLabel: ""}}
)

// MachineConfigs returns the MachineConfigs for a running cluster, as one YAML stream.
func MachineConfigs(c *hostfiles.Config, image string) ([]byte, error) {
	if err := hostfiles.CheckImage(image); err != nil {
		return nil, err
	}
	// These files replace the ones that bring the API VIP back after a power cut.
	if _, err := apiAdvertisement(c.Spec); err != nil {
		return nil, err
	}
	files, err := machineConfigs(c, image)
	var documents [][]byte
	for _, f := range files {
		documents = append(documents, f.Content)
	}
	return bytes.Join(documents, []byte("---\n")), err
}

// machineConfigs returns a manifest for each pool.
func machineConfigs(c *hostfiles.Config, image string) ([]hostfiles.File, error) {
	var files []hostfiles.File
	for _, pool := range []struct {
		role string
		host hostfiles.Host
	}{{"master", master}, {"worker", worker}} {
		ignition, err := c.CoreOS(pool.host, hostfiles.CoreOSOptions{Image: image, PullSecret: "/var/lib/kubelet/config.json"})
		if err != nil {
			return nil, err
		}
		text, err := yaml.Marshal(map[string]any{
			"apiVersion": "machineconfiguration.openshift.io/v1",
			"kind":       "MachineConfig",
			"metadata": map[string]any{
				"name":   "99-" + pool.role + "-anyvip",
				"labels": map[string]string{"machineconfiguration.openshift.io/role": pool.role},
			},
			"spec": map[string]any{"config": ignition},
		})
		if err != nil {
			return nil, err
		}
		files = append(files, hostfiles.File{Path: machinePrefix + pool.role + ".yaml", Mode: 0o600, Content: text})
	}
	return files, nil
}
