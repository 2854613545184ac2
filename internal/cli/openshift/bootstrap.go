package openshift

import (
	"fmt"
	"path/filepath"
	"strings"

	"anyvip.dev/anyvip/internal/hostfiles"
)

const (
	bootstrapFile = "bootstrap.ign"
	// bootstrapRoot is where the installer's folders are on the bootstrap machine.
	bootstrapRoot       = "/opt/openshift/"
	bootstrapPullSecret = "/root/.docker/config.json"
	clusterConfig       = "manifests/cluster-config.yaml"
	installerInfo       = manifestDir + "openshift-install-manifests.yaml"

	// EmbedArea is how many bytes of packed Ignition a CoreOS live ISO can hold.
	EmbedArea = 256 << 10
)

// readManifests learns of the install from what "create manifests" wrote.
func readManifests(read fileReader) (installation, error) {
	configMap := func(name, key string) (string, error) {
		var object struct{ Data map[string]string }
		data, err := read(name)
		if err == nil {
			err = decode(data, "object", &object)
		}
		if err != nil {
			return "", fmt.Errorf("%s: %w", name, err)
		}
		return object.Data[key], nil
	}
	release, err := configMap(installerInfo, "version")
	if err != nil {
		return installation{}, err
	}
	installConfig, err := configMap(clusterConfig, "install-config")
	if err != nil || installConfig == "" {
		return installation{release: release}, err
	}
	ic, err := ReadInstallConfig(strings.NewReader(installConfig))
	if err != nil {
		return installation{}, fmt.Errorf("the install-config in cluster-config.yaml: %w", err)
	}
	return installation{config: ic, release: release}, nil
}

// patchBootstrap also renews the manifests inside bootstrap.ign, so that all
// hosts get one config even if it changed since the first run, or there was none.
func patchBootstrap(c *hostfiles.Config, o RenderOptions) (Rendered, error) {
	file, err := ReadForEdit(filepath.Join(o.Dir, bootstrapFile))
	if err != nil {
		return Rendered{}, fmt.Errorf("%s: %w", bootstrapFile, err)
	}
	ignition, err := parseIgnition(file.Content)
	if err != nil {
		return Rendered{}, fmt.Errorf("%s: %w", bootstrapFile, err)
	}
	install, err := readManifests(func(name string) ([]byte, error) { return ignition.read(bootstrapRoot + name) })
	if err != nil {
		return Rendered{}, err
	}
	r, manifests, err := o.checkedManifests(c, install, ignition.paths())
	if err != nil {
		return r, err
	}
	r.Stage = BootstrapIgnition
	agent, err := c.CoreOS(master, hostfiles.CoreOSOptions{Image: o.Image, PullSecret: bootstrapPullSecret, Bootstrap: true})
	if err != nil {
		return r, err
	}

	ignition.removeOurs(bootstrapRoot + manifestDir)
	_, sizeWithout, err := ignition.encode()
	if err != nil {
		return r, err
	}
	ignition.add(agent)
	ignition.addFiles(bootstrapRoot+manifestDir, manifests...)
	file.Content, r.PackedSize, err = ignition.encode()
	if err != nil {
		return r, err
	}
	if sizeWithout <= EmbedArea && r.PackedSize > EmbedArea {
		return r, fmt.Errorf("with anyvip, %s would pack to %d KiB, past the %d KiB that a live ISO holds: "+
			"use --operator=false and install the operator later, or shorten additionalTrustBundle", bootstrapFile, r.PackedSize>>10, EmbedArea>>10)
	}
	return r, hostfiles.Write("", file)
}
