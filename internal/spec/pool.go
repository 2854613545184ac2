package spec

import (
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Pool is a valid AddressPool.
type Pool struct {
	Name       string
	CIDRs      []netip.Prefix
	AutoAssign bool
	Namespaces labels.Selector
}

// Contains reports whether addr is in the pool.
func (p Pool) Contains(addr netip.Addr) bool {
	return slices.ContainsFunc(p.CIDRs, func(c netip.Prefix) bool { return c.Contains(addr) })
}

// Overlaps reports whether an address is in both pools.
func (p Pool) Overlaps(q Pool) bool {
	return slices.ContainsFunc(p.CIDRs, func(c netip.Prefix) bool { return slices.ContainsFunc(q.CIDRs, c.Overlaps) })
}

// ParsePool validates an AddressPool. The result is usable only if there are no errors.
func ParsePool(obj *v1alpha1.AddressPool) (Pool, field.ErrorList) {
	p, s := &parser{}, &obj.Spec
	p.meta(&obj.ObjectMeta)
	pool := Pool{
		Name:       obj.Name,
		AutoAssign: s.AutoAssign == nil || *s.AutoAssign,
		Namespaces: p.selector(specPath.Child("namespaceSelector"), s.NamespaceSelector),
	}
	path := specPath.Child("cidrs")
	if len(s.CIDRs) == 0 {
		p.required(path, "the networks to give addresses from")
	}
	for i, text := range atMost(p, path, s.CIDRs, 64) {
		cidr, err := netip.ParsePrefix(text)
		switch {
		case err != nil || cidr.Addr().Is4In6():
			p.invalid(path.Index(i), text, "must be a network such as 10.200.1.0/24; one address is a /32 or /128")
		case cidr != cidr.Masked():
			p.invalid(path.Index(i), text, "has host bits set: write %v for the network, or %v/%d for the one address", cidr.Masked(), cidr.Addr(), cidr.Addr().BitLen())
		case !cidr.Addr().IsGlobalUnicast() || cidr.Bits() < 8:
			p.invalid(path.Index(i), text, "must be a routable network no larger than a /8")
		case slices.ContainsFunc(pool.CIDRs, cidr.Overlaps):
			p.invalid(path.Index(i), text, "overlaps an earlier entry")
		default:
			pool.CIDRs = append(pool.CIDRs, cidr)
		}
	}
	return pool, p.errs
}
