package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// To Cilium's selectors of Services, these two are labels.
const (
	ciliumNamespaceKey = "io.kubernetes.service.namespace"
	ciliumNameKey      = "io.kubernetes.service.name"
)

type ciliumBlock struct {
	CIDR  string `json:"cidr"`
	Start string `json:"start"`
	Stop  string `json:"stop"`
}

type ciliumPool struct {
	Blocks []ciliumBlock `json:"blocks"`
	// CIDRs is the former name of Blocks.
	CIDRs             []ciliumBlock         `json:"cidrs"`
	ServiceSelector   *metav1.LabelSelector `json:"serviceSelector"`
	Disabled          bool                  `json:"disabled"`
	AllowFirstLastIPs string                `json:"allowFirstLastIPs"`
}

func (t *translation) cilium() {
	for _, pool := range resources[ciliumPool](t, ciliumGroup, "CiliumLoadBalancerIPPool") {
		t.ciliumPool(pool)
	}
	t.ciliumClusterConfigs()
	t.ciliumPolicies()
	for _, policy := range resources[ciliumLayer2](t, ciliumGroup, "CiliumL2AnnouncementPolicy") {
		t.ciliumLayer2(policy)
	}
	t.noteKind(ciliumGroup, "CiliumBGPNodeConfigOverride", "the settings of single nodes are not carried over")
}

func (t *translation) ciliumPool(r resource[ciliumPool]) {
	var entries []string
	for _, b := range slices.Concat(r.spec.Blocks, r.spec.CIDRs) {
		entries = append(entries, cmp.Or(b.CIDR, b.Start+"-"+cmp.Or(b.Stop, b.Start)))
	}
	// Cilium's annotations say which namespaces share.
	s := v1alpha1.AddressPoolSpec{CIDRs: t.poolEntries(r, entries), ShareAcrossNamespaces: true}
	var namespaces, services metav1.LabelSelector
	for _, term := range requirements(listOf(r.spec.ServiceSelector)[0]) {
		switch term.Key {
		case ciliumNamespaceKey:
			term.Key = corev1.LabelMetadataName
			namespaces.MatchExpressions = append(namespaces.MatchExpressions, term)
		case ciliumNameKey:
			s.AutoAssign = new(false)
			t.note(r, "a pool cannot select Services by name, so it has autoAssign: false; a new Service must ask for it by %s", v1alpha1.PoolAnnotation)
		default:
			services.MatchExpressions = append(services.MatchExpressions, term)
		}
	}
	s.NamespaceSelector, s.ServiceSelector = anyOf(listOf(&namespaces))[0], anyOf(listOf(&services))[0]
	if r.spec.Disabled {
		s.AutoAssign = new(false)
		t.note(r, "disabled has become autoAssign: false, so a Service that asks for one of its addresses gets it")
	}
	if r.spec.AllowFirstLastIPs == "No" {
		t.note(r, "of the first and last addresses of a network, anyvip skips only .0, .255 and the first of IPv6: write a range to leave out others")
	}
	t.addPool(r.Name, r.Labels, s)
}

// ciliumAttributes are the path attributes of both of Cilium's BGP APIs.
type ciliumAttributes struct {
	Communities struct {
		Standard  []string `json:"standard"`
		WellKnown []string `json:"wellKnown"`
		Large     []string `json:"large"`
	} `json:"communities"`
	LocalPreference *int64 `json:"localPreference"`
}

// wellKnownCommunities are Cilium's names for IANA's numbers, less the two that anyvip has too.
var wellKnownCommunities = map[string]string{
	"internet": "0:0", "planned-shut": "65535:0", "accept-own": "65535:1", "route-filter-translated-v4": "65535:2",
	"route-filter-v4": "65535:3", "route-filter-translated-v6": "65535:4", "route-filter-v6": "65535:5", "llgr-stale": "65535:6",
	"no-llgr": "65535:7", "blackhole": "65535:666", "no-export-subconfed": "65535:65283", "no-peer": "65535:65284",
}

func (a ciliumAttributes) addTo(s *v1alpha1.VIPAdvertisementSpec) {
	s.LocalPreference = cmp.Or(a.LocalPreference, s.LocalPreference)
	for _, community := range slices.Concat(a.Communities.Standard, a.Communities.WellKnown, a.Communities.Large) {
		if n, err := strconv.ParseUint(community, 10, 32); err == nil {
			community = fmt.Sprint(n>>16, ":", n&0xffff)
		}
		s.Communities = append(s.Communities, cmp.Or(wellKnownCommunities[community], community))
	}
}

// ciliumServices translates the choice of Services to announce. It returns nil if there are none.
func (t *translation) ciliumServices(object any, selector *metav1.LabelSelector, addressTypes []string) *v1alpha1.ServiceSelection {
	if selector == nil {
		return nil // Without a selector, Cilium announces no Service.
	}
	for _, kind := range addressTypes {
		t.unexpressed(object, kind == "ExternalIP", "announcing externalIPs")
		if kind == "ClusterIP" {
			t.note(object, "single ClusterIPs are not announced: an advertisement with serviceCIDRs: true announces them all")
		}
	}
	if !slices.Contains(addressTypes, "LoadBalancerIP") {
		return nil
	}
	// Cilium's manual selects all Services by a value that none has.
	terms := slices.DeleteFunc(requirements(*selector), func(term metav1.LabelSelectorRequirement) bool {
		return term.Operator == metav1.LabelSelectorOpNotIn && slices.Equal(term.Values, []string{"never-used-value"})
	})
	for _, term := range terms {
		if term.Key == ciliumNamespaceKey || term.Key == ciliumNameKey {
			t.note(object, "its Services are left out: an advertisement cannot select by %s; give them a pool, and name that in services.pools", term.Key)
			return nil
		}
	}
	return &v1alpha1.ServiceSelection{Selector: anyOf([]metav1.LabelSelector{{MatchExpressions: terms}})[0], IncludeExcludedNodes: true}
}

const ciliumPodCIDRs = "anyvip announces the Nodes' spec.podCIDRs, which Cilium uses only with ipam.mode=kubernetes"

// ciliumTimers are in both of Cilium's BGP APIs.
type ciliumTimers struct {
	HoldTime  int `json:"holdTimeSeconds"`
	Keepalive int `json:"keepAliveTimeSeconds"`
	// ConnectRetry has a default in the API. anyvip dials again sooner by itself.
	ConnectRetry int `json:"connectRetryTimeSeconds"`
}

// ciliumSession is the part of a neighbour's settings that has the same names in both APIs.
type ciliumSession struct {
	AuthSecretRef   string `json:"authSecretRef"`
	GracefulRestart struct {
		Enabled     bool `json:"enabled"`
		RestartTime int  `json:"restartTimeSeconds"`
	} `json:"gracefulRestart"`
}

func (t *translation) setCiliumSession(object any, s *v1alpha1.BGPPeerSpec, session ciliumSession, timers ciliumTimers) {
	t.setTimers(object, s, time.Duration(timers.HoldTime)*time.Second, time.Duration(timers.Keepalive)*time.Second)
	s.PasswordSecretRef = t.secretPassword(object, session.AuthSecretRef, passwordKey)
	if restart := session.GracefulRestart; restart.Enabled {
		const ciliumDefault = 120
		s.GracefulRestartTime = v1alpha1.Duration(fmt.Sprint(cmp.Or(restart.RestartTime, ciliumDefault), "s"))
	}
	t.noteIBGP(object, *s)
}
