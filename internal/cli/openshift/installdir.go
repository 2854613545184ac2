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

const (
	bootstrapFile = "bootstrap.ign"
	// bootstrapRoot is where the installer's folders are on the bootstrap machine.
	bootstrapRoot = "/opt/openshift/"
	manifestDir   = "openshift/"
	clusterConfig = "manifests/cluster-config.yaml"
	installerInfo = manifestDir + "openshift-install-manifests.yaml"

	// EmbedArea is how many bytes of packed Ignition a CoreOS live ISO can hold.
	EmbedArea = 256 << 10
)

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

// Rendered is what Render did.
type Rendered struct {
	// Operator is true if the operator and the resources are among the manifests.
	Operator bool
	// PackedSize is the size of bootstrap.ign in an ISO; 0 if that file is yet to be made.
	PackedSize int
}

// Render adds anyvip to an installer's folder: to the manifests while those
// are there, and to bootstrap.ign once they have gone into it.
func Render(c *hostfiles.Config, o RenderOptions) (Rendered, error) {
	if err := hostfiles.CheckImage(o.Image); err != nil {
		return Rendered{}, err
	}
	entries, err := os.ReadDir(o.Dir)
	if err != nil {
		return Rendered{}, err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name })
	}
	switch {
	case has("agent-config.yaml") || has("cluster-manifests"):
		return Rendered{}, errors.New("this is the folder of an agent-based install, which is not supported: " +
			"it has no bootstrap.ign to patch, so nothing would announce the API VIP while its first host bootstraps")
	// Manifests beside a bootstrap.ign make the installer write that file anew.
	case has(path.Clean(manifestDir)) && has(path.Dir(clusterConfig)):
		return addManifests(c, o)
	case has(bootstrapFile):
		return patchBootstrap(c, o)
	}
	return Rendered{}, fmt.Errorf("%s has neither manifests nor a bootstrap.ign: first run \"openshift-install create manifests\" on it", o.Dir)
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

// checkedManifests returns our manifests, after checking that they suit the installer's own.
// read returns one of the installer's files, or nil if it does not exist.
func checkedManifests(c *hostfiles.Config, image string, operator bool, read func(name string) ([]byte, error)) ([]hostfiles.File, error) {
	configMap := func(name, key string) (string, error) {
		var object struct{ Data map[string]string }
		data, err := read(name)
		if err == nil {
			err = decode(data, &object)
		}
		if err != nil {
			return "", fmt.Errorf("%s: %w", name, err)
		}
		return object.Data[key], nil
	}
	installConfig, err := configMap(clusterConfig, "install-config")
	if err != nil {
		return nil, err
	}
	if err := checkConfig(c, installConfig); err != nil {
		return nil, err
	}
	release, err := configMap(installerInfo, "version")
	if err != nil {
		return nil, err
	}
	// A manifest that the API refuses stops the bootstrap. Development builds have no number.
	v, err := version.ParseGeneric(release)
	if operator && err == nil && v.LessThan(oldestForOperator) {
		return nil, fmt.Errorf("the operator needs OpenShift %s, and the installer is %s: use --operator=false; the VIPs work without it", oldestForOperator, release)
	}
	return renderManifests(c, image, operator)
}

func addManifests(c *hostfiles.Config, o RenderOptions) (Rendered, error) {
	dir := filepath.Join(o.Dir, manifestDir)
	earlier, err := fs.Glob(os.DirFS(dir), manifestPrefix+"*.yaml")
	if err != nil {
		return Rendered{}, err
	}
	r := Rendered{Operator: o.wantsOperator(earlier)}
	files, err := checkedManifests(c, o.Image, r.Operator, func(name string) ([]byte, error) {
		data, err := readFile(filepath.Join(o.Dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		}
		return data, err
	})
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

// patchBootstrap also renews the manifests inside bootstrap.ign, so that all
// hosts get one config even if it changed since the first run, or there was none.
func patchBootstrap(c *hostfiles.Config, o RenderOptions) (Rendered, error) {
	ignition, file, err := readBootstrap(o.Dir)
	if err != nil {
		return Rendered{}, fmt.Errorf("%s: %w", bootstrapFile, err)
	}
	r := Rendered{Operator: o.wantsOperator(ignition.paths())}
	manifests, err := checkedManifests(c, o.Image, r.Operator, func(name string) ([]byte, error) { return ignition.read(bootstrapRoot + name) })
	if err != nil {
		return r, err
	}
	for i := range manifests {
		manifests[i].Path = bootstrapRoot + manifestDir + manifests[i].Path
	}
	ours, err := c.CoreOS(master, o.Image, "/root/.docker/config.json", "--bootstrap")
	if err != nil {
		return r, err
	}

	ignition.remove(func(p string) bool {
		return p == hostfiles.ConfigPath || p == hostfiles.FetchPath || isOurs(strings.TrimPrefix(p, bootstrapRoot+manifestDir))
	})
	_, sizeWithout, err := ignition.encode()
	if err != nil {
		return r, err
	}
	ignition.add(ours)
	ignition.add(hostfiles.Ignition(manifests))
	if file.Content, r.PackedSize, err = ignition.encode(); err != nil {
		return r, err
	}
	if sizeWithout <= EmbedArea && r.PackedSize > EmbedArea {
		return r, fmt.Errorf("with anyvip, %s would pack to %d KiB, past the %d KiB that a live ISO holds: "+
			"use --operator=false and install the operator later, or shorten additionalTrustBundle", bootstrapFile, r.PackedSize>>10, EmbedArea>>10)
	}
	return r, hostfiles.Write("", file)
}

// readBootstrap also returns where, and with which mode, to write the file back.
func readBootstrap(dir string) (ignitionFile, hostfiles.File, error) {
	target, err := filepath.EvalSymlinks(filepath.Join(dir, bootstrapFile))
	if err != nil {
		return nil, hostfiles.File{}, err
	}
	info, err := os.Stat(target)
	if err != nil {
		return nil, hostfiles.File{}, err
	}
	data, err := readFile(target)
	if err != nil {
		return nil, hostfiles.File{}, err
	}
	ignition, err := parseIgnition(data)
	return ignition, hostfiles.File{Path: target, Mode: info.Mode().Perm()}, err
}

func isOurs(name string) bool {
	return strings.HasPrefix(name, machinePrefix) || strings.HasPrefix(name, operatorPrefix)
}

func hasPath(files []hostfiles.File, path string) bool {
	return slices.ContainsFunc(files, func(f hostfiles.File) bool { return f.Path == path })
}

// maxInstallerFile bounds bootstrap.ign, and each file in or beside it.
const maxInstallerFile = 16 << 20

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
