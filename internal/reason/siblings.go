package reason

var siblings = &Topic{
	Title: "Siblings",
	Intro: "Why a node cannot pass packets to the other nodes that serve its VIPs. It announces and withdraws all the same. See [Siblings](siblings.md).",
}

// The reasons of the topic "Siblings".
var (
	NoSiblingKey = siblings.define("NoSiblingKey", Fault,
		"The node has no valid Secret anyvip-siblings, so a change in the set of nodes breaks open connections.",
		"Run anyvip add-key FILE on the config, and give that file to every node. With the operator, the manager creates the Secret.")
	NoSiblingAnswers = siblings.define("NoSiblingAnswers", Fault,
		"The node knows the addresses of other nodes, and none of them answers.",
		"Open UDP port 8178 between the nodes, and check that their agents run, are up to date and have the same key.")
	SiblingPortFiltered = siblings.define("SiblingPortFiltered", Fault,
		"A sibling's messages arrive, but it does not get this node's.",
		"Open UDP port 8178 in the sibling's firewall, and on the way to it.")
	SiblingTunnelFiltered = siblings.define("SiblingTunnelFiltered", Fault,
		"Messages reach a sibling, but packets sent through the tunnel do not come back. It is given no traffic.",
		"Open UDP port 8179 between the nodes in both directions, and UDP port 8178 on the link lo-anyvip-pass.")
	SiblingAgentSilent = siblings.define("SiblingAgentSilent", Fault,
		"A sibling's kernel answers through the tunnel, but its agent says nothing. It keeps its connections, and is offered no new ones first.",
		"See whether the sibling's agent runs, and has the same key.")
	SiblingUnreachable = siblings.define("SiblingUnreachable", Fault,
		"A sibling answers neither messages nor the tunnel. It is forgotten after ten minutes.",
		"Bring the node back. If it is running, check the routes between the nodes.")
	TooManySiblings = siblings.define("TooManySiblings", Fault,
		"More than 250 other nodes serve the node's VIPs or Services. The connections of those that it does not know break when they move to it.",
		"Announce from fewer nodes, with a nodeSelector.")
	PassingFailed = siblings.define("PassingFailed", Fault,
		"The node could not open the siblings' ports, or the kernel refused the tunnel or its rules.",
		"Free UDP ports 8178 and 8179 on the node. The kernel must be Linux 5.10 or later, with VXLAN and nftables.")
	ServicesNotPassed = siblings.define("ServicesNotPassed", Normal,
		"The service proxy takes packets before netfilter sees them, as those in eBPF and Open vSwitch do. Only static VIPs' packets are passed.",
		"Nothing. To keep Services' connections through a change of nodes, use resilient hashing on the switches, or the proxy's own consistent hashing.")
)
