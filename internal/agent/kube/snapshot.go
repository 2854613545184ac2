package kube

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/wake"
)

// Snapshot is what the API held at one time, the oldest objects first. It must not be changed.
// An object that has not changed is the same pointer as in the Snapshot before.
type Snapshot struct {
	Peers          []*v1alpha1.BGPPeer
	Advertisements []*v1alpha1.VIPAdvertisement
	Secrets        []*corev1.Secret
	// Node is nil if the API has none. It is Options.FormerNode if the host has been renamed.
	Node *corev1.Node
	// Uninstalled says that anyvip is being removed from the cluster. All else is then empty.
	Uninstalled bool
}

// Snapshot returns nil until each kind has been listed, and then a new pointer after each change.
func (c *Client) Snapshot() *Snapshot { return c.snapshot.Load() }

func (c *Client) keepSnapshot(ctx context.Context) {
	changed := wake.New()
	peers := follow(ctx, c, query{api: c.ours, resource: "bgppeers", emptyList: &v1alpha1.BGPPeerList{}},
		func(p *v1alpha1.BGPPeer) *v1alpha1.BGPPeer {
			return &v1alpha1.BGPPeer{ObjectMeta: identity(p), Spec: p.Spec}
		}, changed.Send)
	advertisements := follow(ctx, c, query{api: c.ours, resource: "vipadvertisements", emptyList: &v1alpha1.VIPAdvertisementList{}},
		func(a *v1alpha1.VIPAdvertisement) *v1alpha1.VIPAdvertisement {
			return &v1alpha1.VIPAdvertisement{ObjectMeta: identity(a), Spec: a.Spec}
		}, changed.Send)
	secrets := follow(ctx, c, query{api: c.core, resource: "secrets", namespace: c.Namespace, emptyList: &corev1.SecretList{}},
		func(s *corev1.Secret) *corev1.Secret { return &corev1.Secret{ObjectMeta: identity(s), Data: s.Data} }, changed.Send)
	ownNode := c.followNode(ctx, changed.Send)
	uninstalled := c.followInstallation(ctx, changed.Send)

	for {
		select {
		case <-ctx.Done():
			return
		case <-changed:
		}
		node, nodeListed := ownNode()
		switch {
		case uninstalled():
			c.snapshot.Store(&Snapshot{Uninstalled: true})
		case peers.Listed() && advertisements.Listed() && secrets.Listed() && nodeListed:
			c.snapshot.Store(&Snapshot{Peers: oldestFirst(peers.All()), Advertisements: oldestFirst(advertisements.All()), Secrets: secrets.All(), Node: node})
		default:
			continue
		}
		c.changed()
	}
}

// followInstallation returns a function that reports whether anyvip is being uninstalled.
//
// An uninstall may leave the resources in the API, or take away the right to see them go, and
// a day-0 agent would then honour their cached copies for ever. But each way to uninstall deletes
// the agents' account or namespace before it stops their pods, and a watch that is open outlives
// the rights that opened it. Only a deletion counts: a refused request may be a passing fault of the API.
func (c *Client) followInstallation(ctx context.Context, changed func()) (uninstalled func() bool) {
	accountSeen := false
	accounts := follow(ctx, c,
		query{api: c.core, resource: "serviceaccounts", namespace: c.Namespace, selectors: named(v1alpha1.AgentName), emptyList: &corev1.ServiceAccountList{}},
		func(account *corev1.ServiceAccount) *corev1.ServiceAccount { return account },
		changed)
	namespaces := follow(ctx, c,
		query{api: c.core, resource: "namespaces", selectors: named(c.Namespace), emptyList: &corev1.NamespaceList{}},
		func(namespace *corev1.Namespace) *corev1.Namespace { return namespace },
		changed)
	return func() bool {
		accountExists := len(accounts.All()) > 0
		accountSeen = accountSeen || accountExists
		terminating := slices.ContainsFunc(namespaces.All(), func(n *corev1.Namespace) bool { return n.DeletionTimestamp != nil })
		return terminating || accountSeen && !accountExists
	}
}

// identity is the metadata that an agent has a use for. It leaves out all that changes with an object's status.
func identity(obj metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: obj.GetName(), UID: obj.GetUID(), Generation: obj.GetGeneration(), Labels: obj.GetLabels(),
		CreationTimestamp: obj.GetCreationTimestamp(), DeletionTimestamp: obj.GetDeletionTimestamp(),
	}
}

func oldestFirst[T metav1.Object](objects []T) []T {
	slices.SortFunc(objects, func(a, b T) int { return spec.OldestFirst(a, b) })
	return objects
}
