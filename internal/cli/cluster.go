package cli

import (
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/clusterstatus"
)

// clusterFlags say which cluster a command works on, as kubectl's do.
type clusterFlags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	// namespace is where anyvip is installed, unless the command gives it another meaning.
	namespace string
}

func addClusterFlags(cmd *cobra.Command) *clusterFlags {
	f := &clusterFlags{}
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig file (default: $KUBECONFIG or ~/.kube/config)")
	cmd.Flags().StringVarP(&f.namespace, "namespace", "n", v1alpha1.DefaultNamespace, "namespace that anyvip is installed in")

	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.Namespace.LongName = "" // Leave out kubectl's --namespace, since ours is above.
	names.Timeout.Default = "15s"
	names.Timeout.Description = "how long to wait for each answer from the API"
	names.CurrentContext.Description = "kubeconfig context; kubectl's other flags, such as --server, --token and --as, work too"
	kubectl := pflag.NewFlagSet("", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&f.overrides, kubectl, names)
	kubectl.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = flag.Name != clientcmd.FlagContext && flag.Name != clientcmd.FlagTimeout
		if flag.Name == clientcmd.FlagAPIServer {
			flag.Shorthand = "s"
		}
		cmd.Flags().AddFlag(flag)
	})
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(clientcmd.FlagContext, f.completeContexts))
	return f
}

func addStateDirFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("state-dir", "", "ask the agent on this host that has this state folder, not the cluster")
}

func (f *clusterFlags) config() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &f.overrides)
}

// client returns an API client for the core types, anyvip's, and any that more adds.
func (f *clusterFlags) client(more ...func(*runtime.Scheme) error) (client.Client, error) {
	log.SetLogger(logr.Discard())
	config, err := f.config().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no kubeconfig found: give --kubeconfig or set KUBECONFIG")
	} else if err != nil {
		return nil, err
	}
	config.QPS = -1 // no client-side rate limit
	scheme := runtime.NewScheme()
	types := runtime.NewSchemeBuilder(append(more, corev1.AddToScheme, v1alpha1.AddToScheme)...)
	if err := types.AddToScheme(scheme); err != nil {
		return nil, err
	}
	return client.New(config, client.Options{Scheme: scheme})
}

// overview reads the state of the cluster, and returns the client that it used.
func (f *clusterFlags) overview(cmd *cobra.Command) (clusterstatus.Cluster, client.Client, error) {
	c, err := f.client(discoveryv1.AddToScheme)
	if err != nil {
		return clusterstatus.Cluster{}, nil, err
	}
	snapshot, err := clusterstatus.Load(cmd.Context(), c, f.namespace)
	if meta.IsNoMatchError(err) {
		return clusterstatus.Cluster{}, nil, errors.New("anyvip's resources are not installed in this cluster")
	} else if err != nil {
		return clusterstatus.Cluster{}, nil, fmt.Errorf("reading the cluster: %w", err)
	}
	return snapshot.Summarize(), c, nil
}
