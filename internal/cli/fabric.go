package cli

import "github.com/spf13/cobra"

func addFabricCommands(root, render *cobra.Command) {
	root.AddCommand(newPreflight())
	render.AddCommand(newRenderSwitch())
}
