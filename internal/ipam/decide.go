package ipam

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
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
// new request cannot be met, it keeps what it has.
func (l *Ledger) Decide(name types.NamespacedName, namespace labels.Set) service.Grant {
	d := decision{l, l.accounts[name], namespace}
	g := service.Grant{Pool: d.granted.Pool}
	var kept []netip.Addr
	var missing reason.Why // why the first family without an address has none
	for _, family := range d.families {
		have := d.keepableAddress(family)
		if have.IsValid() {
			kept = append(kept, have)
		}
		addr, why := d.choose(family, have)
		if addr.IsValid() {
			g.Addresses = append(g.Addresses, addr)
		} else {
			missing = cmp.Or(missing, why)
		}
		// Having no pool is no fault if the family is only preferred. That is settled below.
		if addr.IsValid() || why.Reason != reason.NoPool {
			g.Fault = cmp.Or(g.Fault, why)
		}
	}
	if !missing.OK() && (d.needsAll || g.Addresses == nil) {
		g.Addresses, g.Fault = kept, missing
	}
	if d.pool == "" || !slices.ContainsFunc(g.Addresses, d.outsideNamedPool) {
		g.Pool = d.pool
	}
	d.pending = append(d.pending, without(g.Addresses, d.ours())...)
	d.leaving = without(d.granted.Addresses, g.Addresses)
	l.hold(d.account, g.Addresses)
	return g
}

func without(addrs, others []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(addrs), func(a netip.Addr) bool { return slices.Contains(others, a) })
}

// decision is one call of Decide: the ledger, and the Service that it is about.
type decision struct {
	*Ledger
	*account
	namespaceLabels labels.Set
}

// keepableAddress returns the Service's present address of one family, if it may keep it.
func (d decision) keepableAddress(family corev1.IPFamily) netip.Addr {
	for _, addr := range d.granted.Addresses {
		rival := func(o *account) bool {
			// When two Services stop sharing an address, the one that dropped its annotation gives it up.
			yields := o.namespace == d.namespace && o.share == "" && d.share != "" || slices.Contains(o.leaving, addr)
			return o != d.account && slices.Contains(o.granted.Addresses, addr) && !d.sharesWith(o.request) && !yields
		}
		if familyOf(addr) == family && !d.Reserved[addr].Static && !slices.ContainsFunc(d.holders[addr], rival) {
			return addr
		}
	}
	return netip.Addr{}
}

// choose returns the address of one family, given the present one.
func (d decision) choose(family corev1.IPFamily, have netip.Addr) (netip.Addr, reason.Why) {
	if !d.invalid.OK() {
		return have, d.invalid
	}
	want, asked := d.addresses[family]
	if !asked && !have.IsValid() {
		want = cmp.Or(d.inheritedAddress(family), d.sharedAddress(family))
	}
	switch {
	case want.IsValid() && want != have:
		if why := cmp.Or(d.whyNotAllowed(want), d.whyInUse(want)); !why.OK() {
			return have, why
		}
		return want, reason.Why{}
	case have.IsValid() && (asked || d.pool == d.granted.Pool || !d.outsideNamedPool(have)):
		return have, cmp.Or(d.whyNotAllowed(have), d.whyCannotShare(have))
	}
	addr, why := d.pick(family)
	return cmp.Or(addr, have), why
}

func (d decision) outsideNamedPool(addr netip.Addr) bool {
	pool := d.poolOf(addr)
	return d.pool != "" && (pool == nil || pool.Name != d.pool)
}

// inheritedAddress returns the address that an earlier controller gave the Service, if the pools allow it.
func (d decision) inheritedAddress(family corev1.IPFamily) netip.Addr {
	for _, a := range d.inherited {
		if familyOf(a) == family && d.whyNotAllowed(a).OK() && d.whyInUse(a).OK() {
			return a
		}
	}
	return netip.Addr{}
}

// sharedAddress returns the address of a Service that this one agrees to share with.
func (d decision) sharedAddress(family corev1.IPFamily) netip.Addr {
	for _, o := range d.sharing[shareKey{d.namespace, d.share}] {
		for _, a := range without(o.ours(), o.leaving) {
			if o != d.account && familyOf(a) == family && !d.Reserved[a].Static {
				return a
			}
		}
	}
	return netip.Addr{}
}

// whyNotAllowed says why the pools do not offer addr to the Service.
func (d decision) whyNotAllowed(addr netip.Addr) reason.Why {
	pool := d.poolOf(addr)
	switch {
	case pool == nil || !pool.Namespaces.Matches(d.namespaceLabels):
		return reason.Because(reason.AddressNotAllowed, "%v is in no AddressPool that is open to namespace %s", addr, d.namespace)
	case d.outsideNamedPool(addr):
		return reason.Because(reason.AddressNotAllowed, "%v is in AddressPool %s, not in %.253q", addr, pool.Name, d.pool)
	}
	return reason.Why{}
}

// whyInUse says what stands in the way of taking addr.
func (d decision) whyInUse(addr netip.Addr) reason.Why {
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
	return d.whyCannotShare(addr)
}

// whyCannotShare says why the Service conflicts with another that agrees to share addr.
func (d decision) whyCannotShare(addr netip.Addr) (why reason.Why) {
	for _, o := range d.holders[addr] {
		if o != d.account && d.sharesWith(o.request) {
			why = cmp.Or(why, d.conflictWith(o.request, o.name.Name))
		}
	}
	return why
}

// pick returns the lowest free address of the first pool that has one.
func (d decision) pick(family corev1.IPFamily) (netip.Addr, reason.Why) {
	var full []string
	for _, pool := range d.Pools {
		wanted := d.pool == pool.Name || d.pool == "" && pool.AutoAssign
		if !wanted || !pool.Namespaces.Matches(d.namespaceLabels) {
			continue
		}
		for _, cidr := range pool.CIDRs {
			if familyOf(cidr.Addr()) != family {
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
		return netip.Addr{}, reason.Because(reason.PoolExhausted, "no %s address is free in AddressPool %.500s", family, strings.Join(slices.Compact(full), ", "))
	case d.pool != "":
		return netip.Addr{}, reason.Because(reason.NoPool, "there is no AddressPool %.253q that has %s addresses and is open to namespace %s", d.pool, family, d.namespace)
	}
	return netip.Addr{}, reason.Because(reason.NoPool, "no AddressPool with autoAssign has %s addresses and is open to namespace %s", family, d.namespace)
}

// free reports whether addr is neither reserved nor held by another Service.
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
