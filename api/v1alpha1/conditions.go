package v1alpha1

// Conditions of a BGPPeer or VIPAdvertisement.
const (
	// ConditionReady is true when the current spec is in force and works: the
	// peer has a session, or each address has a node that announces it.
	ConditionReady = "Ready"
	// ConditionDegraded is true when it does not work on every node it applies to.
	ConditionDegraded = "Degraded"
)
