package openshift

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"anyvip.dev/anyvip/internal/spec"
)

// Finding is something in an install-config that stands in the way of the install.
type Finding struct {
	// Fatal means that the install would start and then fail. Otherwise it may
	// work, depending on what the file does not tell, or the installer stops at once.
	Fatal   bool
	Problem string
	Fix     string
}

func (f Finding) String() string { return f.Problem + "\n  fix: " + f.Fix }

// findings judges ic together with the config that is to go with it.
func (ic *InstallConfig) findings(c spec.Config) []Finding {
	return slices.Concat(ic.loadBalancerFindings(), ic.keyFindings(), ic.vipFindings(c),
		ic.rackFindings(c.Peers), ic.pxeFindings(c.Peers), ic.bootstrapFindings(c.Peers))
}

func (ic *InstallConfig) loadBalancerFindings() []Finding {
	if len(ic.api) == 0 || ic.loadBalancer == "UserManaged" {
		return nil
	}
	return []Finding{{Fatal: true,
		Problem: ic.key("loadBalancer.type") + " is not UserManaged, so OpenShift would claim the VIPs with keepalived; this cannot be changed after the install",
		Fix:     "add \"loadBalancer: {type: UserManaged}\" under platform." + ic.platform}}
}

func (ic *InstallConfig) hasHostPeers() bool {
	return slices.ContainsFunc(ic.hosts, func(m machine) bool { return len(m.peers) > 0 })
}

func (ic *InstallConfig) keyFindings() (found []Finding) {
	var bgpKeys []string
	if ic.bgp != nil {
		bgpKeys = append(bgpKeys, ic.key("bgpVIPConfig"))
	}
	if ic.hasHostPeers() {
		bgpKeys = append(bgpKeys, ic.key("hosts[].bgpPeers"))
	}
	if len(bgpKeys) > 0 {
		found = append(found, Finding{
			Problem: "the installer will refuse " + strings.Join(bgpKeys, " and ") + " or, with its preview feature on, start a second BGP speaker",
			Fix:     "remove that from install-config.yaml; the anyvip config now holds the peers"})
	}
	if len(ic.unknownKeys) > 0 {
		found = append(found, Finding{
			Problem: "recent installers will refuse keys that they do not know: " + strings.Join(ic.unknownKeys, ", "),
			Fix:     "correct or remove them, unless they are new in your release; define a YAML anchor where it is first used"})
	}
	if ic.repeatedKeys {
		found = append(found, Finding{
			Problem: "a key is set twice in one place, directly or through \"<<\", which the installer will refuse",
			Fix:     "set each key once"})
	}
	return found
}

// vipFindings looks for VIPs that their neighbours would ask for by ARP, which no agent answers.
func (ic *InstallConfig) vipFindings(c spec.Config) (found []Finding) {
	const fix = "take the VIPs from a range that belongs to no rack"
	for _, a := range c.Advertisements {
		for _, vip := range a.Addresses {
			if subnet, ok := containing(ic.hostSubnets(), vip); ok {
				found = append(found, Finding{Fatal: true,
					Problem: fmt.Sprintf("VIP %s is inside the hosts' subnet %s, where they would look for it by ARP and not through the switch", vip, subnet), Fix: fix})
			} else if network, ok := containing(ic.machineNetworks, vip); ok {
				found = append(found, Finding{
					Problem: fmt.Sprintf("VIP %s is inside the machine network %s; hosts whose own subnet holds it cannot reach it", vip, network), Fix: fix})
			}
		}
	}
	return found
}

// rackFindings compares the machine networks with the racks that hosts and peers reveal.
func (ic *InstallConfig) rackFindings(peers []spec.Peer) (found []Finding) {
	for _, m := range ic.hosts {
		if len(m.addresses) > 0 && !slices.ContainsFunc(m.addresses, func(a netip.Prefix) bool { return ic.inMachineNetwork(a.Addr()) }) {
			found = append(found, Finding{
				Problem: fmt.Sprintf("host %q has no static address in networking.machineNetwork", m.name),
				Fix:     fmt.Sprintf("add its rack to that list: \"- cidr: %s\"", m.addresses[0].Masked())})
		}
	}
	for _, addr := range directPeers(peers) {
		if !ic.inMachineNetwork(addr) {
			found = append(found, Finding{
				Problem: fmt.Sprintf("the rack of peer %s is missing from networking.machineNetwork", addr),
				Fix:     "add that rack's subnet to the list, unless hosts reach this peer on a second network"})
		}
	}
	for _, network := range ic.machineNetworks {
		// A dual-stack rack needs a peer in one family only.
		sameFamily := slices.ContainsFunc(directPeers(peers), func(a netip.Addr) bool { return a.Is4() == network.Addr().Is4() })
		if sameFamily && !hasPeer(peers, network) {
			found = append(found, Finding{
				Problem: fmt.Sprintf("no peer is in the machine network %s, so a node or bootstrap machine there cannot announce", network),
				Fix:     "add that rack's switches with --peer, or use --peer-default-gateway"})
		}
	}
	return found
}

func (ic *InstallConfig) pxeFindings(peers []spec.Peer) []Finding {
	var networks []netip.Addr
	for _, n := range ic.machineNetworks {
		networks = append(networks, n.Addr())
	}
	// A rack has one machine network and at most two switches in each family.
	if !ic.pxe || mostInOneFamily(networks) <= 1 && mostInOneFamily(directPeers(peers)) <= 2 && !ic.hostsDifferInSubnet() {
		return nil
	}
	return []Finding{{
		Problem: "the hosts are in several racks, but PXE needs one layer-2 provisioning network that reaches them all",
		Fix:     "unless you have that, set " + ic.key("provisioningNetwork") + " to Disabled and give each host a virtual-media BMC address, such as redfish-virtualmedia://"}}
}

func (ic *InstallConfig) bootstrapFindings(peers []spec.Peer) []Finding {
	const fix = "add the switches of the bootstrap machine's rack with --peer, or use --peer-default-gateway"
	if !ic.bootstrapIP.IsValid() {
		if ic.hasHostPeers() && (ic.bgp == nil || len(ic.bgp.Peers) == 0) && !hasPeer(peers, netip.Prefix{}) {
			return []Finding{{Problem: "hosts[].bgpPeers names no peer for the bootstrap machine, which must announce the API VIP first",
				Fix: "unless it shares a rack with a host, " + fix}}
		}
		return nil
	}
	subnet, ok := containing(slices.Concat(ic.hostSubnets(), ic.machineNetworks), ic.bootstrapIP)
	switch {
	case !ok || !ic.inMachineNetwork(ic.bootstrapIP):
		return []Finding{{Fatal: true, Problem: fmt.Sprintf("the rack of the bootstrap machine, %s, is missing from networking.machineNetwork", ic.bootstrapIP),
			Fix: "add its subnet to that list"}}
	case !hasPeer(peers, subnet):
		// A peer of the other family may be in reach.
		onlyThisFamily := !slices.ContainsFunc(directPeers(peers), func(a netip.Addr) bool { return a.Is4() != ic.bootstrapIP.Is4() })
		return []Finding{{Fatal: onlyThisFamily,
			Problem: fmt.Sprintf("there is no peer for the bootstrap machine in %s, and it must announce the API VIP first", subnet), Fix: fix}}
	}
	return nil
}

func (ic *InstallConfig) inMachineNetwork(addr netip.Addr) bool {
	_, ok := containing(ic.machineNetworks, addr)
	return ok
}

func (ic *InstallConfig) hostSubnets() (subnets []netip.Prefix) {
	for _, m := range ic.hosts {
		for _, a := range m.addresses {
			subnets = append(subnets, a.Masked())
		}
	}
	return subnets
}

// hostsDifferInSubnet reports whether one machine network holds several of the hosts' subnets.
func (ic *InstallConfig) hostsDifferInSubnet() bool {
	seen := map[netip.Prefix]netip.Prefix{}
	for _, subnet := range ic.hostSubnets() {
		if network, ok := containing(ic.machineNetworks, subnet.Addr()); ok {
			if other, ok := seen[network]; ok && other != subnet {
				return true
			}
			seen[network] = subnet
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

func mostInOneFamily(addrs []netip.Addr) int {
	ipv4 := 0
	for _, a := range addrs {
		if a.Is4() {
			ipv4++
		}
	}
	return max(ipv4, len(addrs)-ipv4)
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
