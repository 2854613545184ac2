package passing

import (
	"maps"
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/internal/agent/decide"
)

// layout is all that the rules depend on. It changes with the siblings.
type layout struct {
	// tunnel is the link's index, and mtu the size of the largest packet that fits in it.
	tunnel, mtu int
	// siblings get answers, and those that are reachable are asked.
	siblings, reachable []decide.NodeID
	// unsure is true while a sibling may exist that cannot be asked.
	unsure bool
	// offers lists the static VIPs by the siblings that take their new connections.
	offers        map[idList][]netip.Addr
	serviceTakers idList
	// shares lists the addresses by the siblings that share their new connections with this node.
	shares map[idList][]netip.Addr
}

// idList is a list of IDs in a form that can be a map's key.
type idList string

func listOf(siblings *decide.Siblings, indexes []int) idList {
	var list []byte
	for _, i := range indexes {
		list = append(list, siblings.Nodes[i].ID[:]...)
	}
	return idList(list)
}

func (l idList) ids() (ids []decide.NodeID) {
	for id := range slices.Chunk([]byte(l), len(decide.NodeID{})) {
		ids = append(ids, decide.NodeID(id))
	}
	return ids
}

func layOut(want *decide.Passing, tunnel, mtu int) *layout {
	l := &layout{tunnel: tunnel, mtu: mtu, unsure: want.Searching, offers: map[idList][]netip.Addr{}, shares: map[idList][]netip.Addr{}}
	for _, sibling := range want.Siblings.Nodes {
		l.siblings = append(l.siblings, sibling.ID)
		switch sibling.Tunnel {
		case decide.TunnelUp:
			l.reachable = append(l.reachable, sibling.ID)
		case decide.TunnelUnsure:
			l.unsure = true
		case decide.TunnelDown:
			l.unsure = l.unsure || want.Returning
		}
	}
	for _, addr := range slices.SortedFunc(maps.Keys(want.Static), netip.Addr.Compare) {
		if takers := listOf(want.Siblings, want.Siblings.Groups[decide.GroupOf(addr)].Takers); takers != "" {
			l.offers[takers] = append(l.offers[takers], addr)
		}
	}
	for _, addr := range slices.SortedFunc(maps.Keys(want.Sharers), netip.Addr.Compare) {
		sharers := listOf(want.Siblings, want.Sharers[addr])
		l.shares[sharers] = append(l.shares[sharers], addr)
	}
	if want.Services != nil {
		l.serviceTakers = listOf(want.Siblings, want.Siblings.Groups[decide.ServicesGroup].Takers)
	}
	return l
}

// addressSets has the content of each set of addresses, by its name. Only redirects has values.
type addressSets map[string]map[netip.Addr]netip.Addr

// setsFor works out the sets. It calls bound, if need be, for the addresses that listeners are bound to.
func setsFor(want *decide.Passing, self decide.NodeID, bound func() map[netip.Addr]bool) addressSets {
	sets := addressSets{vips: {}, static: {}, serving: {}, willing: {}, redirects: {}}
	add := func(set string, addr netip.Addr) { sets[set][addr] = netip.Addr{} }
	if want.Services != nil {
		for _, addr := range want.Services.Addresses {
			add(vips, addr)
			if want.TakesService(addr) {
				add(serving, addr)
				add(willing, addr)
			}
		}
	}
	for addr, welcome := range want.Static {
		add(vips, addr)
		add(static, addr)
		delete(sets[serving], addr)
		delete(sets[willing], addr)
		if welcome != decide.TakesNone {
			add(willing, addr)
		}
		if welcome == decide.TakesAll {
			add(serving, addr)
			continue
		}
		// A backend that listens on the VIP alone cannot be reached at a sibling's own address.
		if to := redirectFor(want.Siblings, addr, self); to.IsValid() && want.Held[addr] && !bound()[addr] {
			sets[redirects][addr] = to
		}
	}
	return sets
}

// redirectFor returns the address of a sibling that takes a VIP's new connections. Different nodes choose different ones.
func redirectFor(siblings *decide.Siblings, vip netip.Addr, self decide.NodeID) netip.Addr {
	takers := siblings.Groups[decide.GroupOf(vip)].Takers
	if len(takers) == 0 {
		return netip.Addr{}
	}
	sibling := siblings.Nodes[takers[int(self[5])%len(takers)]]
	for _, addr := range append([]netip.Addr{sibling.Address}, sibling.Addresses...) {
		if addr.Is4() == vip.Is4() {
			return addr
		}
	}
	return netip.Addr{}
}
