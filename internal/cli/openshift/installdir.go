// Package openshift reads an install-config, writes a first anyvip config with or
// without one, and adds anyvip to the OpenShift installer's folder.
package openshift

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"anyvip.dev/anyvip/internal/hostfiles"
)

// manifestDir is the folder in which both installers look for the user's manifests.
const manifestDir = "openshift/"

// oldestForOperator is the first OpenShift with Kubernetes 1.32, which the operator needs.
var oldestForOperator = version.MajorMinor(4, 19)

// RenderOptions are the flags of "anyvip render openshift".
type RenderOptions struct {
	Dir   string
	Image string
	// Operator says whether to add the operator and the resources for day 2. If
	// nil, an earlier run's choice stands, and a first run adds them.
	Operator *bool
}

// Stage is how far the installer has got with its folder.
type Stage int

// The installer-provisioned and user-provisioned installs have the first two stages, and the agent-based install the others.
const (
	// Manifests is after "create manifests".
	Manifests Stage = iota
	// BootstrapIgnition is after "create ignition-configs".
	BootstrapIgnition
	// AgentInputs is before "agent create image" or "agent create pxe-files".
	AgentInputs
	// AgentImages is after one of those.
	AgentImages
)

// Rendered is what Render did.
type Rendered struct {
	Stage Stage
	// Operator is true if the operator and the resources are among the manifests.
	Operator bool
	// PackedSize is the size of bootstrap.ign in an ISO, at the stage BootstrapIgnition.
	PackedSize int
	// Images names the ISOs and initrds that were patched, at the stage AgentImages.
	Images   []string
	Warnings []Finding
}

// Render adds anyvip to an installer's folder: to the manifests while those are
// there, and to bootstrap.ign or the agent-based images once they have gone into it.
func Render(c *hostfiles.Config, o RenderOptions) (Rendered, error) {
	if err := hostfiles.CheckImage(o.Image); err != nil {
		return Rendered{}, err
	}
	if _, err := os.ReadDir(o.Dir); err != nil {
		return Rendered{}, err
	}
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(o.Dir, name))
		return err == nil
	}
	images := findImages(o.Dir)
	// Inputs come before outputs here, since they make the installer write its outputs anew.
	switch {
	case has(AgentConfigFile) && has(installConfigFile), has(clusterManifestDir + clusterInstallFile):
		return addAgentManifests(c, o)
	case has(manifestDir) && has(path.Dir(clusterConfig)):
		return addManifests(c, o, readManifests)
	case len(images) > 0:
		return patchImages(c, o, images)
	case has(bootstrapFile):
		return patchBootstrap(c, o)
	}
	return Rendered{}, fmt.Errorf("%s has no manifests, bootstrap.ign or agent-based image: first run \"openshift-install create manifests\" on it, "+
		"or for the agent-based installer put both %s and %s there; for a running cluster, use \"anyvip render machineconfigs\"", o.Dir, installConfigFile, AgentConfigFile)
}

// fileReader returns one of the installer's files, or nil if it does not exist.
type fileReader func(name string) ([]byte, error)

// installation is what the installer's files tell of the install.
type installation struct {
	// config is nil if the files do not have it.
	config *InstallConfig
	// release is OpenShift's version. It is empty, or no number, if it is not known or is a development build.
	release string
}

func (i installation) olderThan(oldest *version.Version) bool {
	v, err := version.ParseGeneric(i.release)
	return err == nil && v.LessThan(oldest)
}

// wantsOperator decides whether to add the operator, given the names of the manifests that are there.
func (o RenderOptions) wantsOperator(names []string) bool {
	if o.Operator != nil {
		return *o.Operator
	}
	has := func(prefix string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(path.Base(name), prefix) })
	}
	return has(operatorPrefix) || !has(machinePrefix)
}

// checkedManifests returns our manifests, after checking that they suit the install.
// present has the names of the manifests that are there already.
func (o RenderOptions) checkedManifests(c *hostfiles.Config, install installation, present []string) (Rendered, []hostfiles.File, error) {
	warnings, err := checkConfig(c, install.config)
	r := Rendered{Operator: o.wantsOperator(present), Warnings: warnings}
	if err != nil {
		return r, nil, err
	}
	// A manifest that the API refuses stops the bootstrap.
	if r.Operator && install.olderThan(oldestForOperator) {
		return r, nil, fmt.Errorf("the operator needs OpenShift %s, and the installer is %s: use --operator=false; the VIPs work without it", oldestForOperator, install.release)
	}
	files, err := renderManifests(c, o.Image, r.Operator)
	return r, files, err
}

// addManifests writes our manifests into the folder, whose other files readInstallation understands.
func addManifests(c *hostfiles.Config, o RenderOptions, readInstallation func(fileReader) (installation, error)) (Rendered, error) {
	install, err := readInstallation(func(name string) ([]byte, error) {
		data, err := readFile(filepath.Join(o.Dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return data, err
	})
	if err != nil {
		return Rendered{}, err
	}
	dir := filepath.Join(o.Dir, manifestDir)
	earlier, err := fs.Glob(os.DirFS(dir), manifestPrefix+"*.yaml")
	if err != nil {
		return Rendered{}, err
	}
	r, files, err := o.checkedManifests(c, install, earlier)
	if err != nil {
		return r, err
	}
	// The MachineConfigs go last: alone, they would look like a choice against the operator.
	slices.Reverse(files)
	if err := hostfiles.Write(dir, files...); err != nil {
		return r, err
	}
	for _, name := range earlier {
		if isOurs(name) && !hasPath(files, name) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	return r, err
}

func isOurs(name string) bool {
	return strings.HasPrefix(name, machinePrefix) || strings.HasPrefix(name, operatorPrefix)
}

func hasPath(files []hostfiles.File, path string) bool {
	return slices.ContainsFunc(files, func(f hostfiles.File) bool { return f.Path == path })
}

// maxInstallerFile bounds bootstrap.ign, and each file in or beside it.
const maxInstallerFile = 16 << 20

// ReadForEdit returns one of the installer's files, with the path and mode
// to write it back with. If it is a symbolic link, that is its target.
func ReadForEdit(path string) (hostfiles.File, error) {
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return hostfiles.File{}, err
	}
	info, err := os.Stat(target)
	if err != nil {
		return hostfiles.File{}, err
	}
	if !info.Mode().IsRegular() {
		return hostfiles.File{}, errors.New("is not a regular file, so it cannot be changed")
	}
	data, err := readFile(target)
	return hostfiles.File{Path: target, Mode: info.Mode().Perm(), Content: data}, err
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readAtMost(f, maxInstallerFile)
}

func readAtMost(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("is larger than the limit of %d MiB", limit>>20)
	}
	return data, err
}
