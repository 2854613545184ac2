package reason

var allocation = &Topic{
	Title: "Service addresses",
	Intro: "Why a Service has or lacks the address that it asks for. Each is the reason of its condition `anyvip.dev/Allocated`, and of an Event on it, unless the table says otherwise.",
}

// The reasons of the topic "Service addresses".
var (
	Allocated  = allocation.define("Allocated", Normal, "The Service has the addresses that it asks for.", "")
	Recorded   = allocation.define("Recorded", Normal, "The reason of the condition `anyvip.dev/Grant`, which is the manager's [record](services.md#the-record-of-an-address) for programs.", "")
	OtherClass = allocation.define("OtherClass", Fault,
		"From `anyvip why`: the Service is not anyvip's.",
		"Create the Service with type LoadBalancer and loadBalancerClass anyvip.dev/bgp. The class cannot be changed later.")
	AwaitingManager = allocation.define("AwaitingManager", Transient,
		"From `anyvip why`: the manager has not seen the Service yet.",
		"Wait a moment. If this lasts, see whether the anyvip-manager pod runs, and read its log.")
	InvalidRequest = allocation.define("InvalidRequest", Fault,
		"The requested address is malformed or of a family that the Service does not have, or an annotation of anyvip's is misspelt. The Service keeps what it has.",
		"Correct the annotation that the message names, or spec.loadBalancerIP.")
	WishIgnored = allocation.define("WishIgnored", Fault,
		"The Service got its address from the first version of anyvip, which ignored the annotation of MetalLB, kube-vip or Cilium that asks for another. It keeps the address.",
		"Remove that annotation to keep the address. To move, set anyvip.dev/addresses or anyvip.dev/pool.")
	NoPool = allocation.define("NoPool", Fault,
		"No pool of the family is open to the Service and its namespace, or the named one is not.",
		"Create an AddressPool that is open to the namespace, or name one in the anyvip.dev/pool annotation.")
	PoolExhausted = allocation.define("PoolExhausted", Fault,
		"The pools are full. The Service gets the next address to be freed.",
		"Add a CIDR to the AddressPool, delete a Service, or share an address by the anyvip.dev/share annotation.")
	AddressNotAllowed = allocation.define("AddressNotAllowed", Fault,
		"The address is in no pool that is open to the Service and its namespace. A Service that has it already keeps it.",
		"Ask for an address in a pool that is open to the namespace: kubectl get addresspools lists them.")
	AddressInUse = allocation.define("AddressInUse", Fault,
		"The address belongs to another Service, a static VIP, a node or a peer, or lies in a network of pods or ClusterIPs. From `anyvip preflight`: something answers on a VIP.",
		"Ask for another address, or for none. The Service gets this one as soon as it is free.")
	SharingConflict = allocation.define("SharingConflict", Fault,
		"The Services on the address have a port in common or different traffic policies, or they or their pool have not agreed to share it. Those that have it keep it.",
		"Give the Services that share an address the same anyvip.dev/share annotation, different ports and the same externalTrafficPolicy. Across namespaces, set shareAcrossNamespaces in the pool.")
)

var pools = &Topic{
	Title: "Address pools",
	Intro: "The reasons of an AddressPool's condition `Ready`.",
}

// The reasons of the topic "Address pools".
var (
	Available   = pools.define("Available", Normal, "The pool is in use. The message says how full it is.", "")
	PoolOverlap = pools.define("PoolOverlap", Fault,
		"The pool overlaps an older one, and gives no addresses.",
		"Change the cidrs of one of the two pools, or delete one.")
)

var serviceRoutes = &Topic{
	Title: "Service and network routes",
	Intro: "Why a node does not announce a Service, its pod network or the ClusterIP network. The nodes, `anyvip why` and a Service's condition `anyvip.dev/Announced` give these.",
}

// The reasons of the topic "Service and network routes".
var (
	NodeExcluded = serviceRoutes.define("NodeExcluded", Normal,
		"The node has the label `node.kubernetes.io/exclude-from-external-load-balancers`.",
		"Nothing, if other nodes announce it. Otherwise remove the label, or set services.includeExcludedNodes in the VIPAdvertisement.")
	ProxyNotReady = serviceRoutes.define("ProxyNotReady", Fault,
		"The node's service proxy does not forward the address yet, or is failing.",
		"See whether kube-proxy, or what stands in for it, runs on the node, and read its log.")
	NoEndpoints = serviceRoutes.define("NoEndpoints", Fault,
		"No endpoint of the Service serves.",
		"See why no pod is ready, and that the Service's selector matches the pods.")
	NoLocalEndpoints = serviceRoutes.define("NoLocalEndpoints", Fault,
		"The Service has `externalTrafficPolicy: Local`, and no ready endpoint on this node.",
		"Nothing, if other nodes announce it. Otherwise run a ready pod on a selected node, or use externalTrafficPolicy Cluster.")
	NoAdvertisement = serviceRoutes.define("NoAdvertisement", Fault,
		"No advertisement selects the Service.",
		"Create a VIPAdvertisement with services: {}, name the address's pool in services.pools of one, or label the Service to match one.")
	NoCIDRs = serviceRoutes.define("NoCIDRs", Fault,
		"The node has no pod network, or the cluster no ServiceCIDR.",
		"For pods, have the controller manager allocate node CIDRs. For ClusterIPs, Kubernetes 1.33 or later is needed.")
	NeedsAPI = serviceRoutes.define("NeedsAPI", Fault,
		"The agent runs from files alone, so it cannot follow Services.",
		"Install the operator, or give the agent a kubeconfig.")
)
