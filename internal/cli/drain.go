package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/nodeapi/control"
	"anyvip.dev/anyvip/internal/reason"
)

// drainTarget is a node, reached through the cluster or through its agent's socket.
type drainTarget struct {
	name string
	// set drains the node, or undrains it if reason is empty.
	set    func(ctx context.Context, reason string) error
	report func(ctx context.Context) (v1alpha1.NodeStatus, error)
	// setUnlessLast drains the node, unless it is known to be the last one of a VIP or Service.
	setUnlessLast func(ctx context.Context, reason string) error
	// unreliable says why the node's reports cannot be trusted. It is empty if they can.
	unreliable string
}

// addDrainTarget gives cmd its argument and flags, and returns what reads them.
func addDrainTarget(cmd *cobra.Command) func(args []string) (drainTarget, error) {
	cmd.Args = cobra.MaximumNArgs(1)
	flags, stateDir := addClusterFlags(cmd), addStateDirFlag(cmd)
	cmd.ValidArgsFunction = flags.completeNodes
	return func(args []string) (drainTarget, error) {
		name := strings.Join(args, "")
		if *stateDir != "" {
			return localTarget(cmd.Context(), *stateDir, name)
		} else if name == "" {
			return drainTarget{}, errors.New("name the node, or give --state-dir for the agent on this host")
		}
		return clusterTarget(cmd, flags, name)
	}
}

func localTarget(ctx context.Context, stateDir, name string) (drainTarget, error) {
	t := drainTarget{
		set:    func(ctx context.Context, reason string) error { return control.Drain(ctx, stateDir, reason) },
		report: func(ctx context.Context) (v1alpha1.NodeStatus, error) { return control.Status(ctx, stateDir) },
	}
	t.setUnlessLast = siblingGuard{t.set, t.report}.drain
	status, err := t.report(ctx)
	t.name = status.Node
	if err == nil && name != "" && name != t.name {
		err = fmt.Errorf("the agent in %s is that of %s, not %s", stateDir, t.name, name)
	}
	return t, err
}

func newDrain() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain NODE",
		Short: "Move all VIPs' traffic off a node",
		Long: `Make a node's routes least preferred, withdraw them after each VIP's drainTime, and
wait for that. The node stays drained, across reboots too, until "anyvip undrain".`,
		Example: `  anyvip drain master-2 --reason "new NIC" && kubectl drain master-2 --ignore-daemonsets
  anyvip drain --state-dir /var/lib/anyvip`,
	}
	target := addDrainTarget(cmd)
	reason := cmd.Flags().String("reason", "maintenance", "why, as shown in status")
	force := cmd.Flags().Bool("force", false, "drain even the last node that announces a VIP or a Service")
	timeout := cmd.Flags().Duration("timeout", 11*time.Minute, "how long to wait for the routes to go; 0 does not wait")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *reason == "" {
			return errors.New("--reason is empty")
		}
		t, err := target(args)
		if err != nil {
			return err
		}
		set := t.setUnlessLast
		if *force {
			set = t.set
		}
		if err := set(cmd.Context(), *reason); err != nil {
			return err
		}
		if *timeout == 0 {
			fmt.Fprintf(cmd.OutOrStdout(), "%s is marked to drain\n", t.name)
			return nil
		}
		drained := func(v v1alpha1.VIPStatus) bool { return v.State == v1alpha1.VIPWithdrawn || v.PodNetwork }
		if err := t.await(cmd.Context(), *timeout, drained); err != nil {
			return fmt.Errorf("%s is marked to drain, but may still announce: %w", t.name, err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s is drained\n", t.name)
		return nil
	}
	return cmd
}

func newUndrain() *cobra.Command {
	cmd := &cobra.Command{Use: "undrain NODE", Short: "Let a drained node announce again", Example: "  anyvip undrain master-2"}
	target := addDrainTarget(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		t, err := target(args)
		if err != nil {
			return err
		}
		if err := t.set(cmd.Context(), ""); err != nil {
			return err
		}
		if t.unreliable != "" {
			fmt.Fprintf(cmd.OutOrStdout(), "%s is no longer marked to drain, but %s\n", t.name, t.unreliable)
			return nil
		}
		undrained := func(v v1alpha1.VIPStatus) bool { return v.Reason != reason.NodeDrained }
		if err := t.await(cmd.Context(), 15*time.Second, undrained); err != nil {
			return fmt.Errorf("this drain is lifted, but %s has not returned: %w", t.name, err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s is no longer drained\n", t.name)
		return nil
	}
	return cmd
}

// await waits until done holds for each VIP that the node reports.
func (t drainTarget) await(ctx context.Context, timeout time.Duration, done func(v1alpha1.VIPStatus) bool) error {
	if t.unreliable != "" {
		return errors.New(t.unreliable)
	}
	var cause error
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
		// A drain may move the API's own VIP and break this connection, so errors are not final.
		status, err := t.report(ctx)
		for _, v := range status.VIPs {
			if !done(v) {
				err = errors.New(strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", v.Address, v.State, v.Message), ": "))
			}
		}
		if cause == nil || ctx.Err() == nil { // An earlier error says more than "deadline exceeded".
			cause = err
		}
		return err == nil, nil
	})
	if err != nil {
		return cause
	}
	return nil
}
