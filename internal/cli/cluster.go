package cli

import "github.com/spf13/cobra"

func addClusterCommands(root *cobra.Command) {}
