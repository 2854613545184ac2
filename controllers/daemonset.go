package controllers

import (
	"context"
	_ "embed"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	appsv1ac "k8s.io/client-go/applyconfigurations/apps/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/api/v1alpha1"
)

//go:embed daemonset.yaml
var daemonSetYAML []byte

// AgentOptions are the parts of the agents' DaemonSet that differ between installs.
type AgentOptions struct {
	Namespace string
	// Image is the agents' image. Empty, it is that of ManagerPod.
	Image string
	// ManagerPod names the manager's own pod, if it runs in one. The agents pull
	// their image as it does.
	ManagerPod string
	// MaxSurge is how many nodes, or what share of them, upgrade at once.
	MaxSurge intstr.IntOrString
	// ExposeMetrics serves the agents' metrics on the node's address, not on loopback.
	ExposeMetrics bool
	// Pod is YAML with the fields of an agentPod, or empty.
	Pod string
}

// Validate names the manager's flag at fault.
func (o AgentOptions) Validate() error {
	if o.Image == "" && o.ManagerPod == "" {
		return errors.New("outside its pod, the manager needs --agent-image")
	}
	n, err := intstr.GetScaledValueFromIntOrPercent(&o.MaxSurge, 100, true)
	if err != nil || n < 1 || o.MaxSurge.Type == intstr.String && n > 100 {
		return fmt.Errorf("--agent-max-surge is %q: give a number from 1, or a percentage from 1%% to 100%%", o.MaxSurge.String())
	}
	_, err = parseAgentPod(o.Pod)
	return err
}

// daemonSetReconciler keeps the agents' DaemonSet in place. It applies on the
// server, so that fields set by others, such as a rollout restart, are kept.
type daemonSetReconciler struct {
	AgentOptions
	client client.Client
	reader client.Reader
}

// SetupDaemonSet makes mgr run the agents.
func SetupDaemonSet(mgr ctrl.Manager, opts AgentOptions) error {
	atStart := source.Func(func(_ context.Context, q workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
		q.Add(ctrl.Request{NamespacedName: client.ObjectKey{Namespace: opts.Namespace, Name: v1alpha1.AgentName}})
		return nil
	})
	return ctrl.NewControllerManagedBy(mgr).
		For(&appsv1.DaemonSet{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		WatchesRawSource(atStart).
		Complete(&daemonSetReconciler{opts, mgr.GetClient(), mgr.GetAPIReader()})
}

func (r *daemonSetReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	ds := &appsv1ac.DaemonSetApplyConfiguration{}
	if err := yaml.UnmarshalStrict(daemonSetYAML, ds); err != nil {
		return ctrl.Result{}, err
	}
	// Owned by the agents' account, the DaemonSet goes with an uninstall, but not
	// when the manager's Deployment is deleted or replaced.
	var account corev1.ServiceAccount
	if err := r.reader.Get(ctx, req.NamespacedName, &account); err != nil {
		return ctrl.Result{}, fmt.Errorf("reading the agents' service account: %w", err)
	}
	ds.WithNamespace(r.Namespace).WithOwnerReferences(metav1ac.OwnerReference().
		WithAPIVersion("v1").WithKind("ServiceAccount").WithName(account.Name).WithUID(account.UID))
	ds.Spec.UpdateStrategy.RollingUpdate.WithMaxSurge(r.MaxSurge)
	pod, err := parseAgentPod(r.Pod)
	if err != nil {
		return ctrl.Result{}, err
	}
	pod.applyTo(ds.Spec.Template.Spec)
	if r.ExposeMetrics {
		hostIP := corev1ac.ObjectFieldSelector().WithAPIVersion("v1").WithFieldPath("status.hostIP")
		ds.Spec.Template.Spec.Containers[0].WithArgs("--metrics-address=[$(HOST_IP)]:9179").
			WithEnv(corev1ac.EnvVar().WithName("HOST_IP").WithValueFrom(corev1ac.EnvVarSource().WithFieldRef(hostIP)))
	}
	if err := r.setImage(ctx, ds.Spec.Template.Spec); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, r.client.Apply(ctx, ds, client.FieldOwner(Name), client.ForceOwnership)
}

func (r *daemonSetReconciler) setImage(ctx context.Context, spec *corev1ac.PodSpecApplyConfiguration) error {
	agent := &spec.Containers[0]
	// Whatever the tag, a node must be able to start its agent with no registry in reach.
	agent.WithImage(r.Image).WithImagePullPolicy(corev1.PullIfNotPresent)
	if r.ManagerPod == "" {
		return nil
	}
	var own corev1.Pod
	if err := r.reader.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: r.ManagerPod}, &own); err != nil {
		return fmt.Errorf("reading the manager's own pod: %w", err)
	}
	for _, c := range own.Spec.Containers {
		if c.Name == "manager" && r.Image == "" {
			agent.WithImage(c.Image)
		}
	}
	for _, s := range own.Spec.ImagePullSecrets {
		spec.WithImagePullSecrets(corev1ac.LocalObjectReference().WithName(s.Name))
	}
	return nil
}
