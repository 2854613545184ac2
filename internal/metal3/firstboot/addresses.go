package firstboot

import (
	"fmt"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
)

// Allocator hands out each static address once.
type Allocator struct {
	networks Networks
	taken    map[netip.Addr]bool
	// next is where each range's search resumes; nothing before it is free.
	next map[*addressRange]netip.Addr
}

// NewAllocator returns an Allocator that gives out none of inUse, and no router
// or name server.
func NewAllocator(networks Networks, inUse []netip.Addr) *Allocator {
	a := &Allocator{networks, map[netip.Addr]bool{}, map[*addressRange]netip.Addr{}}
	for _, addr := range slices.Concat(inUse, networks.dns) {
		a.taken[addr] = true
	}
	for _, n := range networks.list {
		for _, r := range slices.Concat(n.ranges[:]...) {
			a.next[r] = r.from
			for _, route := range r.routes {
				a.taken[route.via] = true
			}
		}
	}
	return a
}

// lease is an address and the range that it is from. The zero value is none.
type lease struct {
	addr netip.Addr
	from *addressRange
}

func (l lease) prefix() netip.Prefix { return netip.PrefixFrom(l.addr, l.from.subnet.Bits()) }

// lease picks a host's addresses, by network and family, and prefers those that
// it has now. If it fails, it takes none.
func (a *Allocator) lease(host labels.Set, current []netip.Addr) ([][2]lease, error) {
	leases := make([][2]lease, len(a.networks.list))
	var picked []netip.Addr
	for i, n := range a.networks.list {
		for f, ranges := range n.ranges {
			if ranges == nil {
				continue
			}
			ranges = slices.DeleteFunc(slices.Clone(ranges), func(r *addressRange) bool { return !r.hosts.Matches(host) })
			if len(ranges) == 0 {
				return nil, fmt.Errorf("no %s range of network %s selects it", familyName[f], n.Name)
			}
			l, ok := a.pick(ranges, current, picked)
			if !ok {
				return nil, fmt.Errorf("network %s has no free %s address for it", n.Name, familyName[f])
			}
			leases[i][f] = l
			picked = append(picked, l.addr)
		}
	}
	for _, addr := range picked {
		a.taken[addr] = true
	}
	return leases, nil
}

func (a *Allocator) pick(ranges []*addressRange, current, picked []netip.Addr) (lease, bool) {
	for _, r := range ranges {
		for _, addr := range current {
			if r.contains(addr) && r.assignable(addr) && !slices.Contains(picked, addr) {
				return lease{addr, r}, true
			}
		}
	}
	for _, r := range ranges {
		for r.contains(a.next[r]) && a.taken[a.next[r]] {
			a.next[r] = a.next[r].Next()
		}
		for addr := a.next[r]; r.contains(addr); addr = addr.Next() {
			if !r.assignable(addr) {
				a.taken[addr] = true
			} else if !a.taken[addr] && !slices.Contains(picked, addr) {
				return lease{addr, r}, true
			}
		}
	}
	return lease{}, false
}

func (r *addressRange) contains(a netip.Addr) bool {
	return a.IsValid() && !a.Less(r.from) && !r.to.Less(a)
}

// assignable rules out the subnet's own address and IPv4's broadcast address,
// except on point-to-point links.
func (r *addressRange) assignable(a netip.Addr) bool {
	return r.subnet.Bits() >= a.BitLen()-1 || a != r.subnet.Addr() && (a.Is6() || r.subnet.Contains(a.Next()))
}
