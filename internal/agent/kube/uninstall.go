package kube

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// installation notices an uninstall. That may leave the resources in the API, or take
// away the right to see them go, and a day-0 agent would then honour their cached copies
// for ever. But each way to uninstall deletes the agents' account or namespace before it
// stops their pods, and a watch that is open outlives the rights that opened it.
//
// Only a deletion counts: a refused request may be a passing fault of the API.
type installation struct {
	accounts, namespaces *follower
	seen                 bool // the account has existed
}

func (c *Client) newInstallation() *installation {
	return &installation{
		accounts:   c.newFollower("serviceaccounts", &corev1.ServiceAccount{}, &corev1.ServiceAccountList{}),
		namespaces: c.newFollower("namespaces", &corev1.Namespace{}, &corev1.NamespaceList{}),
	}
}

func (i *installation) follow(ctx context.Context, core *rest.RESTClient, namespace string) {
	go i.accounts.run(ctx, core, namespace, "metadata.name="+v1alpha1.AgentName)
	go i.namespaces.run(ctx, core, "", "metadata.name="+namespace)
}

// removed must be called after each change, under the client's lock.
func (i *installation) removed() bool {
	for _, ns := range items[*corev1.Namespace](i.namespaces) {
		if ns.DeletionTimestamp != nil {
			return true
		}
	}
	exists := len(i.accounts.ListKeys()) > 0
	i.seen = i.seen || exists
	return i.seen && !exists
}
