package migrate

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// layer2Only is a group that has no peers. An advertisement that selects it is announced at layer 2 alone, as it was before.
const layer2Only = "layer-2-only"

func (t *translation) noteLayer2(object any) {
	t.note(object, "anyvip answers ARP and NDP only for addresses in a node's own subnets, and on that subnet's link")
}

// metalLBLayer2 is an L2Advertisement.
type metalLBLayer2 struct {
	Pools            []string               `json:"ipAddressPools"`
	PoolSelectors    []metav1.LabelSelector `json:"ipAddressPoolSelectors"`
	NodeSelectors    []metav1.LabelSelector `json:"nodeSelectors"`
	ServiceSelectors []metav1.LabelSelector `json:"serviceSelectors"`
}

func (t *translation) metalLBLayer2(r resource[metalLBLayer2]) {
	t.noteLayer2(r)
	t.metalLBAdvertisement(resource[metalLBAdvertisement]{r.Object, metalLBAdvertisement{
		Pools: r.spec.Pools, PoolSelectors: r.spec.PoolSelectors, NodeSelectors: r.spec.NodeSelectors,
		ServiceSelectors: r.spec.ServiceSelectors, Peers: []string{layer2Only},
	}}, nil)
}

// ciliumLayer2 is a CiliumL2AnnouncementPolicy.
type ciliumLayer2 struct {
	ServiceSelector *metav1.LabelSelector `json:"serviceSelector"`
	NodeSelector    *metav1.LabelSelector `json:"nodeSelector"`
	LoadBalancerIPs bool                  `json:"loadBalancerIPs"`
	ExternalIPs     bool                  `json:"externalIPs"`
}

func (t *translation) ciliumLayer2(r resource[ciliumLayer2]) {
	t.unexpressed(r, r.spec.ExternalIPs, "externalIPs")
	if !r.spec.LoadBalancerIPs {
		return
	}
	t.noteLayer2(r)
	// Unlike Cilium's BGP resources, this one takes all Services if it has no selector.
	services := t.ciliumServices(r, cmp.Or(r.spec.ServiceSelector, &metav1.LabelSelector{}), []string{"LoadBalancerIP"})
	if services != nil {
		t.addAdvertisement(r.Name, v1alpha1.VIPAdvertisementSpec{Services: services, PeerSelector: peerGroups(layer2Only)}, listOf(r.spec.NodeSelector))
	}
}
