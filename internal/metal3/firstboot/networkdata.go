package firstboot

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
)

// The parts of OpenStack's network_data.json that cloud-init and cloudbase-init read.
type (
	networkData struct {
		Links    []dataLink    `json:"links"`
		Networks []dataNetwork `json:"networks"`
		Services []dataService `json:"services"`
	}
	dataLink struct {
		ID       string `json:"id"`
		Type     string `json:"type"`
		Name     string `json:"name,omitempty"`
		MTU      int32  `json:"mtu,omitempty"`
		MAC      string `json:"ethernet_mac_address,omitempty"`
		BondMode string `json:"bond_mode,omitempty"`
		// Older cloud-init writes NetworkManager profiles with the mode from here alone.
		BondModeNM string   `json:"bond-mode,omitempty"`
		BondLinks  []string `json:"bond_links,omitempty"`
		BondMiimon int      `json:"bond_miimon,omitempty"`
		VLANID     int32    `json:"vlan_id,omitempty"`
		VLANLink   string   `json:"vlan_link,omitempty"`
		VLANMAC    string   `json:"vlan_mac_address,omitempty"`
	}
	dataNetwork struct {
		ID        string      `json:"id"`
		NetworkID string      `json:"network_id"`
		Link      string      `json:"link"`
		Type      string      `json:"type"`
		Address   netip.Addr  `json:"ip_address,omitzero"`
		Netmask   string      `json:"netmask,omitempty"`
		Routes    []dataRoute `json:"routes,omitempty"`
		// Older cloud-init writes NetworkManager profiles with the name servers from here alone.
		DNS []netip.Addr `json:"dns_nameservers,omitempty"`
	}
	dataRoute struct {
		Network netip.Addr `json:"network"`
		Netmask string     `json:"netmask"`
		Gateway netip.Addr `json:"gateway"`
	}
	dataService struct {
		Type    string     `json:"type"`
		Address netip.Addr `json:"address"`
	}
)

const (
	// miimon is how often, in ms, a bond checks its links. Linux's default is never.
	miimon = 100
	// maxLinkName is Linux's limit.
	maxLinkName = 15
)

func (l Layout) networkData() networkData {
	d := networkData{Networks: []dataNetwork{}, Services: []dataService{}}
	for _, k := range l.links {
		d.Links = append(d.Links, l.dataLink(k))
		if k.network == nil {
			continue
		}
		for f, lease := range k.leases {
			kind := strings.ToLower(familyName[f])
			n := dataNetwork{ID: k.network.Name + "-" + kind, NetworkID: k.network.Name, Link: k.id, Type: kind}
			switch {
			case k.network.dhcp(f):
				n.Type += "_dhcp"
			case lease.from != nil:
				n.Address, n.Netmask = lease.addr, netmask(lease.from.subnet)
				n.DNS = l.nameServers(f)
				for _, r := range lease.from.routes {
					n.Routes = append(n.Routes, dataRoute{r.to.Addr(), netmask(r.to), r.via})
				}
			default:
				continue
			}
			d.Networks = append(d.Networks, n)
		}
	}
	for _, a := range l.dns {
		d.Services = append(d.Services, dataService{"dns", a})
	}
	return d
}

func (l Layout) dataLink(k *link) dataLink {
	switch {
	case k.parent != nil:
		return dataLink{ID: k.id, MTU: k.mtu, Type: "vlan", VLANID: k.vlan, VLANLink: k.parent.id, VLANMAC: k.mac}
	case k.members != nil:
		d := dataLink{ID: k.id, MTU: k.mtu, Type: "bond", MAC: k.mac, BondMode: k.mode, BondModeNM: k.mode, BondMiimon: miimon}
		for _, m := range k.members {
			d.BondLinks = append(d.BondLinks, m.id)
		}
		return d
	}
	d := dataLink{ID: k.id, MTU: k.mtu, Type: "phy", MAC: k.mac}
	// cloud-init names a VLAN PARENT.ID, so a parent with a long name must be renamed.
	for _, vlan := range l.links {
		if vlan.parent == k && len(fmt.Sprintf("%s.%d", k.nicName, vlan.vlan)) > maxLinkName {
			d.Name = k.id
		}
	}
	return d
}

func netmask(p netip.Prefix) string {
	return net.IP(net.CIDRMask(p.Bits(), p.Addr().BitLen())).String()
}
