package hostnet

import (
	"slices"

	"github.com/vishvananda/netlink"

	"anyvip.dev/anyvip/internal/agent/decide"
)

// foldBridgePorts replaces each NIC that an Open vSwitch bridge has taken over by an entry in that bridge's Ports.
//
// The kernel does not say which bridge a port belongs to. But OVN-Kubernetes
// gives br-ex the NIC's MAC address, and leaves the NIC with no IP address.
func foldBridgePorts(links []decide.Link, all []netlink.Link) []decide.Link {
	macs := map[int]string{}
	bridges := map[string][]int{} // link indexes by MAC
	for _, link := range all {
		index, mac := link.Attrs().Index, link.Attrs().HardwareAddr.String()
		// A bridge's own link is a TAP device in the userspace datapath.
		if mac != "" && (link.Type() == "openvswitch" || link.Type() == "tuntap") {
			bridges[mac] = append(bridges[mac], index)
		} else {
			macs[index] = mac
		}
	}
	ports := map[int][]string{} // by the bridge's index
	links = slices.DeleteFunc(links, func(l decide.Link) bool {
		if len(l.Addrs) > 0 {
			return false
		}
		owners := bridges[macs[l.Index]]
		for _, bridge := range owners {
			ports[bridge] = append(ports[bridge], l.Name)
		}
		return len(owners) > 0
	})
	for i := range links {
		links[i].Ports = ports[links[i].Index]
	}
	return links
}
