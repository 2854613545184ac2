package hostnet

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// dump repeats a listing that a concurrent change made inconsistent. On a host that never rests,
// as under kube-proxy's IPVS mode, it joins several listings: one may skip an item, but hardly all
// the same one. An item that has just gone may be among them, and its event leads to a new reading.
func dump[T any, K comparable](list func() ([]T, error), key func(T) K) (joined []T, err error) {
	seen := map[K]bool{}
	for range 5 {
		items, err := list()
		if !errors.Is(err, netlink.ErrDumpInterrupted) {
			return items, err
		}
		for _, item := range items {
			if !seen[key(item)] {
				seen[key(item)] = true
				joined = append(joined, item)
			}
		}
	}
	return joined, nil
}

// listAddresses lists those of one link or, if it is nil, of all.
func listAddresses(link netlink.Link) ([]netlink.Addr, error) {
	type key struct {
		link   int
		prefix netip.Prefix
	}
	return dump(
		func() ([]netlink.Addr, error) { return netlink.AddrList(link, netlink.FAMILY_ALL) },
		func(a netlink.Addr) key { return key{a.LinkIndex, prefix(a.IPNet)} })
}

func listRules(family int) ([]netlink.Rule, error) {
	return dump(
		func() ([]netlink.Rule, error) { return netlink.RuleList(family) },
		func(r netlink.Rule) string { return fmt.Sprint(r.Family, r) })
}

// ownRoutes lists the agent's routes in one table. The kernel leaves out the others, however many there are.
func ownRoutes(family, table int) ([]netlink.Route, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	_ = handle.SetStrictCheck(true) // Before Linux 4.20, the kernel sends all routes and the library filters them.
	routes, err := dump(func() ([]netlink.Route, error) {
		return handle.RouteListFiltered(family, &netlink.Route{Table: table, Protocol: protocol}, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_PROTOCOL)
	}, netlink.Route.String)
	if errors.Is(err, unix.ENOENT) {
		return nil, nil // The table has never had a route.
	}
	return routes, err
}

// routeListing is what a listing of all routes has found.
type routeListing struct {
	// telling has the routes that say something of the host's links. Of those that lead to a
	// network behind a gateway, as most of a large table do, one for each link and table is enough.
	telling []netlink.Route
	// read counts all routes that the kernel sent.
	read int
}

func listRoutes() (l routeListing, err error) {
	l.telling, err = dump(func() ([]netlink.Route, error) { return tellingRoutes(&l.read) }, netlink.Route.String)
	return l, err
}

func tellingRoutes(read *int) (routes []netlink.Route, err error) {
	sampled := map[[3]int]bool{}
	err = netlink.RouteListFilteredIter(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE, func(r netlink.Route) bool {
		*read++
		telling := false
		for _, hop := range hops(r) {
			key := [3]int{r.Family, r.Table, hop.Link}
			if !hop.Gateway.IsValid() || prefix(r.Dst).Bits() == 0 {
				telling = true
			} else if !sampled[key] {
				telling, sampled[key] = true, true
			}
		}
		if telling && r.Type == unix.RTN_UNICAST {
			routes = append(routes, r)
		}
		return true
	})
	return routes, err
}
