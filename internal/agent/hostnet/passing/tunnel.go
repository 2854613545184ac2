package passing

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/hostnet"
)

const (
	// tunnelMTU lets any packet in. Whether it fits is for the uplink to say.
	tunnelMTU = 65000
	// encapsulation is the size of the UDP, VXLAN and Ethernet headers around a passed packet.
	encapsulation = 8 + 8 + 14
	// looseFilter lets in clients' packets, whose replies leave by another link.
	looseFilter = 2
	// addrGenNone keeps the link from making up an IPv6 address, and from soliciting routers.
	addrGenNone = 1
)

var linkLocal = netip.MustParsePrefix("fe80::179/64")

// findTunnel returns nil if there is none.
func findTunnel() (*netlink.Vxlan, error) {
	link, err := netlink.LinkByName(hostnet.TunnelName)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	tunnel, ok := link.(*netlink.Vxlan)
	if !ok || tunnel.VxlanId != vni {
		return nil, fmt.Errorf("%s is a link that anyvip did not make: rename it", hostnet.TunnelName)
	}
	return tunnel, nil
}

func removeTunnel() error {
	tunnel, _ := findTunnel() // A link that is not ours stays.
	if tunnel == nil {
		return nil
	}
	return netlink.LinkDel(tunnel)
}

// makeTunnel returns the tunnel, which is down if it is new. Its alias says which IP family it runs over.
func makeTunnel(id decide.NodeID, overIPv4 bool) (netlink.Link, error) {
	alias, anyAddress := "anyvip over IPv6", net.IPv6unspecified
	if overIPv4 {
		alias, anyAddress = "anyvip over IPv4", nil
	}
	tunnel, err := findTunnel()
	if err != nil || tunnel != nil && tunnel.Alias == alias && bytes.Equal(tunnel.HardwareAddr, id[:]) {
		return tunnel, err
	}
	if err := removeTunnel(); err != nil {
		return nil, err
	}
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.HardwareAddr, attrs.MTU = hostnet.TunnelName, id[:], tunnelMTU
	tunnel = &netlink.Vxlan{LinkAttrs: attrs, VxlanId: vni, Port: v1alpha1.SiblingTunnelPort, SrcAddr: anyAddress, UDPCSum: true}
	if err := netlink.LinkAdd(tunnel); err != nil {
		return nil, fmt.Errorf("create %s: %w", hostnet.TunnelName, err)
	}
	_ = netlink.LinkSetIP6AddrGenMode(tunnel, addrGenNone) // It fails on a host without IPv6.
	return tunnel, netlink.LinkSetAlias(tunnel, alias)
}

// raiseTunnel brings the tunnel up. The rules must be in place first, since it lets in any packet without them.
func raiseTunnel(tunnel netlink.Link, withIPv6 bool) error {
	address := func(p netip.Prefix) *netlink.Addr {
		return &netlink.Addr{IPNet: &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}}
	}
	own := address(netip.PrefixFrom(TunnelAddress, 32))
	own.Scope = unix.RT_SCOPE_HOST
	err := errors.Join(netlink.LinkSetARPOff(tunnel), hostnet.SetReversePathFilter(tunnel.Attrs().Index, looseFilter), netlink.AddrReplace(tunnel, own))
	if upErr := netlink.LinkSetUp(tunnel); upErr != nil {
		return fmt.Errorf("open UDP port %d for %s: %w", v1alpha1.SiblingTunnelPort, hostnet.TunnelName, upErr)
	}
	// The kernel turns to the table "default" last, so this route takes no traffic from any other.
	hops := &netlink.Route{Dst: address(nextHops4).IPNet, LinkIndex: tunnel.Attrs().Index, Table: unix.RT_TABLE_DEFAULT, Scope: netlink.SCOPE_LINK}
	err = errors.Join(err, netlink.RouteReplace(hops))
	if withIPv6 {
		own := address(linkLocal)
		own.Flags = unix.IFA_F_NODAD
		// It fails where IPv6 is turned off for new links, and there no IPv6 VIP works either.
		_ = netlink.AddrReplace(tunnel, own)
	}
	return err
}

// setNeighbours makes the tunnel lead to each sibling's address. Those in have are known to be in place.
func setNeighbours(tunnel netlink.Link, families []family, have, want map[decide.NodeID]netip.Addr) (err error) {
	entries := func(id decide.NodeID, addr netip.Addr) []*netlink.Neigh {
		all := []*netlink.Neigh{{Family: unix.AF_BRIDGE, Flags: netlink.NTF_SELF, IP: addr.AsSlice()}}
		for _, f := range families {
			all = append(all, &netlink.Neigh{IP: nextHop(id, f.is4).AsSlice()})
		}
		for _, entry := range all {
			entry.LinkIndex, entry.HardwareAddr, entry.State = tunnel.Attrs().Index, id[:], netlink.NUD_PERMANENT
		}
		return all
	}
	for id, addr := range have {
		if !want[id].IsValid() {
			for _, entry := range entries(id, addr) {
				_ = netlink.NeighDel(entry) // No rule names it any more.
			}
		}
	}
	for id, addr := range want {
		if have[id] == addr {
			continue
		}
		for _, entry := range entries(id, addr) {
			// The last is that of IPv6, which fails where that is turned off for the link.
			if setErr := netlink.NeighSet(entry); entry.Family == unix.AF_BRIDGE || entry.IP.To4() != nil {
				err = errors.Join(err, setErr)
			}
		}
	}
	return err
}

// innerMTU returns the size of the largest packet that can be passed over the uplinks.
func innerMTU(uplinks []int, outer family) int {
	var sizes []int
	for _, index := range uplinks {
		if link, err := netlink.LinkByIndex(index); err == nil {
			sizes = append(sizes, link.Attrs().MTU)
		}
	}
	if sizes == nil {
		sizes = []int{1500}
	}
	return min(slices.Min(sizes), tunnelMTU) - outer.headerSize - encapsulation
}
