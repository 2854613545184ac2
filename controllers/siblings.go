package controllers

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/clusterstatus"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	// seedCount is how many nodes are listed for an advertisement. Each of them names all the others.
	seedCount = 3
	// recheckSecrets is how often the Secrets are read, in case somebody has deleted one. The
	// manager has no right to watch Secrets.
	recheckSecrets = time.Minute
)

// siblingSecrets gives the agents a key, if the cluster has none, and tells them where to find each other.
type siblingSecrets struct {
	client    client.Client
	reader    client.Reader
	namespace string

	seeds   map[string][]byte // As last read or written.
	checkAt time.Time
}

func (s *siblingSecrets) reconcile(ctx context.Context, nodes []clusterstatus.Node) error {
	if time.Now().Before(s.checkAt) && sameData(s.seeds, chooseSeeds(s.seeds, nodes)) {
		return nil
	}
	if _, err := s.getOrCreate(ctx, v1alpha1.SiblingSecret, map[string][]byte{v1alpha1.SiblingKey: []byte(spec.NewSiblingKey())}); err != nil {
		return err
	}
	secret, err := s.getOrCreate(ctx, v1alpha1.SiblingAddressSecret, nil)
	if err != nil {
		return err
	}
	if seeds := chooseSeeds(secret.Data, nodes); !sameData(seeds, secret.Data) {
		secret.Data = seeds
		if err := s.client.Update(ctx, secret); err != nil {
			return err
		}
	}
	s.seeds, s.checkAt = secret.Data, time.Now().Add(recheckSecrets)
	return nil
}

func sameData(a, b map[string][]byte) bool { return maps.EqualFunc(a, b, bytes.Equal) }

// getOrCreate makes the agents' account the owner of a new Secret, so that it goes with an uninstall.
func (s *siblingSecrets) getOrCreate(ctx context.Context, name string, data map[string][]byte) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	err := s.reader.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: name}, secret)
	if !apierrors.IsNotFound(err) {
		return secret, err
	}
	var account corev1.ServiceAccount
	if err := s.reader.Get(ctx, client.ObjectKey{Namespace: s.namespace, Name: v1alpha1.AgentName}, &account); err != nil {
		return nil, fmt.Errorf("reading the agents' service account: %w", err)
	}
	secret = &corev1.Secret{Data: data, ObjectMeta: metav1.ObjectMeta{
		Namespace: s.namespace, Name: name,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ServiceAccount", Name: account.Name, UID: account.UID}},
	}}
	return secret, s.client.Create(ctx, secret)
}

// chooseSeeds lists a few nodes that announce each advertisement, or lack only a session. Every agent
// hears of each change, so a list stays for as long as all but one of its nodes still qualify.
func chooseSeeds(old map[string][]byte, nodes []clusterstatus.Node) map[string][]byte {
	announcing := map[string][]string{}
	for _, node := range nodes {
		address := node.Report.Siblings.Address
		if node.Reason != "" || address == "" {
			continue
		}
		for _, v := range node.Report.VIPs {
			list := announcing[v.Advertisement]
			// A node whose session another speaker still has gets that speaker's traffic, and needs its siblings.
			serves := v.State != v1alpha1.VIPWithdrawn || v.Reason == reason.NoSession
			if serves && !v.PodNetwork && (list == nil || list[len(list)-1] != address) {
				announcing[v.Advertisement] = append(list, address)
			}
		}
	}
	seeds := map[string][]byte{}
	for name, addresses := range announcing {
		kept := slices.DeleteFunc(strings.Fields(string(old[name])), func(a string) bool { return !slices.Contains(addresses, a) })
		seeds[name] = old[name]
		if len(kept) < min(len(addresses), seedCount-1) {
			seeds[name] = []byte(strings.Join(addresses[:min(len(addresses), seedCount)], " "))
		}
	}
	return seeds
}
