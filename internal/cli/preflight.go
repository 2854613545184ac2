//go:build linux

package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/internal/cli/preflight"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

type preflightReport struct {
	Passed   bool                `json:"passed"`
	Findings []preflight.Finding `json:"findings"`
}

func newPreflight() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "preflight --config FILE",
		Short: "Try a config on this host before installing",
		Long: `Open a session with each peer that applies to this host, announcing nothing, and name what is wrong.
A VIP in the host's own subnet needs no peer. For one in PowerVS, it reads the workspace's routes.
The sessions of a running agent are left alone. The exit status is 1 if there is an error, or with --strict a warning.`,
		Example: "  anyvip preflight --config anyvip.yaml --node-labels node-role.kubernetes.io/control-plane=",
		Args:    cobra.NoArgs,
	}
	var o preflight.Options
	hostname, _ := os.Hostname() // it only seeds router IDs
	o.Node.Name = strings.ToLower(hostname)
	flags := cmd.Flags()
	configs := flags.StringArray("config", nil, "config file or folder (repeatable)")
	nodeLabels := flags.String("node-labels", "", "labels that this node will have, as k=v,… (default: check every VIP)")
	flags.StringVar(&o.StateDir, "state-dir", statedir.Default, "state folder of an agent that may be running")
	flags.DurationVar(&o.Timeout, "timeout", 6*time.Second, "how long to wait for sessions and BFD")
	flags.BoolVar(&o.Joining, "joining", false, "other nodes serve the VIPs already, so an answer on one is no fault")
	strict := flags.Bool("strict", false, "fail on warnings too")
	output := addOutputFlag(cmd)
	cobra.CheckErr(cmd.MarkFlagRequired("config"))

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if o.Node.Labels, err = labels.ConvertSelectorToLabelsMap(*nodeLabels); err != nil {
			return fmt.Errorf("--node-labels must be key=value,…: %w", err)
		}
		if o.Timeout < time.Second {
			return errors.New("--timeout must be 1s or more")
		}
		objects, err := manifest.Load(*configs...)
		if err != nil {
			return err
		}
		if !flags.Changed("node-labels") {
			// Any host may turn out to be one that an advertisement selects.
			for i := range objects.Config.Advertisements {
				objects.Config.Advertisements[i].Nodes = labels.Everything()
			}
		}
		// An interrupted run still closes its sessions.
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		findings, err := preflight.Run(ctx, objects.Config, o)
		if err != nil {
			return err
		}
		passed := !slices.ContainsFunc(findings, func(f preflight.Finding) bool {
			return f.Result == preflight.Error || *strict && f.Result == preflight.Warning
		})
		err = output.print(cmd, preflightReport{passed, findings}, func(w io.Writer) {
			row(w, "RESULT", "KIND", "NAME", "ADDRESS", "REASON", "MESSAGE")
			for _, f := range findings {
				row(w, f.Result, f.Kind, f.Name, f.Address, f.Reason, f.Message)
			}
		})
		if err == nil && !passed {
			err = errors.New("preflight failed")
		}
		return err
	}
	return cmd
}
