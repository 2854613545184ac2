package service

import (
	"cmp"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// Catalog holds Services and their endpoints by address, and says which nodes can serve each
// address. Agents decide by it, and the CLI explains by it.
type Catalog struct {
	services  map[types.NamespacedName]*Service
	slices    map[types.NamespacedName]*Slice
	slicesOf  map[types.NamespacedName][]*Slice
	byAddress map[netip.Addr][]*Service
	// readySince says, for each address of a Local Service, since when each node has had a ready endpoint.
	readySince map[netip.Addr]map[string]time.Time
	listed     bool
}

// Changes has objects by name. A nil object is gone.
type Changes struct {
	Services map[types.NamespacedName]*Service
	Slices   map[types.NamespacedName]*Slice
	// Listed is true if, with these, all the objects that the API first listed have been given.
	Listed bool
}

// NewCatalog returns an empty Catalog.
func NewCatalog() *Catalog {
	return &Catalog{
		services:   map[types.NamespacedName]*Service{},
		slices:     map[types.NamespacedName]*Slice{},
		slicesOf:   map[types.NamespacedName][]*Slice{},
		byAddress:  map[netip.Addr][]*Service{},
		readySince: map[netip.Addr]map[string]time.Time{},
	}
}

// Listed reports whether the Catalog has had all the objects.
func (c *Catalog) Listed() bool { return c.listed }

// Empty reports whether nothing has been applied to the Catalog.
func (c *Catalog) Empty() bool { return !c.listed && len(c.services)+len(c.slices) == 0 }

// Has reports whether any Service has the address.
func (c *Catalog) Has(addr netip.Addr) bool { return c.byAddress[addr] != nil }

// HasOnlyTCP reports whether all ports of the Services on the address are TCP's.
func (c *Catalog) HasOnlyTCP(addr netip.Addr) bool {
	return !slices.ContainsFunc(c.byAddress[addr], func(s *Service) bool { return s.BeyondTCP })
}

// Addresses yields the address of each Service, once.
func (c *Catalog) Addresses() iter.Seq[netip.Addr] { return maps.Keys(c.byAddress) }

// Apply takes in changes, and adds the addresses that they concern to dirty. It
// reports whether the set of addresses may have changed.
func (c *Catalog) Apply(now time.Time, changes Changes, dirty map[netip.Addr]bool) (readdressed bool) {
	var touched []netip.Addr
	for name, latest := range changes.Services {
		old := replace(c.services, name, latest)
		for _, addr := range old.addresses() {
			unlist(c.byAddress, addr, old)
		}
		for _, addr := range latest.addresses() {
			c.byAddress[addr] = append(c.byAddress[addr], latest)
		}
		touched = append(append(touched, old.addresses()...), latest.addresses()...)
		readdressed = readdressed || !slices.Equal(old.addresses(), latest.addresses())
	}
	for name, latest := range changes.Slices {
		if old := replace(c.slices, name, latest); old != nil {
			unlist(c.slicesOf, old.Service, old)
			touched = append(touched, c.services[old.Service].addresses()...)
		}
		if latest != nil {
			c.slicesOf[latest.Service] = append(c.slicesOf[latest.Service], latest)
			touched = append(touched, c.services[latest.Service].addresses()...)
		}
	}
	if !c.listed {
		now = time.Time{} // What is there from the start counts as old.
	}
	for _, addr := range touched {
		c.noteReady(now, addr)
		dirty[addr] = true
	}
	c.listed = c.listed || changes.Listed
	return readdressed
}

func (s *Service) addresses() []netip.Addr {
	if s == nil {
		return nil
	}
	return s.Addresses
}

// replace stores latest, or deletes the name if that is nil. It returns what was there before.
func replace[T any](objects map[types.NamespacedName]*T, name types.NamespacedName, latest *T) *T {
	old := objects[name]
	if latest == nil {
		delete(objects, name)
	} else {
		objects[name] = latest
	}
	return old
}

func unlist[K comparable, T any](index map[K][]*T, key K, item *T) {
	index[key] = slices.DeleteFunc(index[key], func(x *T) bool { return x == item })
	if len(index[key]) == 0 {
		delete(index, key)
	}
}

func (c *Catalog) noteReady(now time.Time, addr netip.Addr) {
	before, since := c.readySince[addr], map[string]time.Time{}
	for _, s := range c.byAddress[addr] {
		if !s.Local {
			continue
		}
		for node := range Sum(c.slicesOf[s.NamespacedName], addr.Is4()).Ready {
			since[node] = now
			if t, ok := before[node]; ok {
				since[node] = t
			}
		}
	}
	if len(since) == 0 {
		delete(c.readySince, addr)
	} else {
		c.readySince[addr] = since
	}
}

// ReadySince returns the longest that any node has had a ready endpoint of a Local Service on the address.
func (c *Catalog) ReadySince(addr netip.Addr) (since time.Time, ok bool) {
	if c.readySince[addr] == nil {
		return time.Time{}, false
	}
	return slices.MinFunc(slices.Collect(maps.Values(c.readySince[addr])), time.Time.Compare), true
}

// FailedOn reports whether a Service on the address has endpoints on the node, of which none serves.
func (c *Catalog) FailedOn(addr netip.Addr, node string) bool {
	return slices.ContainsFunc(c.byAddress[addr], func(s *Service) bool { return failed(c.slicesOf[s.NamespacedName], node) })
}

// Selection is the Services on one address that an advertisement selects.
type Selection []selected

type selected struct {
	*Service
	Endpoints
}

// Select returns the Services on addr that an advertisement selects.
func (c *Catalog) Select(addr netip.Addr, adv *spec.Advertisement, scope Scope) (selection Selection) {
	for _, s := range c.byAddress[addr] {
		if scope.Selects(adv, s, addr) {
			selection = append(selection, selected{s, Sum(c.slicesOf[s.NamespacedName], addr.Is4())})
		}
	}
	return selection
}

// Verdict says whether the endpoints of a Selection let one node announce its address.
type Verdict struct {
	// Why says why they do not.
	reason.Why
	// Service is one that the node can serve.
	Service *Service
	// LocalEndpoints counts the node's ready endpoints, if the traffic policy is Local.
	LocalEndpoints int
	// Sole is true if a Local Service has ready endpoints on this node alone.
	Sole bool
}

// On gives the verdict for a node. It may announce the address if it can serve any of the Services.
func (selection Selection) On(node string) (v Verdict) {
	var why reason.Why
	for _, s := range selection {
		switch {
		case !s.Serving:
			why = cmp.Or(why, reason.Why{Reason: reason.NoEndpoints, Message: "no endpoint of the Service is serving"})
		case !s.Local:
			v.Service = s.Service
		case s.Ready[node] == 0:
			why = reason.Why{Reason: reason.NoLocalEndpoints, Message: "externalTrafficPolicy is Local, and the node has no ready endpoint"}
		default:
			v.Service, v.LocalEndpoints = s.Service, max(v.LocalEndpoints, s.Ready[node])
			v.Sole = v.Sole || len(s.Ready) == 1
		}
	}
	if v.Service == nil {
		v.Why = why
	}
	return v
}
