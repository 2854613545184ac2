package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
)

// metalLBPool is an IPAddressPool, or the AddressPool that came before it.
type metalLBPool struct {
	Addresses  []string `json:"addresses"`
	AutoAssign *bool    `json:"autoAssign"`
	// AvoidBuggyIPs is anyvip's default, and stays so even if this is false.
	AvoidBuggyIPs bool `json:"avoidBuggyIPs"`
	Allocation    struct {
		Priority           int32                  `json:"priority"`
		Namespaces         []string               `json:"namespaces"`
		NamespaceSelectors []metav1.LabelSelector `json:"namespaceSelectors"`
		ServiceSelectors   []metav1.LabelSelector `json:"serviceSelectors"`
	} `json:"serviceAllocation"`

	// Only an AddressPool has these.
	Protocol       string                 `json:"protocol"`
	Advertisements []metalLBAdvertisement `json:"bgpAdvertisements"`
}

type metalLBAdvertisement struct {
	AggregationLength   *int                   `json:"aggregationLength"`
	AggregationLengthV6 *int                   `json:"aggregationLengthV6"`
	LocalPref           int64                  `json:"localPref"`
	Communities         []string               `json:"communities"`
	Pools               []string               `json:"ipAddressPools"`
	PoolSelectors       []metav1.LabelSelector `json:"ipAddressPoolSelectors"`
	NodeSelectors       []metav1.LabelSelector `json:"nodeSelectors"`
	ServiceSelectors    []metav1.LabelSelector `json:"serviceSelectors"`
	Peers               []string               `json:"peers"`
}

// metalLBPeer is a BGPPeer of v1beta1 or v1beta2.
type metalLBPeer struct {
	MyASN          int64                  `json:"myASN"`
	LocalASN       int64                  `json:"localASN"`
	PeerASN        int64                  `json:"peerASN"`
	DynamicASN     string                 `json:"dynamicASN"`
	Address        string                 `json:"peerAddress"`
	Interface      string                 `json:"interface"`
	SourceAddress  string                 `json:"sourceAddress"`
	Port           int32                  `json:"peerPort"`
	HoldTime       metav1.Duration        `json:"holdTime"`
	KeepaliveTime  metav1.Duration        `json:"keepaliveTime"`
	NodeSelectors  []metav1.LabelSelector `json:"nodeSelectors"`
	Password       string                 `json:"password"`
	PasswordSecret corev1.SecretReference `json:"passwordSecret"`
	BFDProfile     string                 `json:"bfdProfile"`
	Multihop       bool                   `json:"ebgpMultiHop"`
	RouterID       string                 `json:"routerID"`
	VRF            string                 `json:"vrf"`
	DisableMP      bool                   `json:"disableMP"`
	// anyvip has these two by default.
	GracefulRestart bool `json:"enableGracefulRestart"`
	DualStack       bool `json:"dualStackAddressFamily"`
}

type metalLBProfile struct {
	ReceiveInterval  int32 `json:"receiveInterval"`
	TransmitInterval int32 `json:"transmitInterval"`
	DetectMultiplier int32 `json:"detectMultiplier"`
	EchoMode         bool  `json:"echoMode"`
	PassiveMode      bool  `json:"passiveMode"`
}

type metalLBCommunities struct {
	Communities []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"communities"`
}

// metalLBConfig is all of MetalLB's configuration, from its resources and its former ConfigMap.
type metalLBConfig struct {
	pools, formerPools []resource[metalLBPool]
	advertisements     []resource[metalLBAdvertisement]
	peers              []resource[metalLBPeer]
	profiles           []resource[metalLBProfile]
	communities        map[string]string // by alias
}

func (t *translation) metalLB() {
	c := &metalLBConfig{
		pools:          resources[metalLBPool](t, metalLBGroup, "IPAddressPool"),
		formerPools:    resources[metalLBPool](t, metalLBGroup, "AddressPool"),
		advertisements: resources[metalLBAdvertisement](t, metalLBGroup, "BGPAdvertisement"),
		peers:          resources[metalLBPeer](t, metalLBGroup, "BGPPeer"),
		profiles:       resources[metalLBProfile](t, metalLBGroup, "BFDProfile"),
		communities:    map[string]string{},
	}
	for _, r := range resources[metalLBCommunities](t, metalLBGroup, "Community") {
		for _, alias := range r.spec.Communities {
			c.communities[alias.Name] = alias.Value
		}
	}
	t.readMetalLBConfigMaps(c)

	for _, peer := range c.peers {
		t.metalLBPeer(peer, c.profiles)
	}
	for _, pool := range slices.Concat(c.pools, c.formerPools) {
		t.metalLBPool(pool)
	}
	for _, adv := range c.advertisements {
		t.metalLBAdvertisement(adv, c.communities)
	}
	for _, adv := range resources[metalLBLayer2](t, metalLBGroup, "L2Advertisement") {
		t.metalLBLayer2(adv)
	}
	for _, pool := range c.formerPools {
		if pool.spec.Protocol != "bgp" && pool.spec.Protocol != "" {
			t.metalLBLayer2(resource[metalLBLayer2]{pool.Object, metalLBLayer2{Pools: []string{pool.Name}}})
			continue
		}
		if pool.spec.Advertisements == nil {
			pool.spec.Advertisements = []metalLBAdvertisement{{}}
		}
		for _, adv := range pool.spec.Advertisements {
			adv.Pools = []string{pool.Name}
			t.metalLBAdvertisement(resource[metalLBAdvertisement]{pool.Object, adv}, c.communities)
		}
	}
}

func (t *translation) metalLBPeer(r resource[metalLBPeer], profiles []resource[metalLBProfile]) {
	p := r.spec
	if p.VRF != "" {
		t.note(r, "left out: its session and routes belong in the VRF %s, and anyvip's would be in the default one", p.VRF)
		return
	}
	s := v1alpha1.BGPPeerSpec{
		Address: p.Address, Interface: p.Interface, Port: unlessZero(p.Port, bgpPort), Multihop: p.Multihop,
		LocalASN: cmp.Or(p.LocalASN, p.MyASN), PeerASN: unlessZero(p.PeerASN), SourceSubnet: sourceSubnet(p.SourceAddress),
		PasswordSecretRef: cmp.Or(t.inlinePassword(r.Name, p.Password), t.secretPassword(r, p.PasswordSecret.Name, passwordKey)),
	}
	if p.DynamicASN == "internal" {
		s.PeerASN = &s.LocalASN
	}
	t.setRouterID(r, &s, p.RouterID)
	t.setTimers(r, &s, p.HoldTime.Duration, p.KeepaliveTime.Duration)
	if profile, found := named(profiles, p.BFDProfile); found {
		const interval, multiplier = 300, 3 // MetalLB's defaults
		b := profile.spec
		s.BFD = bfd(cmp.Or(b.ReceiveInterval, interval), cmp.Or(b.TransmitInterval, interval), cmp.Or(b.DetectMultiplier, multiplier))
		t.unexpressed(profile, b.EchoMode, "echoMode")
		t.unexpressed(profile, b.PassiveMode, "passiveMode")
	} else if p.BFDProfile != "" {
		t.note(r, "there is no BFDProfile %s, so BFD has anyvip's defaults", p.BFDProfile)
	}
	t.unexpressed(r, p.DisableMP, "disableMP")
	t.noteIBGP(r, s)
	t.addPeer(r.Name, r.Name, s, p.NodeSelectors)
}

func (t *translation) metalLBPool(r resource[metalLBPool]) {
	a := r.spec.Allocation
	if len(a.Namespaces) > 0 {
		a.NamespaceSelectors = append(a.NamespaceSelectors, *oneOf(corev1.LabelMetadataName, a.Namespaces))
	}
	only := func(what string, selectors []metav1.LabelSelector) *metav1.LabelSelector {
		fewest := anyOf(selectors)
		for _, s := range fewest[1:] {
			t.note(r, "a pool has one selector of %s, so those that match %q can get no new address", what, metav1.FormatLabelSelector(s))
		}
		return fewest[0]
	}
	t.addPool(r.Name, r.Labels, v1alpha1.AddressPoolSpec{
		CIDRs: t.poolEntries(r, r.spec.Addresses), AutoAssign: r.spec.AutoAssign, Priority: unlessZero(a.Priority),
		NamespaceSelector: only("namespaces", a.NamespaceSelectors), ServiceSelector: only("Services", a.ServiceSelectors),
		ShareAcrossNamespaces: true, // MetalLB's sharing keys know no namespaces.
	})
}

func (t *translation) metalLBAdvertisement(r resource[metalLBAdvertisement], aliases map[string]string) {
	a := r.spec
	s := v1alpha1.VIPAdvertisementSpec{PeerSelector: peerGroups(a.Peers...), LocalPreference: unlessZero(a.LocalPref)}
	for _, community := range a.Communities {
		s.Communities = append(s.Communities, strings.TrimPrefix(cmp.Or(aliases[community], community), "large:"))
	}
	pools := slices.Clone(a.Pools)
	for _, pool := range t.Pools {
		if slices.ContainsFunc(a.PoolSelectors, func(s metav1.LabelSelector) bool { return matches(&s, pool.Labels) }) {
			pools = append(pools, pool.Name)
		}
	}
	if len(pools) == 0 && len(a.PoolSelectors) > 0 {
		t.note(r, "left out: it selects no pool")
		return
	} else if len(a.PoolSelectors) > 0 {
		t.note(r, "it names the pools that its ipAddressPoolSelectors match today: add to it any pool that you create later")
	}
	for _, selector := range anyOf(a.ServiceSelectors) {
		s.Services = &v1alpha1.ServiceSelection{Pools: slices.Compact(slices.Sorted(slices.Values(pools))), Selector: selector}
		t.aggregate(r, s.Services, a.AggregationLength, a.AggregationLengthV6)
		t.addAdvertisement(r.Name, s, a.NodeSelectors)
	}
}

// aggregate translates the prefix lengths to which a product shortens each address. anyvip announces a pool's own networks.
func (t *translation) aggregate(object any, s *v1alpha1.ServiceSelection, length4, length6 *int) {
	var differ []string
	var pools []string
	for _, obj := range t.Pools {
		if s.Pools != nil && !slices.Contains(s.Pools, obj.Name) {
			continue
		}
		pools = append(pools, obj.Name)
		pool, _ := spec.ParsePool(&obj) // An invalid one is noted later.
		for _, cidr := range pool.CIDRs {
			given := length6
			if cidr.Addr().Is4() {
				given = length4
			}
			length := *cmp.Or(given, new(cidr.Addr().BitLen()))
			s.Aggregate = s.Aggregate || length < cidr.Addr().BitLen()
			if length != cidr.Bits() {
				differ = append(differ, fmt.Sprintf("%v in place of /%d routes", cidr, length))
			}
		}
	}
	switch {
	case !s.Aggregate:
	case s.Selector != nil:
		s.Aggregate = false
		t.unexpressed(object, true, "aggregation of only some Services")
	default:
		s.Pools = pools
		t.note(object, "with aggregate, Services whose externalTrafficPolicy is Local also get host routes with these communities")
		if differ != nil {
			t.note(object, "anyvip aggregates whole pools, so it announces %s", strings.Join(differ, ", "))
		}
	}
}
