package decide

import (
	"cmp"
	"net/netip"
	"slices"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// VIP is one address of an advertisement, as it concerns this node.
type VIP struct {
	Address netip.Addr
	*spec.Advertisement
	// Excluded says why this node must not serve it.
	Excluded reason.Why
}

// VIPs lists every address of every advertisement. No two that are not excluded
// have the same address: the advertisement that comes first in advs has it.
func VIPs(advs []spec.Advertisement, node Node, host Host, sessions []Session) []VIP {
	uses := inUse(host, sessions)
	var vips []VIP
	for i, excluded := range exclusions(advs, node) {
		adv := &advs[i]
		for _, addr := range adv.Addresses {
			v := VIP{Address: addr, Advertisement: adv}
			if !excluded.OK() {
				v.Excluded = excluded
			} else if by, ok := uses[addr]; ok {
				v.Excluded = reason.Because(reason.AddressConflict, "%v is %s", addr, by)
			} else {
				uses[addr] = "announced by VIPAdvertisement " + adv.Name
			}
			vips = append(vips, v)
		}
	}
	return vips
}

// inUse says what each address is that the host's network already has a use for.
func inUse(host Host, sessions []Session) map[netip.Addr]string {
	uses := map[netip.Addr]string{}
	for _, l := range host.Links {
		for _, p := range l.Addrs {
			// Other VIP managers add single addresses, or further ones in a subnet, and may do so beside us during a move.
			if p.IsSingleIP() || l.find(func(first netip.Prefix) bool { return first.Masked() == p.Masked() }) != p.Addr() {
				continue
			}
			uses[p.Addr()] = "this node's own address on " + l.Name
			if p.Addr().Is4() && p.Bits() < 31 {
				uses[netipx.PrefixLastIP(p)] = "the broadcast address of " + l.Name
			}
		}
		for _, gw := range l.Gateways {
			uses[gw] = "this node's gateway"
		}
	}
	for _, s := range sessions {
		uses[s.Remote] = "the address of BGPPeer " + s.Peer.Name
		uses[s.Local] = cmp.Or(uses[s.Local], "this node's own address")
	}
	return uses
}

// BootstrapAdvertisement is the name of the one advertisement that a bootstrap machine serves.
const BootstrapAdvertisement = "api"

// ForBootstrap reduces advs to the API VIP, on any node and at the best rank.
func ForBootstrap(advs []spec.Advertisement) []spec.Advertisement {
	i := slices.IndexFunc(advs, func(a spec.Advertisement) bool { return a.Name == BootstrapAdvertisement })
	if i < 0 {
		return nil
	}
	api := advs[i]
	api.Nodes, api.Standby, api.PreferredNodes = labels.Everything(), 0, nil
	return []spec.Advertisement{api}
}
