package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

// readSwitchInput reads the configuration from files, from standard input or, given no paths, from the cluster.
func readSwitchInput(cmd *cobra.Command, paths []string, cluster *clusterFlags, withPasswords bool) (spec.Config, error) {
	var objects *manifest.Objects
	var err error
	switch {
	case len(paths) == 0:
		c, err := cluster.client()
		if err != nil {
			return spec.Config{}, fmt.Errorf("with no --config, the cluster is read: %w", err)
		}
		return readClusterConfig(cmd.Context(), c, cluster.namespace, withPasswords)
	case slices.Equal(paths, []string{"-"}):
		objects, err = manifest.ParseCluster("standard input", cmd.InOrStdin())
	case slices.Contains(paths, "-"):
		err = errors.New("--config - reads a whole configuration from standard input, so give no other --config")
	default:
		objects, err = manifest.Load(paths...)
	}
	if err != nil {
		return spec.Config{}, err
	}
	return objects.Config, nil
}

// readClusterConfig reads Secrets only if asked to, since that needs more rights.
func readClusterConfig(ctx context.Context, c client.Reader, namespace string, withPasswords bool) (spec.Config, error) {
	var peers v1alpha1.BGPPeerList
	var advertisements v1alpha1.VIPAdvertisementList
	var pools v1alpha1.AddressPoolList
	for _, list := range []client.ObjectList{&peers, &advertisements, &pools} {
		err := c.List(ctx, list)
		if meta.IsNoMatchError(err) {
			return spec.Config{}, errors.New("anyvip's resources are not installed in this cluster: give --config")
		} else if err != nil {
			return spec.Config{}, fmt.Errorf("reading the cluster: %w", err)
		}
	}
	config := spec.Config{Secrets: spec.Secrets{}}
	var peerErr, advertisementErr, poolErr error
	config.Peers, peerErr = parseEach(v1alpha1.KindBGPPeer, peers.Items, spec.ParsePeer)
	config.Advertisements, advertisementErr = parseEach(v1alpha1.KindVIPAdvertisement, advertisements.Items, spec.ParseAdvertisement)
	config.Pools, poolErr = parseEach(v1alpha1.KindAddressPool, pools.Items, spec.ParsePool)
	if err := cmp.Or(peerErr, advertisementErr, poolErr); err != nil {
		return spec.Config{}, err
	}
	for _, peer := range config.Peers {
		if !withPasswords || peer.PasswordRef == nil {
			continue
		}
		var secret corev1.Secret
		err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: peer.PasswordRef.Name}, &secret)
		if client.IgnoreNotFound(err) != nil {
			return spec.Config{}, fmt.Errorf("reading the password of BGPPeer %s: %w", peer.Name, err)
		}
		if err == nil {
			config.Secrets[secret.Name] = secret.Data
		}
	}
	return config, nil
}

func parseEach[O, T any, P interface {
	*O
	GetName() string
}](kind string, objects []O, parse func(P) (T, field.ErrorList)) (parsed []T, err error) {
	for i := range objects {
		object := P(&objects[i])
		value, errs := parse(object)
		if len(errs) > 0 {
			return nil, fmt.Errorf("%s/%s: %w", kind, object.GetName(), errs.ToAggregate())
		}
		parsed = append(parsed, value)
	}
	return parsed, nil
}
