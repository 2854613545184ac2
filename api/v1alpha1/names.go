package v1alpha1

// DefaultNamespace holds the manager, the agents and the Secrets they may read.
const DefaultNamespace = "anyvip-system"

// AgentName is the name of the agents' DaemonSet, and of the ServiceAccount that owns it.
const AgentName = "anyvip-agent"

// DrainAnnotationPrefix begins the Node annotations that drain a node. The rest
// of the key names who asked, so that each party undoes only its own drain, and
// the value says why.
const DrainAnnotationPrefix = "drain.anyvip.dev/"

// Metal3DrainAnnotation drains a Node whose host Metal3 is about to stop. It has no
// effect once the node has booted again.
const Metal3DrainAnnotation = DrainAnnotationPrefix + "metal3"

// Labels by which installers say what a node is for.
const (
	ControlPlaneLabel = "node-role.kubernetes.io/control-plane"
	MasterLabel       = "node-role.kubernetes.io/master"
	WorkerLabel       = "node-role.kubernetes.io/worker"
)
