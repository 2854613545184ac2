package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/clusterstatus"
	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

// readHostConfig makes a host's config of the cluster's resources. They take the
// same path as a file does, so what is returned is what an agent can load.
func readHostConfig(ctx context.Context, c client.Reader, namespace string, dropped []string) (*hostfiles.Config, error) {
	documents := []map[string]any{}
	for _, kind := range []string{v1alpha1.KindBGPPeer, v1alpha1.KindVIPAdvertisement, v1alpha1.KindAddressPool} {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(kind + "List"))
		err := c.List(ctx, &list)
		if meta.IsNoMatchError(err) {
			return nil, errors.New("anyvip's resources are not installed in this cluster")
		}
		if err != nil {
			return nil, fmt.Errorf("reading the cluster: %w", err)
		}
		for _, o := range list.Items {
			documents = append(documents, map[string]any{
				"apiVersion": o.GetAPIVersion(), "kind": kind, "spec": o.Object["spec"],
				"metadata": map[string]any{"name": o.GetName(), "labels": o.GetLabels()},
			})
		}
	}
	if err := checkNothingLost(ctx, c, namespace, dropped); err != nil {
		return nil, err
	}
	var secrets corev1.SecretList
	if err := c.List(ctx, &secrets, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("reading the cluster: %w", err)
	}
	for _, s := range secrets.Items {
		documents = append(documents, map[string]any{"apiVersion": "v1", "kind": "Secret", "metadata": map[string]any{"name": s.Name}, "data": s.Data})
	}

	text, marshalErr := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": documents})
	objects, err := manifest.Parse("the cluster", bytes.NewReader(text))
	if err := cmp.Or(marshalErr, err); err != nil {
		return nil, err
	}
	return hostfiles.NewConfig(objects)
}

func addDropFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringSlice("drop", nil, "leave out the object `KIND/NAME`, although nodes have it from their files and the API lacks it; may be repeated")
}

// checkNothingLost refuses to replace the nodes' files while they are the only source of an object.
func checkNothingLost(ctx context.Context, c client.Reader, namespace string, dropped []string) error {
	snapshot, err := clusterstatus.Load(ctx, c, namespace)
	if err != nil {
		return fmt.Errorf("reading the cluster: %w", err)
	}
	cluster := snapshot.Summarize()
	var lost []string
	for kind, objects := range map[string][]clusterstatus.Object{v1alpha1.KindBGPPeer: cluster.Peers, v1alpha1.KindVIPAdvertisement: cluster.Advertisements} {
		for _, o := range objects {
			name := kind + "/" + o.Name
			if o.FromFile && !slices.ContainsFunc(dropped, func(d string) bool { return strings.EqualFold(d, name) }) {
				lost = append(lost, name)
			}
		}
	}
	if lost != nil {
		return fmt.Errorf("the new files would lack %s, which nodes have only from their present files: create each in the API, or name it with --drop", nameSome(lost))
	}
	return nil
}
