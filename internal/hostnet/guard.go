package hostnet

import (
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// The guard's table is above those that CNIs number for themselves. Its rules come
// last before the main table's, so that any policy routing goes first.
const (
	guardTable    = 17900
	guardPriority = 32765
)

// Guard makes the host refuse to forward what it announces but has no use for: a
// packet that no service proxy has translated would otherwise loop back to the
// switch. The node's own clients are not affected.
//
// Within networks, any route of the main table but the default still applies.
// Guard replaces whatever an earlier call, or an earlier agent, left.
func Guard(addresses, networks []netip.Prefix) error {
	routes, rules := map[netip.Prefix]bool{}, map[guardRule]bool{}
	for _, p := range networks {
		rules[guardRule{p.Addr().Is4(), p}] = true
	}
	for _, list := range [][]netip.Prefix{addresses, networks} {
		for _, p := range list {
			routes[p], rules[guardRule{is4: p.Addr().Is4()}] = true, true
		}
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
	have, err := dump(func() ([]netlink.Rule, error) { return netlink.RuleList(netlink.FAMILY_ALL) })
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
		} else if missing[g] {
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

func setGuardRoutes(missing map[netip.Prefix]bool) error {
	have, err := dump(func() ([]netlink.Route, error) {
		return netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: guardTable, Protocol: protocol}, netlink.RT_FILTER_TABLE|netlink.RT_FILTER_PROTOCOL)
	})
	route := func(p netip.Prefix) *netlink.Route {
		return &netlink.Route{Dst: ipNet(p.Addr(), p.Bits()), Table: guardTable, Type: unix.RTN_UNREACHABLE, Protocol: protocol}
	}
	var stale []netip.Prefix
	for _, r := range have {
		if p := prefix(r.Dst); missing[p] {
			delete(missing, p)
		} else {
			stale = append(stale, p)
		}
	}
	for p := range missing {
		if err == nil {
			err = netlink.RouteReplace(route(p))
		}
	}
	for _, p := range stale {
		if err == nil {
			err = netlink.RouteDel(route(p))
		}
	}
	return err
}
