// Package services gives LoadBalancer Services their addresses, and reports on them and on the AddressPools.
package services

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/controllers"
	"anyvip.dev/anyvip/internal/ipam"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
)

// batchDelay gathers changes into one pass over the pools.
const batchDelay = 250 * time.Millisecond

// poolsRequest is the one request for every change that is not to a Service.
var poolsRequest = ctrl.Request{}

type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]

// reconciler has one worker, which alone touches the ledger.
type reconciler struct {
	client client.Client
	api    client.Reader
	events events.EventRecorder
	queue  queue

	classes         ipam.Classes
	hasServiceCIDRs bool
	ledger          *ipam.Ledger // nil until this leader has read every Service
	// unsatisfied Services are reconciled again whenever an address is released.
	unsatisfied map[ctrl.Request]bool
	// unobserved has the names of the Services that the cache has news of. The watch adds to it.
	unobserved sync.Map
}

// Setup makes mgr allocate addresses.
func Setup(mgr ctrl.Manager, classes ipam.Classes) error {
	r := &reconciler{
		client: mgr.GetClient(), api: mgr.GetAPIReader(), events: mgr.GetEventRecorder(controllers.Name),
		classes: classes, unsatisfied: map[ctrl.Request]bool{},
	}
	now, soon := controllers.Enqueue(0, controllers.Everything), controllers.Enqueue(batchDelay, controllers.Everything)
	edited := builder.WithPredicates(predicate.GenerationChangedPredicate{})
	b := ctrl.NewControllerManagedBy(mgr).Named("services").
		Watches(&corev1.Service{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, svc client.Object) []ctrl.Request {
			name := client.ObjectKeyFromObject(svc)
			r.unobserved.Store(name, nil)
			return []ctrl.Request{{NamespacedName: name}}
		})).
		Watches(&v1alpha1.AddressPool{}, now, edited).
		Watches(&v1alpha1.VIPAdvertisement{}, now, edited).
		Watches(&v1alpha1.BGPPeer{}, now, edited).
		Watches(&v1alpha1.BGPNodeState{}, soon).
		Watches(&corev1.Node{}, soon).
		Watches(&admissionv1.ValidatingAdmissionPolicy{}, soon, edited).
		Watches(&corev1.Namespace{}, handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, ns client.Object) []ctrl.Request {
			return loadBalancers(ctx, r.client, ns.GetName())
		}), builder.WithPredicates(predicate.LabelChangedPredicate{})).
		WatchesRawSource(source.Func(func(_ context.Context, q queue) error {
			r.queue = q
			q.Add(poolsRequest)
			return nil
		}))

	// Kubernetes has ServiceCIDRs from 1.33. Before that, only the ClusterIPs in use are known.
	_, err := mgr.GetRESTMapper().RESTMapping(schema.GroupKind{Group: networkingv1.GroupName, Kind: "ServiceCIDR"}, "v1")
	if err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	r.hasServiceCIDRs = err == nil
	if r.hasServiceCIDRs {
		b = b.Watches(&networkingv1.ServiceCIDR{}, now)
	}
	return b.Complete(r)
}

// loadBalancers lists the LoadBalancer Services of a namespace, or of all.
func loadBalancers(ctx context.Context, cache client.Reader, namespace string) (requests []ctrl.Request) {
	var list corev1.ServiceList
	_ = cache.List(ctx, &list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy) // the cache fails only on shutdown
	for i := range list.Items {
		if svc := &list.Items[i]; svc.Spec.Type == corev1.ServiceTypeLoadBalancer {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(svc)})
		}
	}
	return requests
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if r.ledger == nil {
		if err := r.openLedger(ctx); err != nil {
			return ctrl.Result{}, err
		}
	}
	r.observeNews(ctx)
	if req == poolsRequest {
		err := r.reconcilePools(ctx)
		if apierrors.IsConflict(err) {
			return ctrl.Result{RequeueAfter: batchDelay}, nil
		}
		return ctrl.Result{}, err
	}
	err := r.reconcileService(ctx, req)
	if apierrors.IsConflict(err) {
		err = nil // The newer version is on its way to the cache, and brings another pass.
	}
	return ctrl.Result{}, err
}

// observeNews tells the ledger of every Service that waits in the queue, so that none
// ahead of it is given an address that it has or asks for.
func (r *reconciler) observeNews(ctx context.Context) {
	for name := range r.unobserved.Range {
		r.unobserved.Delete(name)
		var svc corev1.Service
		if err := r.client.Get(ctx, name.(client.ObjectKey), &svc); err != nil {
			continue // Its own turn deals with a deletion.
		}
		if _, released := r.ledger.Observe(&svc); released {
			r.retryUnsatisfied()
		}
	}
}

// namespaceLabels returns no labels for a namespace that the cache lacks. No Service is decided on until it has its own.
func (r *reconciler) namespaceLabels(name string) labels.Set {
	var namespace corev1.Namespace
	_ = r.client.Get(context.Background(), client.ObjectKey{Name: name}, &namespace)
	return namespace.Labels
}

// openLedger asks the API itself, since the cache may lack the last leader's last writes.
func (r *reconciler) openLedger(ctx context.Context) error {
	ledger := ipam.NewLedger(r.classes, r.namespaceLabels)
	page := ""
	for {
		var list corev1.ServiceList
		if err := r.api.List(ctx, &list, client.Limit(1000), client.Continue(page)); err != nil {
			return fmt.Errorf("reading all Services: %w", err)
		}
		for i := range list.Items {
			ledger.Observe(&list.Items[i])
		}
		page = list.Continue
		if page == "" {
			break
		}
	}
	view, err := r.readPools(ctx)
	if err != nil {
		return err
	}
	ledger.Environment = view.Environment
	r.ledger = ledger
	return nil
}

func (r *reconciler) reconcileService(ctx context.Context, req ctrl.Request) error {
	svc := &corev1.Service{}
	err := r.client.Get(ctx, req.NamespacedName, svc)
	if apierrors.IsNotFound(err) && r.ledger.Holds(req.NamespacedName) {
		err = r.api.Get(ctx, req.NamespacedName, svc) // The ledger may be ahead of the cache.
	}
	delete(r.unsatisfied, req)
	if apierrors.IsNotFound(err) {
		if r.ledger.Holds(req.NamespacedName) {
			r.retryUnsatisfied()
		}
		r.ledger.Forget(req.NamespacedName)
		return nil
	} else if err != nil {
		return err
	}
	latest, released := r.ledger.Observe(svc)
	if released {
		r.retryUnsatisfied()
	}
	if !latest {
		return nil
	}

	before := svc.DeepCopy()
	var grant service.Grant
	var condition metav1.Condition
	if r.ledger.Serves(svc) {
		if err := r.client.Get(ctx, client.ObjectKey{Name: svc.Namespace}, &corev1.Namespace{}); err != nil {
			return err
		}
		grant = r.ledger.Decide(req.NamespacedName)
		condition = grant.Write(svc)
		if !grant.Fault.OK() {
			r.unsatisfied[req] = true
		}
	} else {
		service.Revoke(svc)
	}
	changed := !equality.Semantic.DeepEqual(before.Status, svc.Status)
	// A pool's usage also counts the addresses that others have written, such as another controller.
	if changed || len(service.Ingress(svc))+len(svc.Spec.ExternalIPs) > 0 {
		r.queue.AddAfter(poolsRequest, batchDelay)
	}
	if changed {
		if err := r.client.Status().Update(ctx, svc); err != nil {
			return client.IgnoreNotFound(err)
		}
		r.report(svc, before, grant, condition)
	}
	return r.label(ctx, svc, len(grant.Addresses) > 0)
}

func (r *reconciler) retryUnsatisfied() {
	r.queue.AddAfter(poolsRequest, batchDelay)
	for req := range r.unsatisfied {
		r.queue.Add(req)
	}
}

func (r *reconciler) report(svc, before *corev1.Service, grant service.Grant, c metav1.Condition) {
	old := service.Granted(before)
	for _, addr := range service.Ingress(before) {
		if slices.Contains(service.Ingress(svc), addr) {
			continue
		}
		inherited := !slices.Contains(old.Addresses, addr)
		why := r.ledger.WhyTaken(addr, inherited)
		if why.OK() && inherited {
			why = reason.Because(reason.AddressConflict, "%v is not kept: the Service has, or asks for, another address of its IP family", addr)
		}
		if !why.OK() {
			r.events.Eventf(svc, nil, corev1.EventTypeWarning, string(why.Reason), "Revoke", "%s", why.Message)
		}
	}
	if old.Fault == grant.Fault && slices.Equal(old.Addresses, grant.Addresses) {
		return // The status was only put into today's form.
	}
	if !grant.Fault.OK() {
		r.events.Eventf(svc, nil, corev1.EventTypeWarning, c.Reason, "Allocate", "%s", c.Message)
	} else if len(grant.Addresses) > 0 && !slices.Equal(old.Addresses, grant.Addresses) {
		r.events.Eventf(svc, nil, corev1.EventTypeNormal, c.Reason, "Allocate", "the Service has %s", c.Message)
	}
}

// label sets or removes the label that makes the agents watch the Service.
func (r *reconciler) label(ctx context.Context, svc *corev1.Service, want bool) error {
	if _, has := svc.Labels[v1alpha1.ServiceLabel]; has == want {
		return nil
	}
	patch := client.MergeFrom(svc.DeepCopy())
	delete(svc.Labels, v1alpha1.ServiceLabel)
	if want {
		metav1.SetMetaDataLabel(&svc.ObjectMeta, v1alpha1.ServiceLabel, "true")
	}
	return client.IgnoreNotFound(r.client.Patch(ctx, svc, patch))
}
