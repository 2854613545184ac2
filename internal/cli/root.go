// Package cli is the anyvip command.
package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"anyvip.dev/anyvip/internal/version"
)

// New returns the root command.
func New() *cobra.Command {
	root := &cobra.Command{
		Use:          "anyvip",
		Short:        "Set up and inspect VIPs that are announced over BGP",
		SilenceUsage: true,
	}
	render := &cobra.Command{
		Use:   "render",
		Short: "Turn an anyvip config into files for an installer, a host or a switch",
	}
	root.AddCommand(render, newStatus(), newValidate(), newVersion())
	addInstallCommands(root, render)
	addFabricCommands(root, render)
	addClusterCommands(root)
	return root
}

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(cmd *cobra.Command, _ []string) {
			fmt.Fprintln(cmd.OutOrStdout(), version.Version)
		},
	}
}
