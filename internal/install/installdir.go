package install

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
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

// oldestForOperator has Kubernetes 1.32.
var oldestForOperator = version.MajorMinor(4, 19)

// OpenShiftOptions are the flags of "anyvip render openshift".
type OpenShiftOptions struct {
	Dir   string
	Image string
	// Operator says whether to add the operator and the resources for day 2. If
	// nil, an earlier run's choice stands, and a first run adds them.
	Operator *bool
}

// Rendered is what OpenShift did.
type Rendered struct {
	// Operator is true if the operator and the resources are among the manifests.
	Operator bool
	// PackedSize is the size of bootstrap.ign in an ISO; 0 if that file is yet to be made.
	PackedSize int
}

// OpenShift adds anyvip to an installer's folder: to the manifests while those
// are there, and to bootstrap.ign once they have gone into it.
func (c *Config) OpenShift(o OpenShiftOptions) (Rendered, error) {
	if err := checkImage(o.Image); err != nil {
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
		return c.addManifests(o)
	case has(bootstrapFile):
		return c.patchBootstrap(o)
	}
	return Rendered{}, fmt.Errorf("%s has neither manifests nor a bootstrap.ign: first run \"openshift-install create manifests\" on it", o.Dir)
}

// operator decides whether to add the operator, given the names of the manifests that are there.
func (o OpenShiftOptions) operator(names []string) bool {
	if o.Operator != nil {
		return *o.Operator
	}
	has := func(prefix string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(path.Base(name), prefix) })
	}
	return has(operatorPrefix) || !has(machinePrefix)
}

// checkedManifests returns our manifests, if they suit the installer's own, which read
// returns by name, or as nil if there is none.
func (c *Config) checkedManifests(image string, operator bool, read func(name string) ([]byte, error)) ([]File, error) {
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
	if err := c.checkOpenShift(installConfig); err != nil {
		return nil, err
	}
	release, err := configMap(installerInfo, "version")
	if err != nil {
		return nil, err
	}
	// A manifest that the API refuses stops the bootstrap. Development builds have no number.
	if v, err := version.ParseGeneric(release); operator && err == nil && v.LessThan(oldestForOperator) {
		return nil, fmt.Errorf("the operator needs OpenShift %s, and the installer is %s: use --operator=false; the VIPs work without it", oldestForOperator, release)
	}
	return c.manifests(image, operator)
}

func (c *Config) addManifests(o OpenShiftOptions) (Rendered, error) {
	dir := filepath.Join(o.Dir, manifestDir)
	earlier, err := fs.Glob(os.DirFS(dir), manifestPrefix+"*.yaml")
	if err != nil {
		return Rendered{}, err
	}
	r := Rendered{Operator: o.operator(earlier)}
	files, err := c.checkedManifests(o.Image, r.Operator, func(name string) ([]byte, error) {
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
	if err := Write(dir, files...); err != nil {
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
func (c *Config) patchBootstrap(o OpenShiftOptions) (Rendered, error) {
	ignition, file, err := readBootstrap(o.Dir)
	if err != nil {
		return Rendered{}, fmt.Errorf("%s: %w", bootstrapFile, err)
	}
	r := Rendered{Operator: o.operator(ignition.paths())}
	manifests, err := c.checkedManifests(o.Image, r.Operator, func(name string) ([]byte, error) { return ignition.read(bootstrapRoot + name) })
	if err != nil {
		return r, err
	}
	for i := range manifests {
		manifests[i].Path = bootstrapRoot + manifestDir + manifests[i].Path
	}
	ours, err := c.hostIgnition(master, o.Image, "/root/.docker/config.json", manifests, "--bootstrap")
	if err != nil {
		return r, err
	}

	ignition.remove(func(p string) bool {
		return p == c.file().Path || p == fetchPath || isOurs(strings.TrimPrefix(p, bootstrapRoot+manifestDir))
	})
	_, without, err := ignition.encode()
	if err != nil {
		return r, err
	}
	ignition.add(ours)
	if file.Content, r.PackedSize, err = ignition.encode(); err != nil {
		return r, err
	}
	if without <= EmbedArea && r.PackedSize > EmbedArea {
		return r, fmt.Errorf("with anyvip, %s would pack to %d KiB, past the %d KiB that a live ISO holds: "+
			"use --operator=false and install the operator later, or shorten additionalTrustBundle", bootstrapFile, r.PackedSize>>10, EmbedArea>>10)
	}
	return r, Write("", file)
}

// readBootstrap also returns where, and with which mode, to write the file back.
func readBootstrap(dir string) (ignitionFile, File, error) {
	target, err := filepath.EvalSymlinks(filepath.Join(dir, bootstrapFile))
	if err != nil {
		return nil, File{}, err
	}
	info, err := os.Stat(target)
	if err != nil {
		return nil, File{}, err
	}
	data, err := readFile(target)
	if err != nil {
		return nil, File{}, err
	}
	ignition, err := parseIgnition(data)
	return ignition, File{Path: target, Mode: info.Mode().Perm()}, err
}

func isOurs(name string) bool {
	return strings.HasPrefix(name, machinePrefix) || strings.HasPrefix(name, operatorPrefix)
}

func hasPath(files []File, path string) bool {
	return slices.ContainsFunc(files, func(f File) bool { return f.Path == path })
}
