package reason

// More reasons of the topic "Problems of a node": what is on the node no longer agrees with the cluster.
var (
	FilesOutdated = nodeProblems.define("FilesOutdated", Fault,
		"The API's objects have moved on, and the node's files alone could no longer bring up a VIP that they have. A new node, or an uninstall, would depend on them.",
		"Write current files with anyvip render config, or on OpenShift with anyvip render machineconfigs.")
	NodeRenamed = nodeProblems.define("NodeRenamed", Fault,
		"The host's name has changed, and no Node has the new one. The agent goes on as the Node that it was.",
		"Restore the host's name, or give the agent --node-name. If the kubelet registers the new name, the agent follows: then delete the old Node.")
)
