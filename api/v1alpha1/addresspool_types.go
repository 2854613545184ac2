package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// AddressPool holds addresses for LoadBalancer Services of class anyvip.dev/bgp.
// Editing or deleting a pool takes no address from a Service.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=anyvip
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="CIDRs",type=string,JSONPath=`.spec.cidrs`
// +kubebuilder:printcolumn:name="Auto",type=boolean,JSONPath=`.spec.autoAssign`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type AddressPool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec AddressPoolSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status AddressPoolStatus `json:"status,omitzero"`
}

// AddressPoolSpec says which addresses Services may have, and which Services.
type AddressPoolSpec struct {
	// CIDRs are up to 64 IPv4 or IPv6 networks. Every address in them is usable,
	// the first and last too.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=49
	// +kubebuilder:validation:items:XValidation:rule=`isCIDR(self) && cidr(self) == cidr(self).masked() && cidr(self).ip().isGlobalUnicast() && cidr(self).prefixLength() >= 8`,message=`must be a routable network no larger than a /8, such as 10.200.1.0/24, with no host bits set; one address is a /32 or /128`
	// +kubebuilder:validation:XValidation:rule=`self.all(a, !isCIDR(a) || self.exists_one(b, isCIDR(b) && cidr(b).containsCIDR(cidr(a))))`,message=`must not overlap`
	CIDRs []string `json:"cidrs"`
	// AutoAssign, true by default, gives addresses to Services that ask for
	// neither this pool nor an address in it.
	// +optional
	// +kubebuilder:default=true
	AutoAssign *bool `json:"autoAssign,omitempty"`
	// NamespaceSelector picks the namespaces whose Services may use the pool. Left out, all may.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`
}

// AddressPoolStatus tells how much of a pool is used.
type AddressPoolStatus struct {
	// ObservedGeneration is the version of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// IPv4 counts the pool's IPv4 addresses, if it has any.
	// +optional
	IPv4 *PoolUsage `json:"ipv4,omitempty"`
	// IPv6 counts the pool's IPv6 addresses, if it has any.
	// +optional
	IPv6 *PoolUsage `json:"ipv6,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// PoolUsage counts the addresses of one IP family.
type PoolUsage struct {
	// Used are held by Services, or by a static VIP, a node or a peer.
	Used int64 `json:"used"`
	// Free are the rest. Each CIDR counts for 2^40 at most.
	Free int64 `json:"free"`
}

// AddressPoolList is a list of AddressPools.
//
// +kubebuilder:object:root=true
type AddressPoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []AddressPool `json:"items"`
}

func init() { register(&AddressPool{}, &AddressPoolList{}) }
