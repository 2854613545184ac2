package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Labels and annotations of BareMetalHosts.
const (
	// PoolLabel, with any value, offers a host to HostSets.
	PoolLabel = "anyvip.dev/pool"
	// SwitchLabelPrefix begins a Node's label for each switch that it is cabled
	// to. On a host, such labels replace what LLDP saw.
	SwitchLabelPrefix = "switch.anyvip.dev/"
	// UplinksAnnotation is how many sessions a host should have, where that is
	// not one for each cable.
	UplinksAnnotation = "anyvip.dev/uplinks"
	// RemoveFirstAnnotation makes a host the first to go when its set shrinks.
	RemoveFirstAnnotation = "anyvip.dev/remove-first"
	// FailedAnnotation, "SET: error", keeps a host that failed to provision out
	// of every set until an administrator removes it.
	FailedAnnotation = "anyvip.dev/failed"
	// OldErrorAnnotation identifies a provisioning error that Metal3 had left on a
	// host when its set gave it an image. That error is not a failure of this image.
	OldErrorAnnotation = "anyvip.dev/old-error"
	// AddressesAnnotation lists a host's static addresses. It is the only record of them.
	AddressesAnnotation = "anyvip.dev/addresses"
	// ReleasingAnnotation marks a host that its set is giving back.
	ReleasingAnnotation = "anyvip.dev/releasing"
)

// KindHostSet is the kind in the consumerRef of a set's hosts.
const KindHostSet = "HostSet"

// HostSet keeps a number of BareMetalHosts of its namespace provisioned. Scaling
// it down or deleting it wipes hosts. Any other edit reaches only the hosts that
// are provisioned afterwards.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=anyvip
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas
// +kubebuilder:printcolumn:name=Desired,type=integer,JSONPath=`.spec.replicas`
// +kubebuilder:printcolumn:name=Provisioned,type=integer,JSONPath=`.status.provisionedReplicas`
// +kubebuilder:printcolumn:name=Image,type=string,JSONPath=`.spec.image`
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Detail,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type HostSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec HostSetSpec `json:"spec"`
	// +optional
	Status HostSetStatus `json:"status,omitzero"`
}

// HostSetSpec says how many hosts, which ones, and what they boot.
type HostSetSpec struct {
	// Replicas is the number of hosts. It has no default, so that leaving it
	// out of an edit cannot wipe any.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2000
	Replicas int32 `json:"replicas"`
	// Image names an OSImage in this namespace.
	// +kubebuilder:validation:MinLength=1
	Image string `json:"image"`

	// HostSelector narrows the choice among hosts labelled anyvip.dev/pool. It
	// sees their labels, and switch.anyvip.dev/NAME for each of their switches.
	// +optional
	HostSelector *metav1.LabelSelector `json:"hostSelector,omitempty"`
	// Minimum is the least hardware that will do.
	// +optional
	Minimum Hardware `json:"minimum,omitzero"`
	// RackLabel is the label of hosts whose values the set spreads over. Left
	// out, hosts that are cabled to the same switches count as one rack.
	// +optional
	RackLabel string `json:"rackLabel,omitempty"`
	// MaxReplacements is how many hosts that failed to provision may be set
	// aside and replaced.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:default=3
	// +optional
	MaxReplacements *int32 `json:"maxReplacements,omitempty"`

	// UserDataSecretRef, in this namespace, holds an Ignition config for CoreOS,
	// or user data for cloud-init or cloudbase-init.
	// +optional
	UserDataSecretRef *SecretKeyRef `json:"userDataSecretRef,omitempty"`
	// Networks are each host's networks. Left out, the image's default applies, usually DHCP.
	// +kubebuilder:validation:MaxItems=16
	// +listType=map
	// +listMapKey=name
	// +optional
	Networks []HostNetwork `json:"networks,omitempty"`
	// DNS lists the addresses of name servers.
	// +kubebuilder:validation:MaxItems=8
	// +optional
	DNS []string `json:"dns,omitempty"`
	// Agent makes Linux hosts announce VIPs.
	// +optional
	Agent *HostAgent `json:"agent,omitempty"`
}

// Hardware is compared with what Metal3's inspection found.
type Hardware struct {
	// CPUs counts logical processors.
	// +optional
	CPUs int32 `json:"cpus,omitempty"`
	// Memory is a size such as 64Gi.
	// +optional
	Memory resource.Quantity `json:"memory,omitzero"`
	// Disk is the size of the largest disk, such as 900G.
	// +optional
	Disk resource.Quantity `json:"disk,omitzero"`
}

// HostNetwork is one network of each host, on a NIC, a bond, or a VLAN of either.
type HostNetwork struct {
	// Name tells the networks apart in messages.
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// Interfaces are names or shell patterns of NICs, as inspection named them.
	// Without bond they must match exactly one NIC.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=8
	Interfaces []string `json:"interfaces"`
	// Bond joins the NICs. Networks on the same NICs share the bond.
	// +kubebuilder:validation:Enum=active-backup;"802.3ad"
	// +optional
	Bond string `json:"bond,omitempty"`
	// VLAN tags the network.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4094
	// +optional
	VLAN int32 `json:"vlan,omitempty"`
	// MTU is 1500 by default.
	// +kubebuilder:validation:Minimum=1280
	// +kubebuilder:validation:Maximum=9216
	// +optional
	MTU int32 `json:"mtu,omitempty"`
	// DHCP4 gets an IPv4 address by DHCP.
	// +optional
	DHCP4 bool `json:"dhcp4,omitempty"`
	// DHCP6 gets an IPv6 address by router advertisements and DHCPv6.
	// +optional
	DHCP6 bool `json:"dhcp6,omitempty"`
	// Ranges give each host one static address of each family that they hold,
	// from the first range that selects the host and has one free.
	// +kubebuilder:validation:MaxItems=256
	// +optional
	Ranges []AddressRange `json:"ranges,omitempty"`
}

// AddressRange is a run of static addresses in one subnet.
type AddressRange struct {
	// Subnet is a prefix such as 10.1.0.0/24.
	Subnet string `json:"subnet"`
	// From is the first address.
	From string `json:"from"`
	// To is the last address.
	To string `json:"to"`
	// Gateway is the next hop of the default route.
	// +optional
	Gateway string `json:"gateway,omitempty"`
	// Routes are further routes. Windows takes none.
	// +kubebuilder:validation:MaxItems=32
	// +optional
	Routes []HostRoute `json:"routes,omitempty"`
	// HostSelector limits the range to some hosts, such as those of one rack.
	// +optional
	HostSelector *metav1.LabelSelector `json:"hostSelector,omitempty"`
}

// HostRoute is a static route.
type HostRoute struct {
	// To is a prefix.
	To string `json:"to"`
	// Via is the next hop.
	Via string `json:"via"`
}

// HostAgent configures anyvip-agent on hosts outside Kubernetes.
type HostAgent struct {
	// Download says where hosts get anyvip-agent. Left out, the OS image or the
	// user data must provide /usr/local/bin/anyvip-agent.
	// +optional
	Download *AgentDownload `json:"download,omitempty"`
	// PeerSelector picks, by their labels, the cluster's BGPPeers that hosts
	// get. Left out, all. The Secrets that they name are read from this namespace.
	// +optional
	PeerSelector *metav1.LabelSelector `json:"peerSelector,omitempty"`
	// VIPAdvertisements exist on these hosts only, not in the cluster.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +listType=map
	// +listMapKey=name
	VIPAdvertisements []HostAdvertisement `json:"vipAdvertisements"`
}

// AgentDownload is a program that hosts fetch with curl at first boot.
type AgentDownload struct {
	// URL is http or https.
	// +kubebuilder:validation:Pattern=`^https?://`
	URL string `json:"url"`
	// SHA256 is the program's checksum, in hex.
	// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{64}$`
	SHA256 string `json:"sha256"`
}

// HostAdvertisement is a VIPAdvertisement that a set's hosts carry.
type HostAdvertisement struct {
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// Spec is that of a VIPAdvertisement with addresses. The manager validates
	// it, since the rules for a whole list would pass the API server's cost limit.
	Spec runtime.RawExtension `json:"spec"`
}

// HostPhase is how far a set has got with a host.
type HostPhase string

// The phases of a host.
const (
	HostClaimed      HostPhase = "Claimed"
	HostProvisioning HostPhase = "Provisioning"
	HostProvisioned  HostPhase = "Provisioned"
	HostReleasing    HostPhase = "Releasing"
	HostFailed       HostPhase = "Failed"
)

// HostSetStatus is derived from the hosts; nothing is kept only here.
type HostSetStatus struct {
	// Replicas counts the set's hosts, less those that it is releasing.
	// +optional
	Replicas int32 `json:"replicas"`
	// ProvisionedReplicas counts the hosts whose image is written.
	// +optional
	ProvisionedReplicas int32 `json:"provisionedReplicas"`
	// Hosts lists the set's hosts, and those that it has set aside as failed.
	// +optional
	Hosts []HostStatus `json:"hosts,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// HostStatus describes one host of a set.
type HostStatus struct {
	// Name is the BareMetalHost's name.
	Name string `json:"name"`
	// Phase is Claimed, Provisioning, Provisioned, Releasing or Failed.
	Phase HostPhase `json:"phase"`
	// Rack is the value of rackLabel, or else the host's switches.
	// +optional
	Rack string `json:"rack,omitempty"`
	// Addresses are the host's static addresses.
	// +optional
	Addresses []string `json:"addresses,omitempty"`
	// Error is what is wrong with the host, if anything.
	// +optional
	Error string `json:"error,omitempty"`
}

// HostSetList is a list of HostSets.
//
// +kubebuilder:object:root=true
type HostSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []HostSet `json:"items"`
}

func init() { register(&HostSet{}, &HostSetList{}) }
