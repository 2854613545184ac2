package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/clusterstatus"
)

func clusterTarget(cmd *cobra.Command, flags *clusterFlags, name string) (drainTarget, error) {
	cluster, c, err := flags.overview(cmd)
	if err != nil {
		return drainTarget{}, err
	}
	node, err := cluster.Node(name)
	return drainTarget{
		name: name,
		set:  func(ctx context.Context, reason string) error { return annotateDrain(ctx, c, name, reason) },
		report: func(ctx context.Context) (v1alpha1.NodeStatus, error) {
			var state v1alpha1.BGPNodeState
			err := c.Get(ctx, client.ObjectKey{Name: name}, &state)
			return state.Status, err
		},
		irreplaceable: servedOnlyBy(cluster, node),
		unreliable:    node.Message,
	}, err
}

// annotateDrain sets the administrator's annotation or, if reason is empty, removes
// it and fails if another party's remains.
func annotateDrain(ctx context.Context, c client.Client, name, reason string) error {
	var value any
	if reason != "" {
		value = reason
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]any{v1alpha1.DrainAnnotationPrefix + "admin": value}}})
	if err != nil {
		return err
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	if err := c.Patch(ctx, node, client.RawPatch(types.MergePatchType, patch)); err != nil || reason != "" {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(node.Annotations)) {
		if strings.HasPrefix(key, v1alpha1.DrainAnnotationPrefix) {
			return fmt.Errorf("%s is still drained by its annotation %s: %s", name, key, node.Annotations[key])
		}
	}
	return nil
}

// servedOnlyBy lists the VIPs that a drain would take from node, and that no other announces.
func servedOnlyBy(c clusterstatus.Cluster, node clusterstatus.Node) []string {
	only := map[string]bool{}
	for _, v := range node.Report.VIPs {
		if node.Reason == "" && !v.PodNetwork && (v.State == v1alpha1.VIPAnnounced || v.State == v1alpha1.VIPLastResort) {
			only[v.Address] = true
		}
	}
	for _, o := range c.Advertisements {
		for _, e := range o.Entries {
			if e.Node != node.Name && e.Up() {
				delete(only, e.Address)
			}
		}
	}
	return slices.Sorted(maps.Keys(only))
}
