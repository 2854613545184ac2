package controllers

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// replicasReconciler scales the manager's own Deployment, which is the only one in the cache.
type replicasReconciler struct {
	client   client.Client
	replicas int32
}

// SetupReplicas makes mgr keep its own Deployment at a number of replicas. That is for OLM, whose Subscription
// can set the manager's variables but not its replicas. OLM resets them whenever it writes the Deployment, and
// leaves them alone in between, since it compares only a label that has a hash of what it wrote.
func SetupReplicas(mgr ctrl.Manager, replicas int32) error {
	r := &replicasReconciler{mgr.GetClient(), replicas}
	return ctrl.NewControllerManagedBy(mgr).Named("replicas").For(&appsv1.Deployment{}).Complete(reconcile.AsReconciler(r.client, r))
}

func (r *replicasReconciler) Reconcile(ctx context.Context, own *appsv1.Deployment) (ctrl.Result, error) {
	// Whoever scales to zero means to stop the manager.
	if present := *own.Spec.Replicas; present == r.replicas || present == 0 {
		return ctrl.Result{}, nil
	}
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, r.replicas))
	return ctrl.Result{}, r.client.SubResource("scale").Patch(ctx, own, patch, client.WithSubResourceBody(&autoscalingv1.Scale{}))
}
