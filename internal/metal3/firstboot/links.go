package firstboot

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/internal/metal3/inventory"
)

// Layout is the links and addresses of one host.
type Layout struct {
	// links has each link after those that it is built on.
	links []*link
	dns   []netip.Addr
}

// link is a NIC, a bond (with members) or a VLAN (with a parent).
type link struct {
	id  string
	mac string
	// mtu is 0 to leave it alone.
	mtu int32

	nicName string
	bond    *link

	mode    string
	members []*link

	vlan   int32
	parent *link

	// network is nil on a link that only carries others.
	network *network
	leases  [2]lease
}

const defaultMTU = 1500

// Place lays the networks out on a host's NICs and takes addresses for it,
// keeping the current ones that still fit. Errors say why the host is unsuitable.
func (a *Allocator) Place(nics []inventory.NIC, host labels.Set, current []netip.Addr) (Layout, error) {
	l := Layout{dns: a.networks.dns}
	tops := make([]*link, len(a.networks.list))
	for i := range a.networks.list {
		var err error
		if tops[i], err = l.add(&a.networks.list[i], nics); err != nil {
			return Layout{}, fmt.Errorf("network %s %w", a.networks.list[i].Name, err)
		}
	}
	if err := l.adjustMTUs(); err != nil {
		return Layout{}, err
	}
	leases, err := a.lease(host, current)
	if err != nil {
		return Layout{}, err
	}
	for i, top := range tops {
		top.leases = leases[i]
	}
	return l, nil
}

// Addresses lists the host's static addresses.
func (l Layout) Addresses() []netip.Addr {
	var out []netip.Addr
	for _, k := range l.links {
		for _, lease := range k.leases {
			if lease.from != nil {
				out = append(out, lease.addr)
			}
		}
	}
	return out
}

func (l Layout) nameServers(f int) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(l.dns), func(a netip.Addr) bool { return family(a) != f })
}

// ensure returns the link with k's id, adding k if there is none.
func (l *Layout) ensure(k *link) *link {
	if i := slices.IndexFunc(l.links, func(o *link) bool { return o.id == k.id }); i >= 0 {
		return l.links[i]
	}
	l.links = append(l.links, k)
	return k
}

// add builds or finds the links of a network, and returns the one that gets its addresses.
func (l *Layout) add(n *network, nics []inventory.NIC) (*link, error) {
	var members []*link
	for _, pattern := range n.Interfaces {
		matched := false
		for i, nic := range nics {
			if ok, _ := path.Match(pattern, nic.Name); !ok {
				continue
			}
			matched = true
			k := l.ensure(&link{id: fmt.Sprintf("nic%d", i), mac: nic.MAC, nicName: nic.Name})
			if !slices.Contains(members, k) {
				members = append(members, k)
			}
		}
		if !matched {
			return nil, fmt.Errorf("finds no NIC named %s", pattern)
		}
	}

	top := members[0]
	switch {
	case n.Bond != "":
		var err error
		if top, err = l.bondOf(members, n.Bond); err != nil {
			return nil, err
		}
	case len(members) > 1:
		return nil, fmt.Errorf("matches %d NICs and has no bond", len(members))
	case top.bond != nil:
		return nil, fmt.Errorf("uses %s, which another network has in a bond", top.nicName)
	}
	if n.VLAN != 0 {
		top = l.ensure(&link{id: fmt.Sprintf("%s.%d", top.id, n.VLAN), mac: top.mac, vlan: n.VLAN, parent: top})
	}
	if top.network != nil {
		return nil, fmt.Errorf("has the same NICs and VLAN as network %s", top.network.Name)
	}
	top.network, top.mtu = n, n.MTU
	return top, nil
}

func (l *Layout) bondOf(members []*link, mode string) (*link, error) {
	if b := members[0].bond; b != nil && b.mode == mode && len(b.members) == len(members) &&
		!slices.ContainsFunc(members, func(m *link) bool { return m.bond != b }) {
		return b, nil
	}
	bonds := 0
	for _, k := range l.links {
		if k.members != nil {
			bonds++
		}
	}
	b := &link{id: fmt.Sprintf("bond%d", bonds), mac: members[0].mac, mode: mode, members: members}
	for _, m := range members {
		if m.bond != nil || m.network != nil || slices.ContainsFunc(l.links, func(k *link) bool { return k.parent == m }) {
			return nil, fmt.Errorf("bonds %s, which another network uses in a different way", m.nicName)
		}
		m.bond = b
	}
	return l.ensure(b), nil
}

// adjustMTUs makes each link big enough for those on it, and keeps a VLAN from
// inheriting more than it asked for.
func (l *Layout) adjustMTUs() error {
	for _, k := range l.links {
		if k.parent == nil {
			continue
		}
		need := cmp.Or(k.mtu, defaultMTU)
		if need <= cmp.Or(k.parent.mtu, defaultMTU) {
			continue
		}
		if k.parent.network != nil {
			return fmt.Errorf("network %s has a larger mtu than the untagged network %s beneath it", k.network.Name, k.parent.network.Name)
		}
		k.parent.mtu = need
	}
	for _, k := range l.links {
		if k.bond != nil {
			k.mtu = k.bond.mtu
		} else if k.parent != nil && k.parent.mtu != 0 {
			k.mtu = cmp.Or(k.mtu, defaultMTU)
		}
	}
	return nil
}
