package cli

import (
	"github.com/spf13/cobra"

	"anyvip.dev/anyvip/internal/hostfiles"
)

func newRenderTalos() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "talos",
		Short: "Print a Talos machine-config patch that runs the agent",
		Long: `Print a patch for the machine config of Talos 1.14 or later.

Every node needs the patch for its role: on a worker with no VIP, it only
creates the folder that the operator's DaemonSet mounts.`,
		Example: `  anyvip render talos --config anyvip.yaml --image registry.example.com/anyvip:v1 >control-plane.patch.yaml
  anyvip render talos --config anyvip.yaml --image registry.example.com/anyvip:v1 --role worker >worker.patch.yaml`,
		Args: cobra.NoArgs,
	}
	f := addHostFlags(cmd, "control-plane")
	image := cmd.Flags().String("image", "", "anyvip's image, which the nodes must be able to pull")
	subnets := cmd.Flags().StringSlice("node-subnet", nil, "the subnets of the nodes' own addresses, in every family; needed with an IPv6 VIP")
	cobra.CheckErr(cmd.MarkFlagRequired("image"))

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		nodeSubnets, err := parseRanges("--node-subnet", *subnets)
		if err != nil {
			return err
		}
		f.mayBeIdle = f.role == "worker"
		config, host, err := f.resolve()
		if err != nil {
			return err
		}
		patch, err := config.Talos(host, hostfiles.TalosOptions{Image: *image, NodeSubnets: nodeSubnets})
		if err != nil {
			return err
		}
		_, err = cmd.OutOrStdout().Write(patch)
		return err
	}
	return cmd
}
