package hostfiles

import (
	"fmt"

	"github.com/distribution/reference"

	"anyvip.dev/anyvip/internal/nodeapi/statedir"
)

// Kubeadm returns the files, by absolute path, with which a kubelet runs the agent as a static pod.
func (c *Config) Kubeadm(h Host, image string) ([]File, error) {
	pod, err := staticPod(h, image)
	if err != nil {
		return nil, err
	}
	return []File{c.File(), {"/etc/kubernetes/manifests/anyvip.yaml", 0o600, pod}}, nil
}

// staticPod returns the agent's Pod as YAML.
func staticPod(h Host, image string) ([]byte, error) {
	if err := CheckImage(image); err != nil {
		return nil, err
	}
	args, err := h.args()
	if err != nil {
		return nil, err
	}
	return expand("static-pod.yaml", map[string]any{
		"Image": image, "Args": args, "NeedsName": h.Name == "", "ConfigDir": configDir, "StateDir": statedir.Default,
	}), nil
}

// CheckImage accepts an image reference that names its registry: podman
// cannot ask which one is meant, and a guess could run a stranger's image as root.
func CheckImage(image string) error {
	if _, err := reference.ParseNamed(image); err != nil {
		return fmt.Errorf("image %q must be a full reference, such as registry.example.com/anyvip:v1: %w", image, err)
	}
	return nil
}
