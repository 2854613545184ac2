package services

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"anyvip.dev/anyvip/internal/agent/kube"
	"anyvip.dev/anyvip/internal/service"
)

// catalog holds the Services and their endpoints, by address. It is pure.
type catalog struct {
	services  map[types.NamespacedName]*service.Service
	slices    map[types.NamespacedName]*service.Slice
	slicesOf  map[types.NamespacedName][]*service.Slice
	byAddress map[netip.Addr][]*service.Service
	// readySince is, for each address of a Local Service, since when each node has had a ready endpoint.
	readySince map[netip.Addr]map[string]time.Time

	// leftAt is when this node lost its last endpoint of an address that it still announces.
	leftAt map[netip.Addr]time.Time

	hasServices, hasSlices bool
}

func newCatalog() *catalog {
	return &catalog{
		services:   map[types.NamespacedName]*service.Service{},
		slices:     map[types.NamespacedName]*service.Slice{},
		slicesOf:   map[types.NamespacedName][]*service.Slice{},
		byAddress:  map[netip.Addr][]*service.Service{},
		readySince: map[netip.Addr]map[string]time.Time{},
		leftAt:     map[netip.Addr]time.Time{},
	}
}

func (c *catalog) listed() bool { return c.hasServices && c.hasSlices }

// apply takes in changes, and adds the addresses that they touch to dirty. It
// reports whether the set of addresses may have changed.
func (c *catalog) apply(now time.Time, services kube.Changes[service.Service], endpoints kube.Changes[service.Slice], dirty map[netip.Addr]bool) (readdressed bool) {
	if !c.listed() {
		now = time.Time{} // what is there from the start is taken for old
	}
	touched := map[netip.Addr]bool{}
	touch := func(s *service.Service) {
		if s != nil {
			for _, addr := range s.Addresses {
				touched[addr] = true
			}
		}
	}
	merge(c.services, services, func(old, s *service.Service) {
		touch(old)
		touch(s)
		readdressed = readdressed || old == nil || s == nil || !slices.Equal(old.Addresses, s.Addresses)
		if old != nil {
			for _, addr := range old.Addresses {
				unlist(c.byAddress, addr, old)
			}
		}
		if s != nil {
			for _, addr := range s.Addresses {
				c.byAddress[addr] = append(c.byAddress[addr], s)
			}
		}
	})
	merge(c.slices, endpoints, func(old, s *service.Slice) {
		if old != nil {
			unlist(c.slicesOf, old.Service, old)
			touch(c.services[old.Service])
		}
		if s != nil {
			c.slicesOf[s.Service] = append(c.slicesOf[s.Service], s)
			touch(c.services[s.Service])
		}
	})
	c.hasServices, c.hasSlices = c.hasServices || services.Whole, c.hasSlices || endpoints.Whole
	for addr := range touched {
		c.noteReady(now, addr)
	}
	maps.Copy(dirty, touched)
	return readdressed
}

// merge applies changes to objects, and shows each to changed.
func merge[T any](objects map[types.NamespacedName]*T, changes kube.Changes[T], changed func(old, latest *T)) {
	if changes.Whole {
		for name, old := range objects {
			if changes.Objects[name] == nil {
				delete(objects, name)
				changed(old, nil)
			}
		}
	}
	for name, latest := range changes.Objects {
		old := objects[name]
		if objects[name] = latest; latest == nil {
			delete(objects, name)
		}
		changed(old, latest)
	}
}

func unlist[K comparable, T any](index map[K][]*T, key K, item *T) {
	if index[key] = slices.DeleteFunc(index[key], func(x *T) bool { return x == item }); len(index[key]) == 0 {
		delete(index, key)
	}
}

func (c *catalog) endpoints(s *service.Service, addr netip.Addr) service.Endpoints {
	return service.Sum(c.slicesOf[s.NamespacedName], addr.Is4())
}

func (c *catalog) noteReady(now time.Time, addr netip.Addr) {
	before, since := c.readySince[addr], map[string]time.Time{}
	for _, s := range c.byAddress[addr] {
		if !s.Local {
			continue
		}
		for node := range c.endpoints(s, addr).Ready {
			if t, ok := before[node]; ok {
				since[node] = t
			} else {
				since[node] = now
			}
		}
	}
	if c.readySince[addr] = since; len(since) == 0 {
		delete(c.readySince, addr)
	}
}

// cover returns the fewest prefixes that hold exactly addrs.
func cover(addrs []netip.Addr) (prefixes []netip.Prefix) {
	slices.SortFunc(addrs, netip.Addr.Compare)
	for _, addr := range addrs {
		p := single(addr)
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

func single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }
