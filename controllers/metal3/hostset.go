package metal3

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/controllers"
	"anyvip.dev/anyvip/internal/metal3/firstboot"
	"anyvip.dev/anyvip/internal/metal3/hostset"
	"anyvip.dev/anyvip/internal/metal3/inventory"
	"anyvip.dev/anyvip/internal/reason"
)

const (
	finalizer = "anyvip.dev/release-hosts"
	// parallelSteps is how many hosts are written at once.
	parallelSteps = 8
	// retryDelay is the wait for a change that no watch reports: a new Secret or permission, or the API's recovery.
	retryDelay = 5 * time.Second
)

// setReconciler has one worker, so no two sets give out addresses at once.
type setReconciler struct {
	client client.Client
	live   client.Reader
	events events.EventRecorder
}

func setupHostSets(mgr ctrl.Manager) error {
	r := &setReconciler{client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder(BareMetalName)}
	b := ctrl.NewControllerManagedBy(mgr).Named("hostset").For(&v1alpha1.HostSet{})
	for _, kind := range []client.Object{&bmo.BareMetalHost{}, &bmo.HardwareData{}, &v1alpha1.OSImage{}, &v1alpha1.BGPPeer{}} {
		b = b.Watches(kind, controllers.Enqueue(batchDelay, r.allSets))
	}
	return b.Complete(r)
}

func (r *setReconciler) allSets(ctx context.Context) []ctrl.Request {
	var sets v1alpha1.HostSetList
	if err := r.client.List(ctx, &sets, client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "listing HostSets")
	}
	requests := make([]ctrl.Request, len(sets.Items))
	for i := range sets.Items {
		requests[i].NamespacedName = client.ObjectKeyFromObject(&sets.Items[i])
	}
	return requests
}

// plannedSet is a set, its plan, and why it cannot provision hosts, if so.
type plannedSet struct {
	set      v1alpha1.HostSet
	plan     *hostset.Plan
	obstacle reason.Why
}

func (r *setReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	// The cache is good enough to see that nothing is to be done. Acting on it could
	// claim too many hosts, wipe one too many, or give an address twice.
	p, err := r.plan(ctx, r.client, req)
	if err == nil && (len(p.plan.Steps) > 0 || p.plan.Finished()) {
		p, err = r.plan(ctx, r.live, req)
	}
	if err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}

	set := p.set.DeepCopy()
	if p.plan.Finished() {
		controllerutil.RemoveFinalizer(set, finalizer)
	} else if set.DeletionTimestamp == nil {
		controllerutil.AddFinalizer(set, finalizer)
	}
	if !slices.Equal(set.Finalizers, p.set.Finalizers) {
		return ctrl.Result{}, ignoreStale(r.client.Patch(ctx, set, ifUnchanged(&p.set)))
	}

	failed := r.takeSteps(ctx, set, p.plan.Steps)
	set.Status = p.plan.Status(p.obstacle, failed)
	if !equality.Semantic.DeepEqual(set.Status, p.set.Status) {
		if err := ignoreStale(r.client.Status().Update(ctx, set)); err != nil {
			return ctrl.Result{}, err
		}
	}
	if len(failed) > 0 || p.obstacle.Reason == reason.InvalidObject {
		return ctrl.Result{RequeueAfter: retryDelay}, nil
	}
	return ctrl.Result{}, nil
}

func (r *setReconciler) plan(ctx context.Context, from client.Reader, req ctrl.Request) (*plannedSet, error) {
	p := &plannedSet{}
	// Hosts come first, since reading them takes longest and the set should be fresh.
	hosts, err := inventory.LoadHosts(ctx, from, r.client)
	if err != nil {
		return nil, err
	}
	if err := from.Get(ctx, req.NamespacedName, &p.set); err != nil {
		return nil, err
	}
	var peers v1alpha1.BGPPeerList
	if err := r.client.List(ctx, &peers); err != nil {
		return nil, err
	}
	var image v1alpha1.OSImage
	err = from.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: p.set.Spec.Image}, &image)
	if client.IgnoreNotFound(err) != nil {
		return nil, err
	}

	var template *hostset.Template
	ready := meta.FindStatusCondition(image.Status.Conditions, v1alpha1.ConditionReady)
	if err != nil {
		p.obstacle = reason.Why{Reason: reason.ImageNotReady, Message: "this namespace has no OSImage " + p.set.Spec.Image}
	} else if t, err := hostset.NewTemplate(p.set.Spec, image.Spec, image.Status.URL, peers.Items, secretReader(ctx, r.live, req.Namespace)); err != nil {
		p.obstacle = reason.Why{Reason: reason.InvalidObject, Message: err.Error()}
	} else if ready == nil || ready.ObservedGeneration != image.Generation || image.Status.URL == "" {
		p.obstacle = reason.Why{Reason: reason.ImageNotReady, Message: "the store does not have OSImage " + image.Name + " yet"}
	} else {
		template = t
	}
	p.plan = hostset.NewPlan(&p.set, template, hosts)
	return p, nil
}

// takeSteps returns the errors by host name. A host that changed meanwhile is
// no error: its change brings another pass.
func (r *setReconciler) takeSteps(ctx context.Context, set *v1alpha1.HostSet, steps []hostset.Step) map[string]error {
	var mu sync.Mutex
	failed := map[string]error{}
	workqueue.ParallelizeUntil(ctx, parallelSteps, len(steps), func(i int) {
		s := steps[i]
		err := r.take(ctx, s)
		if err == nil {
			ctrl.LoggerFrom(ctx).Info("changed a host", "host", s.Old.Name, "step", s.Action)
			if s.Action == hostset.SetAside {
				r.events.Eventf(set, s.Old, corev1.EventTypeWarning, string(reason.HostFailed), string(s.Action), "host %s failed to provision: %.500s", s.Old.Name, s.Old.Status.ErrorMessage)
			}
		} else if !apierrors.IsConflict(err) {
			mu.Lock()
			defer mu.Unlock()
			failed[s.Old.Name] = explainForbidden(err, set.Namespace)
		}
	})
	return failed
}

func (r *setReconciler) take(ctx context.Context, s hostset.Step) error {
	var err error
	switch s.Action {
	case hostset.Provision:
		err = r.client.Create(ctx, s.Secret.DeepCopy())
		if apierrors.IsAlreadyExists(err) {
			err = r.client.Update(ctx, s.Secret)
		}
	case hostset.GiveBack:
		err = client.IgnoreNotFound(r.client.Delete(ctx, s.Secret))
	}
	if err != nil {
		return err
	}
	// A patch keeps the fields that a newer Metal3 has and these types lack.
	return client.IgnoreNotFound(r.client.Patch(ctx, s.New, ifUnchanged(s.Old)))
}

func ifUnchanged(old client.Object) client.Patch {
	return client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{})
}

// ignoreStale drops the error of a write to an object that has changed or gone.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

func explainForbidden(err error, namespace string) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	return fmt.Errorf("is the ClusterRole anyvip-baremetal-hosts bound in namespace %s? %w", namespace, err)
}

// secretReader reads from the API, so that no Secret is listed or cached.
func secretReader(ctx context.Context, live client.Reader, namespace string) firstboot.SecretReader {
	return func(ref v1alpha1.SecretKeyRef) ([]byte, error) {
		var secret corev1.Secret
		if err := live.Get(ctx, client.ObjectKey{Namespace: namespace, Name: ref.Name}, &secret); err != nil {
			return nil, explainForbidden(err, namespace)
		}
		value, ok := secret.Data[ref.Key]
		if !ok {
			return nil, fmt.Errorf("the Secret %s has no key %s", ref.Name, ref.Key)
		}
		return value, nil
	}
}
