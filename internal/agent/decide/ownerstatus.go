package decide

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide/owner"
	"anyvip.dev/anyvip/internal/reason"
)

// Ownership says how an address, or a family of Services, is reached without BGP.
type Ownership struct {
	// Owner names the node that draws a static VIP's traffic.
	Owner string
	// Subnets are those in which Services' addresses are answered for.
	Subnets []netip.Prefix
	// Why says why no node draws the traffic.
	Why reason.Why
}

var whyTooManyOwned = reason.Because(reason.TooManyOwned, "the node has the limit of %d such addresses that need an owner", MaxOwned)

// ownershipOf returns nil for an address that needs no owner.
func (d *Decider) ownershipOf(addr netip.Addr) *Ownership {
	a := d.ownership.addresses[addr]
	switch {
	case d.ownership.refused[addr]:
		return &Ownership{Why: whyTooManyOwned}
	case a == nil:
		return nil
	}
	why := a.whyUndelivered()
	// A successor answers for the address a moment before its message says so.
	changing := (why.Reason == reason.ChoosingOwner || why.Reason == reason.ForeignHost) && !d.clock.reached(a.deliveredAt.Add(changeTime))
	if why.OK() || changing {
		return &Ownership{Owner: a.ownerName}
	}
	return &Ownership{Why: why}
}

func (a *owned) whyUndelivered() reason.Why {
	stage := a.Other.Stage
	if a.Owns() {
		stage = a.Bid.Stage
	}
	switch {
	case !a.link.Up:
		return reason.Because(reason.LinkDown, "link %s is down", cmp.Or(a.link.Name, "with the node's IPv4 address"))
	case stage == owner.Delivered:
		return reason.Why{}
	case stage == owner.Waiting:
		return reason.Because(reason.ChoosingOwner, "no node draws the traffic yet")
	case a.Owns():
		return a.state.Why
	case stage == owner.Taken && a.medium == Layer2:
		return reason.Because(reason.ForeignHost, "a host that is no sibling answers for %v, as %s has found", a.Address, a.Other.Name)
	}
	return reason.Because(reason.OwnerFailing, "%s owns %v and cannot draw its traffic; that node's status says why", a.Other.Name, a.Address)
}

// ownerProblems lists the owner's faults that no VIP's state shows, since the traffic arrives all the same.
func (d *Decider) ownerProblems() (problems []v1alpha1.Problem) {
	for _, addr := range slices.SortedFunc(maps.Keys(d.ownership.claims), netip.Addr.Compare) {
		a := d.ownership.addresses[addr]
		why := a.state.Why
		if why.OK() && a.state.Delivered && a.link.has(addr) {
			why = reason.Because(reason.ForeignHost, "another program on this node has put %v on %s", addr, a.link.Name)
		}
		if reason.IsFault(why.Reason) && (a.state.Delivered || a.routed) && len(problems) < v1alpha1.MaxHeld {
			problems = append(problems, v1alpha1.Problem{Reason: why.Reason, Message: why.Message})
		}
	}
	return problems
}

// serviceOwnership returns nil unless one family of Services can do without a BGPPeer.
func (d *Decider) serviceOwnership(advertisement string, is4 bool) *Ownership {
	inSubnet := false
	for addr := range d.services.inSubnets {
		inSubnet = inSubnet || addr.Is4() == is4
	}
	unused := len(d.plan.inForce.Peers) == 0 && d.services.counts[family{advertisement, is4}] == 0
	subnets := d.plan.subnets.prefixes(is4)
	if subnets == nil || !inSubnet && !unused {
		return nil
	}
	return &Ownership{Subnets: subnets}
}

// unowned lists the addresses of an advertisement's Services that need an owner, and lack one.
func (d *Decider) unowned(advertisement string) map[netip.Prefix]reason.Why {
	faults := map[netip.Prefix]reason.Why{}
	for addr := range d.services.inSubnets {
		a, ownership := d.ownership.addresses[addr], d.ownershipOf(addr)
		if d.services.isOffered(addr, advertisement) && ownership != nil && reason.IsFault(ownership.Why.Reason) && (a == nil || !a.routed) {
			faults[hostPrefix(addr)] = ownership.Why
		}
	}
	return faults
}
