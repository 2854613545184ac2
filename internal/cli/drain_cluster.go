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
		setUnlessLast: drainGuard{c, flags.namespace, name}.drain,
		unreliable:    node.Message,
	}, err
}

// annotateDrain sets the administrator's annotation or, if reason is empty, removes
// it and fails if another party's remains.
func annotateDrain(ctx context.Context, c client.Client, name, reason string) error {
	node, err := annotate(ctx, c, name, v1alpha1.DrainAnnotationPrefix+"admin", reason)
	if err != nil || reason != "" {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(node.Annotations)) {
		if strings.HasPrefix(key, v1alpha1.DrainAnnotationPrefix) {
			return fmt.Errorf("%s is still drained by its annotation %s: %s", name, key, node.Annotations[key])
		}
	}
	return nil
}

// annotate sets an annotation of a Node or, if text is empty, removes it.
func annotate(ctx context.Context, c client.Client, name, key, text string) (*corev1.Node, error) {
	var value any
	if text != "" {
		value = text
	}
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": map[string]any{key: value}}})
	if err != nil {
		return nil, err
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}}
	return node, c.Patch(ctx, node, client.RawPatch(types.MergePatchType, patch))
}
