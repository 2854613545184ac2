package spec

import (
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"anyvip.dev/anyvip/api/v1alpha1"
)

const (
	maxStandby        = 4
	maxPreferredNodes = 3

	// LeastPreferred is the rank below any that standby and preferredNodes give.
	LeastPreferred = maxStandby + maxPreferredNodes + 1
)

// Advertisement is a valid VIPAdvertisement.
type Advertisement struct {
	Name       string
	Generation int64
	Nodes      labels.Selector
	Peers      labels.Selector

	// Exactly one of these four is set.
	Addresses    []netip.Addr
	Services     labels.Selector
	PodCIDRs     bool
	ServiceCIDRs bool

	// PowerVS is nil unless a workspace's static routes draw the traffic of Addresses.
	PowerVS *PowerVS

	// Pools limits Services to those with an address of the named pools.
	Pools                []string
	Aggregate            bool
	IncludeExcludedNodes bool
	Checks               []Check // none: always healthy

	Communities      []uint32
	LargeCommunities [][3]uint32
	LocalPreference  uint32
	Standby          int
	PreferredNodes   []string
	Weight           int // 0: none
	DrainTime        time.Duration
	Suspend          bool
}

// Rank is how many steps below normal the named node's route is.
func (a Advertisement) Rank(node string) int {
	if i := slices.Index(a.PreferredNodes, node); i >= 0 {
		return a.Standby + i
	}
	return a.Standby + len(a.PreferredNodes)
}

// Credentials lists the credentials that the checks use.
func (a Advertisement) Credentials() []Credential {
	var all []Credential
	for _, c := range a.Checks {
		all = append(all, c.CA, c.ClientCert, c.ClientKey, c.Token)
	}
	return slices.DeleteFunc(all, Credential.IsZero)
}

// ParseAdvertisement validates a VIPAdvertisement. The result is usable only if
// there are no errors.
func ParseAdvertisement(obj *v1alpha1.VIPAdvertisement) (Advertisement, field.ErrorList) {
	p, s := &parser{}, &obj.Spec
	p.meta(&obj.ObjectMeta)
	a := Advertisement{
		Name:            obj.Name,
		Generation:      obj.Generation,
		Nodes:           p.selector(specPath.Child("nodeSelector"), s.NodeSelector),
		Peers:           p.selector(specPath.Child("peerSelector"), s.PeerSelector),
		Addresses:       p.vips(specPath.Child("addresses"), s.Addresses),
		LocalPreference: uint32(number(p, specPath.Child("localPreference"), s.LocalPreference, 100, 10, math.MaxUint32)),
		Standby:         int(number(p, specPath.Child("standby"), &s.Standby, 0, 0, maxStandby)),
		PreferredNodes:  s.PreferredNodes,
		Weight:          int(number(p, specPath.Child("weight"), s.Weight, 0, 1, 1000)),
		DrainTime:       p.duration(specPath.Child("drainTime"), s.DrainTime, 5*time.Second, 0, 10*time.Minute),
		PodCIDRs:        s.PodCIDRs,
		ServiceCIDRs:    s.ServiceCIDRs,
		Suspend:         s.Suspend,
	}
	p.exactlyOne(specPath, "addresses, services, podCIDRs and serviceCIDRs", len(s.Addresses) > 0, s.Services != nil, s.PodCIDRs, s.ServiceCIDRs)
	if s.Services != nil {
		p.services(specPath.Child("services"), s.Services, &a)
	}
	if s.PowerVS != nil {
		a.PowerVS = p.powerVS(specPath.Child("powerVS"), s)
	}
	a.Checks = p.checks(specPath.Child("healthChecks"), s, a.Addresses)
	p.communities(specPath.Child("communities"), s.Communities, &a)

	path := specPath.Child("preferredNodes")
	for i, node := range atMost(p, path, s.PreferredNodes, maxPreferredNodes) {
		p.name(path.Index(i), node)
		if slices.Index(s.PreferredNodes, node) < i {
			p.errs = append(p.errs, field.Duplicate(path.Index(i), node))
		}
	}
	return a, p.errs
}

func (p *parser) services(path *field.Path, s *v1alpha1.ServiceSelection, a *Advertisement) {
	a.Services = p.selector(path.Child("selector"), s.Selector)
	a.Aggregate, a.IncludeExcludedNodes = s.Aggregate, s.IncludeExcludedNodes
	for i, name := range atMost(p, path.Child("pools"), s.Pools, 64) {
		p.name(path.Child("pools").Index(i), name)
		a.Pools = append(a.Pools, name)
	}
	if s.Aggregate && len(s.Pools) == 0 {
		p.forbidden(path.Child("aggregate"), "needs pools")
	}
	if s.Aggregate && s.Selector != nil {
		p.forbidden(path.Child("aggregate"), "draws the traffic of all the pools' Services, so it cannot have a selector")
	}
}

func (p *parser) vips(path *field.Path, list []string) []netip.Addr {
	var vips []netip.Addr
	for i, s := range atMost(p, path, list, 64) {
		a, ok := p.address(path.Index(i), s)
		switch {
		case !ok:
		case !a.IsGlobalUnicast() || a.Zone() != "":
			p.invalid(path.Index(i), s, "must be a routable unicast address")
		case slices.Contains(vips, a):
			p.errs = append(p.errs, field.Duplicate(path.Index(i), s))
		default:
			vips = append(vips, a)
		}
	}
	return vips
}

// wellKnown holds the communities of RFC 1997 that make sense on a VIP.
var wellKnown = map[string]uint32{"no-export": 0xffffff01, "no-advertise": 0xffffff02}

func (p *parser) communities(path *field.Path, list []string, a *Advertisement) {
	for i, s := range atMost(p, path, list, 32) {
		if c, ok := wellKnown[s]; ok {
			a.Communities = append(a.Communities, c)
		} else if n := numbers(s, 16); len(n) == 2 {
			a.Communities = append(a.Communities, n[0]<<16|n[1])
		} else if n := numbers(s, 32); len(n) == 3 {
			a.LargeCommunities = append(a.LargeCommunities, [3]uint32(n))
		} else {
			p.invalid(path.Index(i), s, `must be two 16-bit numbers ("65000:100"), three 32-bit numbers ("4200000001:1:2"), no-export or no-advertise`)
		}
	}
}

// numbers splits "1:2:3", or returns nil if a part does not fit in bits.
func numbers(s string, bits int) []uint32 {
	var out []uint32
	for part := range strings.SplitSeq(s, ":") {
		n, err := strconv.ParseUint(part, 10, bits)
		if err != nil {
			return nil
		}
		out = append(out, uint32(n))
	}
	return out
}
