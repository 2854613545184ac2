package service

import (
	"slices"
	"unique"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// Slice is an EndpointSlice.
type Slice struct {
	Service    types.NamespacedName
	IPv4, IPv6 bool
	// Serving is true if any endpoint serves, though it may be terminating.
	Serving bool
	// Ready are the endpoints that are ready, and not terminating.
	Ready []Endpoint
	// Unready are those that fail their probe or have yet to pass it, and Terminating those that still serve.
	Unready, Terminating []Endpoint
}

// Endpoint is a pod's address and its node.
type Endpoint struct {
	Address string
	Node    unique.Handle[string]
}

// ReadSlice reduces slice.
func ReadSlice(slice *discoveryv1.EndpointSlice) *Slice {
	s := &Slice{
		Service: types.NamespacedName{Namespace: slice.Namespace, Name: slice.Labels[discoveryv1.LabelServiceName]},
		IPv4:    slice.AddressType == discoveryv1.AddressTypeIPv4,
		IPv6:    slice.AddressType == discoveryv1.AddressTypeIPv6,
	}
	for _, e := range slice.Endpoints {
		ready, terminating := ptr.Deref(e.Conditions.Ready, true), ptr.Deref(e.Conditions.Terminating, false)
		// A proxy uses an endpoint that is not ready only while it terminates.
		serving := ready || terminating && ptr.Deref(e.Conditions.Serving, true)
		s.Serving = s.Serving || serving
		if e.NodeName == nil || len(e.Addresses) == 0 {
			continue
		}
		list := &s.Ready
		if !serving {
			list = &s.Unready
		} else if terminating {
			list = &s.Terminating
		}
		*list = append(*list, Endpoint{e.Addresses[0], unique.Make(*e.NodeName)})
	}
	return s
}

// Endpoints sums up a Service's endpoints of one IP family.
type Endpoints struct {
	Serving bool
	// Ready counts the ready ones by node.
	Ready map[string]int
}

// Sum adds up one family of a Service's slices. An endpoint may be in several.
func Sum(all []*Slice, is4 bool) Endpoints {
	sum, seen := Endpoints{Ready: map[string]int{}}, map[Endpoint]bool{}
	for _, s := range all {
		if is4 && !s.IPv4 || !is4 && !s.IPv6 {
			continue
		}
		sum.Serving = sum.Serving || s.Serving
		for _, e := range s.Ready {
			if !seen[e] {
				seen[e] = true
				sum.Ready[e.Node.Value()]++
			}
		}
	}
	return sum
}

// failed reports whether the node has endpoints in all, of which none serves.
func failed(all []*Slice, node string) bool {
	unready := false
	here := func(e Endpoint) bool { return e.Node.Value() == node }
	for _, s := range all {
		if slices.ContainsFunc(s.Ready, here) || slices.ContainsFunc(s.Terminating, here) {
			return false
		}
		unready = unready || slices.ContainsFunc(s.Unready, here)
	}
	return unready
}
