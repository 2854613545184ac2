package services

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/clusterstatus"
	"anyvip.dev/anyvip/internal/ipam"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// poolView holds the AddressPools, the usable ones among them, and why the others were refused.
type poolView struct {
	ipam.Environment
	objects []v1alpha1.AddressPool
	refused map[string]reason.Why
}

func (r *reconciler) readPools(ctx context.Context) (poolView, error) {
	var objects v1alpha1.AddressPoolList
	var cluster ipam.Cluster
	lists := []client.ObjectList{&objects, &cluster.Advertisements, &cluster.Peers, &cluster.States, &cluster.Nodes}
	if r.hasServiceCIDRs {
		lists = append(lists, &cluster.ServiceCIDRs)
	}
	for _, list := range lists {
		if err := r.client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return poolView{}, err
		}
	}
	// A dead node's last report may have a VIP that has since been deleted.
	living := map[string]bool{}
	for i := range cluster.Nodes.Items {
		living[cluster.Nodes.Items[i].Name] = !clusterstatus.Unreachable(&cluster.Nodes.Items[i])
	}
	cluster.States.Items = slices.DeleteFunc(cluster.States.Items, func(s v1alpha1.BGPNodeState) bool {
		alive, known := living[s.Name]
		return known && !alive
	})
	pools, refused := ipam.AdmitPools(objects.Items)
	view := poolView{ipam.NewEnvironment(pools, &cluster), objects.Items, refused}
	return view, nil
}

// reconcilePools brings the ledger's environment and the pools' status up to date.
func (r *reconciler) reconcilePools(ctx context.Context) error {
	view, err := r.readPools(ctx)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(view.Environment, r.ledger.Environment) {
		r.ledger.Environment = view.Environment
		for _, req := range loadBalancers(ctx, r.client, metav1.NamespaceAll) {
			r.queue.Add(req)
		}
	}
	var all []*v1alpha1.AddressPool
	for i := range view.objects {
		obj := r.withStatus(&view.objects[i], view)
		all = append(all, obj)
		if !equality.Semantic.DeepEqual(view.objects[i].Status, obj.Status) {
			err = errors.Join(err, client.IgnoreNotFound(r.client.Status().Update(ctx, obj)))
		}
	}
	exportUsage(all)
	return errors.Join(err, r.protectAddresses(ctx))
}

func (r *reconciler) withStatus(old *v1alpha1.AddressPool, view poolView) *v1alpha1.AddressPool {
	obj := old.DeepCopy()
	status := &obj.Status
	status.ObservedGeneration = obj.Generation
	status.IPv4, status.IPv6 = nil, nil
	ready, why := metav1.ConditionFalse, view.refused[obj.Name]
	if i := slices.IndexFunc(view.Pools, func(p spec.Pool) bool { return p.Name == obj.Name }); i >= 0 {
		var v4, v6 string
		status.IPv4, v4 = r.ledger.Usage(view.Pools[i], corev1.IPv4Protocol)
		status.IPv6, v6 = r.ledger.Usage(view.Pools[i], corev1.IPv6Protocol)
		ready, why = metav1.ConditionTrue, reason.Why{Reason: reason.Available, Message: strings.Trim(v4+", "+v6, ", ")}
		if status.IPv4 != nil && status.IPv4.Free == 0 || status.IPv6 != nil && status.IPv6.Free == 0 {
			why.Reason = reason.PoolExhausted
		}
	}
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: ready, Reason: string(why.Reason), Message: why.Message, ObservedGeneration: obj.Generation,
	})
	return obj
}
