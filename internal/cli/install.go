package cli

import "github.com/spf13/cobra"

func addInstallCommands(root, render *cobra.Command) {
	root.AddCommand(newInit())
	render.AddCommand(newRenderOpenShift(), newRenderKubeadm(), newRenderSystemd())
}
