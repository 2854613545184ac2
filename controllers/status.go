package controllers

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/clusterstatus"
)

// batchDelay gathers changes into one pass, so that the rate of writes to an object
// does not grow with the number of nodes.
const batchDelay = 250 * time.Millisecond

// statusReconciler derives every BGPPeer's and VIPAdvertisement's status in one
// pass over the nodes, and writes those that changed.
type statusReconciler struct {
	client    client.Client
	events    events.EventRecorder
	namespace string
	siblings  siblingSecrets
	// last is what the previous pass saw of each object. Events report the difference.
	last map[types.UID]clusterstatus.Object
}

// SetupStatus makes mgr report status and Events, and keep the siblings' Secrets.
func SetupStatus(mgr ctrl.Manager, namespace string) error {
	b := ctrl.NewControllerManagedBy(mgr).Named("status")
	for _, kind := range []client.Object{&v1alpha1.BGPPeer{}, &v1alpha1.VIPAdvertisement{}, &v1alpha1.BGPNodeState{}, &corev1.Node{}, &corev1.Pod{}} {
		b = b.Watches(kind, Enqueue(batchDelay, Everything))
	}
	return b.Complete(&statusReconciler{
		client: mgr.GetClient(), events: mgr.GetEventRecorder(Name), namespace: namespace,
		siblings: siblingSecrets{client: mgr.GetClient(), reader: mgr.GetAPIReader(), namespace: namespace},
	})
}

func (r *statusReconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	snapshot, err := clusterstatus.Load(ctx, r.client, r.namespace)
	if err != nil {
		return ctrl.Result{}, err
	}
	cluster := snapshot.Summarize()
	seen := map[types.UID]clusterstatus.Object{}
	errs := []error{r.siblings.reconcile(ctx, cluster.Nodes)}
	for _, o := range slices.Concat(cluster.Peers, cluster.Advertisements) {
		if o.Resource == nil {
			continue
		}
		var changes []clusterstatus.Change
		if last, ok := r.last[o.Resource.GetUID()]; ok {
			changes = o.ChangesSince(last)
		}
		readyChanged, err := r.write(ctx, o)
		errs = append(errs, err)
		if readyChanged && !slices.ContainsFunc(changes, func(c clusterstatus.Change) bool { return c.Reason == o.Ready.Reason }) {
			changes = append(changes, clusterstatus.Change{Reason: o.Ready.Reason, Message: o.Ready.Message, Fault: o.Ready.Status == metav1.ConditionFalse})
		}
		for _, c := range changes {
			kind := corev1.EventTypeNormal
			if c.Fault {
				kind = corev1.EventTypeWarning
			}
			r.events.Eventf(o.Resource, nil, kind, string(c.Reason), "Observe", "%s", c.Message)
		}
		seen[o.Resource.GetUID()] = o
	}
	r.last = seen
	if err := errors.Join(errs...); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: recheckSecrets}, nil
}

// write stores the status, and reports whether Ready has a new status or reason, other than Unknown.
func (r *statusReconciler) write(ctx context.Context, o clusterstatus.Object) (bool, error) {
	updated := o.Resource.DeepCopyObject().(client.Object)
	var status *v1alpha1.BGPPeerStatus
	switch u := updated.(type) {
	case *v1alpha1.BGPPeer:
		status = &u.Status
	case *v1alpha1.VIPAdvertisement:
		status = (*v1alpha1.BGPPeerStatus)(&u.Status)
	}
	old := status.DeepCopy()
	status.ObservedGeneration, status.Summary = updated.GetGeneration(), o.Summary
	set := func(name string, c clusterstatus.Condition) {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: name, Status: c.Status, Reason: string(c.Reason), Message: c.Message, ObservedGeneration: status.ObservedGeneration,
		})
	}
	set(v1alpha1.ConditionReady, o.Ready)
	set(v1alpha1.ConditionDegraded, o.Degraded)
	if equality.Semantic.DeepEqual(old, status) {
		return false, nil
	}
	err := r.client.Status().Update(ctx, updated)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return false, nil // The newer version is on its way to the cache, and brings another pass.
	} else if err != nil {
		return false, err
	}
	was := meta.FindStatusCondition(old.Conditions, v1alpha1.ConditionReady)
	return o.Ready.Status != metav1.ConditionUnknown && (was == nil || was.Status != o.Ready.Status || was.Reason != string(o.Ready.Reason)), nil
}
