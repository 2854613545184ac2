package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"
)

// metalLBFile is MetalLB's configuration before 0.13. Cilium's first BGP took the same.
type metalLBFile struct {
	Peers []struct {
		MyASN         int64           `json:"my-asn"`
		PeerASN       int64           `json:"peer-asn"`
		Address       string          `json:"peer-address"`
		SourceAddress string          `json:"source-address"`
		Port          int32           `json:"peer-port"`
		HoldTime      metav1.Duration `json:"hold-time"`
		KeepaliveTime metav1.Duration `json:"keepalive-time"`
		Password      string          `json:"password"`
		RouterID      string          `json:"router-id"`
		BFDProfile    string          `json:"bfd-profile"`
		Multihop      bool            `json:"ebgp-multihop"`
		NodeSelectors []struct {
			MatchLabels      map[string]string                 `json:"match-labels"`
			MatchExpressions []metav1.LabelSelectorRequirement `json:"match-expressions"`
		} `json:"node-selectors"`
	} `json:"peers"`
	Pools []struct {
		Name           string   `json:"name"`
		Protocol       string   `json:"protocol"`
		Addresses      []string `json:"addresses"`
		AutoAssign     *bool    `json:"auto-assign"`
		AvoidBuggyIPs  bool     `json:"avoid-buggy-ips"`
		Advertisements []struct {
			AggregationLength   *int     `json:"aggregation-length"`
			AggregationLengthV6 *int     `json:"aggregation-length-v6"`
			LocalPref           int64    `json:"localpref"`
			Communities         []string `json:"communities"`
		} `json:"bgp-advertisements"`
	} `json:"address-pools"`
	Profiles []struct {
		Name             string `json:"name"`
		ReceiveInterval  int32  `json:"receive-interval"`
		TransmitInterval int32  `json:"transmit-interval"`
		DetectMultiplier int32  `json:"detect-multiplier"`
		EchoMode         bool   `json:"echo-mode"`
		PassiveMode      bool   `json:"passive-mode"`
	} `json:"bfd-profiles"`
	Communities map[string]string `json:"bgp-communities"`
}

// isMetalLBConfig tells a metalLBFile from another program's file.
func isMetalLBConfig(text string) bool {
	return slices.ContainsFunc([]string{"address-pools", "peer-asn", "bgp-communities", "bfd-profiles"}, func(key string) bool { return strings.Contains(text, key) })
}

// readMetalLBConfigMaps adds what ConfigMaps hold to c, as the resources that have replaced them.
func (t *translation) readMetalLBConfigMaps(c *metalLBConfig) {
	for _, m := range typed[corev1.ConfigMap](t, "", "ConfigMap") {
		name, text := "ConfigMap/"+m.Name, cmp.Or(m.Data["config"], m.Data["config.yaml"])
		if !isMetalLBConfig(text) {
			continue
		}
		data, err := yaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.errs = append(t.errs, fmt.Errorf("%s: %w", name, err))
			continue
		}
		var file metalLBFile
		t.decode(name, data, &file)
		for i, pool := range file.Pools {
			if len(validation.IsDNS1123Subdomain(pool.Name)) > 0 {
				file.Pools[i].Name = validName(pool.Name)
				t.note(name, "the pool %q is now %s, since a resource cannot have that name: change the annotations that ask for it", pool.Name, file.Pools[i].Name)
			}
		}
		c.add(file)
	}
}

func (c *metalLBConfig) add(file metalLBFile) {
	object := func(kind, name string) Object {
		return Object{TypeMeta: metav1.TypeMeta{Kind: kind}, ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	maps.Copy(c.communities, file.Communities)
	for _, p := range file.Profiles {
		profile := metalLBProfile{p.ReceiveInterval, p.TransmitInterval, p.DetectMultiplier, p.EchoMode, p.PassiveMode}
		c.profiles = append(c.profiles, resource[metalLBProfile]{object("bfd-profiles", p.Name), profile})
	}
	for _, p := range file.Peers {
		peer := metalLBPeer{
			MyASN: p.MyASN, PeerASN: p.PeerASN, Address: p.Address, SourceAddress: p.SourceAddress, Port: p.Port, RouterID: p.RouterID,
			HoldTime: p.HoldTime, KeepaliveTime: p.KeepaliveTime, Password: p.Password, BFDProfile: p.BFDProfile, Multihop: p.Multihop,
		}
		for _, s := range p.NodeSelectors {
			peer.NodeSelectors = append(peer.NodeSelectors, metav1.LabelSelector(s))
		}
		c.peers = append(c.peers, resource[metalLBPeer]{object("peers", p.Address), peer})
	}
	for _, p := range file.Pools {
		pool := metalLBPool{Addresses: p.Addresses, AutoAssign: p.AutoAssign, Protocol: p.Protocol}
		for _, a := range p.Advertisements {
			pool.Advertisements = append(pool.Advertisements, metalLBAdvertisement{
				AggregationLength: a.AggregationLength, AggregationLengthV6: a.AggregationLengthV6, LocalPref: a.LocalPref, Communities: a.Communities,
			})
		}
		c.formerPools = append(c.formerPools, resource[metalLBPool]{object("address-pools", p.Name), pool})
	}
}
