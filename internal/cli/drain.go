package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/overview"
)

const adminDrain = v1alpha1.DrainAnnotationPrefix + "admin"

func newDrain() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drain NODE",
		Short: "Move all VIPs' traffic off a node",
		Long: `Make a node's routes least preferred, withdraw them after each VIP's drainTime, and
wait for that. The node stays drained, across reboots too, until "anyvip undrain".`,
		Example: `  anyvip drain master-2 --reason "new NIC" && kubectl drain master-2 --ignore-daemonsets`,
		Args:    cobra.ExactArgs(1),
	}
	flags := addClusterFlags(cmd)
	reason := cmd.Flags().String("reason", "maintenance", "why, as shown in status")
	force := cmd.Flags().Bool("force", false, "drain even the last node that announces a VIP")
	timeout := cmd.Flags().Duration("timeout", 11*time.Minute, "how long to wait for the routes to go; 0 does not wait")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cluster, c, err := flags.overview(cmd)
		if err != nil {
			return err
		}
		node, err := cluster.Node(args[0])
		if err != nil {
			return err
		}
		if vips := servedOnlyBy(cluster, node.Name); len(vips) > 0 && !*force {
			return fmt.Errorf("no other node announces %s, which would become unreachable; --force drains %s all the same",
				strings.Join(vips, ", "), node.Name)
		}
		if _, err := setDrain(cmd.Context(), c, node.Name, reason); err != nil {
			return err
		}
		switch {
		case node.Reason != "":
			return fmt.Errorf("%s is marked to drain, but may still announce: %s", node.Name, node.Message)
		case *timeout == 0:
			fmt.Fprintf(cmd.OutOrStdout(), "%s is draining\n", node.Name)
		default:
			if err := awaitWithdrawal(cmd.Context(), c, node.Name, *timeout); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "%s is drained\n", node.Name)
		}
		return nil
	}
	return cmd
}

func newUndrain() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "undrain NODE",
		Short: "Let a drained node announce again",
		Args:  cobra.ExactArgs(1),
	}
	flags := addClusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := flags.client()
		if err != nil {
			return err
		}
		node, err := setDrain(cmd.Context(), c, args[0], nil)
		if err != nil {
			return err
		}
		for _, key := range slices.Sorted(maps.Keys(node.Annotations)) {
			if strings.HasPrefix(key, v1alpha1.DrainAnnotationPrefix) {
				return fmt.Errorf("%s is still drained by its annotation %s: %s", node.Name, key, node.Annotations[key])
			}
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s is no longer drained\n", node.Name)
		return nil
	}
	return cmd
}

// setDrain sets the administrator's annotation, or removes it if reason is nil.
func setDrain(ctx context.Context, c client.Client, name string, reason *string) (*corev1.Node, error) {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]any{adminDrain: reason}}})
	if err != nil {
		return nil, err
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return node, c.Patch(ctx, node, client.RawPatch(types.MergePatchType, patch))
}

// servedOnlyBy lists the VIPs that node has a route for, and no other announces.
func servedOnlyBy(c overview.Cluster, node string) []string {
	here, elsewhere := map[string]bool{}, map[string]bool{}
	for _, o := range c.Advertisements {
		for _, e := range o.Entries {
			if e.Node != node && e.Up() {
				elsewhere[e.Address] = true
			} else if e.Node == node && (e.Up() || e.State == string(v1alpha1.VIPLastResort)) {
				here[e.Address] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(here)), func(vip string) bool { return elsewhere[vip] })
}

func awaitWithdrawal(ctx context.Context, c client.Client, node string, timeout time.Duration) error {
	var cause error
	err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
		var state v1alpha1.BGPNodeState
		// The drain itself may move the API's VIP, and break this connection.
		if err := c.Get(ctx, client.ObjectKey{Name: node}, &state); err != nil {
			if cause == nil || ctx.Err() == nil {
				cause = err
			}
			return false, nil
		}
		for _, v := range state.Status.VIPs {
			if v.State != v1alpha1.VIPWithdrawn {
				cause = fmt.Errorf("%s is still %s", v.Address, v.State)
				return false, nil
			}
		}
		return true, nil
	})
	if err != nil {
		return fmt.Errorf("%s is marked to drain, but after %v: %w", node, timeout, cause)
	}
	return nil
}
