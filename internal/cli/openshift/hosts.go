package openshift

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// machine is an entry of the hosts in an install-config or an agent-config.
type machine struct {
	name, role string
	// addresses are the static ones, each with its subnet's length.
	addresses []netip.Prefix
	// onDefaultRoute are those of the addresses whose link has a static default route.
	onDefaultRoute []netip.Prefix
	// dynamic4 and dynamic6 are true if a link gets an address of that family by DHCP or SLAAC.
	dynamic4, dynamic6 bool
	peers              []bgpPeer
}

type (
	rawHost struct {
		Name, Hostname, Role string
		BGPPeers             []bgpPeer
		// NetworkConfig is NMState, for bare metal and the agent-based installer.
		NetworkConfig struct {
			Interfaces []nmstateLink
			Routes     struct{ Config []nmstateRoute }
		}
		// NetworkDevice is for vSphere.
		NetworkDevice struct{ IPAddrs []string }
	}
	nmstateLink struct {
		Name, State string
		IPv4, IPv6  nmstateIP
	}
	nmstateIP struct {
		// NMState takes these with or without quotes.
		Enabled, DHCP, Autoconf any
		Address                 []struct {
			IP           string
			PrefixLength json.Number `json:"prefix-length"`
		}
	}
	nmstateRoute struct {
		Destination string
		Link        string `json:"next-hop-interface"`
	}
)

// parseHosts passes over whatever is wrong in a host's network, which is for the installer to report.
func parseHosts(hosts []rawHost) (machines []machine) {
	for i, h := range hosts {
		m := machine{name: cmp.Or(h.Name, h.Hostname, fmt.Sprintf("hosts[%d]", i)), role: h.Role, peers: h.BGPPeers}
		m.addresses = routable(h.NetworkDevice.IPAddrs...)
		for _, link := range h.NetworkConfig.Interfaces {
			if link.State == "down" || link.State == "absent" {
				continue
			}
			addresses := slices.Concat(link.IPv4.static(), link.IPv6.static())
			m.addresses = append(m.addresses, addresses...)
			m.dynamic4 = m.dynamic4 || link.IPv4.dynamic()
			m.dynamic6 = m.dynamic6 || link.IPv6.dynamic()
			hasDefaultRoute := slices.ContainsFunc(h.NetworkConfig.Routes.Config, func(r nmstateRoute) bool {
				return r.Link == link.Name && strings.HasSuffix(r.Destination, "/0")
			})
			if hasDefaultRoute {
				m.onDefaultRoute = append(m.onDefaultRoute, addresses...)
			}
		}
		machines = append(machines, m)
	}
	return machines
}

func is(value any, word string) bool { return strings.EqualFold(fmt.Sprint(value), word) }

func (ip nmstateIP) dynamic() bool {
	return !is(ip.Enabled, "false") && (is(ip.DHCP, "true") || is(ip.Autoconf, "true"))
}

func (ip nmstateIP) static() (addresses []netip.Prefix) {
	if is(ip.Enabled, "false") {
		return nil
	}
	for _, a := range ip.Address {
		addresses = append(addresses, routable(a.IP+"/"+a.PrefixLength.String())...)
	}
	return addresses
}

// routable returns those of texts that are a routable address with a prefix length.
func routable(texts ...string) (addresses []netip.Prefix) {
	for _, text := range texts {
		prefix, err := netip.ParsePrefix(text)
		if err == nil && prefix.Addr().IsGlobalUnicast() {
			addresses = append(addresses, prefix)
		}
	}
	return addresses
}

// subnets are those that the host's static addresses reveal. A /32 or /128 reveals none.
func (m machine) subnets() (subnets []netip.Prefix) {
	for _, a := range m.addresses {
		if !a.IsSingleIP() {
			subnets = append(subnets, a.Masked())
		}
	}
	return subnets
}

// knowsSubnets reports whether the file tells all of the host's subnets in the family of addr.
func (m machine) knowsSubnets(addr netip.Addr) bool {
	dynamic := m.dynamic6
	if addr.Is4() {
		dynamic = m.dynamic4
	}
	return !dynamic && len(m.subnets()) > 0
}

// mayBeMaster is also true of a host with no role, to which the installer gives one.
func (m machine) mayBeMaster() bool {
	return m.role == "" || m.role == "master" || m.role == "control-plane"
}
