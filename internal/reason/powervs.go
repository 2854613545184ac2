package reason

var powerVS = &Topic{
	Title: "PowerVS",
	Intro: "What the owner of a VIP says of its static route in IBM Power Virtual Server. A route that is in force stays so while calls fail. See [PowerVS](powervs.md).",
}

// The reasons of the topic "PowerVS".
var (
	RouteMoving = powerVS.define("RouteMoving", Transient,
		"The node is pointing the route at itself.",
		"Wait a moment for IBM Cloud to answer.")
	RouteElsewhere = powerVS.define("RouteElsewhere", Fault,
		"Someone has pointed the route away from its owner. The owner takes it back after 15 s, and waits longer each time, up to 16 minutes.",
		"Check that the nodes hear each other as siblings, and that no other cluster or person moves the route.")
	RouteNotDeployed = powerVS.define("RouteNotDeployed", Fault,
		"The route cannot carry traffic, since its next hop is in no subnet of the workspace.",
		"Check that workspaceCRN names the node's workspace, and that the node's IPv4 address is in one of its subnets.")
	ForeignRoute = powerVS.define("ForeignRoute", Fault,
		"The workspace has a route to the VIP whose name is not `anyvip-ADDRESS`. anyvip leaves it alone, and adds none beside it.",
		"Delete that route, or rename it to anyvip-ADDRESS to hand it over, or choose another address.")
	CloudUnreachable = powerVS.define("CloudUnreachable", Fault,
		"IBM Cloud's API or identity service cannot be reached from the node, or does not answer in 20 s.",
		"Check the node's DNS, and its way to port 443 of the host in the message. Without a way to the Internet, set privateEndpoints.")
	CloudKeyRefused = powerVS.define("CloudKeyRefused", Fault,
		"The API key is missing, is not valid, or may not read and change the workspace's routes.",
		"Put a valid API key in the Secret that apiKeySecretRef names, and give it access to the workspace.")
	CloudThrottled = powerVS.define("CloudThrottled", Fault,
		"IBM Cloud limits the rate of calls. The node waits as long as it is told to, up to five minutes.",
		"Wait. If this lasts, see what else calls the API for this account.")
	CloudError = powerVS.define("CloudError", Fault,
		"IBM Cloud answers with another error. The node tries again, at least every 18 s.",
		"Read the message. The workspace must have a Power Edge Router, and the VIP must be outside its subnets.")
)
