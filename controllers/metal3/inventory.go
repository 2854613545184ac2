package metal3

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/controllers"
	"anyvip.dev/anyvip/internal/metal3/inventory"
)

// batchDelay gathers the changes that are not urgent into one pass.
const batchDelay = 250 * time.Millisecond

var hostProblem = prometheus.NewGaugeVec(prometheus.GaugeOpts{
	Name: "anyvip_host_problem",
	Help: "1 for each BareMetalHost whose switches lack peers or sessions.",
}, []string{"host", "reason"})

func init() { metrics.Registry.MustRegister(hostProblem) }

// inventoryReconciler reads hosts and writes only to Nodes, so it can never hold up Metal3.
type inventoryReconciler struct {
	client client.Client
	events events.EventRecorder
	// reported is the problem last reported of each host.
	reported map[string]v1alpha1.Reason
}

// SetupInventory makes mgr label and drain Nodes by their hosts, once Metal3 is installed.
func SetupInventory(mgr ctrl.Manager) error {
	return whenMetal3Arrives(mgr, func(context.Context) error {
		r := &inventoryReconciler{client: mgr.GetClient(), events: mgr.GetEventRecorder(controllers.Name)}
		// Drains have a queue of their own, so that they never wait behind labels.
		build := func(name string, hostDelay time.Duration, f reconcile.Func) error {
			b := ctrl.NewControllerManagedBy(mgr).Named(name).Watches(&bmo.BareMetalHost{}, controllers.Enqueue(hostDelay, controllers.Everything))
			for _, kind := range []client.Object{&bmo.HardwareData{}, &corev1.Node{}, &v1alpha1.BGPNodeState{}, &v1alpha1.BGPPeer{}} {
				b = b.Watches(kind, controllers.Enqueue(batchDelay, controllers.Everything))
			}
			return b.Complete(f)
		}
		return errors.Join(build("host-drain", 0, r.drain), build("host-cabling", batchDelay, r.cabling))
	})
}

func (r *inventoryReconciler) drain(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	cluster, err := inventory.Load(ctx, r.client)
	if err != nil {
		return ctrl.Result{}, err
	}
	drains := inventory.Drains(cluster.Machines, cluster.Nodes)
	var errs []error
	for i := range cluster.Nodes {
		node := &cluster.Nodes[i]
		why := drains[node.Name]
		if node.Annotations[v1alpha1.Metal3DrainAnnotation] == why {
			continue
		}
		value := "null"
		if why != "" {
			value = strconv.Quote(why)
		}
		// The patch is written by hand. One from MergeFrom would remove all annotations,
		// even newer ones, if this is the only one that the cache knows of.
		patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%s}}}`, v1alpha1.Metal3DrainAnnotation, value)
		errs = append(errs, client.IgnoreNotFound(r.client.Patch(ctx, node.DeepCopy(), client.RawPatch(types.MergePatchType, patch))))
	}
	return ctrl.Result{}, errors.Join(errs...)
}

func (r *inventoryReconciler) cabling(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	cluster, err := inventory.Load(ctx, r.client)
	if err != nil {
		return ctrl.Result{}, err
	}
	var errs []error
	for _, m := range cluster.Machines {
		if m.Node == nil {
			continue
		}
		if want := m.Host.WithSwitches(m.Node.Labels); !maps.Equal(want, m.Node.Labels) {
			updated := m.Node.DeepCopy()
			updated.Labels = want
			errs = append(errs, client.IgnoreNotFound(r.client.Patch(ctx, updated, client.MergeFrom(m.Node))))
		}
	}

	problems := map[string]v1alpha1.Reason{}
	for i, report := range inventory.Reports(cluster.Machines, cluster.Peers) {
		if report.Reason == "" || problems[report.Host] != "" {
			continue
		}
		problems[report.Host] = report.Reason
		if r.reported[report.Host] != report.Reason {
			hostProblem.WithLabelValues(report.Host, string(report.Reason)).Set(1)
			r.events.Eventf(cluster.Machines[i].Host.BareMetalHost, nil, corev1.EventTypeWarning, string(report.Reason), "CheckCabling", "%.1000s", report.Message)
		}
	}
	for host, reason := range r.reported {
		if problems[host] != reason {
			hostProblem.DeleteLabelValues(host, string(reason))
		}
	}
	r.reported = problems
	return ctrl.Result{}, errors.Join(errs...)
}
