package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BGPPeer is a switch or route reflector that nodes announce to. It applies to
// the nodes that can reach it directly, so one list serves every rack.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=anyvip
// +kubebuilder:subresource:status
type BGPPeer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec BGPPeerSpec `json:"spec"`
	// +optional
	Status BGPPeerStatus `json:"status,omitzero"`
}

// BGPPeerSpec says where the peer is and how to talk to it. Set exactly one of
// address, interface and defaultGateway.
type BGPPeerSpec struct {
	// Address is the peer's IPv4 or IPv6 address. A link-local address needs
	// its interface, as in fe80::1%ens1.
	// +optional
	Address string `json:"address,omitempty"`
	// Interface peers, unnumbered, with the router on each link whose name
	// matches this shell pattern, such as "ens*".
	// +optional
	Interface string `json:"interface,omitempty"`
	// DefaultGateway peers with each of the node's default gateways.
	// +optional
	DefaultGateway bool `json:"defaultGateway,omitempty"`

	// LocalASN is the nodes' AS number.
	LocalASN int64 `json:"localASN"`
	// PeerASN is the peer's AS number. Equal to localASN, it makes the session
	// iBGP. Left out, any AS but our own is accepted.
	// +optional
	PeerASN *int64 `json:"peerASN,omitempty"`
	// PrependASN is the unused AS number that lengthens the path of a less
	// preferred route over iBGP. The default is 65534.
	// +optional
	PrependASN *int64 `json:"prependASN,omitempty"`

	// NodeSelector further limits the nodes that use this peer.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// Port is the peer's TCP port. The default is 179.
	// +optional
	Port *int32 `json:"port,omitempty"`
	// Multihop reaches the address through routers. The peer then applies to
	// every selected node.
	// +optional
	Multihop bool `json:"multihop,omitempty"`
	// SourceSubnet picks the node's own address for the session. The peer
	// applies only to nodes that have an address in it.
	// +optional
	SourceSubnet string `json:"sourceSubnet,omitempty"`
	// PasswordSecretRef holds the TCP-MD5 password, of at most 80 bytes. While
	// it is missing, no session is opened.
	// +optional
	PasswordSecretRef *SecretKeyRef `json:"passwordSecretRef,omitempty"`

	// HoldTime ends a silent session. Whole seconds from 3s to 1h; the default is 9s.
	// +optional
	HoldTime Duration `json:"holdTime,omitempty"`
	// KeepaliveTime is from 1s to half of holdTime; the default is a third of it.
	// +optional
	KeepaliveTime Duration `json:"keepaliveTime,omitempty"`
	// BFD detects a dead link or node in a fraction of a second. It is on by
	// default, and does no harm if the peer does not answer it.
	// +optional
	BFD *BFD `json:"bfd,omitempty"`
	// GracefulRestartTime is how long the peer keeps our routes while the agent
	// is replaced or restarts. Whole seconds up to 1h; the default is 5s, and 0 is off.
	// +optional
	GracefulRestartTime Duration `json:"gracefulRestartTime,omitempty"`

	// AcceptDefaultRoute installs the default route that this peer sends, and
	// nothing else, in the node's kernel.
	// +optional
	AcceptDefaultRoute bool `json:"acceptDefaultRoute,omitempty"`
}

// BFD sets up Bidirectional Forwarding Detection.
type BFD struct {
	// Enabled is true by default.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`
	// Interval between packets, from 10ms to 10s. The default is 150ms.
	// +optional
	Interval Duration `json:"interval,omitempty"`
	// Multiplier is how many missed packets mean failure, from 2 to 255. The default is 3.
	// +optional
	Multiplier *int32 `json:"multiplier,omitempty"`
}

// BGPPeerStatus sums up the nodes' sessions with this peer.
type BGPPeerStatus struct {
	// ObservedGeneration is the version of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Summary counts the established sessions, as in "6/6 sessions".
	// +optional
	Summary string `json:"summary,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// BGPPeerList is a list of BGPPeers.
//
// +kubebuilder:object:root=true
type BGPPeerList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []BGPPeer `json:"items"`
}

func init() { register(&BGPPeer{}, &BGPPeerList{}) }
