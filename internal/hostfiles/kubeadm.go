package hostfiles

import (
	"encoding/base64"
	"fmt"

	"github.com/distribution/reference"

	"anyvip.dev/anyvip/internal/nodeapi/statedir"
)

// Kubeadm returns the files, by absolute path, with which a kubelet runs the agent as a static pod.
func (c *Config) Kubeadm(h Host, image string) ([]File, error) {
	if err := CheckImage(image); err != nil {
		return nil, err
	}
	args, err := h.args()
	if err != nil {
		return nil, err
	}
	pod := expand("static-pod.yaml", map[string]any{
		"Image": image, "Args": args, "NeedsName": h.Name == "", "ConfigDir": configDir, "StateDir": statedir.Default,
	})
	return []File{c.file(), {"/etc/kubernetes/manifests/anyvip.yaml", 0o600, pod}}, nil
}

// CheckImage accepts an image reference that names its registry: podman
// cannot ask which one is meant, and a guess could run a stranger's image as root.
func CheckImage(image string) error {
	if _, err := reference.ParseNamed(image); err != nil {
		return fmt.Errorf("image %q must be a full reference, such as registry.example.com/anyvip:v1: %w", image, err)
	}
	return nil
}

// CloudInitFile is an entry of cloud-init's write_files, or of Cluster API's files.
type CloudInitFile struct {
	Path        string `json:"path"`
	Owner       string `json:"owner"`
	Permissions string `json:"permissions"`
	Encoding    string `json:"encoding"`
	Content     string `json:"content"`
}

// CloudInitFiles encodes files, because user data may be run as a Jinja template.
func CloudInitFiles(files []File) []CloudInitFile {
	out := make([]CloudInitFile, len(files))
	for i, f := range files {
		out[i] = CloudInitFile{f.Path, "root:root", fmt.Sprintf("%04o", f.Mode), "base64", base64.StdEncoding.EncodeToString(f.Content)}
	}
	return out
}
