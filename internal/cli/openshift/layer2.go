package openshift

import (
	"fmt"
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/internal/spec"
)

// This file has the findings on VIPs inside the hosts' own subnets, which are answered for
// by ARP or NDP and need no peer.

// vipFindings looks for VIPs that no host could draw the traffic of.
func (ic *InstallConfig) vipFindings(c spec.Config) (found []Finding) {
	for _, a := range c.Advertisements {
		for _, vip := range a.Addresses {
			if len(c.Peers) == 0 && a.PowerVS == nil && !ic.networksAreUnstated() && !ic.isLayer2(vip, c) {
				found = append(found, Finding{Fatal: true,
					Problem: fmt.Sprintf("VIP %s is in no subnet of the hosts, and there is no peer to announce it to", vip),
					Fix:     "take the VIP from the hosts' own subnet, or name the switches with --peer or --peer-default-gateway"})
			}
			if host, taken := ic.hostWith(vip); taken {
				found = append(found, Finding{Fatal: true,
					Problem: fmt.Sprintf("VIP %s is the address of host %q", vip, host.name), Fix: "choose an address that no host has"})
			} else if vip == ic.bootstrapIP {
				found = append(found, Finding{Fatal: true,
					Problem: fmt.Sprintf("VIP %s is the bootstrap machine's address", vip), Fix: "choose an address that no host has"})
			}
		}
	}
	// Neighbours ask for such a VIP on their link, so a route from another rack does not reach them.
	for _, vip := range bootstrapVIPs(c) {
		subnet, inSubnet := containing(ic.hostSubnets(), vip)
		if inSubnet && ic.allMasters(func(m machine) bool { return m.knowsSubnets(vip) && !m.isNeighbourOf(vip) }) {
			found = append(found, Finding{Fatal: true,
				Problem: fmt.Sprintf("the API VIP %s is inside the hosts' subnet %s, where no master is to answer for it", vip, subnet),
				Fix:     "take the VIP from the masters' subnet, or from a range that belongs to no rack"})
		}
	}
	return found
}

// isLayer2 reports whether the files put vip inside a subnet that has hosts.
func (ic *InstallConfig) isLayer2(vip netip.Addr, c spec.Config) bool {
	_, inSubnet := containing(ic.hostSubnets(), vip)
	network, inRack := containing(ic.rackNetworks(c), vip)
	return inSubnet || inRack && !ic.knowsSubnetsIn(network)
}

func (m machine) isNeighbourOf(vip netip.Addr) bool {
	_, inSubnet := containing(m.subnets(), vip)
	return inSubnet
}

// mayAnnounce is false only if the host's static addresses rule out every way to draw the traffic of vips.
func (m machine) mayAnnounce(vips []netip.Addr, c spec.Config) bool {
	inReach := func(vip netip.Addr) bool {
		return isInPowerVS(vip, c) || m.isNeighbourOf(vip) || len(c.Peers) == 0 && !m.knowsSubnets(vip)
	}
	return m.mayHavePeer(c.Peers) || slices.ContainsFunc(vips, inReach)
}

func isInPowerVS(vip netip.Addr, c spec.Config) bool {
	return slices.ContainsFunc(c.Advertisements, func(a spec.Advertisement) bool { return a.PowerVS != nil && slices.Contains(a.Addresses, vip) })
}

// allMasters reports whether the files list every master, and each fits. An agent-config may leave out the hosts that use DHCP.
func (ic *InstallConfig) allMasters(fits func(machine) bool) bool {
	masters := slices.DeleteFunc(slices.Clone(ic.hosts), func(m machine) bool { return !m.mayBeMaster() })
	return len(masters) >= max(ic.masters, 1) && !slices.ContainsFunc(masters, func(m machine) bool { return !fits(m) })
}
