package decide

import (
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide/owner"
	"anyvip.dev/anyvip/internal/spec"
)

// This file finds the addresses that need an owner.

// mediumOf says how a static VIP finds its owner, if it needs one.
func (p *plan) mediumOf(addr netip.Addr, adv *spec.Advertisement) (Medium, Link) {
	if adv.PowerVS != nil {
		return PowerVS, p.host.linkWith(p.nextHop)
	}
	if link, ok := p.subnets.find(addr); ok {
		return Layer2, link
	}
	return 0, Link{}
}

// nextHopOf returns the IPv4 address at which a router reaches the node.
func nextHopOf(node Node, host *Host) netip.Addr {
	if node.IP.Is4() && host.Has(node.IP) {
		return node.IP
	}
	return host.Primary(true)
}

// candidate is an address that needs an owner.
type candidate struct {
	address netip.Addr
	adv     *spec.Advertisement
	medium  Medium
	link    Link
}

func (d *Decider) staticCandidates() (candidates []candidate) {
	for addr, s := range d.vips {
		if s.adv == nil {
			continue
		}
		if medium, link := d.plan.mediumOf(addr, s.adv); medium != 0 {
			candidates = append(candidates, candidate{addr, s.adv, medium, link})
		}
	}
	return candidates
}

func (d *Decider) serviceCandidates() (candidates []candidate) {
	for addr := range d.services.inSubnets {
		link, near := d.plan.subnets.find(addr)
		intents, known := d.intents.Get(hostPrefix(addr)), d.ownership.addresses[addr]
		switch {
		case !near || d.vips[addr] != nil:
		case intents != nil:
			candidates = append(candidates, candidate{addr, intents[0].Advertisement, Layer2, link})
		case known != nil && known.Owns():
			candidates = append(candidates, candidate{addr, known.adv, Layer2, link})
		}
	}
	return candidates
}

// findOwned brings the list of addresses up to date. At the limit, those that the node has keep their places.
func (d *Decider) findOwned() {
	o := &d.ownership
	last, next := o.addresses, map[netip.Addr]*owned{}
	o.refused = map[netip.Addr]bool{}
	for _, candidates := range [][]candidate{d.staticCandidates(), d.serviceCandidates()} {
		room := MaxOwned
		for _, c := range candidates {
			if last[c.address] != nil {
				room--
			}
		}
		for _, c := range candidates {
			a := last[c.address]
			if a == nil {
				room--
			}
			if a == nil && room < 0 {
				o.refused[c.address] = true
				continue
			}
			if a == nil || a.medium != c.medium {
				a = &owned{Seat: owner.Seat{Address: c.address}, isOurs: d.start.Network.Addresses[c.address]}
				a.Bid.Term = o.inherited[c.address]
				delete(o.inherited, c.address)
			}
			a.candidate = c
			a.routed = slices.ContainsFunc(d.plan.sessions, func(s Session) bool { return s.Selected(c.adv) })
			next[c.address] = a
		}
	}
	o.addresses = next
}

// followLinks notes when each link with such an address comes up.
func (d *Decider) followLinks(in Inputs) {
	o := &d.ownership
	for _, a := range o.addresses {
		if _, known := o.links[a.link.Index]; !known {
			o.links[a.link.Index] = time.Time{}
			d.planAgain() // The link becomes an uplink.
		}
	}
	for index, bidsFrom := range o.links {
		if !in.Host.Link(index).Up {
			o.links[index] = time.Time{}
		} else if bidsFrom.IsZero() {
			o.links[index] = in.Now.Add(meetTime)
		}
	}
}
