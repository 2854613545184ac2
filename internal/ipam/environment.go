package ipam

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// Environment is the addresses that Services can get: the pools, less what is reserved.
type Environment struct {
	// Pools do not overlap. Those limited to namespaces come first, then by name.
	Pools    []spec.Pool
	Reserved map[netip.Addr]Reservation
}

// Reservation keeps an address from Services.
type Reservation struct {
	// As completes the sentence "the address is…".
	As string
	// Static is true of a static VIP. It takes the address even from a Service that
	// has it, whose proxy rules would capture the VIP's traffic.
	Static bool
}

// Reserve lists the addresses that have another use. The nodes' reports
// add the VIPs and peers that are only in their files.
func Reserve(advs []v1alpha1.VIPAdvertisement, states []v1alpha1.BGPNodeState, nodes []corev1.Node) map[netip.Addr]Reservation {
	reserved := map[netip.Addr]Reservation{}
	add := func(text string, r Reservation) {
		if addr, err := netip.ParseAddr(text); err == nil && !reserved[addr].Static {
			reserved[addr] = r
		}
	}
	static := Reservation{"a static VIP", true}
	for _, adv := range advs {
		for _, addr := range adv.Spec.Addresses {
			add(addr, static)
		}
	}
	for _, state := range states {
		for _, v := range state.Status.VIPs {
			add(v.Address, static)
		}
		for _, s := range state.Status.Sessions {
			add(s.Address, Reservation{As: "a BGP peer's"})
		}
	}
	for _, node := range nodes {
		for _, a := range node.Status.Addresses {
			add(a.Address, Reservation{As: "a node's"})
		}
	}
	return reserved
}

// AdmitPools returns the usable pools in their order, and why each of the rest is
// not. Of two that overlap, the older is used.
func AdmitPools(objects []v1alpha1.AddressPool) (pools []spec.Pool, refused map[string]reason.Why) {
	refused = map[string]reason.Why{}
	var tally spec.Tally
	oldestFirst := func(a, b v1alpha1.AddressPool) int { return spec.OldestFirst(&a, &b) }
	for _, obj := range slices.SortedFunc(slices.Values(objects), oldestFirst) {
		pool, errs := spec.ParsePool(&obj)
		errs = append(errs, tally.Pool()...)
		if errs != nil {
			refused[obj.Name] = reason.Because(reason.InvalidObject, "%.1000v", errs.ToAggregate())
		} else if i := slices.IndexFunc(pools, pool.Overlaps); i >= 0 {
			refused[obj.Name] = reason.Because(reason.PoolOverlap, "it overlaps AddressPool %s, and gives no addresses until that is mended", pools[i].Name)
		} else {
			pools = append(pools, pool)
		}
	}
	slices.SortFunc(pools, func(a, b spec.Pool) int {
		switch {
		case a.Namespaces.Empty() == b.Namespaces.Empty():
			return cmp.Compare(a.Name, b.Name)
		case a.Namespaces.Empty():
			return 1 // A pool that is open to every namespace comes later.
		}
		return -1
	})
	return pools, refused
}

// maxCountBits keeps counts within what JSON's numbers hold exactly.
const maxCountBits = 40

// Usage counts one family of a pool's addresses, and says the same in words. It is nil if there are none.
func (l *Ledger) Usage(pool spec.Pool, family corev1.IPFamily) (*v1alpha1.PoolUsage, string) {
	var u v1alpha1.PoolUsage
	for _, cidr := range pool.CIDRs {
		if familyOf(cidr.Addr()) == family {
			u.Free += 1 << min(cidr.Addr().BitLen()-cidr.Bits(), maxCountBits)
		}
	}
	if u.Free == 0 {
		return nil, ""
	}
	count := func(addr netip.Addr) {
		if familyOf(addr) == family && pool.Contains(addr) {
			u.Used++
			u.Free--
		}
	}
	for addr := range l.holders {
		count(addr)
	}
	for addr := range l.Reserved {
		if l.holders[addr] == nil {
			count(addr)
		}
	}
	if u.Free > 1<<32 {
		return &u, fmt.Sprintf("%d %s used", u.Used, family)
	}
	return &u, fmt.Sprintf("%d/%d %s used", u.Used, u.Used+u.Free, family)
}
