package reason

var owners = &Topic{
	Title: "Owners",
	Intro: "Why no node draws the traffic of an address that needs an [owner](layer2.md#the-owner).",
}

// The reasons of the topic "Owners".
var (
	ChoosingOwner = owners.define("ChoosingOwner", Transient,
		"The nodes are choosing an owner, or the owner has yet to draw the traffic.",
		"Wait a few seconds.")
	ForeignHost = owners.define("ForeignHost", Fault,
		"A host that is no sibling answers ARP or NDP for the address. The owner's message has its MAC address.",
		"Stop the program that has the address, such as keepalived, and anyvip takes it over. If it is one of your nodes, give it the siblings' key, and set strictARP for kube-proxy in IPVS mode.")
	LinkDown = owners.define("LinkDown", Fault,
		"The link on which the address's traffic would arrive is down.",
		"Check the node's cable and its switch port.")
	OwnerFailing = owners.define("OwnerFailing", Fault,
		"The owner cannot draw the traffic. After 10 s another node tries.",
		"Look at the status of the node that the message names.")
	TooManyOwned = owners.define("TooManyOwned", Fault,
		"The node has 1,024 static VIPs, or 1,024 addresses of Services, that need an owner.",
		"Let Services share addresses, or announce some from a pool outside the nodes' subnets, over BGP.")
)
