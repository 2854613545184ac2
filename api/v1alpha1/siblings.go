package v1alpha1

// The Secret that lets the nodes which serve one VIP trust each other, and its entries.
const (
	SiblingSecret = "anyvip-siblings"
	// SiblingKey is the key, and SiblingOtherKey a second one that is accepted while the key changes.
	SiblingKey      = "key"
	SiblingOtherKey = "otherKey"
	// SiblingAddresses lists nodes at which to look for siblings.
	SiblingAddresses = "addresses"
)

// SiblingAddressSecret is written by the manager. For each VIPAdvertisement, it lists a few nodes that serve it.
const SiblingAddressSecret = "anyvip-sibling-addresses"

// The UDP ports on which siblings reach each other.
const (
	SiblingMessagePort = 8178
	SiblingTunnelPort  = 8179
)

// SiblingsStatus describes the other nodes that serve a VIP or Services of this node.
type SiblingsStatus struct {
	// Address is one at which siblings reach this node.
	// +optional
	Address string `json:"address,omitempty"`
	// Reachable counts the siblings to which the node can pass packets.
	// +optional
	Reachable int32 `json:"reachable,omitempty"`
	// Reason says what keeps the node from finding siblings, or from passing packets to them.
	// +optional
	Reason Reason `json:"reason,omitempty"`
	// Message gives the reason in plain words.
	// +optional
	Message string `json:"message,omitempty"`
	// Nodes lists the siblings. The API has only those with a reason, and at most 20.
	// +optional
	Nodes []SiblingStatus `json:"nodes,omitempty"`
}

// SiblingStatus describes one sibling.
type SiblingStatus struct {
	// Name is the name that the sibling's agent gives.
	Name string `json:"name"`
	// Address is where the sibling is reached.
	Address string `json:"address"`
	// Shared counts the VIPs that both nodes serve. All Services count as one.
	// +optional
	Shared int32 `json:"shared,omitempty"`
	// Announced counts those of them for which the sibling is healthy and has a route.
	// +optional
	Announced int32 `json:"announced,omitempty"`
	// Reason says what is wrong between the two nodes.
	// +optional
	Reason Reason `json:"reason,omitempty"`
	// Message gives the reason in plain words.
	// +optional
	Message string `json:"message,omitempty"`
}
