package ipam

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

// Decide returns what an observed Service should have. Its namespace has the given labels.
//
// A Service loses an address only by its own edit, or to a static VIP. Where a
// new wish cannot be met, it keeps what it has.
func (l *Ledger) Decide(name types.NamespacedName, namespace labels.Set) service.Grant {
	d := decision{l, l.accounts[name], namespace}
	g := service.Grant{Pool: d.granted.Pool}
	var kept []netip.Addr
	var lack reason.Why
	for _, is4 := range d.families {
		have := d.keepable(is4)
		if have.IsValid() {
			kept = append(kept, have)
		}
		addr, why := d.choose(is4, have)
		if addr.IsValid() {
			g.Addresses = append(g.Addresses, addr)
		} else if lack = cmp.Or(lack, why); why.Reason == reason.NoPool {
			continue // no fault, if the family is only preferred
		}
		g.Fault = cmp.Or(g.Fault, why)
	}
	if !lack.OK() && (d.needsAll || g.Addresses == nil) {
		g.Addresses, g.Fault = kept, lack
	}
	if d.pool == "" || !slices.ContainsFunc(g.Addresses, d.outsideNamedPool) {
		g.Pool = d.pool
	}
	d.promised = append(d.promised, without(g.Addresses, d.ours())...)
	d.leaving = without(d.granted.Addresses, g.Addresses)
	l.hold(d.account, g.Addresses)
	return g
}

func without(addrs, others []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(addrs), func(a netip.Addr) bool { return slices.Contains(others, a) })
}

type decision struct {
	*Ledger
	*account
	namespaceLabels labels.Set
}

// keepable returns the Service's present address of one family, if it may keep it.
func (d decision) keepable(is4 bool) netip.Addr {
	for _, addr := range d.granted.Addresses {
		rival := func(o *account) bool {
			// Of two that have stopped sharing, the one that dropped its annotation goes.
			yields := o.namespace == d.namespace && o.share == "" && d.share != "" || slices.Contains(o.leaving, addr)
			return o != d.account && slices.Contains(o.granted.Addresses, addr) && !d.sharesWith(o.request) && !yields
		}
		if addr.Is4() == is4 && !d.Reserved[addr].Static && !slices.ContainsFunc(d.holders[addr], rival) {
			return addr
		}
	}
	return netip.Addr{}
}

// choose returns the address of one family, given the present one.
func (d decision) choose(is4 bool, have netip.Addr) (netip.Addr, reason.Why) {
	if !d.invalid.OK() {
		return have, d.invalid
	}
	want, asked := d.addresses[is4]
	if !asked && !have.IsValid() {
		want = cmp.Or(d.legacyAddress(is4), d.sharedAddress(is4))
	}
	switch {
	case want.IsValid() && want != have:
		if why := cmp.Or(d.forbids(want), d.occupies(want)); !why.OK() {
			return have, why
		}
		return want, reason.Why{}
	case have.IsValid() && (asked || d.pool == d.granted.Pool || !d.outsideNamedPool(have)):
		return have, cmp.Or(d.forbids(have), d.clashes(have))
	}
	addr, why := d.pick(is4)
	return cmp.Or(addr, have), why
}

func (d decision) outsideNamedPool(addr netip.Addr) bool {
	pool := d.poolOf(addr)
	return d.pool != "" && (pool == nil || pool.Name != d.pool)
}

// legacyAddress returns the address that an earlier controller gave the Service, if the pools allow it.
func (d decision) legacyAddress(is4 bool) netip.Addr {
	for _, a := range d.legacy {
		if a.Is4() == is4 && d.forbids(a).OK() && d.occupies(a).OK() {
			return a
		}
	}
	return netip.Addr{}
}

// sharedAddress returns the address of a Service that this one agrees to share with.
func (d decision) sharedAddress(is4 bool) netip.Addr {
	for _, o := range d.sharing[shareKey{d.namespace, d.share}] {
		for _, a := range without(o.ours(), o.leaving) {
			if o != d.account && a.Is4() == is4 && !d.Reserved[a].Static {
				return a
			}
		}
	}
	return netip.Addr{}
}

// forbids says why the pools do not offer addr to the Service.
func (d decision) forbids(addr netip.Addr) reason.Why {
	switch pool := d.poolOf(addr); {
	case pool == nil || !pool.Namespaces.Matches(d.namespaceLabels):
		return reason.Because(reason.AddressNotAllowed, "%v is in no AddressPool that is open to namespace %s", addr, d.namespace)
	case d.outsideNamedPool(addr):
		return reason.Because(reason.AddressNotAllowed, "%v is in AddressPool %s, not in %.253q", addr, pool.Name, d.pool)
	}
	return reason.Why{}
}

// occupies says what stands in the way of taking addr.
func (d decision) occupies(addr netip.Addr) reason.Why {
	if r, ok := d.Reserved[addr]; ok {
		return reason.Because(reason.AddressInUse, "%v is %s", addr, r.As)
	}
	for _, o := range d.holders[addr] {
		switch {
		case o == d.account || d.sharesWith(o.request) && slices.Contains(o.ours(), addr):
		case o.name.Namespace != d.namespace:
			return reason.Because(reason.AddressInUse, "%v belongs to a Service of another namespace", addr)
		default:
			return reason.Because(reason.AddressInUse, "%v belongs to Service %s; to share it, give both the same %s annotation", addr, o.name.Name, v1alpha1.ShareAnnotation)
		}
	}
	return d.clashes(addr)
}

func (d decision) clashes(addr netip.Addr) (why reason.Why) {
	for _, o := range d.holders[addr] {
		if o != d.account && d.sharesWith(o.request) {
			why = cmp.Or(why, d.clash(o.request, o.name.Name))
		}
	}
	return why
}

// pick returns the lowest free address of the first pool that has one.
func (d decision) pick(is4 bool) (netip.Addr, reason.Why) {
	var full []string
	for _, pool := range d.Pools {
		if !pool.Namespaces.Matches(d.namespaceLabels) || d.pool != pool.Name && (d.pool != "" || !pool.AutoAssign) {
			continue
		}
		for _, cidr := range pool.CIDRs {
			if cidr.Addr().Is4() != is4 {
				continue
			}
			for addr := cidr.Addr(); cidr.Contains(addr); addr = addr.Next() {
				if d.free(addr) {
					return addr, reason.Why{}
				}
			}
			full = append(full, pool.Name)
		}
	}
	switch {
	case full != nil:
		return netip.Addr{}, reason.Because(reason.PoolExhausted, "no %s address is free in AddressPool %.500s", family(is4), strings.Join(slices.Compact(full), ", "))
	case d.pool != "":
		return netip.Addr{}, reason.Because(reason.NoPool, "there is no AddressPool %.253q that has %s addresses and is open to namespace %s", d.pool, family(is4), d.namespace)
	}
	return netip.Addr{}, reason.Because(reason.NoPool, "no AddressPool with autoAssign has %s addresses and is open to namespace %s", family(is4), d.namespace)
}

// free is true of an address that was promised to this Service, too.
func (d decision) free(addr netip.Addr) bool {
	if h := d.holders[addr]; len(h) > 1 || len(h) == 1 && h[0] != d.account {
		return false
	}
	_, reserved := d.Reserved[addr]
	return !reserved
}

func (e *Environment) poolOf(addr netip.Addr) *spec.Pool {
	if i := slices.IndexFunc(e.Pools, func(p spec.Pool) bool { return p.Contains(addr) }); i >= 0 {
		return &e.Pools[i]
	}
	return nil
}
