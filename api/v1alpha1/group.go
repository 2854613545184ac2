// Package v1alpha1 holds anyvip's resources. The same objects are read from
// files on day 0 and from the API on day 2.
//
// +kubebuilder:object:generate=true
// +groupName=anyvip.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kinds of the resources that agents read and write.
const (
	KindBGPPeer          = "BGPPeer"
	KindVIPAdvertisement = "VIPAdvertisement"
	KindBGPNodeState     = "BGPNodeState"
)

// GroupVersion is the API group and version of every type here.
var GroupVersion = schema.GroupVersion{Group: "anyvip.dev", Version: "v1alpha1"}

var knownTypes []runtime.Object

func register(types ...runtime.Object) { knownTypes = append(knownTypes, types...) }

// AddToScheme registers this package's types.
func AddToScheme(s *runtime.Scheme) error {
	s.AddKnownTypes(GroupVersion, knownTypes...)
	metav1.AddToGroupVersion(s, GroupVersion)
	return nil
}
