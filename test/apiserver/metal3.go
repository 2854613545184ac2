package apiserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"anyvip.dev/anyvip/test/lab"
)

// metal3CRDs are generated from the dependency's types by the controller-gen of hack/tools.sh.
var metal3CRDs = sync.OnceValues(func() ([]byte, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(filepath.Join(cache, "anyvip", "gen", "controller-gen"), "crd:allowDangerousTypes=true,maxDescLen=0",
		"paths=github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1", "output:stdout")
	cmd.Stderr = os.Stderr
	return cmd.Output()
})

// InstallMetal3 installs Metal3's CRDs.
func (s *Server) InstallMetal3() {
	s.t.Helper()
	crds, err := metal3CRDs()
	lab.Must(s.t, err)
	dir := s.t.TempDir()
	lab.Must(s.t, os.WriteFile(filepath.Join(dir, "crds.yaml"), crds, 0o600))
	lab.Must(s.t, os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte("resources: [crds.yaml]"), 0o600))
	s.Install(dir)
}
