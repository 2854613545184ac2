// Command anyvip-manager runs the agents' DaemonSet and reports their state. If it
// is down, nothing that is announced changes.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/controllers"
	"anyvip.dev/anyvip/internal/version"
)

// controller-runtime adds --kubeconfig.
var (
	namespace      = flag.String("namespace", v1alpha1.DefaultNamespace, "namespace of the agents, their Secrets and the manager's lease")
	agentImage     = flag.String("agent-image", "", "image of the agents (default: that of --pod-name)")
	agentMaxSurge  = flag.String("agent-max-surge", "1", "how many nodes upgrade their agent at once: a number or a percentage")
	podName        = flag.String("pod-name", "", "the manager's own pod, whose image and pull secrets the agents use")
	healthAddress  = flag.String("health-address", "0", "address of /healthz and /readyz; 0 is off")
	metricsAddress = flag.String("metrics-address", "0", "address of /metrics; 0 is off")
)

func main() {
	var level slog.Level
	flag.TextVar(&level, "log-level", slog.LevelInfo, "debug, info, warn or error")
	flag.Parse()
	log := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	log.Info("starting", "version", version.Version)
	if err := run(); err != nil {
		log.Error(err, "exiting")
		os.Exit(1)
	}
}

func run() error {
	if *agentImage == "" && *podName == "" {
		return errors.New("outside its pod, the manager needs --agent-image")
	}
	surge := intstr.Parse(*agentMaxSurge)
	if n, err := intstr.GetScaledValueFromIntOrPercent(&surge, 100, true); err != nil || n < 1 || surge.Type == intstr.String && n > 100 {
		return fmt.Errorf("--agent-max-surge is %q: give a number from 1, or a percentage from 1%% to 100%%", *agentMaxSurge)
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Scheme:                        scheme,
		Cache:                         controllers.CacheOptions(*namespace),
		Metrics:                       metricsserver.Options{BindAddress: *metricsAddress},
		HealthProbeBindAddress:        *healthAddress,
		LeaderElection:                true,
		LeaderElectionID:              controllers.Name,
		LeaderElectionNamespace:       *namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	if err := errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
		controllers.SetupDaemonSet(mgr, controllers.AgentOptions{Namespace: *namespace, Image: *agentImage, ManagerPod: *podName, MaxSurge: surge}),
		controllers.SetupStatus(mgr, *namespace),
	); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}
