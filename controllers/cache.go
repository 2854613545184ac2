// Package controllers holds the manager's reconcilers.
package controllers

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/clusterstatus"
)

// Name is the manager's name as a field owner, in Events, and of its lease and its Deployment.
const Name = "anyvip-manager"

// ExternalIPsPolicy names the admission policy that the manager writes, its binding, and the role that exempts from it.
const ExternalIPsPolicy = "anyvip-external-ips"

// CacheOptions limits the cache to what the manager may read, and drops the bulk of
// the objects that exist once per node. Of Pods it holds only the agents'.
func CacheOptions(namespace string) cache.Options {
	own := map[string]cache.Config{namespace: {}}
	return cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(),
		ByObject: map[client.Object]cache.ByObject{
			&appsv1.DaemonSet{}:                      {Namespaces: own, Field: fields.OneTermEqualSelector("metadata.name", v1alpha1.AgentName)},
			&appsv1.Deployment{}:                     {Namespaces: own, Field: fields.OneTermEqualSelector("metadata.name", Name)},
			&corev1.Pod{}:                            {Namespaces: own, Label: clusterstatus.AgentPods, Transform: trim},
			&admissionv1.ValidatingAdmissionPolicy{}: {Field: fields.OneTermEqualSelector("metadata.name", ExternalIPsPolicy)},
			&discoveryv1.EndpointSlice{}:             {Transform: trim},
			&corev1.Node{}:                           {Transform: trim},
		},
	}
}

// trim drops the fields of Nodes, Pods and EndpointSlices that the manager does not read.
func trim(obj any) (any, error) {
	switch o := obj.(type) {
	case *corev1.Node:
		o.ManagedFields, o.Status.Images = nil, nil
	case *discoveryv1.EndpointSlice:
		o.ObjectMeta = metav1.ObjectMeta{
			Namespace: o.Namespace, Name: o.Name, ResourceVersion: o.ResourceVersion,
			Labels: map[string]string{discoveryv1.LabelServiceName: o.Labels[discoveryv1.LabelServiceName]},
		}
		o.Ports = nil
		for i, e := range o.Endpoints {
			o.Endpoints[i] = discoveryv1.Endpoint{Addresses: e.Addresses, Conditions: e.Conditions, NodeName: e.NodeName}
		}
	case *corev1.Pod:
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: o.Namespace, Name: o.Name, Labels: o.Labels, ResourceVersion: o.ResourceVersion},
			Spec:       corev1.PodSpec{NodeName: o.Spec.NodeName},
			Status:     corev1.PodStatus{Conditions: o.Status.Conditions},
		}, nil
	}
	return obj, nil
}
