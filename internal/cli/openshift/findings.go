package openshift

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"anyvip.dev/anyvip/internal/spec"
)

const userManaged = "UserManaged"

// Finding is something in the installer's files that stands in the way of the install.
type Finding struct {
	// Fatal means that the install would start and then fail. Otherwise it may
	// work, depending on what the file does not tell, or the installer stops at once.
	Fatal   bool
	Problem string
	Fix     string
	// repair makes the fix in the install-config. It is nil if the fix takes the user's knowledge.
	repair repair
}

func (f Finding) String() string {
	text := f.Problem + "\n  fix: " + f.Fix
	if f.repair != nil {
		text += "; \"anyvip init --fix\" can do that"
	}
	return text
}

// findings judges ic together with the config that is to go with it.
func (ic *InstallConfig) findings(c spec.Config) []Finding {
	return slices.Concat(ic.loadBalancerFindings(), ic.proxyFindings(), ic.agentBasedFindings(), ic.vipFindings(c), ic.powerVSFindings(c),
		ic.etcdAddressFindings(c), ic.rackFindings(c), ic.hostPeerFindings(c), ic.nodeIPFindings(), ic.pxeFindings(c), ic.bootstrapFindings(c))
}

func (ic *InstallConfig) loadBalancerFindings() []Finding {
	if len(ic.api) == 0 || ic.loadBalancer == userManaged {
		return nil
	}
	return []Finding{{Fatal: true,
		Problem: ic.key("loadBalancer.type") + " is not UserManaged, so OpenShift would claim the VIPs with keepalived; this cannot be changed after the install",
		Fix:     "add \"loadBalancer: {type: UserManaged}\" under platform." + ic.platform,
		repair:  setText(userManaged, "platform", ic.platform, "loadBalancer", "type")}}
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

// proxyFindings looks for an API VIP that hosts would call through the proxy. On bare metal each host's
// ramdisk calls Ironic at that address, and the installer exempts only the machine networks from the proxy.
func (ic *InstallConfig) proxyFindings() []Finding {
	hasProxy := ic.proxy.HTTPProxy != "" || ic.proxy.HTTPSProxy != ""
	usesIronic := ic.platform == "baremetal" && !ic.agentBased
	if !hasProxy || !usesIronic || !slices.ContainsFunc(ic.api, ic.isProxied) {
		return nil
	}
	var vips []string
	for _, vip := range slices.Concat(ic.api, ic.ingress) {
		if ic.isProxied(vip) {
			vips = append(vips, vip.String())
		}
	}
	list := strings.Join(vips, ",")
	return []Finding{{
		Fatal:   !ic.pxe, // On a provisioning network, Ironic has a second address.
		Problem: "proxy.noProxy does not cover the VIPs, so hosts would call Ironic on the API VIP through the proxy",
		Fix:     "add " + list + " to proxy.noProxy",
		repair:  setText(strings.TrimLeft(strings.TrimRight(ic.proxy.NoProxy, ", \n")+","+list, ","), "proxy", "noProxy")}}
}

func (ic *InstallConfig) isProxied(vip netip.Addr) bool {
	for entry := range strings.SplitSeq(ic.proxy.NoProxy, ",") {
		entry = strings.TrimSpace(entry)
		// An entry that is a name gives the zero value of both, which covers nothing.
		addr, _ := netip.ParseAddr(entry)
		network, _ := netip.ParsePrefix(entry)
		if entry == "*" || addr == vip || network.Contains(vip) {
			return false
		}
	}
	return !ic.inMachineNetwork(vip)
}

// agentBasedFindings holds ic to what the agent-based installer demands of a user-managed
// load balancer. It checks these only once the hosts have booted, and then waits for ever.
func (ic *InstallConfig) agentBasedFindings() (found []Finding) {
	if !ic.agentBased || len(ic.api) == 0 {
		return nil
	}
	const useNone = "use \"platform: {none: {}}\", and give the VIPs with --api-vip and --ingress-vip"
	if ic.platform != "baremetal" && ic.platform != "vsphere" {
		return []Finding{{Fatal: true, Problem: "the agent-based installer has no user-managed load balancer on platform " + ic.platform, Fix: useNone}}
	}
	if slices.ContainsFunc(ic.machineNetworks, func(n netip.Prefix) bool { return n.Addr().Is4() != ic.api[0].Is4() }) || len(ic.api) > 1 {
		return []Finding{{Fatal: true,
			Problem: "the agent-based installer refuses a user-managed load balancer in a cluster with both IPv4 and IPv6",
			Fix:     "keep to one family, or " + useNone}}
	}
	var missing []netip.Prefix
	for _, vip := range slices.Concat(ic.api, ic.ingress) {
		if slices.ContainsFunc(slices.Concat(ic.machineNetworks, missing), func(n netip.Prefix) bool { return holdsAsHost(n, vip) }) {
			continue
		}
		network := smallestNetwork(vip)
		missing = append(slices.DeleteFunc(missing, network.Overlaps), network)
	}
	for _, network := range missing {
		found = append(found, Finding{Fatal: true,
			Problem: "the agent-based installer wants each VIP inside an entry of networking.machineNetwork, and not as its broadcast address",
			Fix:     fmt.Sprintf("add \"- cidr: %s\" at the end of that list", network),
			repair:  putNetworkLast(network)})
	}
	return found
}

// holdsAsHost reports whether network holds addr other than as its broadcast address.
func holdsAsHost(network netip.Prefix, addr netip.Addr) bool {
	return network.Contains(addr) && (addr.Is6() || network.Contains(addr.Next()))
}

// smallestNetwork returns the smallest machine network for vip. The installer wants four addresses or more.
func smallestNetwork(vip netip.Addr) netip.Prefix {
	network := netip.PrefixFrom(vip, vip.BitLen()-2).Masked()
	for !holdsAsHost(network, vip) && network.Bits() > 0 {
		network = netip.PrefixFrom(vip, network.Bits()-1).Masked()
	}
	return network
}

// etcdAddressFindings looks for a first machine network with the API VIP and no host in it.
// The bootstrap machine's etcd takes its address from that network, and would find only the VIP.
func (ic *InstallConfig) etcdAddressFindings(c spec.Config) []Finding {
	first := slices.IndexFunc(ic.machineNetworks, func(n netip.Prefix) bool { return n.Addr().Is4() })
	if first < 0 {
		return nil // etcd passes over an IPv6 VIP, since that is a deprecated address.
	}
	network := ic.machineNetworks[first]
	if !ic.holdsOnlyVIPs(network, c) || !slices.ContainsFunc(bootstrapVIPs(c), network.Contains) {
		return nil
	}
	return []Finding{{Fatal: true,
		Problem: fmt.Sprintf("the VIPs' network %s is the first in networking.machineNetwork, so etcd would take the API VIP for the bootstrap machine's own address", network),
		Fix:     "move it to the end of that list",
		repair:  putNetworkLast(network)}}
}

func staticVIPs(c spec.Config) (vips []netip.Addr) {
	for _, a := range c.Advertisements {
		vips = append(vips, a.Addresses...)
	}
	return vips
}

func bootstrapVIPs(c spec.Config) []netip.Addr {
	api, _ := apiAdvertisement(c)
	return api.Addresses
}
