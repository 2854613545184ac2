package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
)

type ciliumClusterConfig struct {
	NodeSelector *metav1.LabelSelector `json:"nodeSelector"`
	Instances    []struct {
		Name     string       `json:"name"`
		LocalASN int64        `json:"localASN"`
		Peers    []ciliumPeer `json:"peers"`
	} `json:"bgpInstances"`
}

type ciliumPeer struct {
	Name          string `json:"name"`
	Address       string `json:"peerAddress"`
	ASN           int64  `json:"peerASN"`
	AutoDiscovery struct {
		Mode           string `json:"mode"`
		DefaultGateway any    `json:"defaultGateway"`
	} `json:"autoDiscovery"`
	Config struct {
		Name  string `json:"name"`
		Group string `json:"group"`
		Kind  string `json:"kind"`
	} `json:"peerConfigRef"`
}

type ciliumPeerConfig struct {
	ciliumSession
	Timers    ciliumTimers `json:"timers"`
	TTL       int          `json:"ebgpMultihop"`
	Transport struct {
		PeerPort int32 `json:"peerPort"`
	} `json:"transport"`
	Families []struct {
		AFI            string                `json:"afi"`
		SAFI           string                `json:"safi"`
		Advertisements *metav1.LabelSelector `json:"advertisements"`
	} `json:"families"`
}

type ciliumAdvertisement struct {
	Advertisements []struct {
		Type    string `json:"advertisementType"`
		Service struct {
			Addresses []string `json:"addresses"`
			Length4   *int     `json:"aggregationLengthIPv4"`
			Length6   *int     `json:"aggregationLengthIPv6"`
		} `json:"service"`
		Selector   *metav1.LabelSelector `json:"selector"`
		Attributes ciliumAttributes      `json:"attributes"`
	} `json:"advertisements"`
}

// ciliumClusterConfigs translates Cilium's present BGP API. The peers of one CiliumBGPPeerConfig get the same routes.
func (t *translation) ciliumClusterConfigs() {
	configs := resources[ciliumPeerConfig](t, ciliumGroup, "CiliumBGPPeerConfig")
	advertisements := resources[ciliumAdvertisement](t, ciliumGroup, "CiliumBGPAdvertisement")
	for _, cluster := range resources[ciliumClusterConfig](t, ciliumGroup, "CiliumBGPClusterConfig") {
		nodes := listOf(cluster.spec.NodeSelector)
		for _, instance := range cluster.spec.Instances {
			for _, peer := range instance.Peers {
				config, found := named(configs, peer.Config.Name)
				if !found {
					t.note(cluster, "the peer %s has no CiliumBGPPeerConfig, so nothing is announced to it", peer.Name)
				}
				s := v1alpha1.BGPPeerSpec{
					Address: peer.Address, DefaultGateway: peer.Address == "" && peer.AutoDiscovery.Mode == "DefaultGateway",
					LocalASN: instance.LocalASN, PeerASN: unlessZero(peer.ASN), Port: unlessZero(config.spec.Transport.PeerPort, bgpPort),
				}
				s.Multihop = config.spec.TTL > 1 && !s.DefaultGateway
				t.setCiliumSession(cluster, &s, config.spec.ciliumSession, config.spec.Timers)
				t.addPeer(peer.Name, cmp.Or(config.Name, peer.Name), s, nodes)
				for _, adv := range advertisements {
					t.ciliumAdvertisement(adv, config, nodes)
				}
			}
		}
	}
}

// ciliumAdvertisement announces to the peers of a config, if that selects the advertisement.
func (t *translation) ciliumAdvertisement(r resource[ciliumAdvertisement], config resource[ciliumPeerConfig], nodes []metav1.LabelSelector) {
	var families []string
	for _, family := range config.spec.Families {
		if family.Advertisements != nil && matches(family.Advertisements, r.Labels) {
			families = append(families, family.AFI)
		}
	}
	if families == nil {
		return
	}
	hasOtherFamily := func(pool v1alpha1.AddressPool) bool {
		return slices.ContainsFunc(pool.Spec.CIDRs, func(entry string) bool { return strings.Contains(entry, ":") != (families[0] == "ipv6") })
	}
	t.unexpressed(r, len(families) == 1 && slices.ContainsFunc(t.Pools, hasOtherFamily), "announcing only "+families[0]+" to the peers of "+config.Name)

	for _, a := range r.spec.Advertisements {
		s := v1alpha1.VIPAdvertisementSpec{PeerSelector: peerGroups(config.Name)}
		a.Attributes.addTo(&s)
		switch a.Type {
		case "PodCIDR":
			s.PodCIDRs = true
			t.note(r, ciliumPodCIDRs)
			t.addAdvertisement(r.Name+"-pods", s, nodes)
		case "Service":
			s.Services = t.ciliumServices(r, a.Selector, a.Service.Addresses)
			if s.Services != nil {
				t.aggregate(r, s.Services, a.Service.Length4, a.Service.Length6)
				t.addAdvertisement(r.Name, s, nodes)
			}
		default:
			t.unexpressed(r, true, "the advertisementType "+a.Type)
		}
	}
}

// ciliumPolicy is a CiliumBGPPeeringPolicy, Cilium's former BGP API.
type ciliumPolicy struct {
	NodeSelector *metav1.LabelSelector `json:"nodeSelector"`
	Routers      []ciliumRouter        `json:"virtualRouters"`
}

type ciliumRouter struct {
	LocalASN        int64                 `json:"localASN"`
	ExportPodCIDR   bool                  `json:"exportPodCIDR"`
	ServiceSelector *metav1.LabelSelector `json:"serviceSelector"`
	AddressTypes    []string              `json:"serviceAdvertisements"`
	Neighbors       []ciliumNeighbor      `json:"neighbors"`
}

type ciliumNeighbor struct {
	ciliumSession
	ciliumTimers
	Address    string `json:"peerAddress"` // with a prefix length
	Port       int32  `json:"peerPort"`
	ASN        int64  `json:"peerASN"`
	TTL        int    `json:"eBGPMultihopTTL"`
	Attributes []struct {
		ciliumAttributes
		SelectorType string                `json:"selectorType"`
		Selector     *metav1.LabelSelector `json:"selector"`
	} `json:"advertisedPathAttributes"`
}

func (t *translation) ciliumPolicies() {
	for _, policy := range resources[ciliumPolicy](t, ciliumGroup, "CiliumBGPPeeringPolicy") {
		for _, router := range policy.spec.Routers {
			if router.AddressTypes == nil {
				router.AddressTypes = []string{"LoadBalancerIP"}
			}
			for _, neighbor := range router.Neighbors {
				t.ciliumNeighbor(policy, router, neighbor)
			}
		}
	}
}

func (t *translation) ciliumNeighbor(policy resource[ciliumPolicy], router ciliumRouter, n ciliumNeighbor) {
	nodes := listOf(policy.spec.NodeSelector)
	address, _, _ := strings.Cut(n.Address, "/")
	peer := v1alpha1.BGPPeerSpec{Address: address, LocalASN: router.LocalASN, PeerASN: unlessZero(n.ASN), Port: unlessZero(n.Port, bgpPort), Multihop: n.TTL > 1}
	t.setCiliumSession(policy, &peer, n.ciliumSession, n.ciliumTimers)
	// A router's neighbours get the same routes, unless one has attributes of its own.
	group := fmt.Sprint(router.LocalASN, "-", policy.Name)
	if n.Attributes != nil {
		group = address + "-" + policy.Name
	}
	t.addPeer(address, group, peer, nodes)

	if router.ExportPodCIDR {
		s := v1alpha1.VIPAdvertisementSpec{PodCIDRs: true, PeerSelector: peerGroups(group)}
		for _, a := range n.Attributes {
			if a.SelectorType == "PodCIDR" {
				a.addTo(&s)
				t.unexpressed(policy, a.Selector != nil, "limiting the attributes of pod networks to some nodes")
			}
		}
		t.note(policy, ciliumPodCIDRs)
		t.addAdvertisement(policy.Name+"-pods", s, nodes)
	}
	services := t.ciliumServices(policy, router.ServiceSelector, router.AddressTypes)
	if services == nil {
		return
	}
	if n.Attributes == nil {
		t.addAdvertisement(policy.Name, v1alpha1.VIPAdvertisementSpec{Services: services, PeerSelector: peerGroups(group)}, nodes)
		return
	}
	for _, pool := range t.Pools {
		services.Pools = []string{pool.Name}
		s := v1alpha1.VIPAdvertisementSpec{Services: services, PeerSelector: peerGroups(group)}
		for _, a := range n.Attributes {
			if a.SelectorType == "CiliumLoadBalancerIPPool" && matches(a.Selector, pool.Labels) {
				a.addTo(&s)
			}
		}
		t.addAdvertisement(policy.Name+"-"+pool.Name, s, nodes)
	}
}
