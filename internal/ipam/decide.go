package ipam

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

// Decide returns what an observed Service should have.
//
// A Service loses an address only by its own edit, or to a static VIP. Where a
// new request cannot be met, it keeps what it has.
func (l *Ledger) Decide(name types.NamespacedName) service.Grant {
	d := decision{l, l.accounts[name]}
	g := service.Grant{Addresses: d.keepable(), Pool: d.formerPool(), Share: d.share}
	switch {
	case !d.invalid.OK():
		g.Fault, g.Ignored = d.invalid, d.granted.Ignored
	case d.hasIgnoredWish(g.Addresses):
		g.Ignored = d.granted.Ignored
		g.Fault = reason.Because(reason.WishIgnored,
			"an annotation of another load balancer asks for something else, but had no effect when the address was given; to move, set %s or %s",
			v1alpha1.ServiceAddressesAnnotation, v1alpha1.PoolAnnotation)
	default:
		g.Addresses, g.Fault = d.chooseAll(g.Addresses)
	}
	if d.pool == "" || !slices.ContainsFunc(g.Addresses, d.outsideNamedPool) {
		g.Pool = d.pool
	}
	if slices.ContainsFunc(g.Addresses, d.mustLeave) {
		g.Share = d.granted.Share // It has yet to get an address of its own.
	}
	g.Origins = d.origins(g.Addresses)
	d.pending = append(d.pending, without(g.Addresses, d.ours())...)
	d.leaving = without(d.present(), g.Addresses)
	enter(l.holders, d.account, g.Addresses)
	return g
}

func without(addrs, others []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(addrs), func(a netip.Addr) bool { return slices.Contains(others, a) })
}

// decision is one call of Decide: the ledger, and the Service that it is about.
type decision struct {
	*Ledger
	*account
}

// keepable returns the Service's present addresses, less those that it may not keep.
func (d decision) keepable() []netip.Addr {
	return slices.DeleteFunc(d.present(), func(addr netip.Addr) bool {
		return !slices.Contains(d.families, familyOf(addr)) || !d.WhyTaken(addr, slices.Contains(d.inherited, addr)).OK()
	})
}

// formerPool is the pool that the Service named when it got its addresses. An earlier controller is taken to have heeded it.
func (d decision) formerPool() string {
	if len(d.granted.Addresses) == 0 {
		return d.pool
	}
	return d.granted.Pool
}

// hasIgnoredWish reports whether the Service would move because of an annotation that the manager which gave
// it its addresses did not know. An upgrade of anyvip must not renumber it.
func (d decision) hasIgnoredWish(have []netip.Addr) bool {
	if len(have) == 0 || d.granted.Ignored == "" || d.granted.Ignored != d.wishes.ForeignDigest() {
		return false
	}
	return d.wishes.Addresses.Foreign() && len(without(d.named, have)) > 0 ||
		d.wishes.Pool.Foreign() && slices.ContainsFunc(have, d.outsideNamedPool)
}

// origins names the pool of each address. An address that has dropped out of its pool keeps the name.
func (d decision) origins(addrs []netip.Addr) map[netip.Addr]string {
	origins := map[netip.Addr]string{}
	for _, addr := range addrs {
		if pool := spec.PoolOf(d.Pools, addr); pool != nil {
			origins[addr] = pool.Name
		} else if name := d.granted.Origins[addr]; name != "" {
			origins[addr] = name
		}
	}
	return origins
}

// chooseAll returns an address for each family, given those that the Service may keep.
func (d decision) chooseAll(kept []netip.Addr) (addrs []netip.Addr, fault reason.Why) {
	var missing reason.Why // Why the first family without an address has none.
	for _, family := range d.families {
		addr, why := d.choose(family, d.presentAddress(family, kept))
		if addr.IsValid() {
			addrs = append(addrs, addr)
		} else {
			missing = cmp.Or(missing, why)
		}
		// Having no pool is no fault if the family is only preferred. That is settled below.
		if addr.IsValid() || why.Reason != reason.NoPool {
			fault = cmp.Or(fault, why)
		}
	}
	if !missing.OK() && (d.needsAll || addrs == nil) {
		return kept, missing
	}
	return addrs, fault
}

// presentAddress picks the kept address of one family. Of several, it prefers the one that the Service asks for.
func (d decision) presentAddress(family corev1.IPFamily, kept []netip.Addr) netip.Addr {
	if slices.Contains(kept, d.addresses[family]) {
		return d.addresses[family]
	}
	if i := slices.IndexFunc(kept, func(a netip.Addr) bool { return familyOf(a) == family }); i >= 0 {
		return kept[i]
	}
	return netip.Addr{}
}

// choose returns the address of one family, given the present one.
func (d decision) choose(family corev1.IPFamily, have netip.Addr) (netip.Addr, reason.Why) {
	want, asked := d.addresses[family]
	if asked && want != have {
		if why := d.whyCannotTake(want); !why.OK() {
			return have, why
		}
		return want, reason.Why{}
	}
	changesPool := d.pool != d.formerPool() && d.outsideNamedPool(have)
	if asked || have.IsValid() && !changesPool && !d.mustLeave(have) {
		return have, cmp.Or(d.whyNotAllowed(have), d.whyCannotShare(have))
	}
	for _, addr := range d.erased {
		if familyOf(addr) == family && d.whyCannotTake(addr).OK() {
			return addr, reason.Why{}
		}
	}
	if !changesPool || !have.IsValid() {
		if addr, why := d.sharedAddress(family, have); addr.IsValid() || !why.OK() {
			return cmp.Or(addr, have), why
		}
	}
	addr, why := d.pick(family)
	return cmp.Or(addr, have), why
}

func (d decision) outsideNamedPool(addr netip.Addr) bool {
	pool := spec.PoolOf(d.Pools, addr)
	return d.pool != "" && (pool == nil || pool.Name != d.pool)
}

// admits reports whether a pool is open to a Service.
func (l *Ledger) admits(pool *spec.Pool, a *account) bool {
	return pool.Services.Matches(a.labels) && (pool.Namespaces.Empty() || pool.Namespaces.Matches(l.namespaceLabels(a.namespace)))
}

func (d decision) whyCannotTake(addr netip.Addr) reason.Why {
	return cmp.Or(d.whyNotAllowed(addr), d.whyInUse(addr))
}

// whyNotAllowed says why the pools do not offer addr to the Service.
func (d decision) whyNotAllowed(addr netip.Addr) reason.Why {
	pool := spec.PoolOf(d.Pools, addr)
	switch {
	case pool != nil && !pool.Services.Matches(d.labels):
		return reason.Because(reason.AddressNotAllowed, "%v is in AddressPool %s, whose serviceSelector does not match the Service", addr, pool.Name)
	case pool == nil || !d.admits(pool, d.account):
		return reason.Because(reason.AddressNotAllowed, "%v is in no AddressPool that is open to namespace %s", addr, d.namespace)
	case d.outsideNamedPool(addr):
		return reason.Because(reason.AddressNotAllowed, "%v is in AddressPool %s, not in %.253q", addr, pool.Name, d.pool)
	}
	return reason.Why{}
}

// whyInUse says what stands in the way of taking addr.
func (d decision) whyInUse(addr netip.Addr) reason.Why {
	if use := d.useOf(addr); use != "" {
		return reason.Because(reason.AddressInUse, "%v is %s", addr, use)
	}
	for _, o := range d.holders[addr] {
		switch {
		case o == d.account || d.mayShare(o, addr) && slices.Contains(o.ours(), addr):
		case o.name.Namespace != d.namespace:
			return reason.Because(reason.AddressInUse, "%v belongs to a Service of another namespace", addr)
		default:
			return reason.Because(reason.AddressInUse, "%v belongs to Service %s; to share it, give both the same %s annotation", addr, o.name.Name, v1alpha1.ShareAnnotation)
		}
	}
	return d.whyCannotShare(addr)
}

// pick returns the lowest free address of the first pool that has one.
func (d decision) pick(family corev1.IPFamily) (netip.Addr, reason.Why) {
	var full []string
	for i := range d.Pools {
		pool := &d.Pools[i]
		wanted := d.pool == pool.Name || d.pool == "" && pool.AutoAssign
		if !wanted || !hasFamily(*pool, family) || !d.admits(pool, d.account) {
			continue
		}
		if addr := d.pickFrom(pool, family); addr.IsValid() {
			return addr, reason.Why{}
		}
		full = append(full, pool.Name)
	}
	switch {
	case full != nil:
		return netip.Addr{}, reason.Because(reason.PoolExhausted, "no %s address is free in AddressPool %.500s", family, strings.Join(full, ", "))
	case d.pool != "":
		return netip.Addr{}, reason.Because(reason.NoPool, "there is no AddressPool %.253q that has %s addresses and is open to namespace %s", d.pool, family, d.namespace)
	}
	return netip.Addr{}, reason.Because(reason.NoPool, "no AddressPool with autoAssign has %s addresses and is open to namespace %s", family, d.namespace)
}

// pickFrom passes over the addresses that other Services ask for. One that only Services without a right
// to the pool ask for goes last: they may yet get that right, but must not be able to use up the pool.
func (d decision) pickFrom(pool *spec.Pool, family corev1.IPFamily) (lastChoice netip.Addr) {
	entitled := func(o *account) bool { return d.admits(pool, o) }
	for _, r := range d.usableRanges(*pool, family) {
		for addr := r.From(); r.Contains(addr); addr = addr.Next() {
			switch {
			case !d.free(addr) || pool.Skips(addr):
			case len(d.askers[addr]) == 0:
				return addr
			case !slices.ContainsFunc(d.askers[addr], entitled):
				lastChoice = cmp.Or(lastChoice, addr)
			}
		}
	}
	return lastChoice
}

// free reports whether addr is neither reserved nor held by another Service.
func (d decision) free(addr netip.Addr) bool {
	if h := d.holders[addr]; len(h) > 1 || len(h) == 1 && h[0] != d.account {
		return false
	}
	_, reserved := d.Reserved[addr]
	return !reserved
}
