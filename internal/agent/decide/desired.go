// Package decide works out all that a node should do, as one Desired value. It is pure:
// the time, the configuration and all that is known of the host, the backends and the
// switches come in as values, and it changes nothing outside itself.
package decide

import (
	"net/netip"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// Desired is all that the node should have at one time. Nothing in it is changed afterwards.
type Desired struct {
	Network       Network
	Announcements Announcements
	Probes        Probes
	Services      ServiceWatch
	Membership    Membership
	Passing       Passing
	Reach         ReachTests

	// Verdicts has an entry for each address, network and family of Services that the node reports on.
	Verdicts []Verdict
	// RouteCounts says how many routes each advertisement of Services or networks is ready to announce.
	RouteCounts map[string]int
	// Problems names the edits that are rolled back.
	Problems []v1alpha1.Problem
	// NotPassing says what the node leaves unpassed because of its configuration or its service proxy.
	NotPassing reason.Why
	// Undecided is true while any route awaits its first verdict.
	Undecided bool

	// Memory is for the state folder. Each of its pointers changes when its content does.
	Memory Memory
	// Finished is true once the agent has done all that stopping or handing over needs.
	Finished bool
	// Wake is when to decide again if no input changes. It is zero for never.
	Wake time.Time
}

// Network is what the host's network should have.
type Network struct {
	Addresses map[netip.Addr]bool
	// Default4 and Default6 are the next hops of the default routes that peers have sent.
	Default4, Default6 []Hop
	// Unnumbered are the links on which to find a router.
	Unnumbered []Link
	// Guard is nil until it is known. The previous agent's guard must stay until then.
	Guard *Guard
}

// Applied is what came of applying a Network.
type Applied struct {
	// Missing has the addresses that the kernel has refused, and why.
	Missing map[netip.Addr]error
	// Repaired has those that were just put back, after something else had removed them.
	Repaired []netip.Addr
	// Err is any other failure.
	Err error
}

// Hop is one next hop of a route.
type Hop struct {
	Gateway netip.Addr
	Link    int
}

// Guard lists what the host must not forward back to the switch, if nothing on it takes the packet.
type Guard struct {
	Addresses []netip.Addr
	Networks  []netip.Prefix
}

// Announcements is what the announcers should deliver.
type Announcements struct {
	Sessions []Session
	Intents  announce.Table
	// Revision rises whenever an intent changes that is not a Service's.
	Revision uint64
	// Loading is true until all intents are known. Routes that the previous agent left must stay until then.
	Loading bool
	// HandOverStep lowers every route at the peers that will drop it during a hand-over.
	HandOverStep announce.Step
	// Claims has the addresses that one node must own, and Secrets what their advertisements refer to.
	Claims  map[netip.Addr]Claim
	Secrets spec.Secrets
}

// Probes is what the health monitor should run.
type Probes struct {
	Checks  map[spec.Check]bool
	Secrets spec.Secrets
	// Fabric has the checks to run against a VIP itself, to learn whether another node serves it.
	Fabric map[netip.Addr][]spec.Check
}

// Verdict is the decision on one address, one network, or all Services of one IP family.
type Verdict struct {
	Advertisement *spec.Advertisement
	// Address is as status shows it.
	Address string
	IPv4    bool
	State   v1alpha1.VIPState
	// Why says why the state is not Announced or, if it is, why clients cannot reach the address here.
	Why reason.Why
	// Served is the version of the advertisement that the routes and checks follow. It is
	// nil if the node has nothing to do with the advertisement.
	Served *spec.Advertisement
	// Ownership is nil unless the traffic can arrive without BGP.
	Ownership *Ownership
	// PassesTo are the siblings that get the new connections, as indexes into Siblings.Nodes.
	PassesTo []int
	// AnnouncingSiblings counts the siblings that announce the VIP, or for a set of routes those that announce Services.
	// It is 0 if the node has all the ready endpoints of a Local Service.
	AnnouncingSiblings int
	// Held lists Service addresses that the node holds back.
	Held []v1alpha1.HeldAddress
}

// Memory is what an agent leaves to the next one. A nil pointer has nothing to store.
type Memory struct {
	// BootstrapReady is true once a bootstrap machine's own API has been ready.
	BootstrapReady bool
	// Proven has the static VIPs whose checks have passed since the node booted, in order.
	Proven []netip.Addr
	// Terms has the static VIPs that the node owns, each with its term.
	Terms  map[netip.Addr]uint32
	Peers  *PeerMemory
	Routes *RouteMemory
}
