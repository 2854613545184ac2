// Package firstboot turns a HostSet's networks and user data into what each
// operating system reads at first boot.
package firstboot

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Networks is the valid network configuration of a set, for one OS.
type Networks struct {
	list []network
	dns  []netip.Addr
}

type network struct {
	v1alpha1.HostNetwork
	// ranges has the IPv4 ranges, then the IPv6 ones.
	ranges [2][]*addressRange
}

type addressRange struct {
	subnet   netip.Prefix
	from, to netip.Addr
	// routes includes the default route.
	routes []route
	hosts  labels.Selector
}

type route struct {
	to  netip.Prefix
	via netip.Addr
}

// The IP families, as indexes of the arrays that have one entry for each.
const (
	ipv4 = iota
	ipv6
)

var (
	familyName   = [2]string{"IPv4", "IPv6"}
	defaultRoute = [2]netip.Prefix{netip.MustParsePrefix("0.0.0.0/0"), netip.MustParsePrefix("::/0")}
)

func family(a netip.Addr) int {
	if a.Is4() {
		return ipv4
	}
	return ipv6
}

func (n network) dhcp(family int) bool { return family == ipv4 && n.DHCP4 || family == ipv6 && n.DHCP6 }

// ParseNetworks validates a set's networks and name servers, and refuses what os cannot do.
func ParseNetworks(spec v1alpha1.HostSetSpec, os v1alpha1.OSFamily) (Networks, error) {
	var out Networks
	var gatewayOn [2]string
	for _, s := range spec.Networks {
		n, err := parseNetwork(s, os)
		if err != nil {
			return Networks{}, fmt.Errorf("network %s: %w", s.Name, err)
		}
		for f, ranges := range n.ranges {
			if !slices.ContainsFunc(ranges, (*addressRange).hasGateway) {
				continue
			}
			if gatewayOn[f] != "" {
				return Networks{}, fmt.Errorf("networks %s and %s both have an %s gateway: give one of them routes instead", gatewayOn[f], n.Name, familyName[f])
			}
			gatewayOn[f] = n.Name
		}
		out.list = append(out.list, n)
	}
	for _, s := range spec.DNS {
		a, err := parseAddr("dns", s)
		if err != nil {
			return Networks{}, err
		}
		if !slices.ContainsFunc(out.list, func(n network) bool { return n.ranges[family(a)] != nil }) {
			return Networks{}, fmt.Errorf("dns %s needs a network with a static %s range; DHCP brings its own name servers", a, familyName[family(a)])
		}
		out.dns = append(out.dns, a)
	}
	return out, nil
}

func parseNetwork(s v1alpha1.HostNetwork, os v1alpha1.OSFamily) (network, error) {
	n := network{HostNetwork: s}
	for _, pattern := range s.Interfaces {
		if _, err := path.Match(pattern, ""); err != nil {
			return n, fmt.Errorf("interface %q: %w", pattern, err)
		}
	}
	if os == v1alpha1.OSWindows && s.VLAN != 0 && s.Bond == "" {
		return n, errors.New("vlan needs a bond on Windows, where cloudbase-init builds VLANs on teams only")
	}
	for _, spec := range s.Ranges {
		r, err := parseRange(spec)
		if err != nil {
			return n, fmt.Errorf("range in %s: %w", spec.Subnet, err)
		}
		f := family(r.from)
		if n.dhcp(f) {
			return n, fmt.Errorf("has both DHCP and a static range for %s", familyName[f])
		}
		if os == v1alpha1.OSWindows && len(spec.Routes) > 0 {
			return n, errors.New("routes cannot be set on Windows, where cloudbase-init applies only the gateway")
		}
		n.ranges[f] = append(n.ranges[f], r)
	}
	return n, nil
}

func parseRange(s v1alpha1.AddressRange) (*addressRange, error) {
	r := &addressRange{}
	var err error
	if r.subnet, err = parsePrefix("subnet", s.Subnet); err != nil {
		return nil, err
	}
	if r.from, err = r.parseMember("from", s.From); err != nil {
		return nil, err
	}
	if r.to, err = r.parseMember("to", s.To); err != nil {
		return nil, err
	}
	if r.to.Less(r.from) {
		return nil, fmt.Errorf("from %s is after to %s", r.from, r.to)
	}
	if s.Gateway != "" {
		via, err := r.parseHop("gateway", s.Gateway)
		if err != nil {
			return nil, err
		}
		r.routes = append(r.routes, route{defaultRoute[family(via)], via})
	}
	for _, spec := range s.Routes {
		to, err := parsePrefix("route to", spec.To)
		if err != nil {
			return nil, err
		}
		via, err := r.parseHop("route via", spec.Via)
		if err != nil {
			return nil, err
		}
		if family(to.Addr()) != family(via) {
			return nil, fmt.Errorf("route to %s is not of the subnet's family", to)
		}
		if to.Bits() == 0 {
			return nil, fmt.Errorf("route to %s: write it as gateway", to)
		}
		r.routes = append(r.routes, route{to, via})
	}
	r.hosts, err = Selector("hostSelector", s.HostSelector)
	return r, err
}

// Selector parses a field whose absence selects everything.
func Selector(field string, s *metav1.LabelSelector) (labels.Selector, error) {
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(s, &metav1.LabelSelector{}))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", field, err)
	}
	return selector, nil
}

func (r *addressRange) hasGateway() bool { return len(r.routes) > 0 && r.routes[0].to.Bits() == 0 }

func (r *addressRange) parseMember(field, s string) (netip.Addr, error) {
	a, err := parseAddr(field, s)
	if err == nil && !r.subnet.Contains(a) {
		err = fmt.Errorf("%s %s is outside the subnet", field, a)
	}
	return a, err
}

// parseHop parses a next hop, which is in the subnet or, for IPv6, may be link-local.
func (r *addressRange) parseHop(field, s string) (netip.Addr, error) {
	if a, err := parseAddr(field, s); err == nil && a.Is6() && a.IsLinkLocalUnicast() && r.from.Is6() {
		return a, nil
	}
	return r.parseMember(field, s)
}

func parseAddr(field, s string) (netip.Addr, error) {
	a, err := netip.ParseAddr(s)
	if err != nil || a.Zone() != "" || a.Is4In6() {
		return a, fmt.Errorf("%s %q is not a plain IPv4 or IPv6 address", field, s)
	}
	return a, nil
}

func parsePrefix(field, s string) (netip.Prefix, error) {
	p, err := netip.ParsePrefix(s)
	if err != nil {
		return p, fmt.Errorf("%s %q is not a prefix such as 10.1.0.0/24", field, s)
	}
	if p != p.Masked() {
		return p, fmt.Errorf("%s %s has host bits set: write %s", field, p, p.Masked())
	}
	return p, nil
}
