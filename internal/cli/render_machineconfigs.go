package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/cli/openshift"
	"anyvip.dev/anyvip/internal/hostfiles"
)

func newRenderMachineConfigs() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "machineconfigs",
		Short: "Print OpenShift's MachineConfigs from the resources in the cluster",
		Long: `Print the MachineConfigs 99-master-anyvip and 99-worker-anyvip, with the cluster's
present BGPPeers, VIPAdvertisements and AddressPools, and the Secrets that they use.
Apply them after a change, so that the files which a node boots from are current.

With --config it reads files and not the cluster, for a cluster with no operator.`,
		Example: `  anyvip render machineconfigs | oc apply --server-side --force-conflicts -f -
  anyvip render machineconfigs --config anyvip.yaml --image registry.example.com/anyvip:v1`,
		Args: cobra.NoArgs,
	}
	cluster, dropped := addClusterFlags(cmd), addDropFlag(cmd)
	paths := cmd.Flags().StringArray("config", nil, "an anyvip config `FILE` or folder to use in place of the cluster's resources; may be repeated")
	image := cmd.Flags().String("image", "", "anyvip's image (default: that of the operator's agents)")

	load := func(ctx context.Context) (*hostfiles.Config, error) {
		if len(*paths) > 0 {
			if *image == "" {
				return nil, errors.New("--config needs --image")
			}
			return loadHostConfig(*paths)
		}
		c, err := cluster.client(appsv1.AddToScheme)
		if err != nil {
			return nil, err
		}
		config, err := readHostConfig(ctx, c, cluster.namespace, *dropped)
		if err == nil && *image == "" {
			*image, err = agentImage(ctx, c, cluster.namespace)
		}
		return config, err
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := load(cmd.Context())
		if err != nil {
			return err
		}
		text, err := openshift.MachineConfigs(config, *image)
		if err != nil {
			return err
		}
		_, err = cmd.OutOrStdout().Write(text)
		return err
	}
	return cmd
}

// agentImage returns the image of the operator's agents, which is sure to understand the cluster's resources.
func agentImage(ctx context.Context, c client.Reader, namespace string) (string, error) {
	var agents appsv1.DaemonSet
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: v1alpha1.AgentName}, &agents); err != nil {
		return "", fmt.Errorf("give --image, since the agents' image is not known: %w", err)
	}
	return agents.Spec.Template.Spec.Containers[0].Image, nil
}
