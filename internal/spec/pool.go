package spec

import (
	"iter"
	"math"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// largestNetwork is the shortest prefix length that a pool may have.
const largestNetwork = 8

// Pool is a valid AddressPool.
type Pool struct {
	Name string
	// Ranges has one range for each entry, in the order written.
	Ranges []netipx.IPRange
	// CIDRs has the same addresses, with each range split into the fewest networks.
	CIDRs []netip.Prefix

	AutoAssign            bool
	AssignEdgeAddresses   bool
	ShareAcrossNamespaces bool
	// Priority is lower for a pool that is tried earlier. It is math.MaxInt32 if none is set.
	Priority             int32
	Namespaces, Services labels.Selector
}

// Contains reports whether addr is in the pool.
func (p Pool) Contains(addr netip.Addr) bool {
	return slices.ContainsFunc(p.Ranges, func(r netipx.IPRange) bool { return r.Contains(addr) })
}

// Overlaps reports whether an address is in both pools.
func (p Pool) Overlaps(q Pool) bool {
	return slices.ContainsFunc(p.Ranges, func(r netipx.IPRange) bool { return slices.ContainsFunc(q.Ranges, r.Overlaps) })
}

// Skips reports whether addr, which is in the pool, goes only to a Service that asks for it. Some
// clients and firewalls refuse IPv4 addresses that end in .0 or .255, and the first address of an IPv6
// network is its routers' (RFC 4291, 2.6.1). An entry of one address is plainly meant to be used.
func (p Pool) Skips(addr netip.Addr) bool {
	if p.AssignEdgeAddresses || addr.Is4() && addr.As4()[3] != 0 && addr.As4()[3] != math.MaxUint8 {
		return false
	}
	return slices.ContainsFunc(p.Ranges, func(r netipx.IPRange) bool {
		if !r.Contains(addr) || r.From() == r.To() {
			return false
		}
		_, isNetwork := r.Prefix()
		return addr.Is4() || isNetwork && addr == r.From()
	})
}

// Skipped yields each address that the pool skips.
func (p Pool) Skipped() iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		for _, r := range p.Ranges {
			for addr := r.From(); r.Contains(addr); addr = nextEdge(addr) {
				if p.Skips(addr) && !yield(addr) {
					return
				}
			}
		}
	}
}

// nextEdge returns the next IPv4 address that ends in .0 or .255. For IPv6 it returns an invalid address.
func nextEdge(addr netip.Addr) netip.Addr {
	if !addr.Is4() {
		return netip.Addr{}
	}
	last := netipx.PrefixLastIP(netip.PrefixFrom(addr, 24).Masked())
	if addr == last {
		return addr.Next()
	}
	return last
}

// PoolOf returns the pool that has addr, or nil.
func PoolOf(pools []Pool, addr netip.Addr) *Pool {
	if i := slices.IndexFunc(pools, func(p Pool) bool { return p.Contains(addr) }); i >= 0 {
		return &pools[i]
	}
	return nil
}

// ParsePool validates an AddressPool. The result is usable only if there are no errors.
func ParsePool(obj *v1alpha1.AddressPool) (Pool, field.ErrorList) {
	p, s := &parser{}, &obj.Spec
	p.meta(&obj.ObjectMeta)
	pool := Pool{
		Name:                  obj.Name,
		AutoAssign:            s.AutoAssign == nil || *s.AutoAssign,
		AssignEdgeAddresses:   s.AssignEdgeAddresses,
		ShareAcrossNamespaces: s.ShareAcrossNamespaces,
		Priority:              number(p, specPath.Child("priority"), s.Priority, math.MaxInt32, 1, 1_000_000),
		Namespaces:            p.selector(specPath.Child("namespaceSelector"), s.NamespaceSelector),
		Services:              p.selector(specPath.Child("serviceSelector"), s.ServiceSelector),
	}
	path := specPath.Child("cidrs")
	if len(s.CIDRs) == 0 {
		p.required(path, "the networks or ranges to give addresses from")
	}
	for i, text := range atMost(p, path, s.CIDRs, 64) {
		parse := p.poolNetwork
		if strings.Contains(text, "-") {
			parse = p.poolRange
		}
		r := parse(path.Index(i), text)
		switch {
		case !r.IsValid():
		case slices.ContainsFunc(pool.Ranges, r.Overlaps):
			p.invalid(path.Index(i), text, "overlaps an earlier entry")
		default:
			pool.Ranges = append(pool.Ranges, r)
			pool.CIDRs = r.AppendPrefixes(pool.CIDRs)
		}
	}
	return pool, p.errs
}

// poolNetwork parses a CIDR. After an error, the result is invalid.
func (p *parser) poolNetwork(path *field.Path, text string) netipx.IPRange {
	cidr, err := netip.ParsePrefix(text)
	switch {
	case err != nil || cidr.Addr().Is4In6():
		p.invalid(path, text, "must be a network such as 10.200.1.0/24, or a range such as 10.200.1.10-10.200.1.99; one address is a /32 or /128")
	case cidr != cidr.Masked():
		p.invalid(path, text, "has host bits set: write %v for the network, or %v/%d for the one address", cidr.Masked(), cidr.Addr(), cidr.Addr().BitLen())
	case !cidr.Addr().IsGlobalUnicast() || cidr.Bits() < largestNetwork:
		p.invalid(path, text, "must be a routable network no larger than a /8")
	default:
		return netipx.RangeOfPrefix(cidr)
	}
	return netipx.IPRange{}
}

// poolRange parses "FIRST-LAST". After an error, the result is invalid.
func (p *parser) poolRange(path *field.Path, text string) netipx.IPRange {
	firstText, lastText, _ := strings.Cut(text, "-")
	first, _ := netip.ParseAddr(strings.TrimSpace(firstText))
	last, _ := netip.ParseAddr(strings.TrimSpace(lastText))
	routable := func(a netip.Addr) bool { return a.IsGlobalUnicast() && !a.Is4In6() && a.Zone() == "" }
	switch {
	case !routable(first) || !routable(last):
		p.invalid(path, text, "must be a range of two whole routable addresses, such as 10.200.1.10-10.200.1.99")
	case !netip.PrefixFrom(first, largestNetwork).Contains(last):
		p.invalid(path, text, "must be a range of one IP family, within one /8")
	case last.Less(first):
		p.invalid(path, text, "ends before it begins")
	default:
		return netipx.IPRangeFrom(first, last)
	}
	return netipx.IPRange{}
}
