package install

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	types "github.com/coreos/ignition/v2/config/v3_2/types"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/config"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	fetchPath = "/usr/local/bin/anyvip-fetch"

	// The names of our files among the installer's manifests begin with these.
	manifestPrefix = "99_anyvip_"
	machinePrefix  = manifestPrefix + "machineconfig_"
	operatorPrefix = manifestPrefix + "day2_"
)

// The labels that OpenShift's kubelets give their Nodes.
var (
	master = Host{Labels: labels.Set{v1alpha1.ControlPlaneLabel: "", v1alpha1.MasterLabel: ""}}
	worker = Host{Labels: labels.Set{v1alpha1.WorkerLabel: ""}}
)

// hostIgnition runs the agent on h, from a binary that it copies out of image.
func (c *Config) hostIgnition(h Host, image, pullSecret string, extra []File, flags ...string) (types.Config, error) {
	args, err := h.args()
	files := append([]File{c.file(), {fetchPath, 0o755, expand("anyvip-fetch", nil)}}, extra...)
	ignition, service := Ignition(files), unit(append(args, flags...), fetchPath+" "+image+" "+pullSecret)
	ignition.Systemd.Units = []types.Unit{{Name: UnitName, Enabled: new(true), Contents: new(string(service))}}
	return ignition, err
}

// manifests are the files for the installer's openshift folder. Each holds one
// object, since that is all that the bootstrap machine reads of a file.
func (c *Config) manifests(image string, operator bool) ([]File, error) {
	var files []File
	for _, pool := range []struct {
		role string
		host Host
	}{{"master", master}, {"worker", worker}} {
		ignition, err := c.hostIgnition(pool.host, image, "/var/lib/kubelet/config.json", nil)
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
		files = append(files, File{machinePrefix + pool.role + ".yaml", 0o600, text})
	}
	if !operator {
		return files, nil
	}
	resources, err := readResources(config.Files, "default", image)
	for i, r := range slices.Concat(resources, c.resources) {
		// Numbered, so that each comes after what it needs.
		files = append(files, File{fmt.Sprintf("%s%03d_%s.yaml", operatorPrefix, i, strings.ToLower(r.kind)), 0o600, r.yaml})
	}
	return files, err
}

// checkOpenShift refuses a config with which the install would hang.
// installConfig is the installer's copy of that file, or empty.
func (c *Config) checkOpenShift(installConfig string) error {
	i := slices.IndexFunc(c.model.Advertisements, func(a spec.Advertisement) bool { return a.Name == decide.BootstrapAdvertisement })
	if i < 0 {
		return fmt.Errorf("the config has no VIPAdvertisement named %q, which is the one that the bootstrap machine announces", decide.BootstrapAdvertisement)
	}
	api := c.model.Advertisements[i]
	switch {
	case api.Standby == 0:
		return errors.New(`VIPAdvertisement api needs "standby: 1", or masters would draw traffic that only the bootstrap machine can serve`)
	case !api.Nodes.Matches(master.Labels):
		return fmt.Errorf("VIPAdvertisement api does not select the masters, whose only labels before they join are %s", master.Labels)
	case len(api.Checks) == 0:
		return errors.New("VIPAdvertisement api needs healthChecks, or the bootstrap machine would never give up the VIP")
	case api.Suspend:
		return errors.New("VIPAdvertisement api is suspended")
	case !slices.ContainsFunc(c.model.Peers, func(p spec.Peer) bool { return p.Nodes.Matches(master.Labels) && api.Peers.Matches(p.Labels) }):
		return fmt.Errorf("no BGPPeer both carries VIPAdvertisement api and selects the masters, whose only labels before they join are %s", master.Labels)
	case installConfig == "":
		return nil
	}
	ic, err := ReadInstallConfig(strings.NewReader(installConfig))
	if err != nil {
		return fmt.Errorf("the install-config in cluster-config.yaml: %w", err)
	}
	return ic.checkAgainst(c.model, api)
}

// checkAgainst refuses an install-config that the installer has accepted, but that cannot work with c.
func (ic *InstallConfig) checkAgainst(c spec.Config, api spec.Advertisement) error {
	errs := []error{ic.checkPlatform()}
	if ic.bgp != nil {
		errs = append(errs, fmt.Errorf("%s starts a second BGP speaker: remove it and create the manifests again", ic.key("bgpVIPConfig")))
	}
	for _, f := range ic.findings(c) {
		if f.Fatal {
			errs = append(errs, errors.New(f.String()))
		}
	}
	for _, vip := range ic.api {
		if !slices.Contains(api.Addresses, vip) {
			errs = append(errs, fmt.Errorf("the cluster's API VIP %s is not among the addresses of VIPAdvertisement api", vip))
		}
	}
	for _, vip := range ic.ingress {
		if !slices.ContainsFunc(c.Advertisements, func(a spec.Advertisement) bool { return slices.Contains(a.Addresses, vip) }) {
			errs = append(errs, fmt.Errorf("the cluster's ingress VIP %s is in no VIPAdvertisement", vip))
		}
	}
	return errors.Join(errs...)
}
