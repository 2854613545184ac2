package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// BGPNodeState is one node's view of its sessions and VIPs. It has the Node's
// name, and only that node's agent writes it, when something changes.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=anyvip
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Problem",type=string,JSONPath=`.status.problems[0].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type BGPNodeState struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Status NodeStatus `json:"status,omitzero"`
}

// NodeStatus is what an agent reports, to the API and on its control socket.
type NodeStatus struct {
	// Node is the node's name.
	Node string `json:"node"`
	// Version is the agent's version.
	Version string `json:"version"`
	// MACs are the hardware addresses of the node's physical links.
	// +optional
	MACs []string `json:"macs,omitempty"`
	// Sessions has an entry for each neighbour of each BGPPeer that applies here.
	// +optional
	Sessions []SessionStatus `json:"sessions,omitempty"`
	// VIPs has an entry for each address of each VIPAdvertisement. All its
	// Services of one IP family have one entry.
	// +optional
	VIPs []VIPStatus `json:"vips,omitempty"`
	// Siblings describes the other nodes to which this one passes packets.
	// +optional
	Siblings SiblingsStatus `json:"siblings,omitzero"`
	// Problems are faults that belong to no one session or VIP.
	// +optional
	Problems []Problem `json:"problems,omitempty"`
}

// Origin says where the version of an object that is in force came from.
type Origin string

// The origins of an object.
const (
	OriginFile Origin = "file"
	OriginAPI  Origin = "API"
	// OriginStored is the agent's own copy of the last valid version, while its file or the API gives none.
	OriginStored Origin = "stored"
)

// SessionState is the state of a BGP session.
type SessionState string

// The states of a session.
const (
	SessionEstablished SessionState = "Established"
	SessionDown        SessionState = "Down"
)

// BFDState is the state of the BFD session beside a BGP session.
type BFDState string

// The states of BFD. Down includes a peer that has never answered.
const (
	BFDUp   BFDState = "Up"
	BFDDown BFDState = "Down"
	BFDOff  BFDState = "Off"
)

// SessionStatus describes one BGP session.
type SessionStatus struct {
	// Peer is the BGPPeer's name.
	Peer string `json:"peer"`
	// Generation is the version of the BGPPeer in force; 0 if it comes from a file.
	// +optional
	Generation int64 `json:"generation,omitempty"`
	// From says where the BGPPeer came from: file, API, or stored for the agent's copy of its last valid version.
	// +optional
	From Origin `json:"from,omitempty"`
	// Address is the neighbour's address, once known.
	// +optional
	Address string `json:"address,omitempty"`
	// Interface is the link to the neighbour.
	// +optional
	Interface string `json:"interface,omitempty"`
	// LocalAddress is this node's end of the session.
	// +optional
	LocalAddress string `json:"localAddress,omitempty"`
	// LocalASN is this node's AS number.
	LocalASN int64 `json:"localASN"`
	// PeerASN is the AS number that the neighbour gave.
	// +optional
	PeerASN int64 `json:"peerASN,omitempty"`
	// State is Established or Down.
	State SessionState `json:"state"`
	// BFD is Up, Down or Off.
	BFD BFDState `json:"bfd"`
	// GracefulRestart is true if both ends offered it.
	// +optional
	GracefulRestart bool `json:"gracefulRestart,omitempty"`
	// LeftOut lists up to 100 ranges, lowest first, of the addresses for which the
	// peer's prefix limit leaves no room. A range may span unused addresses.
	// +optional
	LeftOut []string `json:"leftOut,omitempty"`
	// Reason says why the session is down or, if established, what it lacks.
	// +optional
	Reason Reason `json:"reason,omitempty"`
	// Message gives the reason in plain words.
	// +optional
	Message string `json:"message,omitempty"`
	// Since is when the state last changed.
	// +optional
	Since metav1.Time `json:"since,omitzero"`
}

// VIPState is the state of a VIP on one node.
type VIPState string

// The states of a VIP.
const (
	// VIPAnnounced has a normal route at a peer, or an owner that draws its traffic.
	VIPAnnounced VIPState = "Announced"
	// VIPDraining has a least preferred route that is about to go.
	VIPDraining VIPState = "Draining"
	// VIPWithdrawn has no route.
	VIPWithdrawn VIPState = "Withdrawn"
	// VIPLastResort has a least preferred route because no node is ready.
	VIPLastResort VIPState = "LastResort"
)

// VIPStatus describes one address on one node.
type VIPStatus struct {
	// Advertisement is the VIPAdvertisement's name.
	Advertisement string `json:"advertisement"`
	// Generation is the version of the VIPAdvertisement in force; 0 if it comes from a file.
	// +optional
	Generation int64 `json:"generation,omitempty"`
	// From says where the VIPAdvertisement came from: file, API, or stored for the agent's copy of its last valid version.
	// +optional
	From Origin `json:"from,omitempty"`
	// Address is the VIP, a network, services/IPv4 or services/IPv6.
	Address string `json:"address"`
	// PodNetwork is true of the node's own pod network, which a drain leaves announced.
	// +optional
	PodNetwork bool `json:"podNetwork,omitempty"`
	// State is Announced, Draining, Withdrawn or LastResort.
	State VIPState `json:"state"`
	// Reason says why the state is not Announced or, if it is, why clients cannot reach the address here.
	// +optional
	Reason Reason `json:"reason,omitempty"`
	// Message gives the reason in plain words.
	// +optional
	Message string `json:"message,omitempty"`
	// Rank is how many steps below normal an announced route is, by standby and preferredNodes.
	// +optional
	Rank int32 `json:"rank,omitempty"`
	// Peers names the BGPPeers that have the route.
	// +optional
	Peers []string `json:"peers,omitempty"`
	// Owner names the node that draws the VIP's traffic at layer 2 or in PowerVS.
	// +optional
	Owner string `json:"owner,omitempty"`
	// Subnets are those in which the node answers for Services' addresses at layer 2.
	// +optional
	Subnets []string `json:"subnets,omitempty"`
	// AnnouncingSiblings counts the siblings that announce it. Only the agent's control socket has this, and the API does not.
	// +optional
	AnnouncingSiblings int32 `json:"announcingSiblings,omitempty"`
	// PassesTo names up to three of the siblings that get the new connections which still reach this node.
	// +optional
	PassesTo []string `json:"passesTo,omitempty"`
	// Checks has the last result of each health check. The API has them only
	// from a node with at most 200 entries here.
	// +optional
	Checks []CheckStatus `json:"checks,omitempty"`
	// Held lists up to 20 Service addresses that this node does not announce,
	// although their endpoints would allow it.
	// +optional
	Held []HeldAddress `json:"held,omitempty"`
	// Since is when the state last changed.
	// +optional
	Since metav1.Time `json:"since,omitzero"`
}

// HeldAddress is a Service's address that a node holds back.
type HeldAddress struct {
	// Address is the Service's address, or a block of such addresses.
	Address string `json:"address"`
	// Reason says why it is not announced.
	Reason Reason `json:"reason"`
	// Message gives the reason in plain words.
	Message string `json:"message"`
}

// CheckStatus is the last result of a health check, after its failureThreshold.
type CheckStatus struct {
	// Target is the URL or TCP address.
	Target string `json:"target"`
	// Passing is true if the check passes.
	Passing bool `json:"passing"`
	// Reason says how it fails.
	// +optional
	Reason Reason `json:"reason,omitempty"`
	// Message is what the probe saw, such as "HTTP 503".
	// +optional
	Message string `json:"message,omitempty"`
}

// Problem is a fault in the node's configuration or surroundings.
type Problem struct {
	// Reason is the kind of fault.
	Reason Reason `json:"reason"`
	// Message gives it in plain words.
	Message string `json:"message"`
	// Kind is the kind of the object at fault, if there is one.
	// +optional
	Kind string `json:"kind,omitempty"`
	// Name is that object's name.
	// +optional
	Name string `json:"name,omitempty"`
	// Generation is the version of that object that is not in force.
	// +optional
	Generation int64 `json:"generation,omitempty"`
}

// BGPNodeStateList is a list of BGPNodeStates.
//
// +kubebuilder:object:root=true
type BGPNodeStateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []BGPNodeState `json:"items"`
}

func init() { register(&BGPNodeState{}, &BGPNodeStateList{}) }
