package install

import (
	"fmt"

	"github.com/distribution/reference"
)

// checkImage accepts an image reference that names its registry: podman
// cannot ask which one is meant, and a guess could run a stranger's image as root.
func checkImage(image string) error {
	if _, err := reference.ParseNamed(image); err != nil {
		return fmt.Errorf("image %q must be a full reference, such as registry.example.com/anyvip:v1: %w", image, err)
	}
	return nil
}
