package agent

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/kube"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
)

// Options are the agent's flags.
type Options struct {
	Config         []string
	API            kube.Options
	NodeLabels     string
	StateDir       string
	Bootstrap      bool
	MetricsAddress string
	ProbeSocket    string
	LogLevel       string
}

// AddFlags binds o to flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	host, _ := os.Hostname() // if this fails, the flag is required
	flags.StringArrayVar(&o.Config, "config", nil, "file or folder of resources, reloaded on change; may be repeated")
	flags.StringVar(&o.API.Kubeconfig, "kubeconfig", "", "also follow this cluster's API; a pod with a service account does so anyway")
	flags.StringVar(&o.API.Namespace, "namespace", v1alpha1.DefaultNamespace, "namespace of the Secrets that resources name")
	flags.StringVar(&o.API.Node, "node-name", strings.ToLower(host), "name of this node")
	flags.StringVar(&o.NodeLabels, "node-labels", "", "labels of this node, as k=v,…, until its Node is known")
	flags.StringVar(&o.StateDir, "state-dir", statedir.Default, "folder for the lock, the control socket and the last good objects")
	flags.BoolVar(&o.Bootstrap, "bootstrap", false, `on an installer's bootstrap machine: announce the VIPAdvertisement "api" from boot until its API has come and gone`)
	flags.StringVar(&o.MetricsAddress, "metrics-address", "127.0.0.1:9179", "where to serve /metrics, /healthz and /readyz; empty for nowhere")
	flags.StringVar(&o.ProbeSocket, "probe-socket", "", `socket on which this process answers "anyvip-agent probe"`)
	flags.StringVar(&o.LogLevel, "log-level", "info", "debug, info, warn or error")
}

// Logger returns the logger that the flags ask for.
func (o *Options) Logger() (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(o.LogLevel)) != nil {
		return nil, errors.New("--log-level must be debug, info, warn or error")
	}
	return slog.New(slog.NewTextHandler(stderr, &slog.HandlerOptions{Level: level})), nil
}

func (o *Options) usesAPI() bool { return !o.Bootstrap && o.API.Available() }

// node checks the flags, and returns the identity that they give.
func (o *Options) node() (decide.Node, error) {
	set, err := labels.ConvertSelectorToLabelsMap(o.NodeLabels)
	switch {
	case err != nil:
		err = fmt.Errorf("--node-labels must be key=value,… (the value may be empty): %w", err)
	case o.API.Node == "":
		err = errors.New("--node-name is required")
	case o.Bootstrap && o.API.Kubeconfig != "":
		err = errors.New("--bootstrap runs from files alone: leave out --kubeconfig")
	case len(o.Config) == 0 && !o.usesAPI():
		err = errors.New("give --config, --kubeconfig or both")
	}
	return decide.Node{Name: o.API.Node, Labels: set}, err
}
