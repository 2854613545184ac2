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
	// CIDRs are up to 64 IPv4 or IPv6 networks, such as 10.200.1.0/24, or ranges,
	// such as 10.200.2.10-10.200.2.99.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=93
	// +kubebuilder:validation:items:XValidation:rule=`self.contains("-") || isCIDR(self) && cidr(self) == cidr(self).masked() && cidr(self).ip().isGlobalUnicast() && cidr(self).prefixLength() >= 8`,message=`must be a routable network no larger than a /8, such as 10.200.1.0/24, with no host bits set; one address is a /32 or /128`
	// +kubebuilder:validation:items:XValidation:rule=`!self.contains("-") || self.matches("^ *[^ -]+ *- *[^ -]+ *$") && isIP(self.find("[^ -]+")) && isIP(self.trim().find("[^ -]+$")) && ip(self.find("[^ -]+")).isGlobalUnicast() && ip(self.trim().find("[^ -]+$")).isGlobalUnicast() && cidr(self.find("[^ -]+") + "/8").containsIP(ip(self.trim().find("[^ -]+$")))`,message=`must be a range of two whole routable addresses within one /8, such as 10.200.1.10-10.200.1.99`
	// +kubebuilder:validation:items:XValidation:rule=`!self.matches(r"^ *[0-9.]{7,15} *- *[0-9.]{7,15} *$") || [self.findAll("[0-9]{1,3}", 8)].all(n, size(n) < 8 || (int(n[5]) - int(n[1])) * 65536 + (int(n[6]) - int(n[2])) * 256 + int(n[7]) >= int(n[3]))`,message=`ends before it begins`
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
	// ServiceSelector picks, by their labels, the Services that may use the pool. Left out, all may.
	// +optional
	ServiceSelector *metav1.LabelSelector `json:"serviceSelector,omitempty"`
	// Priority, from 1 to 1000000, orders the pools that a Service could get an address from. The
	// lowest number is tried first, and pools with no priority last.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	Priority *int32 `json:"priority,omitempty"`
	// ShareAcrossNamespaces lets Services of different namespaces share an address, if they have the same sharing key.
	// +optional
	ShareAcrossNamespaces bool `json:"shareAcrossNamespaces,omitempty"`
	// AssignEdgeAddresses also gives out IPv4 addresses that end in .0 or .255, and the first
	// address of an IPv6 network. Otherwise only a Service that asks for such an address gets it.
	// +optional
	AssignEdgeAddresses bool `json:"assignEdgeAddresses,omitempty"`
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
	// Free can still be given out. Each network counts for 2^40 at most.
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
