package v1alpha1

// KindAddressPool is the kind of an AddressPool.
const KindAddressPool = "AddressPool"

// What anyvip reads from, and writes on, a Service.
const (
	// LoadBalancerClass makes a LoadBalancer Service anyvip's.
	LoadBalancerClass = "anyvip.dev/bgp"

	// ServiceAddressesAnnotation asks for an address, or for one of each IP family with a comma between.
	ServiceAddressesAnnotation = "anyvip.dev/addresses"
	// PoolAnnotation asks for addresses from the named AddressPool.
	PoolAnnotation = "anyvip.dev/pool"
	// ShareAnnotation gives one address to the Services of a namespace that have the same value.
	ShareAnnotation = "anyvip.dev/share"

	// ServiceLabel is put by the manager on each Service that has an address, and
	// from there reaches its EndpointSlices. Only the first version's agents need it.
	ServiceLabel = "anyvip.dev/allocated"
	// ConditionAllocated is true of a Service that has an address. With a reason
	// other than Allocated, the Service keeps an address that no longer fits.
	ConditionAllocated = "anyvip.dev/Allocated"
	// ConditionAnnounced is true of a Service that at least one node announces. Its message counts the nodes.
	ConditionAnnounced = "anyvip.dev/Announced"
	// ConditionGrant says the same as ConditionAllocated, but to programs: its message is JSON.
	ConditionGrant = "anyvip.dev/Grant"
)

// The Address of a VIPStatus that stands for all Services of one IP family.
const (
	IPv4Services = "services/IPv4"
	IPv6Services = "services/IPv6"
)

// MaxHeld bounds VIPStatus.Held.
const MaxHeld = 20

// MaxLeftOut bounds SessionStatus.LeftOut.
const MaxLeftOut = 100
