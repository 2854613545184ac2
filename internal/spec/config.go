// Package spec turns API objects into validated types with their defaults
// filled in. Objects from files and from the API take this one path; the CRDs'
// rules say the same things to the API server.
package spec

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Config is a whole valid configuration.
type Config struct {
	Peers          []Peer
	Advertisements []Advertisement
	Pools          []Pool
	Secrets        Secrets
}

// Secrets holds the data of Secrets, by name and key.
type Secrets map[string]map[string][]byte

// Get returns the value that ref names, less the line break that echo or an
// editor puts at its end. The error never holds the value.
func (s Secrets) Get(ref v1alpha1.SecretKeyRef) (string, error) {
	data, ok := s[ref.Name]
	if !ok {
		return "", fmt.Errorf("there is no Secret %q", ref.Name)
	}
	value := bytes.TrimRight(data[ref.Key], "\r\n")
	if len(value) == 0 {
		return "", fmt.Errorf("key %q of Secret %q is missing or empty", ref.Key, ref.Name)
	}
	return string(value), nil
}

// SecretRefs lists the Secret keys that c uses.
func (c Config) SecretRefs() []v1alpha1.SecretKeyRef {
	var refs []v1alpha1.SecretKeyRef
	for _, p := range c.Peers {
		if p.PasswordRef != nil {
			refs = append(refs, *p.PasswordRef)
		}
	}
	for _, a := range c.Advertisements {
		if a.PowerVS != nil {
			refs = append(refs, a.PowerVS.APIKey)
		}
		for _, cred := range a.Credentials() {
			if cred.File == "" {
				refs = append(refs, cred.Secret)
			}
		}
	}
	return refs
}

// Set gives one key a value, without changing a map that s may share with a copy.
func (s Secrets) Set(ref v1alpha1.SecretKeyRef, value []byte) {
	data := map[string][]byte{}
	maps.Copy(data, s[ref.Name])
	data[ref.Key] = value
	s[ref.Name] = data
}

// OldestFirst orders the API's objects. Where two want one thing, the newcomer loses.
func OldestFirst(a, b metav1.Object) int {
	return cmp.Or(a.GetCreationTimestamp().Compare(b.GetCreationTimestamp().Time), cmp.Compare(a.GetName(), b.GetName()))
}
