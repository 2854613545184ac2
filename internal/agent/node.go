package agent

import (
	"encoding/json"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
)

const autoscalerTaint = "ToBeDeletedByClusterAutoscaler"

// nodeState is what matters of the Node.
type nodeState struct {
	Labels map[string]string `json:"labels"`
	Drains []drain           `json:"drains,omitempty"`
	// IP is the Node's first internal address.
	IP       netip.Addr     `json:"ip,omitzero"`
	PodCIDRs []netip.Prefix `json:"podCIDRs,omitempty"`
}

type drain struct {
	Why string `json:"why"`
	// Boot, if set, is the only boot in which the drain holds. Only the API can
	// lift a drain, and after a power cut the API may be waiting for this node.
	Boot string `json:"boot,omitempty"`
}

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // if unknown, drains outlast a reboot
	return strings.TrimSpace(string(id))
})

// observeNode takes a missing Node for deleted only if it was known before: on day 0 there is none yet.
func observeNode(node *corev1.Node, last *nodeState) *nodeState {
	if node == nil && last == nil {
		return nil
	} else if node == nil {
		return &nodeState{Labels: last.Labels, Drains: []drain{{"the Node was deleted", bootID()}}, IP: last.IP} // its pod networks may go to another
	}
	n := &nodeState{Labels: node.Labels, PodCIDRs: service.PodCIDRs(node)}
	for _, a := range node.Status.Addresses {
		if a.Type == corev1.NodeInternalIP && !n.IP.IsValid() {
			n.IP, _ = netip.ParseAddr(a.Address) // without one, the host's own address serves
		}
	}
	for _, key := range slices.Sorted(maps.Keys(node.Annotations)) {
		if owner, ok := strings.CutPrefix(key, v1alpha1.DrainAnnotationPrefix); ok {
			d := drain{Why: strings.TrimSuffix("drained by "+owner+": "+node.Annotations[key], ": ")}
			if key == v1alpha1.Metal3DrainAnnotation {
				d.Boot = bootID()
			}
			n.Drains = append(n.Drains, d)
		}
	}
	if node.DeletionTimestamp != nil {
		n.Drains = append(n.Drains, drain{"the Node is being deleted", bootID()})
	}
	if slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == autoscalerTaint }) {
		n.Drains = append(n.Drains, drain{"the cluster autoscaler is removing the Node", bootID()})
	}
	return n
}

func (n *nodeState) drain() reason.Why {
	for _, d := range n.Drains {
		if d.Boot == "" || d.Boot == bootID() {
			return reason.Because(reason.NodeDrained, "%.300s", d.Why)
		}
	}
	return reason.Why{}
}

// lenient is a list that, read from a newer agent's file, keeps the items that it can decode.
type lenient[T any] []T

func (l *lenient[T]) UnmarshalJSON(data []byte) error {
	var raw []json.RawMessage
	err := json.Unmarshal(data, &raw)
	for _, r := range raw {
		var item T
		if json.Unmarshal(r, &item) == nil {
			*l = append(*l, item)
		}
	}
	return err
}
