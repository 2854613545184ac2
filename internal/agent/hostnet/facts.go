// Package hostnet reads and changes the host's network, through netlink alone:
// in a pod /proc/sys is read-only.
package hostnet

import (
	"cmp"
	"errors"
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
)

// Read returns the host's network as it is now.
func Read() (decide.Host, error) {
	listing, err := listRoutes()
	if err != nil {
		return decide.Host{}, err
	}
	return readWith(listing.telling)
}

// readWith reads all but the routes, which may be many.
func readWith(routes []netlink.Route) (decide.Host, error) {
	links, linkErr := dump(netlink.LinkList, func(l netlink.Link) int { return l.Attrs().Index })
	addrs, addrErr := listAddresses(nil)
	if err := errors.Join(linkErr, addrErr); err != nil {
		return decide.Host{}, err
	}
	host := decide.Host{Routing: kernelRouting{}}
	vipLinks := map[int]bool{}
	for _, link := range links {
		if a := link.Attrs(); a.Name == LinkName || a.Name == formerLinkName {
			vipLinks[a.Index] = true
		} else if a.Name != TunnelName {
			host.Links = append(host.Links, decide.Link{
				Name:     a.Name,
				Index:    a.Index,
				Up:       a.RawFlags&unix.IFF_UP != 0 && a.RawFlags&unix.IFF_LOWER_UP != 0,
				Loopback: a.RawFlags&unix.IFF_LOOPBACK != 0,
				MAC:      ethernetAddress(a),
			})
			mac := cmp.Or(a.PermHWAddr.String(), a.HardwareAddr.String())
			if link.Type() == "device" && mac != "" {
				host.MACs = append(host.MACs, mac)
			}
		}
	}
	slices.Sort(host.MACs)
	byIndex := map[int]*decide.Link{}
	for i := range host.Links {
		byIndex[host.Links[i].Index] = &host.Links[i]
	}
	addAddrs(byIndex, addrs)
	addRoutes(byIndex, routes)
	strictIPv6 := filtersIPv6Strictly()
	for _, l := range byIndex {
		l.StrictRPFilter, l.StrictIPv6Filter = ipv4Setting(l.Name, "rp_filter") == 1, strictIPv6
	}
	host.Links = foldBridgePorts(host.Links, links)
	var vips []netip.Addr
	for _, a := range addrs {
		if vipLinks[a.LinkIndex] {
			vips = append(vips, address(a.IP))
		}
	}
	addReversePaths(host.Links, routes, vips, true)
	addReversePaths(host.Links, routes, vips, false)
	return host, nil
}

func ethernetAddress(link *netlink.LinkAttrs) (mac decide.MAC) {
	if link.EncapType == "ether" && link.RawFlags&unix.IFF_NOARP == 0 {
		copy(mac[:], link.HardwareAddr)
	}
	return mac
}

func addAddrs(links map[int]*decide.Link, addrs []netlink.Addr) {
	// Addresses that come and go make poor sources, as do those of other VIP managers.
	demerit := func(a netlink.Addr) int {
		n := a.Flags & (unix.IFA_F_SECONDARY | unix.IFA_F_DEPRECATED)
		if prefix(a.IPNet).IsSingleIP() {
			n++
		}
		return n
	}
	// Oldest first, so that a new address does not take over a session. The kernel lists IPv6 newest first.
	slices.SortStableFunc(addrs, func(a, b netlink.Addr) int { return cmp.Compare(address(a.IP).BitLen(), address(b.IP).BitLen()) })
	if i := slices.IndexFunc(addrs, func(a netlink.Addr) bool { return address(a.IP).Is6() }); i >= 0 {
		slices.Reverse(addrs[i:])
	}
	slices.SortStableFunc(addrs, func(a, b netlink.Addr) int { return cmp.Compare(demerit(a), demerit(b)) })
	for _, a := range addrs {
		unusable := a.Flags&unix.IFA_F_DADFAILED != 0 || a.Flags&(unix.IFA_F_TENTATIVE|unix.IFA_F_OPTIMISTIC) == unix.IFA_F_TENTATIVE
		if l := links[a.LinkIndex]; l != nil && !unusable {
			l.Addrs = append(l.Addrs, prefix(a.IPNet))
		}
	}
}

func addRoutes(links map[int]*decide.Link, routes []netlink.Route) {
	bestDefault := math.MaxInt
	for _, r := range routes {
		if r.Family == netlink.FAMILY_V4 && r.Table == unix.RT_TABLE_MAIN && r.Type == unix.RTN_UNICAST && prefix(r.Dst).Bits() == 0 {
			bestDefault = min(bestDefault, r.Priority)
		}
	}
	for _, r := range routes {
		dst := prefix(r.Dst)
		for _, hop := range hops(r) {
			l := links[hop.Link]
			switch {
			case l == nil || r.Type != unix.RTN_UNICAST:
			case !hop.Gateway.IsValid() && dst.Bits() > 0:
				l.OnLink = append(l.OnLink, dst)
			case r.Table != unix.RT_TABLE_MAIN:
			case dst.Bits() > 0 && dst.Addr().Is4():
				l.Reach = max(l.Reach, decide.ReachSomeRoutes)
			case dst.Bits() == 0:
				if dst.Addr().Is4() && r.Priority == bestDefault {
					l.Reach = decide.ReachDefault
				}
				if hop.Gateway.IsLinkLocalUnicast() {
					hop.Gateway = hop.Gateway.WithZone(l.Name)
				}
				if r.Protocol != protocol && hop.Gateway.IsValid() && !slices.Contains(l.Gateways, hop.Gateway) {
					l.Gateways = append(l.Gateways, hop.Gateway)
				}
			}
		}
	}
}

func hops(r netlink.Route) []decide.Hop {
	all := r.MultiPath
	if all == nil {
		all = []*netlink.NexthopInfo{{LinkIndex: r.LinkIndex, Gw: r.Gw, Via: r.Via}}
	}
	var out []decide.Hop
	for _, h := range all {
		gw := h.Gw
		if via, ok := h.Via.(*netlink.Via); ok {
			gw = via.Addr
		}
		out = append(out, decide.Hop{Gateway: address(gw), Link: h.LinkIndex})
	}
	return out
}

// ipv4Setting returns the value in force on a link, for the settings of which
// the greater of the link's and "all" counts.
func ipv4Setting(link, name string) int {
	return max(ownIPv4Setting("all", name), ownIPv4Setting(link, name))
}

// ownIPv4Setting returns 0 for a link that has just gone.
func ownIPv4Setting(link, name string) int {
	text, _ := os.ReadFile(filepath.Join("/proc/sys/net/ipv4/conf", link, name))
	value, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return value
}

func address(ip net.IP) netip.Addr {
	a, _ := netip.AddrFromSlice(ip)
	return a.Unmap()
}

func prefix(n *net.IPNet) netip.Prefix {
	if n == nil {
		return netip.Prefix{}
	}
	bits, _ := n.Mask.Size()
	return netip.PrefixFrom(address(n.IP), bits)
}

func ipNet(a netip.Addr, bits int) *net.IPNet {
	return &net.IPNet{IP: a.AsSlice(), Mask: net.CIDRMask(bits, a.BitLen())}
}
