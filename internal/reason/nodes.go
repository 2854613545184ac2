package reason

var nodeProblems = &Topic{
	Title: "Problems of a node",
	Intro: "What is wrong with a node as a whole, or with one object on it.",
}

// The reasons of the topic "Problems of a node".
var (
	InvalidConfig = nodeProblems.define("InvalidConfig", Fault,
		"The node's files changed and are invalid. The last valid ones stay in force.",
		"Correct the node's files in /etc/anyvip; anyvip validate shows each fault.")
	InvalidObject = nodeProblems.define("InvalidObject", Fault,
		"An object in the API is invalid or past a [limit](limits.md#sizes), and its last valid version stays in force. Of an OSImage: the URL, the CA bundle or the pull secret is unusable.",
		"Correct or revert the edit. Until then the last valid version stays in force.")
	SecretDeleted = nodeProblems.define("SecretDeleted", Fault,
		"A Secret or key that is in use has gone. Its last value stays in force, but a new node would lack it.",
		"Create the Secret again, or remove the reference to it.")
	RolledBack = nodeProblems.define("RolledBack", Fault,
		"An edit to a peer cost the node its session with that peer.",
		"The edit cost the node a session, so it uses the earlier version. Correct the edit, or make the same change on the switch.")
	EditHeld = nodeProblems.define("EditHeld", Fault,
		"An edit to a peer has harmed a sibling, or would take the last node from a VIP. This node keeps the version that works.",
		"Correct the edit, or make the same change on the switch. To insist on one node, drain it with --force, and then undrain it.")
	APIUnreachable = nodeProblems.define("APIUnreachable", Fault,
		"The agent cannot reach the API, so its objects may be stale. Announcing goes on. The message has the API's error.",
		"The agent announces from the objects it last saw. Restore its way to the API server, and it catches up.")
	StateError = nodeProblems.define("StateError", Fault,
		"A file in the state folder cannot be read or written. Announcing goes on, and a damaged file is replaced at its next change.",
		"Check that /var/lib/anyvip on the node is writable and not full. A damaged local.json is replaced by anyvip drain or undrain with --state-dir.")
)

var cluster = &Topic{
	Title: "The whole cluster",
	Intro: "The manager and the CLI give these when they sum up the nodes' reports on a BGPPeer or VIPAdvertisement.",
}

// The reasons of the topic "The whole cluster".
var (
	Announced   = cluster.define("Announced", Normal, "Each address of the VIPAdvertisement has a node that announces it.", "")
	Established = cluster.define("Established", Normal, "The BGPPeer has a session.", "")
	Progressing = cluster.define("Progressing", Transient,
		"A node's agent has not applied this version of the object yet.",
		"Wait a moment. If this lasts, the agent cannot reach the API: run anyvip status --state-dir /var/lib/anyvip on the node.")
	NoNodes = cluster.define("NoNodes", Fault,
		"The `nodeSelector` matches no node, or no selected node shares a link with the peer.",
		"Label the nodes that should announce, or correct the nodeSelector.")
	NodeUnreachable = cluster.define("NodeUnreachable", Fault,
		"The Node's `Ready` condition is `Unknown`, so its report does not count. Kubernetes sets that about 50 s after a node dies; the switch drops the route long before.",
		"Bring the node back, or delete it. If only its kubelet is down, it may still announce: ask the switch.")
	AgentNotReady = cluster.define("AgentNotReady", Fault,
		"The node has agent pods and none is ready, or no agent has reported since the Node was created. Its report does not count.",
		"See why the node's anyvip-agent pod is missing or not ready, with kubectl describe pod and kubectl logs in anyvip's namespace.")
)
