package decide

import (
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// AnyAddress stands for the addresses of one family that are not on the host: Services' and pods'.
func AnyAddress(is4 bool) netip.Addr {
	if is4 {
		return netip.IPv4Unspecified()
	}
	return netip.IPv6Unspecified()
}

// Destination returns the verdict's static VIP, or else AnyAddress of its family.
func (v Verdict) Destination() netip.Addr {
	if addr, err := netip.ParseAddr(v.Address); err == nil {
		return addr
	}
	return AnyAddress(v.IPv4)
}

// FiltersStrictly reports whether the link drops the clients of one family whose replies would leave by another.
func (l Link) FiltersStrictly(is4 bool) bool {
	if is4 {
		return l.StrictRPFilter
	}
	return l.StrictIPv6Filter
}

// Admits says which clients of an address pass the link's reverse-path filter. That is
// unknown for a VIP that a rule routes apart, until the host has it and the kernel can be asked.
func (l Link) Admits(addr netip.Addr) (clients Reach, known bool) {
	if clients, ok := l.Clients[addr]; ok {
		return clients, true
	}
	routedApart := slices.ContainsFunc(l.SourceRules, func(p netip.Prefix) bool { return p.Contains(addr) })
	return l.Clients[AnyAddress(addr.Is4())], !routedApart
}

// filtered says why an address must be announced on another of all sessions instead of this one.
// Only a better uplink counts against this one, so one always remains.
func (s Session) filtered(adv *spec.Advertisement, addr netip.Addr, all []Session) reason.Why {
	if !s.Link.FiltersStrictly(addr.Is4()) {
		return reason.Why{}
	}
	ours, known := s.Link.Admits(addr)
	for _, other := range all {
		theirs, _ := other.Link.Admits(addr)
		switch {
		case other.Link.Index == s.Link.Index || !other.Link.Up || !other.Selected(adv):
		case addr.Is6() && !other.NextHop6.IsValid() && other.Remote.Is4():
		case !known:
			return reason.Because(reason.CheckPending, "the kernel has yet to say whether clients of %v pass the reverse-path filter on %s", addr, s.Link.Name)
		case theirs > ours && addr.Is6():
			return reason.Because(reason.ReversePathFilter,
				"firewalld would drop IPv6 clients on %s that %s lets in: set IPv6_rpfilter to loose, or to no, in firewalld.conf", s.Link.Name, other.Link.Name)
		case theirs > ours:
			return reason.Because(reason.ReversePathFilter,
				"strict rp_filter on %s would drop IPv4 clients that %s lets in: set net.ipv4.conf.%[1]s.rp_filter=2, or use acceptDefaultRoute",
				s.Link.Name, other.Link.Name)
		}
	}
	return reason.Why{}
}
