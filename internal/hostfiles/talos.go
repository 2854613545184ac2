package hostfiles

import (
	"bytes"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// TalosOptions are the flags of "anyvip render talos".
type TalosOptions struct {
	Image string
	// NodeSubnets are where the kubelet and etcd may take the node's address from. They are needed with IPv6 VIPs.
	NodeSubnets []netip.Prefix
}

// talosDocument is one document of a machine config.
type talosDocument map[string]any

// Talos returns a patch for the machine config of Talos 1.14 or later.
//
// Talos's /etc is read-only, so neither the kubelet nor the container runtime can create the folder
// that the DaemonSet mounts. The patch has Talos do that, even on a host that has no static VIP.
func (c *Config) Talos(h Host, o TalosOptions) ([]byte, error) {
	if err := c.checkNodeSubnets(o.NodeSubnets); err != nil {
		return nil, err
	}
	podText, err := staticPod(h, o.Image)
	if err != nil {
		return nil, err
	}
	var pod map[string]any
	if err := yaml.Unmarshal(podText, &pod); err != nil {
		return nil, err
	}

	documents := []talosDocument{etcFile(c.File()), {"apiVersion": "v1alpha1", "kind": "KubeStaticPodConfig", "name": "anyvip", "pod": pod}}
	if len(c.Announced(h)) == 0 {
		note := "This folder exists so that the pods of anyvip's DaemonSet can mount it.\n"
		documents = []talosDocument{etcFile(File{configDir + "/README", 0o644, []byte(note)})}
	}
	if len(o.NodeSubnets) > 0 {
		documents = append(documents, talosDocument{"apiVersion": "v1alpha1", "kind": "KubeNodeConfig", "nodeIP": map[string]any{"validSubnets": o.NodeSubnets}})
		if h.Labels.Has(v1alpha1.ControlPlaneLabel) {
			documents = append(documents, talosDocument{"cluster": map[string]any{"etcd": map[string]any{"advertisedSubnets": o.NodeSubnets}}})
		}
	}

	texts := make([][]byte, len(documents))
	for i, document := range documents {
		texts[i], err = yaml.Marshal(document)
		if err != nil {
			return nil, err
		}
	}
	return bytes.Join(texts, []byte("---\n")), nil
}

func etcFile(f File) talosDocument {
	return talosDocument{
		"apiVersion": "v1alpha1", "kind": "EtcFileConfig",
		"name": strings.TrimPrefix(f.Path, "/etc/"), "mode": f.Mode, "contents": string(f.Content),
	}
}

// checkNodeSubnets makes sure that Talos cannot take a VIP for the node's own address.
// It passes over an IPv4 VIP, which has host scope, but IPv6 has no such scope.
func (c *Config) checkNodeSubnets(subnets []netip.Prefix) error {
	for _, a := range c.Spec.Advertisements {
		for _, vip := range a.Addresses {
			holdsVIP := slices.IndexFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(vip) })
			switch {
			case vip.Is4():
			case len(subnets) == 0:
				return errors.New("with an IPv6 VIP, give the nodes' own subnets with --node-subnet, or Talos could take the VIP for a node's address")
			case holdsVIP >= 0:
				return fmt.Errorf("--node-subnet %s holds the VIP %s, which Talos could then take for a node's address", subnets[holdsVIP], vip)
			}
		}
	}
	return nil
}
