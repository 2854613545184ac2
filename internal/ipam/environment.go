package ipam

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

// Environment is the addresses that Services can get: the pools, less what is reserved.
type Environment struct {
	// Pools do not overlap, and are in the order in which they are tried.
	Pools    []spec.Pool
	Reserved map[netip.Addr]Reservation
	// Networks are those of the cluster's pods and ClusterIPs.
	Networks netipx.IPSet
}

// Cluster has the objects whose addresses no Service may get.
type Cluster struct {
	Advertisements v1alpha1.VIPAdvertisementList
	Peers          v1alpha1.BGPPeerList
	// States add the VIPs and peers that are only in the nodes' files.
	States       v1alpha1.BGPNodeStateList
	Nodes        corev1.NodeList
	ServiceCIDRs networkingv1.ServiceCIDRList
}

// Reservation keeps an address from Services.
type Reservation struct {
	// As completes the sentence "the address is…".
	As string
	// Static is true of a static VIP. It takes the address even from a Service that
	// has it, whose proxy rules would capture the VIP's traffic.
	Static bool
}

// NewEnvironment reserves all that the cluster uses for something else.
func NewEnvironment(pools []spec.Pool, c *Cluster) Environment {
	e := Environment{Pools: pools, Reserved: map[netip.Addr]Reservation{}}
	reserve := func(text string, r Reservation) {
		if addr, err := netip.ParseAddr(text); err == nil && !e.Reserved[addr].Static {
			e.Reserved[addr] = r
		}
	}
	static, peer, node := Reservation{"a static VIP", true}, Reservation{As: "a BGP peer's"}, Reservation{As: "a node's"}
	for _, adv := range c.Advertisements.Items {
		for _, addr := range adv.Spec.Addresses {
			reserve(addr, static)
		}
	}
	for _, p := range c.Peers.Items {
		reserve(p.Spec.Address, peer)
	}
	for _, state := range c.States.Items {
		for _, v := range state.Status.VIPs {
			reserve(v.Address, static)
		}
		for _, s := range state.Status.Sessions {
			reserve(s.Address, peer)
			reserve(s.LocalAddress, node)
		}
	}
	var networks []netip.Prefix
	for i := range c.Nodes.Items {
		for _, a := range c.Nodes.Items[i].Status.Addresses {
			reserve(a.Address, node)
		}
		networks = append(networks, service.PodCIDRs(&c.Nodes.Items[i])...)
	}
	for _, cidr := range c.ServiceCIDRs.Items {
		networks = append(networks, service.Networks(cidr.Spec.CIDRs)...)
	}
	e.Networks = *service.AddressSet(networks, nil)
	return e
}

// useOf completes the sentence "the address is…" if the address has another use, and is otherwise empty.
func (e *Environment) useOf(addr netip.Addr) string {
	if e.Reserved[addr].As == "" && e.Networks.Contains(addr) {
		return "in a network of pods or ClusterIPs"
	}
	return e.Reserved[addr].As
}

// WhyTaken says why a Service cannot keep an address that it has. One that anyvip gave yields only to a static VIP.
// An inherited one yields to any other use: some controllers give a Service the addresses of the nodes.
func (e *Environment) WhyTaken(addr netip.Addr, inherited bool) reason.Why {
	switch use := e.useOf(addr); {
	case e.Reserved[addr].Static, inherited && use != "":
		return reason.Because(reason.AddressConflict, "%v is %s, and is taken from the Service", addr, use)
	case inherited && !addr.IsGlobalUnicast():
		return reason.Because(reason.AddressConflict, "%v cannot be routed, and is taken from the Service", addr)
	}
	return reason.Why{}
}

func hasFamily(pool spec.Pool, family corev1.IPFamily) bool {
	return slices.ContainsFunc(pool.Ranges, func(r netipx.IPRange) bool { return familyOf(r.From()) == family })
}

// usableRanges returns one family of a pool, in the order written, less the cluster's own networks.
func (e *Environment) usableRanges(pool spec.Pool, family corev1.IPFamily) (ranges []netipx.IPRange) {
	for _, r := range pool.Ranges {
		switch {
		case familyOf(r.From()) != family:
		case e.Networks.OverlapsRange(r):
			ranges = append(ranges, service.AddressSet(r.Prefixes(), e.Networks.Prefixes()).Ranges()...)
		default:
			ranges = append(ranges, r)
		}
	}
	return ranges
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
		return cmp.Or(cmp.Compare(a.Priority, b.Priority), cmp.Compare(openness(a), openness(b)), cmp.Compare(a.Name, b.Name))
	})
	return pools, refused
}

// openness puts a pool that is open to every Service after those that are meant for some.
func openness(pool spec.Pool) int {
	if pool.Namespaces.Empty() && pool.Services.Empty() {
		return 1
	}
	return 0
}

// maxCountBits keeps counts within what JSON's numbers hold exactly.
const maxCountBits = 40

// Usage counts one family of a pool's addresses, and says the same in words. It is nil if there are none.
func (l *Ledger) Usage(pool spec.Pool, family corev1.IPFamily) (*v1alpha1.PoolUsage, string) {
	if !hasFamily(pool, family) {
		return nil, ""
	}
	var u v1alpha1.PoolUsage
	for _, r := range l.usableRanges(pool, family) {
		for _, cidr := range r.Prefixes() {
			u.Free += 1 << min(cidr.Addr().BitLen()-cidr.Bits(), maxCountBits)
		}
	}
	for addr := range pool.Skipped() {
		if familyOf(addr) == family && !l.Networks.Contains(addr) {
			u.Free--
		}
	}
	count := func(addr netip.Addr) {
		if familyOf(addr) != family || !pool.Contains(addr) {
			return
		}
		u.Used++
		if !pool.Skips(addr) && !l.Networks.Contains(addr) {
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

// Owned returns the fewest prefixes that hold anyvip's addresses: the pools, the static VIPs, and what Services have outside the pools.
func (l *Ledger) Owned() []netip.Prefix {
	var owned []netip.Prefix
	for _, pool := range l.Pools {
		owned = append(owned, pool.CIDRs...)
	}
	for addr, r := range l.Reserved {
		if r.Static {
			owned = append(owned, netip.PrefixFrom(addr, addr.BitLen()))
		}
	}
	for _, a := range l.accounts {
		for _, addr := range a.ours() {
			owned = append(owned, netip.PrefixFrom(addr, addr.BitLen()))
		}
	}
	return service.AddressSet(owned, nil).Prefixes()
}
