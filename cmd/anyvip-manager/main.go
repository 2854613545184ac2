// Command anyvip-manager runs the agents' DaemonSet and reports their state. If it
// is down, nothing that is announced changes.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	_ "golang.org/x/crypto/x509roots/fallback" // The image has no CA bundle.
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/controllers"
	"anyvip.dev/anyvip/controllers/metal3"
	"anyvip.dev/anyvip/controllers/services"
	"anyvip.dev/anyvip/internal/ipam"
	"anyvip.dev/anyvip/internal/version"
)

type options struct {
	agents                        controllers.AgentOptions
	bareMetal                     metal3.Options
	healthAddress, metricsAddress string
	classes                       ipam.Classes
	// replicas is 0 if the manager leaves its Deployment alone.
	replicas int32
}

// variables names the environment variable that gives a flag's default. OLM lets users set variables, but no flags.
var variables = map[string]string{
	"agent-max-surge":       "AGENT_MAX_SURGE",
	"agent-pod":             "AGENT_POD",
	"default-load-balancer": "DEFAULT_LOAD_BALANCER",
	"load-balancer-class":   "LOAD_BALANCER_CLASS",
	"replicas":              "MANAGER_REPLICAS",
}

func readVariables() (err error) {
	for name, variable := range variables {
		flag.Lookup(name).Usage += " (variable " + variable + ")"
		value := os.Getenv(variable)
		if value == "" {
			continue
		}
		if invalid := flag.Set(name, value); invalid != nil {
			err = errors.Join(err, fmt.Errorf("invalid value %q for %s: %w", value, variable, invalid))
		}
	}
	return err
}

func (o *options) setReplicas(text string) error {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 1 {
		return errors.New("give a number from 1")
	}
	o.replicas = int32(n)
	return nil
}

func main() {
	// controller-runtime adds --kubeconfig.
	var o options
	var level slog.Level
	flag.StringVar(&o.agents.Namespace, "namespace", v1alpha1.DefaultNamespace, "namespace of the agents, their Secrets and the manager's lease")
	flag.StringVar(&o.agents.Image, "agent-image", "", "image of the agents (default: that of --pod-name)")
	flag.StringVar(&o.agents.ManagerPod, "pod-name", "", "the manager's own pod, whose image and pull secrets the agents use")
	flag.StringVar(&o.agents.Pod, "agent-pod", "",
		"YAML with the agents' nodeSelector, affinity, tolerations, resources and priorityClassName")
	flag.BoolVar(&o.agents.ExposeMetrics, "expose-agent-metrics", false, "serve the agents' metrics on the nodes' addresses, not on loopback")
	flag.BoolVar(&o.classes.Default, "default-load-balancer", false, "also give addresses to LoadBalancer Services that name no class")
	flag.Func("load-balancer-class", "also give addresses to the Services of these classes, with commas between, whose own controllers are gone", func(classes string) error {
		o.classes.Others = append(o.classes.Others, strings.Fields(strings.ReplaceAll(classes, ",", " "))...)
		return nil
	})
	flag.Func("replicas", "keep the manager's own Deployment at this many replicas", o.setReplicas)
	surge := flag.String("agent-max-surge", "1", "how many nodes upgrade their agent at once: a number or a percentage")
	flag.StringVar(&o.healthAddress, "health-address", "0", "address of /healthz and /readyz; 0 is off")
	flag.StringVar(&o.metricsAddress, "metrics-address", "0", "address of /metrics; 0 is off")
	flag.TextVar(&level, "log-level", slog.LevelInfo, "debug, info, warn or error")
	o.bareMetal.AddFlags(flag.CommandLine)
	variablesErr := readVariables()
	flag.Parse()
	if variablesErr != nil {
		fmt.Fprintln(os.Stderr, variablesErr)
		os.Exit(2)
	}
	o.agents.MaxSurge = intstr.Parse(*surge)

	log := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	log.Info("starting", "version", version.Version)
	if err := o.run(); err != nil {
		log.Error(err, "exiting")
		os.Exit(1)
	}
}

func (o options) run() error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: there are only flags", flag.Arg(0))
	}
	name, setup := controllers.Name, o.setup
	if o.bareMetal.Enabled {
		name = metal3.BareMetalName
		setup = func(mgr ctrl.Manager) error { return metal3.SetupBareMetal(mgr, o.bareMetal) }
	} else if err := o.agents.Validate(); err != nil {
		return err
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
		Cache:                         controllers.CacheOptions(o.agents.Namespace),
		Metrics:                       metricsserver.Options{BindAddress: o.metricsAddress},
		HealthProbeBindAddress:        o.healthAddress,
		LeaderElection:                true,
		LeaderElectionID:              name,
		LeaderElectionNamespace:       o.agents.Namespace,
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return err
	}
	if err := errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping), setup(mgr)); err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

func (o options) setup(mgr ctrl.Manager) error {
	if o.replicas > 0 {
		if err := controllers.SetupReplicas(mgr, o.replicas); err != nil {
			return err
		}
	}
	return errors.Join(
		controllers.SetupDaemonSet(mgr, o.agents),
		controllers.SetupStatus(mgr, o.agents.Namespace),
		services.Setup(mgr, o.classes),
		services.SetupAnnounced(mgr, o.agents.Namespace),
		metal3.SetupInventory(mgr),
	)
}
