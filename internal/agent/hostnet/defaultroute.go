package hostnet

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
)

// defaultMetric beats DHCP and router advertisements, and yields to a plain static route.
const defaultMetric = 27

// defaultRoute is our default route of one IP family.
type defaultRoute struct{ IPv4 bool }

func (d defaultRoute) route() netlink.Route {
	r := netlink.Route{Family: netlink.FAMILY_V6, Dst: ipNet(netip.IPv6Unspecified(), 0), Protocol: protocol, Priority: defaultMetric}
	if d.IPv4 {
		r.Family, r.Dst = netlink.FAMILY_V4, ipNet(netip.IPv4Unspecified(), 0)
	}
	return r
}

// Hops returns the route's next hops as they are now. It fails if the route's place is taken.
func (d defaultRoute) Hops() ([]decide.Hop, error) {
	want := d.route()
	routes, err := ownRoutes(want.Family, unix.RT_TABLE_MAIN)
	if err == nil && routes == nil {
		routes, err = dump(func() ([]netlink.Route, error) {
			return netlink.RouteListFiltered(want.Family, &want, netlink.RT_FILTER_DST)
		}, netlink.Route.String)
	}
	var have []decide.Hop
	for _, r := range routes {
		if r.Priority == defaultMetric && r.Protocol != protocol {
			return nil, errTaken
		} else if r.Priority == defaultMetric {
			have = append(have, hops(r)...)
		}
	}
	return have, err
}

var errTaken = fmt.Errorf("a default route that is not anyvip's has its metric, %d", defaultMetric)

// Set makes want the route's next hops, in one step.
func (d defaultRoute) Set(want []decide.Hop) error {
	have, err := d.Hops()
	if len(want) == 0 && errors.Is(err, errTaken) {
		return nil
	}
	order := func(a, b decide.Hop) int { return cmp.Or(cmp.Compare(a.Link, b.Link), a.Gateway.Compare(b.Gateway)) }
	slices.SortFunc(have, order)
	want = slices.Compact(slices.SortedFunc(slices.Values(want), order))
	if err != nil || slices.Equal(have, want) {
		return err
	}
	r := d.route()
	if len(want) == 0 {
		if err := netlink.RouteDel(&r); !errors.Is(err, unix.ESRCH) {
			return err
		}
		return nil
	}
	for _, h := range want {
		hop := &netlink.NexthopInfo{LinkIndex: h.Link, Gw: h.Gateway.AsSlice()}
		if d.IPv4 && h.Gateway.Is6() {
			hop.Gw, hop.Via = nil, &netlink.Via{AddrFamily: netlink.FAMILY_V6, Addr: h.Gateway.AsSlice()}
		}
		r.MultiPath = append(r.MultiPath, hop)
	}
	if err := netlink.RouteReplace(&r); err != nil {
		return fmt.Errorf("install the default route: %w", err)
	}
	return nil
}
