package hostnet

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
)

const (
	// LinkName is the link that holds the VIPs. It and all that is on it are ours. Calico and Cilium
	// look for the node's address on every link but those with a few names, such as lo*.
	LinkName = "lo-anyvip"
	// formerLinkName is the first release's name for the link. It stays as an alternative name, by
	// which an agent of that release finds the link in a hand-over.
	formerLinkName = "anyvip0"
	// TunnelName is the link through which siblings pass packets.
	TunnelName = "lo-anyvip-pass"
	// protocol marks our routes. It is BGP's port, and unassigned as a route protocol.
	protocol netlink.RouteProtocol = 179
	// addrGenNone keeps a link from getting an IPv6 link-local address.
	addrGenNone = 1
)

// vipLink puts addresses on the host. The zero value is ready for use.
type vipLink struct {
	arp arpGuard
	// placed has the addresses that were in place after the last Set that could read the link.
	placed map[netip.Addr]bool
}

// Addresses returns the addresses that are on the link now.
func (v *vipLink) Addresses() (map[netip.Addr]bool, error) {
	link, err := findLink()
	if link == nil {
		return nil, err
	}
	have, err := addresses(link)
	set := map[netip.Addr]bool{}
	for addr := range have {
		set[addr] = true
	}
	return set, err
}

// vipOutcome is what Set did.
type vipOutcome struct {
	// Added were missing, and are now in place.
	Added []netip.Addr
	// Missing are wanted but not in place, and why.
	Missing map[netip.Addr]error
	// Err is any other failure.
	Err error
}

// Set makes want the VIPs on the host, whatever is there now.
func (v *vipLink) Set(want []netip.Addr, host decide.Host) vipOutcome {
	out := vipOutcome{Missing: map[netip.Addr]error{}}
	link, err := readyLink(len(want) > 0)
	if link != nil {
		err = v.set(link, want, host, &out)
	}
	if err == nil {
		v.placed = map[netip.Addr]bool{}
		for _, a := range want {
			v.placed[a] = out.Missing[a] == nil
		}
		return out
	}
	// A failed read says nothing of the addresses, so those that were in place count as before.
	out.Err = err
	for _, a := range want {
		if !v.placed[a] || !errors.Is(err, errUnread) {
			out.Missing[a] = err
		}
	}
	return out
}

var errUnread = errors.New("cannot read " + LinkName)

// readyLink returns the link, brought up, or nil.
func readyLink(create bool) (netlink.Link, error) {
	link, err := findLink()
	if link == nil && err == nil && create {
		link, err = createLink()
	}
	if link != nil && link.Attrs().Name == formerLinkName {
		link, err = replaceLink(link)
	}
	if link != nil && !slices.Contains(link.Attrs().AltNames, formerLinkName) {
		_ = netlink.LinkAddAltName(link, formerLinkName) // This needs Linux 5.5.
	}
	if link != nil && link.Attrs().RawFlags&unix.IFF_UP == 0 {
		if err := netlink.LinkSetUp(link); err != nil {
			return nil, fmt.Errorf("bring %s up: %w", LinkName, err)
		}
	}
	return link, err
}

func (v *vipLink) set(link netlink.Link, want []netip.Addr, host decide.Host, out *vipOutcome) error {
	have, err := addresses(link)
	if err != nil {
		return fmt.Errorf("%w: %w", errUnread, err)
	}
	if slices.ContainsFunc(want, netip.Addr.Is4) {
		out.Err = v.arp.guard(link, host)
	} else {
		out.Err = v.arp.yield(link, host)
	}
	wanted, moved := map[netip.Addr]bool{}, map[netip.Addr]bool{}
	var add []netip.Addr
	for _, a := range want {
		wanted[a] = true
		if got, ok := have[a]; !ok || !sound(got) {
			add, moved[a] = append(add, a), !ok
		}
	}
	for a, got := range have {
		if wanted[a] && sound(got) {
			continue
		}
		moved[a] = !wanted[a]
		if err := netlink.AddrDel(link, &got); err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
			out.Err = fmt.Errorf("remove %v from %s: %w", a, LinkName, err)
		}
	}
	// Listed before any address is added, so that no new connection is among them.
	stranded := clientsOf(moved)
	for _, a := range add {
		if err := netlink.AddrReplace(link, vipAddress(a)); err != nil {
			out.Missing[a] = fmt.Errorf("add %v to %s: %w", a, LinkName, err)
		} else {
			out.Added = append(out.Added, a)
		}
	}
	out.Err = errors.Join(out.Err, setSourceRoutes(link, want, host.Primary(true)))
	abort(stranded)
	return nil
}

// Clear removes the link, and undoes the settings that went with it.
func (v *vipLink) Clear() error {
	link, err := findLink()
	err = errors.Join(err, v.arp.release(link))
	if link == nil {
		return err
	}
	return errors.Join(err, netlink.LinkDel(link))
}

// findLink returns nil if the link does not exist, or is not ours. It prefers a link of the former
// name, which has all the VIPs until replaceLink removes it.
func findLink() (netlink.Link, error) {
	link, err := findBridge(formerLinkName)
	if link != nil || err != nil {
		return link, err
	}
	return findBridge(LinkName)
}

func findBridge(name string) (netlink.Link, error) {
	link, err := netlink.LinkByName(name)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", errUnread, err)
	} else if link.Type() != "bridge" {
		return nil, fmt.Errorf("%s is a %s link that anyvip did not make: rename it", name, link.Type())
	}
	return link, nil
}

// replaceLink moves the VIPs from a link of the former name to a new one, so that the host never
// lacks them. Before Linux 6.2, a link cannot be renamed while it is up.
func replaceLink(old netlink.Link) (netlink.Link, error) {
	link, err := findBridge(LinkName) // An agent may have stopped halfway.
	if link == nil && err == nil {
		link, err = createLink()
	}
	if err != nil {
		return nil, err
	}
	vips, err := addresses(old)
	err = errors.Join(err, netlink.LinkSetUp(link), netlink.LinkSetAlias(link, old.Attrs().Alias))
	for vip := range vips {
		err = errors.Join(err, netlink.AddrReplace(link, vipAddress(vip)))
	}
	if err == nil {
		err = netlink.LinkDel(old)
	}
	if err != nil {
		return nil, fmt.Errorf("move the VIPs from %s to %s: %w", formerLinkName, LinkName, err)
	}
	return findBridge(LinkName)
}

// createLink makes a bridge with no ports, which serves as a dummy link does on any kernel.
func createLink() (netlink.Link, error) {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = LinkName
	link := &netlink.Bridge{LinkAttrs: attrs}
	if err := netlink.LinkAdd(link); err != nil {
		return nil, fmt.Errorf("create %s (the agent needs CAP_NET_ADMIN): %w", LinkName, err)
	}
	_ = netlink.LinkSetIP6AddrGenMode(link, addrGenNone) // fails on a host without IPv6
	return link, nil
}

func addresses(link netlink.Link) (map[netip.Addr]netlink.Addr, error) {
	list, err := listAddresses(link)
	have := map[netip.Addr]netlink.Addr{}
	for _, a := range list {
		have[address(a.IP)] = a
	}
	return have, err
}

// vipAddress can be neither a source address nor the node's IP: host scope sees
// to that for IPv4 and deprecation for IPv6. OVN-Kubernetes skips labels that end in vip.
func vipAddress(a netip.Addr) *netlink.Addr {
	addr := &netlink.Addr{IPNet: ipNet(a, a.BitLen())}
	if a.Is4() {
		addr.Scope, addr.Label = unix.RT_SCOPE_HOST, LinkName+":vip"
	} else {
		addr.Flags, addr.ValidLft = unix.IFA_F_NODAD|unix.IFA_F_NOPREFIXROUTE, math.MaxUint32
	}
	return addr
}

// sound reports whether an address is as vipAddress makes it.
func sound(a netlink.Addr) bool {
	if p := prefix(a.IPNet); !p.IsSingleIP() {
		return false
	} else if p.Addr().Is4() {
		return a.Scope == unix.RT_SCOPE_HOST && a.ValidLft == math.MaxUint32
	}
	return a.Flags&unix.IFA_F_DEPRECATED != 0 && a.ValidLft == math.MaxUint32
}

// setSourceRoutes makes the node's own clients of an IPv4 VIP use the node's
// address, not the VIP, so that another node can reset them once the VIP has left.
func setSourceRoutes(link netlink.Link, want []netip.Addr, source netip.Addr) error {
	have, err := ownRoutes(netlink.FAMILY_V4, unix.RT_TABLE_LOCAL)
	missing := map[netip.Addr]bool{}
	for _, a := range want {
		missing[a] = a.Is4() && source.IsValid()
	}
	for _, r := range have {
		if a := address(r.Dst.IP); missing[a] && address(r.Src) == source {
			missing[a] = false
		} else if delErr := netlink.RouteDel(&r); !errors.Is(delErr, unix.ESRCH) {
			err = errors.Join(err, delErr)
		}
	}
	for a, add := range missing {
		if add {
			// It goes in front of the kernel's own route. If it fails, as when the source
			// has just gone, that one serves until the next event.
			_ = netlink.RouteAddEcmp(&netlink.Route{
				Dst: ipNet(a, 32), Src: source.AsSlice(), LinkIndex: link.Attrs().Index,
				Table: unix.RT_TABLE_LOCAL, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, Protocol: protocol,
			})
		}
	}
	return err
}
