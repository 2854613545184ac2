package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	// kubeVIPConfigMap has the pools of kube-vip's cloud provider.
	kubeVIPConfigMap = "kubevip"
	kubeVIP          = "kube-vip"
)

// kubeVIPUnneeded begin the names of the variables for elections, links and logs, which anyvip has no use for.
var kubeVIPUnneeded = []string{
	"vip_lease", "vip_leaderelection", "vip_renewdeadline", "vip_retryperiod", "vip_interface", "vip_servicesinterface", "vip_nodename",
	"vip_loglevel", "vip_cidr", "vip_subnet", "cp_namespace", "svc_election", "svc_leasename", "prometheus_server", "dns_mode", "dhcp_mode",
	"bgp_routerid", "bgp_routerinterface",
}

func (t *translation) kubeVIP() {
	for _, m := range typed[corev1.ConfigMap](t, "", "ConfigMap") {
		if m.Name == kubeVIPConfigMap {
			t.kubeVIPPools(m)
		}
	}
	for _, ds := range typed[appsv1.DaemonSet](t, "apps", "DaemonSet") {
		t.kubeVIPPod("DaemonSet/"+ds.Name, ds.Spec.Template.Spec, placement(ds.Spec.Template.Spec))
	}
	for _, pod := range typed[corev1.Pod](t, "", "Pod") {
		if owner := metav1.GetControllerOf(&pod); owner == nil || owner.Kind != "DaemonSet" {
			t.kubeVIPPod("Pod/"+pod.Name, pod.Spec, []metav1.LabelSelector{*oneOf(v1alpha1.ControlPlaneLabel, []string{"", "true"})})
		}
	}
}

func (t *translation) kubeVIPPools(m corev1.ConfigMap) {
	t.found = true
	const global = "global"
	object := "ConfigMap/" + m.Name
	entries := map[string]string{} // by namespace
	for _, key := range slices.Sorted(maps.Keys(m.Data)) {
		switch kind, namespace, _ := strings.Cut(key, "-"); {
		case kind != "cidr" && kind != "range":
			t.unexpressed(object, true, key)
		case m.Data[key] == "0.0.0.0/32":
			t.unexpressed(object, true, "DHCP, in "+key+",")
		default:
			entries[namespace] = cmp.Or(entries[namespace], m.Data[key]) // kube-vip too prefers the networks.
		}
	}
	namespaces := slices.Sorted(maps.Keys(entries))
	for _, namespace := range namespaces {
		s := v1alpha1.AddressPoolSpec{CIDRs: t.poolEntries(object, strings.Split(entries[namespace], ","))}
		if namespace != global {
			s.NamespaceSelector = oneOf(corev1.LabelMetadataName, []string{namespace})
			t.addPool(namespace, nil, s)
			continue
		}
		s.ShareAcrossNamespaces = true
		if others := slices.DeleteFunc(slices.Clone(namespaces), func(n string) bool { return n == global }); len(others) > 0 {
			s.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: others},
			}}
		}
		t.addPool(global, nil, s)
	}
}

// placement returns selectors of which one must match a node for the pod to run there.
func placement(pod corev1.PodSpec) (selectors []metav1.LabelSelector) {
	if pod.Affinity == nil || pod.Affinity.NodeAffinity == nil || pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return []metav1.LabelSelector{{MatchLabels: pod.NodeSelector}}
	}
	for _, term := range pod.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		s := metav1.LabelSelector{MatchLabels: pod.NodeSelector}
		for _, e := range term.MatchExpressions {
			s.MatchExpressions = append(s.MatchExpressions, metav1.LabelSelectorRequirement{Key: e.Key, Operator: metav1.LabelSelectorOperator(e.Operator), Values: e.Values})
		}
		selectors = append(selectors, s)
	}
	// kube-vip's own manifest has a term for each of these two labels. Nodes with only the first are older than anyvip supports.
	has := func(key string) func(metav1.LabelSelector) bool {
		return func(s metav1.LabelSelector) bool {
			return len(s.MatchExpressions) == 1 && s.MatchExpressions[0].Key == key
		}
	}
	if slices.ContainsFunc(selectors, has(v1alpha1.ControlPlaneLabel)) {
		return slices.DeleteFunc(selectors, has(v1alpha1.MasterLabel))
	}
	return selectors
}

// environment is a container's variables. Each is removed when it is read, so that those that are left can be noted.
type environment struct {
	*translation
	object    string
	variables map[string]corev1.EnvVar
}

func (e environment) text(name string) string {
	v := e.variables[name]
	delete(e.variables, name)
	e.unexpressed(e.object, v.ValueFrom != nil, "the valueFrom of "+name)
	return v.Value
}

func (e environment) flag(name string) bool {
	on, _ := strconv.ParseBool(e.text(name))
	return on
}

// number parses the text of a setting. An empty one is 0.
func (e environment) number(setting, text string) int64 {
	n, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 32)
	if err != nil {
		e.errs = append(e.errs, fmt.Errorf("%s: %s has something other than a number where one belongs", e.object, setting))
	}
	return int64(n)
}

func (t *translation) kubeVIPPod(object string, pod corev1.PodSpec, nodes []metav1.LabelSelector) {
	i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool {
		image := strings.FieldsFunc(path.Base(c.Image), func(r rune) bool { return r == ':' || r == '@' })
		return len(image) > 0 && (image[0] == kubeVIP || image[0] == kubeVIP+"-iptables")
	})
	if i < 0 {
		return
	}
	t.found = true
	e := environment{t, object, map[string]corev1.EnvVar{}}
	for _, v := range pod.Containers[i].Env {
		e.variables[v.Name] = v
	}
	t.unexpressed(object, len(pod.Containers[i].Args) > 1, "what its arguments set")
	peers := peerGroups(kubeVIP)
	switch usesARP := e.flag("vip_arp"); {
	case e.flag("bgp_enable"):
		e.addPeers(nodes)
	case usesARP:
		t.noteLayer2(object)
		peers = peerGroups(layer2Only)
	default:
		t.note(object, "it uses neither BGP nor ARP, and only those are translated")
		return
	}
	vips, port := cmp.Or(e.text("address"), e.text("vip_address")), cmp.Or(e.text("port"), "6443")
	if e.flag("cp_enable") {
		t.addAdvertisement("api", v1alpha1.VIPAdvertisementSpec{
			Addresses: strings.Split(vips, ","), PeerSelector: peers,
			HealthChecks: []v1alpha1.HealthCheck{{HTTP: &v1alpha1.HTTPCheck{URL: "https://localhost:" + port + "/readyz"}}},
		}, nodes)
		t.note(object, "the API's VIP needs day-0 agents, to be announced while the API is down: see anyvip render kubeadm")
	}
	if e.flag("svc_enable") {
		// kube-vip pays no heed to the label that excludes a node, which kubeadm puts on the control plane.
		services := &v1alpha1.ServiceSelection{IncludeExcludedNodes: true}
		t.addAdvertisement("services", v1alpha1.VIPAdvertisementSpec{Services: services, PeerSelector: peers}, nodes)
		t.addRequestedPool()
	}
	for _, name := range slices.Sorted(maps.Keys(e.variables)) {
		v := e.variables[name]
		unneeded := slices.ContainsFunc(kubeVIPUnneeded, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		t.unexpressed(object, !unneeded && (v.ValueFrom != nil || v.Value != "" && v.Value != "false"), name)
	}
}

func (e environment) addPeers(nodes []metav1.LabelSelector) {
	const defaultASN = 65000
	common := v1alpha1.BGPPeerSpec{LocalASN: cmp.Or(e.number("bgp_as", e.text("bgp_as")), defaultASN), SourceSubnet: sourceSubnet(e.text("bgp_sourceip"))}
	seconds := func(name string) time.Duration { return time.Duration(e.number(name, e.text(name))) * time.Second }
	e.setTimers(e.object, &common, seconds("bgp_hold_time"), seconds("bgp_keepalive_interval"))
	add := func(s v1alpha1.BGPPeerSpec) {
		e.noteIBGP(e.object, s)
		e.addPeer(cmp.Or(s.Address, s.Interface), kubeVIP, s, nodes)
	}

	single := common
	single.Address, single.Multihop = e.text("bgp_peeraddress"), e.flag("bgp_multihop")
	single.PeerASN = unlessZero(e.number("bgp_peeras", e.text("bgp_peeras")))
	if from := e.variables["bgp_peerpass"].ValueFrom; single.Address != "" && from != nil && from.SecretKeyRef != nil {
		single.PasswordSecretRef = e.secretPassword(e.object, from.SecretKeyRef.Name, from.SecretKeyRef.Key)
		delete(e.variables, "bgp_peerpass")
	}
	if password := e.text("bgp_peerpass"); single.Address != "" {
		single.PasswordSecretRef = cmp.Or(single.PasswordSecretRef, e.inlinePassword(single.Address, password))
		add(single)
	}
	for entry := range strings.SplitSeq(e.text("bgp_peers"), ",") {
		if entry != "" {
			add(e.listedPeer(entry, common))
		}
	}
}

// listedPeer reads "ADDRESS:AS:PASSWORD:MULTIHOP:PORT", whose last fields may be left out. An IPv6
// address is in brackets, and "unnumbered:LINK" can take the address's place.
func (e environment) listedPeer(entry string, s v1alpha1.BGPPeerSpec) v1alpha1.BGPPeerSpec {
	var rest string
	if bracketed, ok := strings.CutPrefix(entry, "["); ok {
		s.Address, rest, _ = strings.Cut(bracketed, "]:")
	} else if link, ok := strings.CutPrefix(entry, "unnumbered:"); ok {
		s.Interface, rest, _ = strings.Cut(link, ":")
	} else {
		s.Address, rest, _ = strings.Cut(entry, ":")
	}
	var fields [5]string
	copy(fields[:], strings.SplitN(rest, ":", len(fields)))
	s.PeerASN = unlessZero(e.number("bgp_peers", fields[0]))
	s.PasswordSecretRef = e.inlinePassword(cmp.Or(s.Address, s.Interface), fields[1])
	s.Multihop, _ = strconv.ParseBool(fields[2])
	s.Port = unlessZero(int32(e.number("bgp_peers", fields[3])), bgpPort)
	e.unexpressed(e.object, fields[4] != "", "what follows the port in bgp_peers")
	return s
}

// addRequestedPool makes a pool of the addresses that Services ask for outside all pools. kube-vip needs no pool for those.
func (t *translation) addRequestedPool() {
	var pooled, requested []netip.Prefix
	for _, obj := range t.Pools {
		pool, _ := spec.ParsePool(&obj) // An invalid one is noted later.
		pooled = append(pooled, pool.CIDRs...)
	}
	for _, svc := range t.services() {
		if !takesOver(&svc) {
			continue
		}
		for _, text := range append(service.ReadWishes(&svc).Addresses.Items(), svc.Spec.LoadBalancerIP) {
			if addr, _ := netip.ParseAddr(text); addr.IsGlobalUnicast() {
				requested = append(requested, netip.PrefixFrom(addr, addr.BitLen()))
			}
		}
	}
	var entries []string
	for _, r := range service.AddressSet(requested, pooled).Ranges() {
		entries = append(entries, r.String())
	}
	for some := range slices.Chunk(entries, 64) {
		t.addPool("requested", nil, v1alpha1.AddressPoolSpec{CIDRs: t.poolEntries("requested", some), AutoAssign: new(false), ShareAcrossNamespaces: true})
	}
}
