package v1alpha1

// Conditions of a BGPPeer or VIPAdvertisement.
const (
	// ConditionReady is true when the current spec is in force and works: the
	// peer has a session, or each address has a node that announces it.
	ConditionReady = "Ready"
	// ConditionDegraded is true when it does not work on every node it applies to.
	ConditionDegraded = "Degraded"
)

// Reasons that only the view of the whole cluster can give.
const (
	ReasonAnnounced       Reason = "Announced"
	ReasonEstablished     Reason = "Established"
	ReasonProgressing     Reason = "Progressing"
	ReasonNoNodes         Reason = "NoNodes"
	ReasonNodeUnreachable Reason = "NodeUnreachable"
	ReasonAgentNotReady   Reason = "AgentNotReady"
)
