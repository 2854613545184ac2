package openshift

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/config"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/kustomization"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	// The names of our files among the installer's manifests begin with these.
	manifestPrefix = "99_anyvip_"
	machinePrefix  = manifestPrefix + "machineconfig_"
	operatorPrefix = manifestPrefix + "day2_"
)

// The labels that OpenShift's kubelets give their Nodes.
var (
	master = hostfiles.Host{Labels: labels.Set{v1alpha1.ControlPlaneLabel: "", v1alpha1.MasterLabel: ""}}
	worker = hostfiles.Host{Labels: labels.Set{v1alpha1.WorkerLabel: ""}}
)

// renderManifests returns the files for the installer's openshift folder. Each holds one
// object, since that is all that the bootstrap machine reads of a file.
func renderManifests(c *hostfiles.Config, image string, operator bool) ([]hostfiles.File, error) {
	var files []hostfiles.File
	for _, pool := range []struct {
		role string
		host hostfiles.Host
	}{{"master", master}, {"worker", worker}} {
		ignition, err := c.CoreOS(pool.host, image, "/var/lib/kubelet/config.json")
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
		files = append(files, hostfiles.File{Path: machinePrefix + pool.role + ".yaml", Mode: 0o600, Content: text})
	}
	if !operator {
		return files, nil
	}
	operatorDocs, err := kustomization.Build(config.Files, "default", image)
	if err != nil {
		return nil, err
	}
	for i, doc := range slices.Concat(operatorDocs, c.Documents) {
		var object metav1.TypeMeta
		if err := yaml.Unmarshal(doc, &object); err != nil {
			return nil, err
		}
		// The files are numbered, so that each comes after what it needs.
		name := fmt.Sprintf("%s%03d_%s.yaml", operatorPrefix, i, strings.ToLower(object.Kind))
		files = append(files, hostfiles.File{Path: name, Mode: 0o600, Content: doc})
	}
	return files, nil
}

// checkConfig refuses a config with which the install would hang.
// installConfig is the installer's copy of that file, or empty.
func checkConfig(c *hostfiles.Config, installConfig string) error {
	i := slices.IndexFunc(c.Spec.Advertisements, func(a spec.Advertisement) bool { return a.Name == decide.BootstrapAdvertisement })
	if i < 0 {
		return fmt.Errorf("the config has no VIPAdvertisement named %q, which is the one that the bootstrap machine announces", decide.BootstrapAdvertisement)
	}
	api := c.Spec.Advertisements[i]
	switch {
	case api.Standby == 0:
		return errors.New(`VIPAdvertisement api needs "standby: 1", or masters would draw traffic that only the bootstrap machine can serve`)
	case !api.Nodes.Matches(master.Labels):
		return fmt.Errorf("VIPAdvertisement api does not select the masters, whose only labels before they join are %s", master.Labels)
	case len(api.Checks) == 0:
		return errors.New("VIPAdvertisement api needs healthChecks, or the bootstrap machine would never give up the VIP")
	case api.Suspend:
		return errors.New("VIPAdvertisement api is suspended")
	case !slices.ContainsFunc(c.Spec.Peers, func(p spec.Peer) bool { return p.Nodes.Matches(master.Labels) && api.Peers.Matches(p.Labels) }):
		return fmt.Errorf("no BGPPeer both carries VIPAdvertisement api and selects the masters, whose only labels before they join are %s", master.Labels)
	case installConfig == "":
		return nil
	}
	ic, err := ReadInstallConfig(strings.NewReader(installConfig))
	if err != nil {
		return fmt.Errorf("the install-config in cluster-config.yaml: %w", err)
	}
	return ic.checkAgainst(c.Spec, api)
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
