package hostnet

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The guard's table is above those that CNIs number for themselves. Its rules come
// last before the main table's, so that any policy routing goes first.
const (
	guardTable    = 17900
	guardPriority = 32765
)

// setGuard makes the host refuse to forward what it announces but has no use for: a
// packet that no service proxy has translated would otherwise loop back to the
// switch. The node's own clients are not affected.
//
// For addresses it drops in silence, as a proxy does that has lost its last local
// endpoint: the client then tries again, by when the route has moved. For networks
// it answers with an error, unless the main table has any route but the default.
//
// setGuard replaces whatever an earlier call, or an earlier agent, left.
func setGuard(addresses, networks []netip.Prefix) error {
	routes, rules := map[guardRoute]bool{}, map[guardRule]bool{}
	for _, p := range addresses {
		routes[guardRoute{p, unix.RTN_BLACKHOLE}] = true
		rules[guardRule{is4: p.Addr().Is4()}] = true
	}
	for _, p := range networks {
		routes[guardRoute{p, unix.RTN_UNREACHABLE}] = true
		rules[guardRule{is4: p.Addr().Is4()}] = true
		rules[guardRule{p.Addr().Is4(), p}] = true
	}
	// No network is guarded without the rule that spares its pods.
	stale, err := addGuardRules(rules)
	if err == nil {
		err = setGuardRoutes(routes)
	}
	for _, g := range stale {
		if err == nil {
			err = netlink.RuleDel(g.rule())
		}
	}
	if err != nil {
		return fmt.Errorf("keep unused Service ports and pod addresses from looping: %w", err)
	}
	return nil
}

// guardRule leads to the guard's table or, if it has a network, around it.
type guardRule struct {
	is4     bool
	network netip.Prefix
}

func (g guardRule) rule() *netlink.Rule {
	r := netlink.NewRule()
	r.Family, r.Protocol = netlink.FAMILY_V6, uint8(protocol)
	if g.is4 {
		r.Family = netlink.FAMILY_V4
	}
	if g.network.IsValid() {
		r.Priority, r.Table = guardPriority-1, unix.RT_TABLE_MAIN
		r.Dst, r.SuppressPrefixlen = ipNet(g.network.Addr(), g.network.Bits()), 0
	} else {
		r.Priority, r.Table, r.IifName, r.Invert = guardPriority, guardTable, "lo", true
	}
	return r
}

// addGuardRules returns the rules that are no longer wanted.
func addGuardRules(missing map[guardRule]bool) (stale []guardRule, err error) {
	have, err := listRules(netlink.FAMILY_ALL)
	if err != nil && len(missing) == 0 {
		return nil, nil // a kernel with no policy routing has nothing of ours
	}
	for _, r := range have {
		g := guardRule{is4: r.Family == netlink.FAMILY_V4}
		if r.Dst != nil {
			g.network = prefix(r.Dst)
		}
		if r.Protocol != uint8(protocol) {
			continue
		}
		if missing[g] {
			delete(missing, g)
		} else {
			stale = append(stale, g)
		}
	}
	for _, spares := range []bool{true, false} {
		for g := range missing {
			if err == nil && g.network.IsValid() == spares {
				err = netlink.RuleAdd(g.rule())
			}
		}
	}
	return stale, err
}

type guardRoute struct {
	netip.Prefix
	kind int
}

func (g guardRoute) route() *netlink.Route {
	return &netlink.Route{Dst: ipNet(g.Addr(), g.Bits()), Table: guardTable, Type: g.kind, Protocol: protocol}
}

func setGuardRoutes(missing map[guardRoute]bool) error {
	have, err := ownRoutes(netlink.FAMILY_ALL, guardTable)
	stale := map[netip.Prefix]guardRoute{}
	for _, r := range have {
		if g := (guardRoute{prefix(r.Dst), r.Type}); missing[g] {
			delete(missing, g)
		} else {
			stale[g.Prefix] = g
		}
	}
	for g := range missing {
		delete(stale, g.Prefix)
		if err == nil {
			err = netlink.RouteReplace(g.route())
		}
	}
	for _, g := range stale {
		if err == nil {
			err = netlink.RouteDel(g.route())
		}
	}
	return err
}

// cover returns the fewest prefixes that hold exactly addrs.
func cover(addrs []netip.Addr) (prefixes []netip.Prefix) {
	for _, addr := range slices.SortedFunc(slices.Values(addrs), netip.Addr.Compare) {
		p := netip.PrefixFrom(addr, addr.BitLen())
		// While the last prefix and this one are the halves of a larger, that replaces both.
		for n := len(prefixes); n > 0 && prefixes[n-1].Bits() == p.Bits(); n-- {
			parent := netip.PrefixFrom(addr, p.Bits()-1).Masked()
			if parent.Addr() != prefixes[n-1].Addr() {
				break
			}
			p, prefixes = parent, prefixes[:n-1]
		}
		prefixes = append(prefixes, p)
	}
	return prefixes
}
