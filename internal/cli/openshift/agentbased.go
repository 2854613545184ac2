package openshift

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"

	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/internal/cli/openshift/bootimage"
	"anyvip.dev/anyvip/internal/hostfiles"
)

const (
	installConfigFile  = "install-config.yaml"
	clusterInstallFile = "agent-cluster-install.yaml"
	// clusterManifestDir is an input in place of the install-config.
	clusterManifestDir = "cluster-manifests/"

	// These are paths in the Ignition config of the agent-based installer's image.
	imageManifestDir  = "/etc/assisted/manifests/"
	imageExtraDir     = "/etc/assisted/extra-manifests/"
	rendezvousEnvFile = "/etc/assisted/rendezvous-host.env"
	serviceEnvFile    = "/usr/local/share/assisted-service/assisted-service.env"
)

var (
	rendezvousSetting = regexp.MustCompile(`(?m)^NODE_ZERO_IP=(\S+)`)
	releaseSetting    = regexp.MustCompile(`(?m)^RELEASE_IMAGES=.*?"openshift_version":"([^"]*)"`)
	// oldestForAgentVIPs is the oldest release whose source was found to take loadBalancer from an AgentClusterInstall.
	oldestForAgentVIPs = version.MajorMinor(4, 19)
)

// findImages lists the agent-based installer's ISOs and PXE initrds in its folder.
func findImages(dir string) (names []string) {
	for _, pattern := range []string{"agent.*.iso", "boot-artifacts/agent.*-initrd.img"} {
		found, _ := fs.Glob(os.DirFS(dir), pattern) // Only a bad pattern is an error.
		names = append(names, found...)
	}
	return names
}

// addAgentManifests adds our manifests to the inputs of an agent-based install.
func addAgentManifests(c *hostfiles.Config, o RenderOptions) (Rendered, error) {
	r, err := addManifests(c, o, readAgentInputs)
	r.Stage = AgentInputs
	for _, name := range findImages(o.Dir) {
		r.Warnings = append(r.Warnings, Finding{
			Problem: name + " was not changed, since the folder has the inputs for a new image",
			Fix:     "create the image again, or move the inputs out of the folder; then run this command again"})
	}
	return r, err
}

func readAgentInputs(read fileReader) (installation, error) {
	installConfig, installErr := read(installConfigFile)
	clusterInstall, clusterErr := read(clusterManifestDir + clusterInstallFile)
	if err := errors.Join(installErr, clusterErr); err != nil {
		return installation{}, err
	}
	var ic *InstallConfig
	var err error
	if installConfig != nil {
		ic, err = ReadInstallConfig(bytes.NewReader(installConfig))
	} else {
		ic, err = readClusterInstall(clusterInstall)
	}
	if err != nil {
		return installation{}, fmt.Errorf("reading the installer's inputs: %w", err)
	}
	if installConfig == nil && ic.loadBalancer == "" {
		ic.loadBalancer = userManaged // The second run sets it.
	}
	return installation{config: ic}, ic.addAgentConfigFile(read, AgentConfigFile)
}

// addAgentConfigFile is AddAgentConfig for a file that need not exist.
func (ic *InstallConfig) addAgentConfigFile(read fileReader, name string) error {
	data, err := read(name)
	if err == nil && data != nil {
		err = ic.AddAgentConfig(bytes.NewReader(data))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// patchImages adds the bootstrap agent to each image, and renews the manifests in it.
func patchImages(c *hostfiles.Config, o RenderOptions, names []string) (r Rendered, err error) {
	for _, name := range names {
		r, err = patchImage(c, o, filepath.Join(o.Dir, name))
		if errors.Is(err, bootimage.ErrTooLarge) {
			return r, fmt.Errorf("%s: %w: run this command before \"agent create image\" too, or use --operator=false", name, err)
		}
		if err != nil {
			return r, fmt.Errorf("%s: %w", name, err)
		}
	}
	r.Stage, r.Images = AgentImages, names
	return r, nil
}

func patchImage(c *hostfiles.Config, o RenderOptions, file string) (Rendered, error) {
	open := bootimage.OpenInitrd
	if path.Ext(file) == ".iso" {
		open = bootimage.OpenISO
	}
	image, err := open(file)
	if err != nil {
		return Rendered{}, err
	}
	ignition, err := parseIgnition(image.Ignition())
	if err != nil {
		return Rendered{}, err
	}
	install, err := readAgentImage(ignition)
	if err != nil {
		return Rendered{}, err
	}
	if len(install.config.api) > 0 && install.config.loadBalancer == "" {
		if err := setUserManaged(ignition, install); err != nil {
			return Rendered{}, err
		}
	}
	r, manifests, err := o.checkedManifests(c, install, ignition.paths())
	if err != nil {
		return r, err
	}
	// Every host boots this image. The installer starts bootkube on the rendezvous host alone,
	// and only after it has checked the hosts' addresses, among which the VIP must not be.
	agent, err := c.CoreOS(master, hostfiles.CoreOSOptions{Image: o.Image, PullSecret: bootstrapPullSecret, Bootstrap: true, WantedBy: "bootkube.service"})
	if err != nil {
		return r, err
	}
	ignition.removeOurs(imageExtraDir)
	ignition.add(agent)
	ignition.addFiles(imageExtraDir, manifests...)
	patched, _, err := ignition.encode()
	if err != nil {
		return r, err
	}
	return r, image.SetIgnition(patched)
}

func readAgentImage(ignition ignitionFile) (installation, error) {
	clusterInstall, clusterErr := ignition.read(imageManifestDir + clusterInstallFile)
	rendezvousEnv, rendezvousErr := ignition.read(rendezvousEnvFile)
	serviceEnv, serviceErr := ignition.read(serviceEnvFile)
	if err := errors.Join(clusterErr, rendezvousErr, serviceErr); err != nil {
		return installation{}, err
	}
	if len(clusterInstall) == 0 {
		return installation{}, errors.New("does not install a cluster: its Ignition config has no " + clusterInstallFile)
	}
	ic, err := readClusterInstall(clusterInstall)
	if err != nil {
		return installation{}, err
	}
	if err := ic.addAgentConfigFile(ignition.read, imageManifestDir+AgentConfigFile); err != nil {
		return installation{}, err
	}
	install := installation{config: ic}
	if match := releaseSetting.FindSubmatch(serviceEnv); match != nil {
		install.release = string(match[1])
	}
	if match := rendezvousSetting.FindSubmatch(rendezvousEnv); match != nil {
		err = ic.setRendezvous(string(match[1]))
	}
	return install, err
}

// setUserManaged puts the load balancer's type into the image's AgentClusterInstall. Installers from
// before May 2026 drop it on the way from the install-config, although the service that reads it knows it.
func setUserManaged(ignition ignitionFile, install installation) error {
	if install.olderThan(oldestForAgentVIPs) {
		return fmt.Errorf("an agent-based install on platform %s needs OpenShift %s, and this is %s: use \"platform: {none: {}}\"",
			install.config.platform, oldestForAgentVIPs, install.release)
	}
	data, err := ignition.read(imageManifestDir + clusterInstallFile)
	if err != nil {
		return err
	}
	var object map[string]any
	if err := yaml.Unmarshal(data, &object); err != nil {
		return err
	}
	spec, ok := object["spec"].(map[string]any)
	if !ok {
		return errors.New(clusterInstallFile + " has no spec")
	}
	spec["loadBalancer"] = map[string]string{"type": userManaged}
	data, err = yaml.Marshal(object)
	if err != nil {
		return err
	}
	install.config.loadBalancer = userManaged
	ignition.remove(func(p string) bool { return p == imageManifestDir+clusterInstallFile })
	ignition.addFiles(imageManifestDir, hostfiles.File{Path: clusterInstallFile, Mode: 0o600, Content: data})
	return nil
}
