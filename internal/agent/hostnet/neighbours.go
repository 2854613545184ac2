package hostnet

import (
	"net/netip"

	"github.com/vishvananda/netlink"

	"anyvip.dev/anyvip/internal/agent/decide"
)

// Neighbours returns the Ethernet addresses that the kernel knows on a link.
func Neighbours(link int) map[netip.Addr]decide.MAC {
	entries, _ := netlink.NeighList(link, netlink.FAMILY_ALL) // A listing that was interrupted still has most.
	known := map[netip.Addr]decide.MAC{}
	for _, entry := range entries {
		if len(entry.HardwareAddr) == len(decide.MAC{}) {
			known[address(entry.IP)] = decide.MAC(entry.HardwareAddr)
		}
	}
	return known
}
