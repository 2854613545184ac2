package service

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// KubeVIPAddressesAnnotation is kube-vip's way to ask for addresses.
const KubeVIPAddressesAnnotation = "kube-vip.io/loadbalancerIPs"

// The annotations for each wish. The first that a Service has is the one that counts: anyvip's,
// and then those of MetalLB, kube-vip and Cilium, each with its present name before its former one.
var (
	addressAnnotations = []string{
		v1alpha1.ServiceAddressesAnnotation, "metallb.io/loadBalancerIPs", "metallb.universe.tf/loadBalancerIPs",
		KubeVIPAddressesAnnotation, "lbipam.cilium.io/ips", "io.cilium/lb-ipam-ips",
	}
	poolAnnotations  = []string{v1alpha1.PoolAnnotation, "metallb.io/address-pool", "metallb.universe.tf/address-pool"}
	shareAnnotations = []string{
		v1alpha1.ShareAnnotation, "metallb.io/allow-shared-ip", "metallb.universe.tf/allow-shared-ip",
		"lbipam.cilium.io/sharing-key", "io.cilium/lb-ipam-sharing-key",
	}
	shareNamespacesAnnotations = []string{"lbipam.cilium.io/sharing-cross-namespace", "io.cilium/lb-ipam-sharing-cross-namespace"}
)

// Wish is an annotation by which a Service asks for something. The zero value asks for nothing.
type Wish struct{ Annotation, Value string }

// Foreign reports whether the annotation is another load balancer's.
func (w Wish) Foreign() bool {
	return w.Annotation != "" && !strings.HasPrefix(w.Annotation, v1alpha1.GroupVersion.Group+"/")
}

// Items splits the value at commas and spaces.
func (w Wish) Items() []string { return strings.Fields(strings.ReplaceAll(w.Value, ",", " ")) }

// Wishes is what a Service's annotations ask for.
type Wishes struct {
	Addresses, Pool, Share Wish
	// ShareNamespaces lists the other namespaces that a Service with Cilium's sharing key shares with.
	ShareNamespaces Wish
	// Unknown is an annotation that is meant for anyvip, but is none of its own.
	Unknown string
}

// ReadWishes reads the annotations of svc.
func ReadWishes(svc *corev1.Service) Wishes {
	first := func(keys []string) Wish {
		for _, key := range keys {
			if value := strings.TrimSpace(svc.Annotations[key]); value != "" {
				return Wish{key, value}
			}
		}
		return Wish{}
	}
	w := Wishes{
		Addresses: first(addressAnnotations), Pool: first(poolAnnotations),
		Share: first(shareAnnotations), ShareNamespaces: first(shareNamespacesAnnotations),
	}
	keys := slices.Sorted(maps.Keys(svc.Annotations))
	if i := slices.IndexFunc(keys, misspelt); i >= 0 {
		w.Unknown = keys[i]
	}
	return w
}

// misspelt reports whether an annotation begins like anyvip's, as anyvip.dev/address
// and anyvip.io/pool do, without being one of them.
func misspelt(key string) bool {
	domain, _, _ := strings.Cut(strings.ToLower(key), "/")
	looksOurs := domain == "anyvip" || strings.HasPrefix(domain, "anyvip.") && strings.Count(domain, ".") == 1
	return looksOurs && !slices.Contains([]string{v1alpha1.ServiceAddressesAnnotation, v1alpha1.PoolAnnotation, v1alpha1.ShareAnnotation}, key)
}

// ForeignDigest identifies what other load balancers' annotations ask of the address and the pool. It is empty if nothing.
func (w Wishes) ForeignDigest() string {
	var values []string
	for _, wish := range []Wish{w.Addresses, w.Pool} {
		if wish.Foreign() {
			values = append(values, wish.Value)
		}
	}
	if values == nil {
		return ""
	}
	return Digest(values...)
}
