package services

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/controllers"
	"anyvip.dev/anyvip/internal/clusterstatus"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
)

const (
	// settleDelay gathers the changes to a Service, its endpoints or the nodes' reports into one write.
	settleDelay = time.Second
	// recountsPerSecond limits the writes that change only a message. One node's
	// reboot changes every Service's count twice, and every node's proxy sees each write.
	recountsPerSecond = 20
	// byService is the index of EndpointSlices by their Service's name.
	byService = "service"
)

// reportsRequest is the one request for every change to what the nodes report.
var reportsRequest = ctrl.Request{}

// announcedReconciler keeps each Service's condition Announced. It has one worker, apart from
// the one that gives out addresses, so that no number of conditions delays a new Service.
type announcedReconciler struct {
	client    client.Client
	namespace string
	queue     queue

	reports  *clusterstatus.ServiceReports // nil until first read
	recounts *rate.Limiter
	// turns says when each Service that waits for recounts may be written.
	turns map[ctrl.Request]time.Time
}

// SetupAnnounced makes mgr say on each Service whether it is announced. The agents' pods are in namespace.
func SetupAnnounced(mgr ctrl.Manager, namespace string) error {
	r := &announcedReconciler{
		client: mgr.GetClient(), namespace: namespace,
		recounts: rate.NewLimiter(recountsPerSecond, recountsPerSecond), turns: map[ctrl.Request]time.Time{},
	}
	err := mgr.GetFieldIndexer().IndexField(context.Background(), &discoveryv1.EndpointSlice{}, byService, func(slice client.Object) []string {
		return []string{slice.GetLabels()[discoveryv1.LabelServiceName]}
	})
	if err != nil {
		return err
	}
	b := ctrl.NewControllerManagedBy(mgr).Named("announced").
		Watches(&corev1.Service{}, r.enqueueService(client.Object.GetName)).
		Watches(&discoveryv1.EndpointSlice{}, r.enqueueService(func(slice client.Object) string { return slice.GetLabels()[discoveryv1.LabelServiceName] })).
		WatchesRawSource(source.Func(func(_ context.Context, q queue) error {
			r.queue = q
			return nil
		}))
	for _, kind := range []client.Object{&v1alpha1.VIPAdvertisement{}, &v1alpha1.BGPNodeState{}, &corev1.Node{}, &corev1.Pod{}} {
		b = b.Watches(kind, controllers.Enqueue(settleDelay, controllers.Everything))
	}
	return b.Complete(r)
}

// enqueueService reconciles the Service that an object stands for, after settleDelay.
func (r *announcedReconciler) enqueueService(name func(client.Object) string) handler.EventHandler {
	return controllers.EnqueueFor(settleDelay, func(_ context.Context, obj client.Object) []ctrl.Request {
		if name(obj) == "" {
			return nil
		}
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: name(obj)}}}
	})
}

func (r *announcedReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	if req == reportsRequest || r.reports == nil {
		if err := r.readReports(ctx); err != nil || req == reportsRequest {
			return ctrl.Result{}, err
		}
	}
	turn := r.turns[req]
	delete(r.turns, req)
	svc := &corev1.Service{}
	if err := r.client.Get(ctx, req.NamespacedName, svc); client.IgnoreNotFound(err) != nil {
		return ctrl.Result{}, err
	}
	if meta.FindStatusCondition(svc.Status.Conditions, v1alpha1.ConditionAllocated) == nil {
		announcements.Delete(req.NamespacedName) // It is gone, or not anyvip's.
		return ctrl.Result{}, nil
	}
	nodes, want, err := r.judge(ctx, svc)
	if err != nil {
		return ctrl.Result{}, err
	}
	announcements.Store(req.NamespacedName, announcement{nodes, want.Reason})

	old := meta.FindStatusCondition(svc.Status.Conditions, v1alpha1.ConditionAnnounced)
	if old != nil && old.Status == want.Status && old.Reason == string(want.Reason) {
		if old.Message == want.Message {
			return ctrl.Result{}, nil
		}
		if turn.IsZero() {
			turn = time.Now().Add(r.recounts.Reserve().Delay())
		}
		if wait := time.Until(turn); wait > 0 {
			r.turns[req] = turn
			return ctrl.Result{RequeueAfter: wait}, nil
		}
	}
	meta.SetStatusCondition(&svc.Status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionAnnounced, Status: want.Status, Reason: string(want.Reason), Message: want.Message,
	})
	err = r.client.Status().Update(ctx, svc)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		err = nil // The newer version is on its way to the cache, and brings another pass.
	}
	return ctrl.Result{}, err
}

// readReports reconciles every Service if the nodes report anything new about Services.
func (r *announcedReconciler) readReports(ctx context.Context) error {
	snapshot, err := clusterstatus.Load(ctx, r.client, r.namespace)
	if err != nil {
		return err
	}
	reports := snapshot.Summarize().ServiceReports()
	if !reflect.DeepEqual(reports, r.reports) {
		r.reports = reports
		for _, req := range loadBalancers(ctx, r.client, metav1.NamespaceAll) {
			r.queue.Add(req)
		}
	}
	return nil
}

func (r *announcedReconciler) judge(ctx context.Context, svc *corev1.Service) (nodes int, condition clusterstatus.Condition, err error) {
	s := service.Read(svc)
	if len(s.Addresses) == 0 {
		cause := cmp.Or(service.Granted(svc).Fault.Reason, reason.AwaitingManager)
		return 0, clusterstatus.Condition{Status: metav1.ConditionFalse, Reason: cause, Message: "the Service has no address"}, nil
	}
	var endpoints discoveryv1.EndpointSliceList
	err = r.client.List(ctx, &endpoints, client.InNamespace(svc.Namespace), client.MatchingFields{byService: svc.Name}, client.UnsafeDisableDeepCopy)
	nodes, condition = r.reports.Routes(s, endpoints.Items).Announced(s.Addresses)
	return nodes, condition, err
}
