package inventory

import (
	"context"
	"errors"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Cluster is all that the inventory is made from. Its objects may be a cache's
// own, and must not be changed.
type Cluster struct {
	Machines []Machine
	Nodes    []corev1.Node
	Peers    []v1alpha1.BGPPeer
}

// Load reads a cluster, and matches its hosts with its Nodes.
func Load(ctx context.Context, r client.Reader) (Cluster, error) {
	hosts, err := LoadHosts(ctx, r, r)
	if err != nil {
		return Cluster{}, err
	}
	var (
		nodes  corev1.NodeList
		states v1alpha1.BGPNodeStateList
		peers  v1alpha1.BGPPeerList
	)
	if err := errors.Join(list(ctx, r, &nodes), list(ctx, r, &states), list(ctx, r, &peers)); err != nil {
		return Cluster{}, err
	}
	return Cluster{Match(hosts, nodes.Items, states.Items), nodes.Items, peers.Items}, nil
}

// LoadHosts reads the hosts of all namespaces from r, and their hardware, which
// seldom changes, from cache.
func LoadHosts(ctx context.Context, r, cache client.Reader) ([]Host, error) {
	var (
		hosts bmo.BareMetalHostList
		data  bmo.HardwareDataList
	)
	if err := list(ctx, r, &hosts); err != nil {
		return nil, err
	}
	err := list(ctx, cache, &data)
	return Hosts(hosts.Items, data.Items), err
}

func list(ctx context.Context, r client.Reader, into client.ObjectList) error {
	return r.List(ctx, into, client.UnsafeDisableDeepCopy)
}
