// Package clusterstatus sums up what the nodes report, for the manager and the CLI alike.
package clusterstatus

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// AgentPods selects the DaemonSet's pods.
var AgentPods = labels.SelectorFromSet(labels.Set{"app.kubernetes.io/name": v1alpha1.AgentName})

// Snapshot is all that Summarize needs. It may share memory with a
// cache, and must not be changed.
type Snapshot struct {
	Peers          v1alpha1.BGPPeerList
	Advertisements v1alpha1.VIPAdvertisementList
	States         v1alpha1.BGPNodeStateList
	Nodes          corev1.NodeList
	Pods           corev1.PodList
}

// Load reads a snapshot. The agents' pods are in namespace.
func Load(ctx context.Context, r client.Reader, namespace string) (*Snapshot, error) {
	s := &Snapshot{}
	var lists errgroup.Group
	for _, list := range []client.ObjectList{&s.Peers, &s.States, &s.Nodes} {
		lists.Go(func() error { return r.List(ctx, list, client.UnsafeDisableDeepCopy) })
	}
	// There may be thousands of these, which the API server's cache gives ten times as fast as an older
	// etcd does. The other lists fail on a server that has lost etcd, and whose cache is therefore stale.
	fromCache := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}
	lists.Go(func() error { return r.List(ctx, &s.Advertisements, client.UnsafeDisableDeepCopy, fromCache) })
	lists.Go(func() error {
		return r.List(ctx, &s.Pods, client.UnsafeDisableDeepCopy, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: AgentPods})
	})
	if err := lists.Wait(); err != nil {
		return nil, err
	}
	return s, nil
}

// OfNode makes a snapshot of one agent's report, as if all its objects came from files.
func OfNode(report v1alpha1.NodeStatus) *Snapshot {
	for i := range report.Sessions {
		report.Sessions[i].Generation = 0
	}
	for i := range report.VIPs {
		report.VIPs[i].Generation = 0
	}
	s, name := &Snapshot{}, metav1.ObjectMeta{Name: report.Node}
	s.Nodes.Items = []corev1.Node{{ObjectMeta: name}}
	s.States.Items = []v1alpha1.BGPNodeState{{ObjectMeta: name, Status: report}}
	return s
}

// Node is one Node and what its agent says.
type Node struct {
	Name string `json:"name"`
	// Reason and Message say why the agent's report cannot be believed, if so.
	Reason  v1alpha1.Reason `json:"reason,omitempty"`
	Message string          `json:"message,omitempty"`
	// Report is the agent's last report; empty if it has made none.
	Report v1alpha1.NodeStatus `json:"report,omitzero"`

	labels labels.Set
}

// nodes joins each Node with its report, in order of name. An agent writes on
// change only, so it is the Node and the agent's pod that show it to be alive.
func (s *Snapshot) nodes() []Node {
	states := make(map[string]*v1alpha1.BGPNodeState, len(s.States.Items))
	for i := range s.States.Items {
		states[s.States.Items[i].Name] = &s.States.Items[i]
	}
	// A node with no entry runs its agent outside the DaemonSet, or has none.
	podReady := make(map[string]bool, len(s.Pods.Items))
	for i := range s.Pods.Items {
		pod := &s.Pods.Items[i]
		podReady[pod.Spec.NodeName] = podReady[pod.Spec.NodeName] || slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	}
	nodes := make([]Node, 0, len(s.Nodes.Items))
	for i := range s.Nodes.Items {
		node := &s.Nodes.Items[i]
		if node.Labels[corev1.LabelOSStable] == "windows" {
			continue // No agent runs there.
		}
		n := Node{Name: node.Name, labels: node.Labels}
		state := states[node.Name]
		reported := state != nil && !ofEarlierNode(state, node)
		if reported {
			n.Report = state.Status
		}
		ready, hasPod := podReady[node.Name]
		switch {
		case Unreachable(node):
			n.Reason, n.Message = reason.NodeUnreachable, "the node has stopped reporting to the cluster"
		case !reported:
			n.Reason, n.Message = reason.AgentNotReady, "no agent has reported from the node"
		case hasPod && !ready:
			n.Reason, n.Message = reason.AgentNotReady, "the agent's pod is not ready"
		}
		nodes = append(nodes, n)
	}
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// Unreachable reports whether a node has stopped reporting. It is false of a node that is merely not ready, as before its pod
// network is installed: its agent runs all the same.
func Unreachable(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown
	})
}

// ofEarlierNode reports whether state was left by a deleted Node of the same name.
func ofEarlierNode(state *v1alpha1.BGPNodeState, node *corev1.Node) bool {
	return slices.ContainsFunc(state.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == "Node" && owner.UID != node.UID
	})
}
