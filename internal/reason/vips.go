package reason

var vips = &Topic{
	Title: "VIPs",
	Intro: "Why a node does not announce a VIP, other than for a failing check.",
}

// The reasons of the topic "VIPs".
var (
	Recovering = vips.define("Recovering", Normal,
		"The checks must pass a while longer, 30 s at most.",
		"Wait: the checks pass again, and the route returns once they have done so for a while.")
	NotSelected = vips.define("NotSelected", Normal,
		"The `nodeSelector` does not match the node. Before its Node exists, its labels come from `--node-labels`.",
		"If the node should announce, label it to match the nodeSelector.")
	Suspended = vips.define("Suspended", Normal,
		"The VIPAdvertisement has `suspend: true`.",
		"Remove suspend from the VIPAdvertisement to announce again.")
	NodeDrained = vips.define("NodeDrained", Normal,
		"The node is drained, and the message says by whom.",
		"Run anyvip undrain NODE. It names any other party that still drains the node.")
	ShuttingDown = vips.define("ShuttingDown", Normal,
		"The agent is stopping.",
		"The agent was told to stop. The route returns when an agent runs on the node again.")
	Removed = vips.define("Removed", Normal,
		"The address has left the configuration, and is draining.",
		"Nothing: the address was taken out of the configuration, and its route is on the way out.")
	BootstrapDone = vips.define("BootstrapDone", Normal,
		"The bootstrap machine's API has stopped.",
		"Nothing: the bootstrap host has handed the VIP to the cluster, and can be removed.")
	AddressConflict = vips.define("AddressConflict", Fault,
		"The VIP is the node's, a peer's or another advertisement's address. Of a Service: its address is a static VIP, a node's or a peer's.",
		"Something else on the node has this address. Keep it in one VIPAdvertisement, and off the node's own links. Otherwise choose another address.")
	TooManyProbes = vips.define("TooManyProbes", Fault,
		"The node's checks would exceed 5,000 probes a second. Static addresses come first, then files and older objects.",
		"Raise the interval of the checks, or make them equal so that they share their probes.")
	HostNetworkError = vips.define("HostNetworkError", Fault,
		"The kernel refused a change to the node's network.",
		"The agent could not put the address on the node. Check that it has NET_ADMIN, and that the address's IP family is enabled.")
	NoPeer = vips.define("NoPeer", Fault,
		"No BGPPeer applies to this node, and the address is in none of its subnets. The message lists the node's subnets.",
		"Add a BGPPeer that the node can reach directly, or widen the peer's nodeSelector or the advertisement's peerSelector.")
	NoSession = vips.define("NoSession", Fault,
		"All sessions that could carry the VIP are down. Each has a [reason of its own](#sessions).",
		"The VIP is healthy, but there is no BGP session to carry it. Mend the sessions listed above.")
	RouteUntested = vips.define("RouteUntested", Transient,
		"The route is announced, and the node has yet to see the switch use it.",
		"Wait a few seconds.")
	NotRouted = vips.define("NotRouted", Fault,
		"The route is announced, but packets for the address that the node gives its switch reach no node, and no client's arrive.",
		"Look at the switch: its import filter must allow the address. anyvip render switch prints the entries that it needs.")
	NotListening = vips.define("NotListening", Fault,
		"The backend passes its checks, but is bound to other addresses than the VIP. The node is only a last resort.",
		"Have the backend listen on all addresses. If clients use another port than the check does, add a tcp check of that port.")
	ClientsBlocked = vips.define("ClientsBlocked", Fault,
		"Clients keep trying a port of the VIP, and the node's firewall has let none through for a minute.",
		"Open the port in the node's firewall.")
	AddressKept = vips.define("AddressKept", Fault,
		"An edit has replaced the address by one that cannot be reached, so it stays announced.",
		"Mend the new address, whose own reason says how. To drop the old one regardless, delete the VIPAdvertisement and create it again.")
	NoNextHop = vips.define("NoNextHop", Fault,
		"The link to the peer has no address of the VIP's family.",
		"Give the node an address of the VIP's IP family on its link to the peer. For IPv4, you can enable extended next hops on the switch instead.")
)
