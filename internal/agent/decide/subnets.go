package decide

import (
	"net/netip"
	"slices"
)

// subnet is a prefix in which the node is a neighbour of other hosts.
type subnet struct {
	netip.Prefix
	link Link
}

// subnets are in the order in which to try them: the longest first, and of equals, one whose link is up.
type subnets []subnet

// ethernetSubnets lists the host's subnets in which addresses are found by ARP or NDP.
func ethernetSubnets(host *Host) (all subnets) {
	for _, link := range host.Links {
		if link.MAC == (MAC{}) {
			continue
		}
		for _, own := range link.Addrs {
			// An address from DHCPv6 does not show its subnet. The route from a router advertisement does.
			for _, prefix := range append([]netip.Prefix{own.Masked()}, link.OnLink...) {
				if own.Addr().IsGlobalUnicast() && !prefix.IsSingleIP() && prefix.Contains(own.Addr()) {
					all = append(all, subnet{prefix, link})
					break
				}
			}
		}
	}
	merit := func(s subnet) int {
		if s.link.Up {
			return 2*s.Bits() + 1
		}
		return 2 * s.Bits()
	}
	slices.SortStableFunc(all, func(a, b subnet) int { return merit(b) - merit(a) })
	return all
}

// find returns the link on which the node's neighbours look for an address.
func (all subnets) find(addr netip.Addr) (Link, bool) {
	i := slices.IndexFunc(all, func(s subnet) bool { return s.Contains(addr) })
	if i < 0 {
		return Link{}, false
	}
	return all[i].link, true
}

// prefixes returns those of one IP family, in order.
func (all subnets) prefixes(is4 bool) (prefixes []netip.Prefix) {
	for _, s := range all {
		if s.Addr().Is4() == is4 {
			prefixes = append(prefixes, s.Prefix)
		}
	}
	slices.SortFunc(prefixes, netip.Prefix.Compare)
	return slices.Compact(prefixes)
}

// IsNeighbour reports whether an address is in one of the host's Ethernet subnets.
func (h Host) IsNeighbour(addr netip.Addr) bool {
	_, found := ethernetSubnets(&h).find(addr)
	return found
}
