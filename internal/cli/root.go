// Package cli is the anyvip command.
package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"anyvip.dev/anyvip/internal/version"
)

// New returns the root command.
func New() *cobra.Command {
	root := &cobra.Command{
		Use:          "anyvip",
		Short:        "Set up and inspect VIPs that are announced over BGP",
		SilenceUsage: true,
		Version:      version.Version,
		Example: `  anyvip init --api-vip 10.200.0.1 --local-asn 65101 --peer 10.1.0.1=65001 >anyvip.yaml
  anyvip status --watch
  anyvip why 10.200.0.1
  source <(anyvip completion bash)`,
	}
	if filepath.Base(os.Args[0]) == "kubectl-anyvip" {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl anyvip"}
	}
	render := &cobra.Command{
		Use:   "render",
		Short: "Turn an anyvip config into files for an installer, a host or a switch",
		Example: `  anyvip render kubeadm --config anyvip.yaml --image registry.example.com/anyvip:v1 --dir /
  anyvip render switch --config anyvip.yaml --format frr --peer rack1-a --subnet 10.1.0.0/26`,
	}
	render.AddCommand(newRenderConfig(), newRenderOpenShift(), newRenderMachineConfigs(), newRenderKubeadm(), newRenderTalos(), newRenderSystemd(), newRenderSwitch())
	root.AddCommand(newInit(), newAddKey(), newValidate(), newMigrate(), render, newPreflight(), newStatus(), newWhy(), newDrain(), newUndrain(), newVersion())
	return root
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  anyvip version",
		Args:    cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintln(cmd.OutOrStdout(), version.Version)
		},
	}
}
