package openshift

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"anyvip.dev/anyvip/internal/spec"
)

// This file has the findings that compare the machine networks with the racks that hosts and peers reveal.

const addSwitches = "add that rack's switches with --peer, or use --peer-default-gateway"

func (ic *InstallConfig) rackFindings(c spec.Config) (found []Finding) {
	if ic.networksAreUnstated() {
		return nil
	}
	for _, m := range ic.hosts {
		allStatic := len(m.addresses) > 0 && !m.dynamic4 && !m.dynamic6
		if allStatic && !slices.ContainsFunc(m.addresses, ic.addressInMachineNetwork) {
			found = append(found, Finding{
				Problem: fmt.Sprintf("host %q has no static address in networking.machineNetwork", m.name),
				Fix:     fmt.Sprintf("add its rack to that list: \"- cidr: %s\"", m.addresses[0].Masked())})
		}
	}
	direct := directPeers(c.Peers)
	for _, addr := range direct {
		if !ic.inMachineNetwork(addr) && !ic.onSecondNetwork(addr) {
			found = append(found, Finding{
				Problem: fmt.Sprintf("the rack of peer %s is missing from networking.machineNetwork", addr),
				Fix:     "add that rack's subnet to the list, unless hosts reach this peer on a second network"})
		}
	}
	for _, network := range ic.rackNetworks(c) {
		// A dual-stack rack needs a peer in one family only.
		sameFamily := slices.ContainsFunc(direct, func(a netip.Addr) bool { return a.Is4() == network.Addr().Is4() })
		holdsAPI := slices.ContainsFunc(bootstrapVIPs(c), network.Contains)
		// Where hosts have static addresses, hostPeerFindings knows better.
		if sameFamily && !holdsAPI && !hasPeer(c.Peers, network) && !slices.ContainsFunc(ic.hostSubnets(), network.Overlaps) {
			found = append(found, Finding{
				Problem: fmt.Sprintf("no peer is in the machine network %s, so a node or bootstrap machine there cannot announce", network),
				Fix:     addSwitches})
		}
	}
	return found
}

// hostPeerFindings names, rack by rack, the hosts that need a peer and can reach none.
func (ic *InstallConfig) hostPeerFindings(c spec.Config) (found []Finding) {
	var racks []netip.Prefix
	names := map[netip.Prefix][]string{}
	for _, m := range ic.hosts {
		if m.mayAnnounce(staticVIPs(c), c) {
			continue
		}
		rack := m.subnets()[0]
		if names[rack] == nil {
			racks = append(racks, rack)
		}
		names[rack] = append(names[rack], m.name)
	}
	for _, rack := range racks {
		found = append(found, Finding{
			Problem: fmt.Sprintf("no peer is in the rack %s, so these hosts can announce no VIP: %s", rack, strings.Join(names[rack], ", ")),
			Fix:     addSwitches})
	}
	if ic.allMasters(func(m machine) bool { return !m.mayAnnounce(bootstrapVIPs(c), c) }) {
		found = append(found, Finding{Fatal: true,
			Problem: "no master has a peer, so the API VIP would be lost when the bootstrap machine gives it up",
			Fix:     "add the switches of the masters' racks with --peer, or use --peer-default-gateway"})
	}
	return found
}

// mayHavePeer is false only if the host's static addresses rule out every peer.
func (m machine) mayHavePeer(peers []spec.Peer) bool {
	subnets := m.subnets()
	return len(subnets) == 0 ||
		slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return hasPeer(peers, subnet) }) ||
		slices.ContainsFunc(directPeers(peers), func(peer netip.Addr) bool { return !m.knowsSubnets(peer) })
}

// nodeIPFindings looks for hosts whose Node would get the wrong address. OpenShift takes it
// from the link whose subnet holds a VIP and, if no link's does, from that of the default route.
func (ic *InstallConfig) nodeIPFindings() (found []Finding) {
	if len(ic.api) == 0 {
		return nil // Without VIPs, the installer chooses as it does with no anyvip.
	}
	for _, m := range ic.hosts {
		own := slices.IndexFunc(m.addresses, ic.addressInMachineNetwork)
		byDefaultRoute := len(m.onDefaultRoute) > 0 && !slices.ContainsFunc(slices.Concat(ic.api, ic.ingress), m.isNeighbourOf)
		if own >= 0 && byDefaultRoute && !slices.ContainsFunc(m.onDefaultRoute, ic.addressInMachineNetwork) {
			found = append(found, Finding{
				Problem: fmt.Sprintf("host %q would take %s for its node IP, since its default route is not in the machine network", m.name, m.onDefaultRoute[0].Addr()),
				Fix: fmt.Sprintf("move the default route, or add a MachineConfig that writes NODEIP_HINT=%s to /etc/default/nodeip-configuration",
					m.addresses[own].Masked().Addr())})
		}
	}
	return found
}

func (ic *InstallConfig) pxeFindings(c spec.Config) []Finding {
	// A rack has one machine network in each family, and at most two subnets with switches in them.
	var peerSubnets []netip.Prefix
	for _, addr := range directPeers(c.Peers) {
		subnet := usualSubnet(addr)
		if ic.inMachineNetwork(addr) && !slices.Contains(peerSubnets, subnet) {
			peerSubnets = append(peerSubnets, subnet)
		}
	}
	severalRacks := mostInOneFamily(ic.rackNetworks(c)) > 1 || mostInOneFamily(peerSubnets) > 2 || ic.hostsDifferInSubnet()
	if !ic.pxe || !severalRacks {
		return nil
	}
	return []Finding{{
		Problem: "the hosts are in several racks, but PXE needs one layer-2 provisioning network that reaches them all",
		Fix:     "unless you have that, set " + ic.key("provisioningNetwork") + " to Disabled and give each host a virtual-media BMC address, such as redfish-virtualmedia://"}}
}

func usualSubnet(addr netip.Addr) netip.Prefix {
	if addr.Is4() {
		return netip.PrefixFrom(addr, 24).Masked()
	}
	return netip.PrefixFrom(addr, 64).Masked()
}

func (ic *InstallConfig) bootstrapFindings(c spec.Config) []Finding {
	peers, api := c.Peers, bootstrapVIPs(c)
	who := "the bootstrap machine"
	if ic.agentBased {
		who = "the rendezvous host"
	}
	fix := "add the switches of " + who + "'s rack with --peer, or use --peer-default-gateway"
	if !ic.bootstrapIP.IsValid() {
		if !ic.agentBased && ic.hasHostPeers() && (ic.bgp == nil || len(ic.bgp.Peers) == 0) && !hasPeer(peers, netip.Prefix{}) {
			return []Finding{{Problem: "hosts[].bgpPeers names no peer for the bootstrap machine, which must announce the API VIP first",
				Fix: "unless it shares a rack with a host, " + fix}}
		}
		return nil
	}
	if !ic.inMachineNetwork(ic.bootstrapIP) {
		// A host may meet the others on one network, and have the machine network on another.
		host, isListed := ic.hostWith(ic.bootstrapIP)
		if !isListed || !slices.ContainsFunc(host.addresses, ic.addressInMachineNetwork) {
			return []Finding{{Fatal: true, Problem: fmt.Sprintf("the rack of %s, %s, is missing from networking.machineNetwork", who, ic.bootstrapIP),
				Fix: "add its subnet to that list"}}
		}
	}
	subnet, _ := containing(slices.Concat(ic.hostSubnets(), ic.machineNetworks), ic.bootstrapIP)
	problem := fmt.Sprintf("there is no peer for %s in %s, and it must announce the API VIP first", who, subnet)
	if host, isListed := ic.hostWith(ic.bootstrapIP); isListed {
		if host.mayAnnounce(api, c) {
			return nil
		}
		return []Finding{{Fatal: true, Problem: problem, Fix: fix}}
	}
	needsNoPeer := func(vip netip.Addr) bool { return subnet.Contains(vip) || isInPowerVS(vip, c) }
	if hasPeer(peers, subnet) || slices.ContainsFunc(api, needsNoPeer) {
		return nil
	}
	// A peer of the other family may be in reach.
	onlyThisFamily := !slices.ContainsFunc(directPeers(peers), func(a netip.Addr) bool { return a.Is4() != ic.bootstrapIP.Is4() })
	return []Finding{{Fatal: onlyThisFamily, Problem: problem, Fix: fix}}
}

// hostWith returns the host that has a static address.
func (ic *InstallConfig) hostWith(addr netip.Addr) (machine, bool) {
	for _, m := range ic.hosts {
		if slices.ContainsFunc(m.addresses, func(a netip.Prefix) bool { return a.Addr() == addr }) {
			return m, true
		}
	}
	return machine{}, false
}

// networksAreUnstated reports whether the machine network is only the installer's
// default, as is usual in a user-provisioned install, which does not depend on it.
func (ic *InstallConfig) networksAreUnstated() bool {
	return len(ic.api) == 0 && !ic.agentBased && slices.Equal(ic.machineNetworks, []netip.Prefix{defaultMachineNetwork})
}

// rackNetworks are the machine networks that may have hosts in them.
func (ic *InstallConfig) rackNetworks(c spec.Config) []netip.Prefix {
	if ic.networksAreUnstated() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(ic.machineNetworks), func(n netip.Prefix) bool { return ic.holdsOnlyVIPs(n, c) })
}

// holdsOnlyVIPs reports whether a machine network is listed for the sake of VIPs, and is no rack's.
func (ic *InstallConfig) holdsOnlyVIPs(network netip.Prefix, c spec.Config) bool {
	known := append(directPeers(c.Peers), ic.bootstrapIP)
	for _, m := range ic.hosts {
		for _, a := range m.addresses {
			known = append(known, a.Addr())
		}
	}
	if !slices.ContainsFunc(staticVIPs(c), network.Contains) || slices.ContainsFunc(known, network.Contains) {
		return false
	}
	const bitsOfTheSmallestRack = 4
	tooSmallForHosts := network.Addr().BitLen()-network.Bits() < bitsOfTheSmallestRack
	return slices.ContainsFunc(ic.machineNetworks, func(other netip.Prefix) bool {
		sameFamily := other.Addr().Is4() == network.Addr().Is4()
		return other != network && sameFamily && (tooSmallForHosts || slices.ContainsFunc(known, other.Contains))
	})
}

func (ic *InstallConfig) inMachineNetwork(addr netip.Addr) bool {
	_, ok := containing(ic.machineNetworks, addr)
	return ok
}

func (ic *InstallConfig) addressInMachineNetwork(a netip.Prefix) bool {
	return ic.inMachineNetwork(a.Addr())
}

// onSecondNetwork reports whether addr is in a subnet of a host that is also in the machine network.
func (ic *InstallConfig) onSecondNetwork(addr netip.Addr) bool {
	return slices.ContainsFunc(ic.hosts, func(m machine) bool {
		_, adjacent := containing(m.subnets(), addr)
		return adjacent && (m.dynamic4 || m.dynamic6 || slices.ContainsFunc(m.addresses, ic.addressInMachineNetwork))
	})
}

func (ic *InstallConfig) hostSubnets() (subnets []netip.Prefix) {
	for _, m := range ic.hosts {
		subnets = append(subnets, m.subnets()...)
	}
	return subnets
}

// knowsSubnetsIn reports whether the hosts' static addresses show how a machine network is divided.
func (ic *InstallConfig) knowsSubnetsIn(network netip.Prefix) bool {
	return slices.ContainsFunc(ic.hostSubnets(), network.Overlaps) &&
		!slices.ContainsFunc(ic.hosts, func(m machine) bool { return !m.knowsSubnets(network.Addr()) })
}

// hostsDifferInSubnet reports whether one machine network holds the first subnets of hosts in different racks.
func (ic *InstallConfig) hostsDifferInSubnet() bool {
	for _, network := range ic.machineNetworks {
		var rack netip.Prefix
		for _, m := range ic.hosts {
			subnets := m.subnets()
			i := slices.IndexFunc(subnets, network.Overlaps)
			switch {
			case i < 0:
			case !rack.IsValid():
				rack = subnets[i]
			case !slices.Contains(subnets, rack):
				return true
			}
		}
	}
	return false
}

func containing(networks []netip.Prefix, addr netip.Addr) (netip.Prefix, bool) {
	for _, n := range networks {
		if n.Contains(addr) {
			return n, true
		}
	}
	return netip.Prefix{}, false
}

func mostInOneFamily(networks []netip.Prefix) int {
	ipv4 := 0
	for _, n := range networks {
		if n.Addr().Is4() {
			ipv4++
		}
	}
	return max(ipv4, len(networks)-ipv4)
}

// isDirect reports whether p serves only the subnet that holds its address.
func isDirect(p spec.Peer) bool { return p.Address.IsGlobalUnicast() && !p.Multihop }

func directPeers(peers []spec.Peer) (addrs []netip.Addr) {
	for _, p := range peers {
		if isDirect(p) {
			addrs = append(addrs, p.Address)
		}
	}
	return addrs
}

// hasPeer reports whether a host in network may have a peer. With the zero
// Prefix, only the peers that can serve any subnet count.
func hasPeer(peers []spec.Peer, network netip.Prefix) bool {
	return slices.ContainsFunc(peers, func(p spec.Peer) bool { return !isDirect(p) || network.Contains(p.Address) })
}
