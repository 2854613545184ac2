package decide

import (
	"net/netip"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// Medium is a way to draw an address's traffic that leads to one node only, its owner.
type Medium int

const (
	// Layer2 answers ARP or NDP for an address in one of the node's subnets.
	Layer2 Medium = iota + 1
	// PowerVS points a static route of an IBM Power Virtual Server workspace at the node.
	PowerVS
)

// Claim tells the announcer of one Medium what to do about one address. When a Claim
// goes, the announcer stops acting on the address, and leaves the network as it is.
type Claim struct {
	Medium Medium
	Action Action
	// Round changes when another node may have drawn the traffic, and the announcer must look afresh.
	Round uint32
	// Link is where the address's neighbours are, or for PowerVS, the link that has NextHop.
	Link Link
	// Owner is the watched sibling's own address on that link, if it is known.
	Owner netip.Addr
	// NextHop is the node's own address, for PowerVS.
	NextHop       netip.Addr
	Advertisement *spec.Advertisement
}

// Action is what a Claim asks for.
type Action int

const (
	// Watch finds out whether the owner still answers. It is for Layer2 only.
	Watch Action = iota + 1
	// Acquire draws the traffic to this node. At Layer2, it waits until no other host answers.
	Acquire
	// TakeOver draws it at once, since it comes from a sibling.
	TakeOver
	// Remove undoes what an owner has set up, since the address has left the configuration. The
	// announcer sees it through even if the Claim goes first. It is for PowerVS only.
	Remove
)

// ClaimState is what has come of a Claim.
type ClaimState struct {
	// Round is that of the Claim which the rest describes.
	Round uint32
	// Delivered is true while the network sends the traffic to this node, as far as is known.
	Delivered bool
	// Silent is true if a Watch has found that nobody answers.
	Silent bool
	// Failed is true if Why is a fault of this node's, which a sibling might not have.
	Failed bool
	// Why says why the Claim is not delivered or, if it is, what has gone wrong since.
	Why reason.Why
}
