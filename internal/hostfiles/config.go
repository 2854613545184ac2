package hostfiles

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

// Config is a configuration that is complete without a cluster: it includes the Secrets that it uses.
type Config struct {
	Spec spec.Config
	// Documents are the same objects as YAML, one in each document.
	Documents [][]byte
}

// NewConfig keeps of objects what a host needs: no status, no server-set
// metadata, and of the Secrets only the siblings' and the keys that are used.
func NewConfig(objects *manifest.Objects) (*Config, error) {
	if err := checkOwners(objects.Config); err != nil {
		return nil, err
	}
	c := &Config{Spec: objects.Config}
	var errs []error
	add := func(apiVersion, kind string, meta metav1.ObjectMeta, key string, value any) {
		text, err := yaml.Marshal(map[string]any{"apiVersion": apiVersion, "kind": kind, "metadata": meta, key: value})
		errs = append(errs, err)
		c.Documents = append(c.Documents, text)
	}
	userSet := func(m metav1.ObjectMeta) metav1.ObjectMeta {
		annotations := maps.Clone(m.Annotations)
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		return metav1.ObjectMeta{Name: m.Name, Labels: m.Labels, Annotations: annotations}
	}

	secrets := spec.Secrets{}
	for _, ref := range c.Spec.SecretRefs() {
		value, err := c.Spec.Secrets.Get(ref)
		if err != nil {
			return nil, fmt.Errorf("%w: a host reads its files without the API, so each Secret that they use must be with them", err)
		}
		secrets.Set(ref, []byte(value))
	}
	if siblings := c.Spec.Secrets[v1alpha1.SiblingSecret]; siblings != nil {
		secrets[v1alpha1.SiblingSecret] = siblings
	}
	for _, name := range slices.Sorted(maps.Keys(secrets)) {
		add("v1", "Secret", metav1.ObjectMeta{Name: name, Namespace: v1alpha1.DefaultNamespace}, "data", secrets[name])
	}
	for _, p := range c.Spec.Peers {
		_, err := p.Password(secrets)
		errs = append(errs, err)
	}
	for _, p := range objects.Peers {
		add(v1alpha1.GroupVersion.String(), v1alpha1.KindBGPPeer, userSet(p.ObjectMeta), "spec", p.Spec)
	}
	for _, a := range objects.Advertisements {
		add(v1alpha1.GroupVersion.String(), v1alpha1.KindVIPAdvertisement, userSet(a.ObjectMeta), "spec", a.Spec)
	}
	for _, p := range objects.Pools {
		add(v1alpha1.GroupVersion.String(), v1alpha1.KindAddressPool, userSet(p.ObjectMeta), "spec", p.Spec)
	}
	return c, errors.Join(errs...)
}

// checkOwners refuses a config in which one node must own each VIP, and the nodes cannot agree on which.
func checkOwners(c spec.Config) error {
	inPowerVS := func(a spec.Advertisement) bool { return a.PowerVS != nil }
	switch {
	case len(c.Peers)+len(c.Advertisements) == 0:
		return errors.New("the config has no BGPPeer and no VIPAdvertisement, so no host could announce anything")
	case c.Secrets[v1alpha1.SiblingSecret] != nil:
		return nil
	case slices.ContainsFunc(c.Advertisements, inPowerVS):
		return errors.New(`in PowerVS one node owns each VIP, and the config has no key with which the nodes could agree on it: run "anyvip add-key"`)
	case len(c.Peers) == 0:
		return errors.New(`the config has no BGPPeer, and no key with which the nodes could agree on each VIP's owner: ` +
			`add a peer or, for VIPs in the nodes' own subnet, run "anyvip add-key"`)
	}
	return nil
}

// File is the config as a host holds it. Only root may read its passwords.
func (c *Config) File() File { return configFile(ConfigPath, c.Documents) }

func configFile(path string, documents [][]byte) File {
	return File{path, 0o600, bytes.Join(documents, []byte("---\n"))}
}

// Announced names the VIPAdvertisements that select h.
func (c *Config) Announced(h Host) []string {
	var names []string
	for _, a := range c.Spec.Advertisements {
		if a.Nodes.Matches(h.Labels) {
			names = append(names, a.Name)
		}
	}
	return names
}
