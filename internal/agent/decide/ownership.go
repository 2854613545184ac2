package decide

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/agent/decide/owner"
	"anyvip.dev/anyvip/internal/reason"
)

const (
	// MaxOwned bounds the static VIPs that a node bids for, and the Services' addresses, since each message to a sibling has them all.
	MaxOwned = 1024
	// meetTime is how long a node listens for an owner, after it starts or its link comes up, before it bids.
	meetTime = time.Second
	// changeTime is how long a change of owner may take before status shows it.
	changeTime = 3 * time.Second
)

// ownership decides on the addresses that one node must own.
type ownership struct {
	addresses map[netip.Addr]*owned
	// links has those that have had such an address, by index. Each has the time from which the node
	// bids there, which is zero while the link is down.
	links map[int]time.Time
	// rounds counts over all addresses, so that no Claim repeats the Round of an earlier one.
	rounds uint32
	// inherited has the terms of the previous agent that are yet to be taken up.
	inherited map[netip.Addr]uint32
	// refused has the addresses beyond MaxOwned.
	refused map[netip.Addr]bool

	// These are the outcome of the last decision.
	claims  map[netip.Addr]Claim
	bids    map[Group]owner.Bid
	sharers map[netip.Addr][]int
}

// owned is one such address.
type owned struct {
	owner.Seat
	candidate
	// routed is true if a BGPPeer is to carry the address too.
	routed bool

	action  Action
	state   ClaimState
	setting setting
	rivals  int
	// round is the present one, and firstRound that in which the node began to own or to watch.
	round, firstRound uint32

	// deliveredAt is the last decision at which this node or a sibling drew the traffic, and ownerName names it.
	deliveredAt time.Time
	ownerName   string
	// isOurs is true once the address is known to be no other host's.
	isOurs bool
}

// setting is what makes an announcer look afresh when it changes.
type setting struct {
	action     Action
	otherOwner string
	otherTerm  uint32
}

// chooseOwners works out the node's bids and claims. While loading, an owner keeps what the previous agent had.
func (d *Decider) chooseOwners(in Inputs, loading bool) {
	d.findOwned()
	d.followLinks(in)
	o := &d.ownership
	o.claims, o.bids, o.sharers = map[netip.Addr]Claim{}, map[Group]owner.Bid{}, map[netip.Addr][]int{}
	terms := map[netip.Addr]uint32{}
	isolated := in.Siblings.isolated()
	for addr, a := range o.addresses {
		group, wasOwner := GroupOf(addr), a.Owns()
		met := a.link.Up && (!d.mayHaveSiblings(in) || d.clock.reached(o.links[a.link.Index]))
		input := owner.Input{Name: in.Config.Node.Name, Isolated: isolated}
		for _, sibling := range in.Siblings.Nodes {
			if bid, ok := sibling.Bids[group]; ok {
				input.Rivals = append(input.Rivals, owner.Bidder{Name: sibling.Status.Name, Bid: bid})
			}
		}
		if a.link.Up && (met || wasOwner) {
			input.Fitness, input.Rank = d.fitness(a, in, loading || !met), uint8(a.adv.Rank(input.Name))
		}
		input.Stage, input.OwnerSilent = a.readState(in.Announced.Claims[addr])
		d.clock.wakeAt(a.Advance(in.Now, input))

		d.chooseAction(a, wasOwner, met, len(input.Rivals))
		a.noteDelivery(in.Now, input.Name)
		if a.action != 0 {
			o.claims[addr] = Claim{
				Medium: a.medium, Action: a.action, Round: a.round,
				Link: a.link, Owner: d.watchedAddress(a, in.Siblings), NextHop: d.plan.nextHop, Advertisement: a.adv,
			}
		}
		if a.Owns() || a.Bid.Fitness > owner.Unfit {
			o.bids[group] = a.Bid
		}
		if a.Owns() && d.vips[addr] != nil {
			terms[addr] = a.Bid.Term
		}
		if takers := d.sharersOf(a, in.Siblings); takers != nil {
			o.sharers[addr] = takers
		}
	}
	if !loading && !maps.Equal(terms, d.memory.Terms) {
		d.memory.Terms = terms
	}
}

// fitness follows the route that the node would announce. While unsure, an owner stays one.
func (d *Decider) fitness(a *owned, in Inputs, unsure bool) owner.Fitness {
	intents, s := d.intents.Get(hostPrefix(a.Address)), d.vips[a.Address]
	// A route of a workspace takes long to move, so it stays while the siblings can stand in for a sick backend.
	// A bootstrap machine is soon deleted, so it gives the route up.
	keepsRoute := a.Owns() && a.medium == PowerVS && !d.start.Bootstrap
	switch {
	case intents != nil && intents[0].Step == announce.Normal:
		return owner.Fit
	case s == nil && intents == nil:
		return owner.Unfit
	case s != nil && a.Owns() && s.leave.OK() && (unsure || keepsRoute && in.Siblings.Groups[GroupOf(a.Address)].Takers != nil):
		return owner.Fit
	case intents != nil, keepsRoute && s.dropped == whyAddressRemoved:
		return owner.Reluctant
	}
	return owner.Unfit
}

// readState takes in what the announcer says, unless that is about an earlier claim.
func (a *owned) readState(state ClaimState) (stage owner.Stage, ownerSilent bool) {
	a.state = ClaimState{}
	if a.action != 0 && state.Round >= a.firstRound {
		a.state = state
	}
	switch {
	case !a.Owns():
		return owner.Waiting, a.state.Silent && a.state.Round == a.round
	case a.state.Delivered:
		return owner.Delivered, false
	case a.state.Failed:
		return owner.Failed, false
	case reason.IsFault(a.state.Why.Reason):
		return owner.Taken, false
	}
	return owner.Waiting, false
}

func (d *Decider) chooseAction(a *owned, wasOwner, met bool, rivals int) {
	s, before := d.vips[a.Address], a.action
	switch {
	case !a.Owns() && a.Next && a.medium == Layer2 && a.Other.Stage == owner.Delivered:
		a.action = Watch
	case !a.Owns() || !a.link.Up:
		a.action = 0
	case a.medium == PowerVS && !met:
		a.action = 0 // A sibling may have taken over since the previous agent stopped.
	case a.medium == PowerVS && s.dropped == whyAddressRemoved && s.State == v1alpha1.VIPWithdrawn:
		a.action = Remove
	case !wasOwner && a.Other.Stage == owner.Delivered:
		a.action = TakeOver
	case a.action != TakeOver:
		a.action = Acquire
	}
	// A node that has just come into view may have been an owner on its side of a partition.
	now, joined := setting{a.action, a.Other.Name, a.Other.Term}, a.Owns() && rivals > a.rivals
	a.rivals = rivals
	if now != a.setting || joined {
		d.ownership.rounds++
		a.setting, a.round = now, d.ownership.rounds
	}
	if a.action != before {
		a.firstRound = a.round
	}
}

// watchedAddress returns the own address of the sibling that is watched, in the subnet of the owned one.
func (d *Decider) watchedAddress(a *owned, siblings *Siblings) netip.Addr {
	i := slices.IndexFunc(siblings.Nodes, func(s Sibling) bool { return s.Heard && s.Status.Name == a.Other.Name })
	if i < 0 || a.action != Watch {
		return netip.Addr{}
	}
	for _, addr := range siblings.Nodes[i].Addresses {
		if link, _ := d.plan.subnets.find(addr); link.Index == a.link.Index && addr.Is4() == a.Address.Is4() {
			return addr
		}
	}
	return netip.Addr{}
}

func (a *owned) noteDelivery(now time.Time, self string) {
	switch {
	case a.Owns() && a.Bid.Stage == owner.Delivered:
		a.deliveredAt, a.ownerName = now, self
	case !a.Owns() && a.Other.Stage == owner.Delivered:
		a.deliveredAt, a.ownerName = now, a.Other.Name
	}
	// If another program has put the address on this node, its connections end here already.
	a.isOurs = a.isOurs || a.routed || a.medium != Layer2 || !a.deliveredAt.IsZero() || a.link.has(a.Address)
}

// sharersOf returns the siblings that share an address's new connections with this node, as indexes
// into siblings.Nodes. Where BGP carries the address too, the switch spreads them instead.
func (d *Decider) sharersOf(a *owned, siblings *Siblings) (sharers []int) {
	if a.routed {
		return nil
	}
	group := ServicesGroup
	if d.vips[a.Address] != nil {
		group = GroupOf(a.Address)
	}
	latestTerm := max(a.Bid.Term, a.Other.Term)
	for _, i := range siblings.Groups[group].Takers {
		bid := siblings.Nodes[i].Bids[GroupOf(a.Address)]
		// A node that has lost the address, and has yet to say so, is probably dead.
		deposed := bid.Term > 0 && bid.Term < latestTerm
		if bid.Fitness >= owner.Doubted && bid.Rank == a.Bid.Rank && !deposed {
			sharers = append(sharers, i)
		}
	}
	return sharers
}

// attached reports whether an address needs an owner, and its link is up.
func (o *ownership) attached(addr netip.Addr) bool {
	a := o.addresses[addr]
	return a != nil && a.link.Up
}

// anyAttached reports whether any link is up that has had such an address.
func (o *ownership) anyAttached() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(o.links)), func(bidsFrom time.Time) bool { return !bidsFrom.IsZero() })
}

// mayHold is false while an address may be another host's. With it, the node could not reach that host.
//
// A bootstrap machine with no peers also waits for the address's subnet. Its etcd takes the first address
// of the machine network for its own, by the order of the links, and so the VIPs' link must be made last.
func (d *Decider) mayHold(addr netip.Addr) bool {
	if a := d.ownership.addresses[addr]; a != nil {
		return a.isOurs
	}
	return !d.start.Bootstrap || len(d.plan.inForce.Peers) > 0 || d.start.Network.Addresses[addr]
}

// drawsTraffic reports whether the network was last known to send an address's traffic to the named node.
func (o *ownership) drawsTraffic(addr netip.Addr, node string) bool {
	a := o.addresses[addr]
	return a != nil && a.ownerName == node && (a.Owns() || a.Other.Term > 0)
}
