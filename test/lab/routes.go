package lab

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// NextHop is one gateway of a kernel route.
type NextHop struct {
	Addr netip.Addr
	// Node names the host that has Addr.
	Node   string
	Weight int
}

func (h *Host) prefix(destination string) netip.Prefix {
	h.lab.t.Helper()
	if addr, err := netip.ParseAddr(destination); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	prefix, err := netip.ParsePrefix(destination)
	h.lab.must(err)
	return prefix
}

// Routes returns the routes in the kernel's main table that have gateways, ordered by Node.
func (h *Host) Routes() map[netip.Prefix][]NextHop {
	h.lab.t.Helper()
	routes, err := h.routes()
	h.lab.must(err)
	return routes
}

func (h *Host) routes() (map[netip.Prefix][]NextHop, error) {
	var list []netlink.Route
	var err error = netlink.ErrDumpInterrupted
	for errors.Is(err, netlink.ErrDumpInterrupted) {
		err = h.Do(func() (err error) {
			list, err = netlink.RouteList(nil, netlink.FAMILY_ALL)
			return err
		})
	}
	routes := map[netip.Prefix][]NextHop{}
	for _, route := range list {
		if route.Dst == nil {
			continue
		}
		bits, _ := route.Dst.Mask.Size()
		prefix := netip.PrefixFrom(toAddr(route.Dst.IP), bits)
		for _, hop := range append(route.MultiPath, &netlink.NexthopInfo{Gw: route.Gw, Via: route.Via}) {
			addr := toAddr(hop.Gw)
			if via, ok := hop.Via.(*netlink.Via); ok {
				addr = toAddr(via.Addr)
			}
			if addr.IsValid() {
				routes[prefix] = append(routes[prefix], NextHop{Addr: addr, Node: h.lab.owner(addr), Weight: hop.Hops + 1})
			}
		}
		slices.SortFunc(routes[prefix], func(a, b NextHop) int { return strings.Compare(a.Node, b.Node) })
	}
	return routes, err
}

func toAddr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// NextHops returns the gateways of the kernel's route to exactly this address or prefix.
func (h *Host) NextHops(destination string) []NextHop {
	h.lab.t.Helper()
	return h.Routes()[h.prefix(destination)]
}

// Via names the hosts among NextHops, each once, in order.
func (h *Host) Via(destination string) []string {
	h.lab.t.Helper()
	return nodes(h.NextHops(destination))
}

func nodes(hops []NextHop) (names []string) {
	for _, hop := range hops {
		names = append(names, hop.Node)
	}
	return slices.Compact(names)
}

// WaitVia waits until the route leads to exactly the named hosts, or with no names until it is gone.
func (h *Host) WaitVia(destination string, names ...string) {
	h.lab.t.Helper()
	want := slices.Sorted(slices.Values(names))
	h.lab.Wait(func() error {
		if got := h.Via(destination); !slices.Equal(got, want) {
			return fmt.Errorf("%s routes %s via %v, want %v", h.Name, destination, got, want)
		}
		return nil
	})
}

// follow calls changed with a route's gateways now, and whenever they change until the test ends.
func (h *Host) follow(destination string, changed func([]NextHop)) {
	h.lab.t.Helper()
	prefix := h.prefix(destination)
	updates, stop := make(chan netlink.RouteUpdate, unix.SOMAXCONN), make(chan struct{})
	h.lab.must(h.Do(func() error { return netlink.RouteSubscribe(updates, stop) }))
	last := h.NextHops(destination)
	changed(last)

	var following sync.WaitGroup
	following.Go(func() {
		for {
			select {
			case <-stop:
				return
			case _, open := <-updates:
				if !open {
					updates = nil
				}
				if len(updates) > 0 {
					continue
				}
			case <-time.After(100 * time.Millisecond): // Not every change is announced.
			}
			routes, err := h.routes()
			if err != nil {
				h.lab.t.Errorf("following %s on %s: %v", destination, h.Name, err)
				return
			}
			if !slices.Equal(routes[prefix], last) {
				last = routes[prefix]
				changed(last)
			}
		}
	})
	h.lab.t.Cleanup(func() {
		close(stop)
		following.Wait()
	})
}

// Change is the state of a route from some time on.
type Change struct {
	At  time.Time
	Via []string
}

func (c Change) String() string { return fmt.Sprint(c.At.Format("15:04:05.000"), " ", c.Via) }

// Watch records a kernel route. The function it returns lists the route's states so far, beginning
// with the present one.
func (h *Host) Watch(destination string) func() []Change {
	h.lab.t.Helper()
	var mu sync.Mutex
	var changes []Change
	h.follow(destination, func(hops []NextHop) {
		mu.Lock()
		defer mu.Unlock()
		changes = append(changes, Change{At: time.Now(), Via: nodes(hops)})
	})
	return func() []Change {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(changes)
	}
}

// Hold returns a function that fails the test if the route has changed since.
func (h *Host) Hold(destination string) func() {
	h.lab.t.Helper()
	changes := h.Watch(destination)
	return func() {
		h.lab.t.Helper()
		if c := changes(); len(c) > 1 {
			h.lab.t.Errorf("%s changed its route to %s: %v", h.Name, destination, c)
		}
	}
}

// HashResiliently makes a leaf spread an IPv4 address over its own nodes with a resilient next-hop
// group, so that a flow moves only when its bucket must. Neither router can ask the kernel for one,
// so the lab mirrors the router's route into a table that takes precedence.
func (s *Switch) HashResiliently(vip string) {
	s.lab.t.Helper()
	table := 1000 + s.lab.next()
	group := table * 1000
	s.IP("rule add to %s lookup %d", vip, table)
	s.follow(vip, func(hops []NextHop) {
		script := fmt.Sprintf("route flush table %d\n", table)
		if len(hops) > 0 {
			script = ""
			var members []string
			for _, hop := range hops {
				id := group + int(hop.Addr.As4()[3])
				script += fmt.Sprintf("nexthop replace id %d via %s dev rack\n", id, hop.Addr)
				members = append(members, fmt.Sprint(id))
			}
			script += fmt.Sprintf("nexthop replace id %d group %s type resilient buckets 128 idle_timer 120\n", group, strings.Join(members, "/"))
			script += fmt.Sprintf("route replace %s nhid %d table %d\n", vip, group, table)
		}
		if _, err := s.try(script, "ip", "-batch", "-"); err != nil && len(hops) > 0 {
			s.lab.t.Errorf("resilient hashing: %v", err)
		}
	})
}
