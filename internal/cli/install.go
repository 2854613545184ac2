package cli

import "github.com/spf13/cobra"

func addInstallCommands(root, render *cobra.Command) {}
