package inventory

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Machine is a host and, if it runs one, its Node.
type Machine struct {
	Host Host
	// Node is nil if none matches.
	Node *corev1.Node
	// State is nil until the Node's agent has reported.
	State *v1alpha1.NodeStatus
}

// Match pairs hosts with Nodes, in the order of hosts. A host has more than one
// entry while the Node from before it was reprovisioned still exists.
func Match(hosts []Host, nodes []corev1.Node, states []v1alpha1.BGPNodeState) []Machine {
	stateOf := make(map[string]*v1alpha1.NodeStatus, len(states))
	for i := range states {
		stateOf[states[i].Name] = &states[i].Status
	}
	index := newIndex(hosts)
	found := make([][]Machine, len(hosts))
	for n := range nodes {
		node, state := &nodes[n], stateOf[nodes[n].Name]
		if i, ok := index.find(node, state); ok {
			found[i] = append(found[i], Machine{hosts[i], node, state})
		}
	}
	var out []Machine
	for i, h := range hosts {
		if found[i] == nil {
			out = append(out, Machine{Host: h})
		}
		out = append(out, found[i]...)
	}
	return out
}

// index finds the position of a host.
type index struct {
	// byID has "NAMESPACE/NAME" and the UID.
	byID  map[string]int
	byMAC map[string]int
}

// shared marks a MAC that several hosts have, as the USB NICs of some BMCs do.
const shared = -1

func newIndex(hosts []Host) index {
	x := index{map[string]int{}, map[string]int{}}
	for i, h := range hosts {
		x.byID[h.Key().String()] = i
		x.byID[string(h.UID)] = i
		for _, nic := range append(h.NICs(), NIC{MAC: strings.ToLower(h.Spec.BootMACAddress)}) {
			if other, ok := x.byMAC[nic.MAC]; ok && other != i {
				x.byMAC[nic.MAC] = shared
			} else {
				x.byMAC[nic.MAC] = i
			}
		}
	}
	delete(x.byID, "")
	delete(x.byMAC, "")
	return x
}

func (x index) find(node *corev1.Node, state *v1alpha1.NodeStatus) (int, bool) {
	if i, ok := x.byID[hostID(node.Spec.ProviderID)]; ok {
		return i, true
	}
	if state == nil {
		return 0, false
	}
	host, found := 0, false
	for _, mac := range state.MACs {
		if i, ok := x.byMAC[strings.ToLower(mac)]; ok && i != shared {
			if found && i != host {
				return 0, false // A card has moved since inspection.
			}
			host, found = i, true
		}
	}
	return host, found
}

// hostID reads baremetalhost:///NAMESPACE/NAME/UID (OpenShift), and
// metal3://NAMESPACE/NAME/MACHINE or metal3://UID (Cluster API).
func hostID(providerID string) string {
	for _, scheme := range []string{"baremetalhost:///", "metal3://"} {
		if rest, ok := strings.CutPrefix(providerID, scheme); ok {
			parts := strings.Split(rest, "/")
			return strings.Join(parts[:min(2, len(parts))], "/")
		}
	}
	return ""
}
