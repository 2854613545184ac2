package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BGPPeer is a switch or route reflector that nodes announce to. It applies to
// the nodes that can reach it directly, so one list serves every rack.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=anyvip
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.spec.address`
// +kubebuilder:printcolumn:name="Interface",type=string,JSONPath=`.spec.interface`,priority=1
// +kubebuilder:printcolumn:name="Peer ASN",type=integer,JSONPath=`.spec.peerASN`
// +kubebuilder:printcolumn:name="Local ASN",type=integer,JSONPath=`.spec.localASN`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.summary`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Degraded")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Degraded")].message`,priority=1
type BGPPeer struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec BGPPeerSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status BGPPeerStatus `json:"status,omitzero"`
}

// BGPPeerSpec says where the peer is and how to talk to it. Set exactly one of
// address, interface and defaultGateway.
//
// +kubebuilder:validation:XValidation:rule=`[self.?address.orValue("") != "", self.?interface.orValue("") != "", self.?defaultGateway.orValue(false)].exists_one(set, set)`,message=`set exactly one of address, interface and defaultGateway`
// +kubebuilder:validation:XValidation:rule=`!self.?multihop.orValue(false) || self.?address.orValue("") != "" && !self.address.contains("%")`,message=`needs a routable address`,fieldPath=".multihop"
// +kubebuilder:validation:XValidation:rule=`!self.?multihop.orValue(false) || !self.?acceptDefaultRoute.orValue(false)`,message=`a multihop peer cannot be a gateway`,fieldPath=".acceptDefaultRoute"
// +kubebuilder:validation:XValidation:rule=`self.?sourceSubnet.orValue("") == "" || self.?interface.orValue("") == ""`,message=`an unnumbered peer uses the link-local address`,fieldPath=".sourceSubnet"
// +kubebuilder:validation:XValidation:rule=`self.?sourceSubnet.orValue("") == "" || self.?address.orValue("") == "" || self.sourceSubnet.contains(":") == self.address.contains(":")`,message=`must be of the same IP family as address`,fieldPath=".sourceSubnet"
// +kubebuilder:validation:XValidation:rule=`has(self.localASN) || has(self.localASNFrom)`,message=`set the nodes' AS number, or localASNFrom`,fieldPath=".localASN",reason=FieldValueRequired
// +kubebuilder:validation:XValidation:rule=`!has(self.peerASN) || !has(self.localASN) || self.peerASN != self.localASN || self.prependASN != self.localASN`,message=`must differ from localASN, or the peer drops less preferred routes as loops`,fieldPath=".prependASN"
// +kubebuilder:validation:XValidation:rule=`!has(self.keepaliveTime) || string(self.keepaliveTime) == "" || duration(string(self.keepaliveTime)) + duration(string(self.keepaliveTime)) <= duration(string(self.holdTime) == "" ? "9s" : string(self.holdTime))`,message=`must be at most half of holdTime`,fieldPath=".keepaliveTime"
type BGPPeerSpec struct {
	// Address is the peer's IPv4 or IPv6 address. A link-local address needs
	// its interface, as in fe80::1%ens1.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`self == "" || isIP(self.split("%")[0])`,message=`must be one IPv4 or IPv6 address, with no prefix length, port, spaces or leading zeros, and not IPv4-mapped`
	// +kubebuilder:validation:XValidation:rule=`!isIP(self.split("%")[0]) || [ip(self.split("%")[0])].all(a, a.isGlobalUnicast() || a.isLinkLocalUnicast() || a.isLoopback())`,message=`must be a unicast address`
	// +kubebuilder:validation:XValidation:rule=`!isIP(self.split("%")[0]) || (self.contains(":") && ip(self.split("%")[0]).isLinkLocalUnicast() ? self.matches("^[^%]+%[A-Za-z0-9_.-]{1,15}$") : !self.contains("%"))`,message=`an IPv6 link-local address, and no other, takes its interface, as in fe80::1%ens1`
	Address string `json:"address,omitempty"`
	// Interface peers, unnumbered, with the router on each link whose name
	// matches this shell pattern, such as "ens*".
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`self.matches(r"^([A-Za-z0-9_.*?-]|\[([A-Za-z0-9](-[A-Za-z0-9])?)+\])*$")`,message=`must be a link's name, or a pattern such as "ens*" or "eth[0-3]"`
	Interface string `json:"interface,omitempty"`
	// DefaultGateway peers with each of the node's default gateways.
	// +optional
	DefaultGateway bool `json:"defaultGateway,omitempty"`

	// LocalASN is the nodes' AS number. It is required unless localASNFrom is set,
	// and then serves the nodes that lack that label or annotation.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4294967294
	// +kubebuilder:validation:XValidation:rule=`self != 23456`,message=`is reserved (AS_TRANS): write the real 4-byte AS number`
	LocalASN int64 `json:"localASN,omitempty"`
	// LocalASNFrom takes each node's AS number from its Node.
	// +optional
	LocalASNFrom *NodeValue `json:"localASNFrom,omitempty"`
	// PeerASN is the peer's AS number. Equal to localASN, it makes the session
	// iBGP. Left out, any AS but our own is accepted.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4294967294
	// +kubebuilder:validation:XValidation:rule=`self != 23456`,message=`is reserved (AS_TRANS): write the real 4-byte AS number`
	PeerASN *int64 `json:"peerASN,omitempty"`
	// PrependASN is the unused AS number that lengthens the path of a less
	// preferred route over iBGP. The default is 65534.
	// +optional
	// +kubebuilder:default=65534
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=4294967294
	// +kubebuilder:validation:XValidation:rule=`self != 23456`,message=`is reserved (AS_TRANS): write the real 4-byte AS number`
	PrependASN *int64 `json:"prependASN,omitempty"`
	// RouterID is the BGP identifier, written as an IPv4 address. Nodes in one AS must not
	// share one, so use it with a nodeSelector. The default is the session's own IPv4 address.
	// +optional
	// +kubebuilder:validation:MaxLength=15
	// +kubebuilder:validation:XValidation:rule=`self == "" || isIP(self) && ip(self).family() == 4 && self != "0.0.0.0"`,message=`must be an IPv4 address other than 0.0.0.0`
	RouterID string `json:"routerID,omitempty"`
	// RouterIDFrom takes each node's router ID from its Node. A node that lacks the
	// label or annotation uses routerID, or the default.
	// +optional
	RouterIDFrom *NodeValue `json:"routerIDFrom,omitempty"`
	// MED is the MULTI_EXIT_DISC of all routes sent to this peer. Among routes of
	// one rank and AS, switches prefer the lowest. Left out, none is sent.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4294967295
	MED *int64 `json:"med,omitempty"`

	// NodeSelector further limits the nodes that use this peer.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// Port is the peer's TCP port or, with passive, the node's. The default is 179.
	// +optional
	// +kubebuilder:default=179
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port *int32 `json:"port,omitempty"`
	// Passive waits for the peer to dial the node, and never dials.
	// +optional
	Passive bool `json:"passive,omitempty"`
	// Multihop reaches the address through routers. The peer then applies to
	// every selected node.
	// +optional
	Multihop bool `json:"multihop,omitempty"`
	// SourceSubnet picks the node's own address for the session. The peer
	// applies only to nodes that have an address in it.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule=`self == "" || isCIDR(self)`,message=`must be a subnet such as 10.1.0.0/24`
	SourceSubnet string `json:"sourceSubnet,omitempty"`
	// PasswordSecretRef holds the TCP-MD5 password, of at most 80 bytes. Until
	// it exists, no session is opened. If it is deleted, the last password stays in use.
	// +optional
	PasswordSecretRef *SecretKeyRef `json:"passwordSecretRef,omitempty"`
	// MaxPrefixes is how many routes of each IP family the peer takes from one node. The node sends
	// no more, and static VIPs first. Without it, the node learns the limit when the peer ends a session for it.
	// +optional
	// +kubebuilder:validation:Minimum=1
	MaxPrefixes *int32 `json:"maxPrefixes,omitempty"`

	// HoldTime ends a silent session. Whole seconds from 3s to 1h; the default is 9s.
	// +optional
	// +kubebuilder:default="9s"
	// +kubebuilder:validation:XValidation:rule=`string(self) == "" || duration(string(self)) >= duration("3s") && duration(string(self)) <= duration("1h") && int(duration(string(self))) % 1000000000 == 0`,message=`must be whole seconds from 3s to 1h, with a unit`
	HoldTime Duration `json:"holdTime,omitempty"`
	// KeepaliveTime is from 1s to half of holdTime; the default is a third of it.
	// +optional
	// +kubebuilder:validation:XValidation:rule=`string(self) == "" || duration(string(self)) >= duration("1s") && duration(string(self)) <= duration("30m")`,message=`must be a duration from 1s to 30m, with a unit`
	KeepaliveTime Duration `json:"keepaliveTime,omitempty"`
	// BFD detects a dead link or node in a fraction of a second. It is on by
	// default, and does no harm if the peer does not answer it.
	// +optional
	// +kubebuilder:default={}
	BFD *BFD `json:"bfd,omitempty"`
	// GracefulRestartTime is how long the peer keeps our routes while the agent
	// is replaced or restarts. Whole seconds up to 1h; the default is 5s, and 0 is off.
	// +optional
	// +kubebuilder:default="5s"
	// +kubebuilder:validation:XValidation:rule=`string(self) == "" || duration(string(self)) >= duration("0s") && duration(string(self)) <= duration("1h") && int(duration(string(self))) % 1000000000 == 0`,message=`must be whole seconds from 0s to 1h, with a unit`
	GracefulRestartTime Duration `json:"gracefulRestartTime,omitempty"`

	// AcceptDefaultRoute installs the default route that this peer sends, and
	// nothing else, in the node's kernel.
	// +optional
	AcceptDefaultRoute bool `json:"acceptDefaultRoute,omitempty"`
}

// NodeValue names a label or an annotation of the Node. Set exactly one.
//
// +kubebuilder:validation:XValidation:rule=`(self.?label.orValue("") != "") != (self.?annotation.orValue("") != "")`,message=`set exactly one of label and annotation`
type NodeValue struct {
	// Label is a label's key. The agent's --node-labels count too, so it works before the Node exists.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule=`self == "" || !format.qualifiedName().validate(self).hasValue()`,message=`must be a key such as example.com/asn`
	Label string `json:"label,omitempty"`
	// Annotation is an annotation's key.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule=`self == "" || !format.qualifiedName().validate(self.lowerAscii()).hasValue()`,message=`must be a key such as example.com/asn`
	Annotation string `json:"annotation,omitempty"`
}

// BFD sets up Bidirectional Forwarding Detection.
type BFD struct {
	// Enabled is true by default.
	// +optional
	// +kubebuilder:default=true
	Enabled *bool `json:"enabled,omitempty"`
	// Interval between packets, from 10ms to 10s. The default is 150ms.
	// +optional
	// +kubebuilder:default="150ms"
	// +kubebuilder:validation:XValidation:rule=`string(self) == "" || duration(string(self)) >= duration("10ms") && duration(string(self)) <= duration("10s")`,message=`must be a duration from 10ms to 10s, with a unit`
	Interval Duration `json:"interval,omitempty"`
	// Multiplier is how many missed packets mean failure, from 2 to 255. The default is 3.
	// +optional
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=2
	// +kubebuilder:validation:Maximum=255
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
