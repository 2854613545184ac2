package service

import (
	"encoding/json"
	"net/netip"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
)

// ovnSubnets holds a node's subnets by network, each as one string or a list.
const ovnSubnets = "k8s.ovn.org/node-subnets"

// PodCIDRs returns the networks of a node's pods. OVN-Kubernetes pays no heed to
// the Node's spec, so its annotation goes first.
func PodCIDRs(node *corev1.Node) []netip.Prefix {
	text := []byte(node.Annotations[ovnSubnets])
	if len(text) == 0 {
		return Networks(node.Spec.PodCIDRs)
	}
	var one struct{ Default string }
	if json.Unmarshal(text, &one) == nil {
		return Networks([]string{one.Default})
	}
	var many struct{ Default []string }
	_ = json.Unmarshal(text, &many) // what cannot be read is not announced
	return Networks(many.Default)
}

// Networks parses the CIDRs that could be a cluster's own: never a default route or near it.
func Networks(cidrs []string) (networks []netip.Prefix) {
	for _, cidr := range cidrs {
		if p, err := netip.ParsePrefix(cidr); err == nil && p.Bits() >= 8 && p.Addr().IsGlobalUnicast() {
			networks = append(networks, p.Masked())
		}
	}
	return networks
}

// AddressSet returns the addresses that are in any of prefixes, and in none of except.
func AddressSet(prefixes, except []netip.Prefix) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	for _, p := range prefixes {
		builder.AddPrefix(p)
	}
	for _, p := range except {
		builder.RemovePrefix(p)
	}
	set, _ := builder.IPSet() // The error names invalid prefixes, which hold no address.
	return set
}
