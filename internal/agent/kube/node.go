package kube

import (
	"context"
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// followNode returns a function that gives this host's Node, or nil, and reports whether the API has answered.
// A kubelet keeps its Node's name when the host's changes, and so the former Node counts while it has this host's address.
func (c *Client) followNode(ctx context.Context, changed func()) func() (node *corev1.Node, listed bool) {
	watch := func(name string) *Watch[corev1.Node] {
		return follow(ctx, c, query{api: c.core, resource: "nodes", selectors: named(name), emptyList: &corev1.NodeList{}}, reduceNode, changed)
	}
	own := watch(c.Node)
	former := own
	if c.FormerNode != "" && c.FormerNode != c.Node {
		former = watch(c.FormerNode)
	}
	return func() (*corev1.Node, bool) {
		listed := own.Listed() && former.Listed()
		if nodes := own.All(); len(nodes) > 0 {
			return nodes[0], true
		}
		if nodes := former.All(); len(nodes) > 0 && isThisHost(nodes[0]) {
			return nodes[0], listed
		}
		return nil, listed
	}
}

// isThisHost tells a renamed host from one that was cloned from another, with its state folder.
func isThisHost(node *corev1.Node) bool {
	own, _ := net.InterfaceAddrs() // With none, the Node is taken for another's.
	return slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool {
		return slices.ContainsFunc(own, func(addr net.Addr) bool {
			network, ok := addr.(*net.IPNet)
			return ok && a.Type == corev1.NodeInternalIP && network.IP.Equal(net.ParseIP(a.Address))
		})
	})
}

func reduceNode(node *corev1.Node) *corev1.Node {
	reduced := &corev1.Node{ObjectMeta: identity(node), Spec: node.Spec, Status: corev1.NodeStatus{Addresses: node.Status.Addresses}}
	reduced.Annotations = node.Annotations
	return reduced
}
