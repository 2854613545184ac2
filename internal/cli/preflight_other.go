//go:build !linux

package cli

import (
	"errors"

	"github.com/spf13/cobra"
)

func newPreflight() *cobra.Command {
	return &cobra.Command{
		Use:                "preflight",
		Short:              "Try a config on a Linux host before installing",
		DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("run preflight on the Linux host that is to be a node")
		},
	}
}
