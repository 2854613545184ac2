package ipam

import (
	"cmp"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// mayShare reports whether the Service, another one and the pool all agree that the two have addr together.
func (d decision) mayShare(o *account, addr netip.Addr) bool {
	if !d.agreesWith(o.request, addr) {
		return false
	}
	if o.namespace == d.namespace {
		return true
	}
	pool := spec.PoolOf(d.Pools, addr)
	return pool != nil && pool.ShareAcrossNamespaces
}

// stoppedSharing reports whether the Service has dropped or changed the sharing key that it had when it was last decided on.
func (a *account) stoppedSharing() bool { return a.granted.Share != "" && a.granted.Share != a.share }

// others returns the other Services that have addr, and are not about to give it up.
func (d decision) others(addr netip.Addr) []*account {
	return slices.DeleteFunc(slices.Clone(d.holders[addr]), func(o *account) bool {
		return o == d.account || !slices.Contains(o.ours(), addr) || slices.Contains(o.leaving, addr)
	})
}

// mustLeave reports whether the Service has, by its own edit, stopped sharing addr with one that stays.
func (d decision) mustLeave(addr netip.Addr) bool {
	return d.stoppedSharing() && slices.ContainsFunc(d.others(addr), func(o *account) bool { return !d.mayShare(o, addr) })
}

// describe names another Service, unless that would tell one tenant of another's.
func (d decision) describe(o *account) string {
	if o.namespace != d.namespace {
		return "a Service of another namespace"
	}
	return "Service " + o.name.Name
}

// whyCannotShare says why the Service conflicts with another that has addr.
func (d decision) whyCannotShare(addr netip.Addr) (why reason.Why) {
	for _, o := range d.others(addr) {
		switch {
		case d.mayShare(o, addr):
			why = cmp.Or(why, d.conflictWith(o.request, d.describe(o)))
		case o.stoppedSharing() && !d.stoppedSharing():
			// The other one is to move, and has the warning if it cannot.
		case d.agreesWith(o.request, addr):
			why = cmp.Or(why, reason.Because(reason.SharingConflict, "%s has %v too, and no AddressPool allows that by shareAcrossNamespaces", d.describe(o), addr))
		default:
			why = cmp.Or(why, reason.Because(reason.SharingConflict, "%s has %v too; give both the same %s annotation", d.describe(o), addr, v1alpha1.ShareAnnotation))
		}
	}
	return why
}

// sharedAddress returns an address, other than have, that a Service with the same sharing key has or asks for.
// If there is one but it cannot be shared, it says why. To MetalLB and Cilium a key is only
// a permission, so with their annotations that is no fault, and the Service gets another address.
func (d decision) sharedAddress(family corev1.IPFamily, have netip.Addr) (netip.Addr, reason.Why) {
	var fault reason.Why
	for _, o := range d.sharing[d.share] {
		for _, addr := range slices.Concat(without(o.ours(), o.leaving), o.named) {
			if o == d.account || addr == have || familyOf(addr) != family || !d.mayShare(o, addr) || d.Reserved[addr].Static {
				continue
			}
			held := slices.Contains(o.ours(), addr)
			why := cmp.Or(d.whyCannotTake(addr), d.conflictWith(o.request, d.describe(o)))
			if why.OK() && (held || d.allAskersShare(addr)) {
				return addr, reason.Why{}
			}
			// A key that another tenant happens to use must not keep this Service from an address.
			if held && o.namespace == d.namespace && !d.wishes.Share.Foreign() {
				fault = cmp.Or(fault, why)
			}
		}
	}
	return netip.Addr{}, fault
}

// allAskersShare reports whether taking addr leaves it open to each Service that asks for it.
func (d decision) allAskersShare(addr netip.Addr) bool {
	return !slices.ContainsFunc(d.askers[addr], func(o *account) bool {
		return o != d.account && (!d.mayShare(o, addr) || !d.conflictWith(o.request, "").OK())
	})
}
