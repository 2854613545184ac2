package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"anyvip.dev/anyvip/internal/hostfiles"
)

func newRenderConfig() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Write a node's config file from the resources in the cluster",
		Long: `Print the cluster's present BGPPeers, VIPAdvertisements and AddressPools, and the Secrets
that they use, as one config file. Put it on the nodes after a change, so that the file
which they start from and fall back on is current. It holds passwords: keep it private.`,
		Example: `  anyvip render config --file /etc/anyvip/anyvip.yaml
  anyvip render config --drop BGPPeer/old-rack --file anyvip.yaml`,
		Args: cobra.NoArgs,
	}
	cluster, dropped := addClusterFlags(cmd), addDropFlag(cmd)
	file := cmd.Flags().String("file", "", "replace this `FILE` in one step, readable by its owner alone, in place of printing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		c, err := cluster.client()
		if err != nil {
			return err
		}
		config, err := readHostConfig(cmd.Context(), c, cluster.namespace, *dropped)
		if err != nil {
			return err
		}
		if len(config.Spec.Advertisements) == 0 {
			return errors.New("the cluster has no VIPAdvertisement, so no host could announce anything")
		}
		written := config.File()
		if *file == "" {
			_, err = cmd.OutOrStdout().Write(written.Content)
			return err
		}
		written.Path = *file
		return hostfiles.Write("", written)
	}
	return cmd
}
