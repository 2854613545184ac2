package source

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
)

const autoscalerTaint = "ToBeDeletedByClusterAutoscaler"

const whyDeleted = "the Node was deleted"

// maxAnnotation leaves out the large annotations that CNIs and machine operators keep rewriting.
const maxAnnotation = 48

// nodeState is what matters of the Node.
type nodeState struct {
	// Name is empty once the Node has been deleted.
	Name   string            `json:"name,omitempty"`
	Labels map[string]string `json:"labels"`
	// Annotations has those that are short enough to be an AS number or a router ID, or a mistake for one.
	Annotations map[string]string `json:"annotations,omitempty"`
	Drains      []drain           `json:"drains,omitempty"`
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

// observeNode takes a missing Node for deleted only if it was known before: on day 0 there is none yet.
func observeNode(node *corev1.Node, last *nodeState) *nodeState {
	if node == nil && last == nil {
		return nil
	}
	if node == nil {
		// Its pod networks may go to another node.
		return &nodeState{Labels: last.Labels, Annotations: last.Annotations, Drains: []drain{{whyDeleted, statedir.BootID()}}, IP: last.IP}
	}
	n := &nodeState{Name: node.Name, Labels: node.Labels, PodCIDRs: service.PodCIDRs(node)}
	for _, a := range node.Status.Addresses {
		if a.Type == corev1.NodeInternalIP && !n.IP.IsValid() {
			n.IP, _ = netip.ParseAddr(a.Address) // without one, the host's own address serves
		}
	}
	for _, key := range slices.Sorted(maps.Keys(node.Annotations)) {
		if value := node.Annotations[key]; len(value) <= maxAnnotation {
			if n.Annotations == nil {
				n.Annotations = map[string]string{}
			}
			n.Annotations[key] = value
		}
		if owner, ok := strings.CutPrefix(key, v1alpha1.DrainAnnotationPrefix); ok {
			d := drain{Why: strings.TrimSuffix("drained by "+owner+": "+node.Annotations[key], ": ")}
			if key == v1alpha1.Metal3DrainAnnotation {
				d.Boot = statedir.BootID()
			}
			n.Drains = append(n.Drains, d)
		}
	}
	if node.DeletionTimestamp != nil {
		n.Drains = append(n.Drains, drain{"the Node is being deleted", statedir.BootID()})
	}
	if slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == autoscalerTaint }) {
		n.Drains = append(n.Drains, drain{"the cluster autoscaler is removing the Node", statedir.BootID()})
	}
	return n
}

func (n *nodeState) drain() reason.Why {
	for _, d := range n.Drains {
		if d.Boot == "" || d.Boot == statedir.BootID() {
			return reason.Because(reason.NodeDrained, "%.300s", d.Why)
		}
	}
	return reason.Why{}
}

// describe adds what is known of the Node, if anything, to what the flags say.
func (n *nodeState) describe(flags decide.Node) decide.Node {
	if n == nil {
		return flags
	}
	return decide.Node{
		Name: flags.Name, Labels: n.Labels, FlagLabels: flags.Labels, Annotations: n.Annotations,
		IP: n.IP, PodCIDRs: n.PodCIDRs, Drain: n.drain(), Deleted: n.drain().Message == whyDeleted,
	}
}
