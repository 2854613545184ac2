package ipam

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

// readPools admits pools p0, p1… with the given specs.
func readPools(t *testing.T, specs ...string) []spec.Pool {
	t.Helper()
	objects := make([]v1alpha1.AddressPool, len(specs))
	for i, text := range specs {
		objects[i].Name = fmt.Sprint("p", i)
		if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &objects[i].Spec); err != nil {
			t.Fatal(err)
		}
	}
	pools, refused := AdmitPools(objects)
	if len(refused) > 0 {
		t.Fatal(refused)
	}
	return pools
}

// manager decides on Services and writes their status at once.
type manager struct {
	*Ledger
	version int
}

func (m *manager) observe(svc *corev1.Service) {
	m.version++
	svc.ResourceVersion = fmt.Sprint(m.version)
	m.Observe(svc)
}

func (m *manager) decide(svc *corev1.Service) service.Grant {
	m.observe(svc)
	if m.Serves(svc) {
		m.Decide(nameOf(svc)).Write(svc)
		m.observe(svc)
	}
	return service.Granted(svc)
}

// Each case has pools, and Services that exist together as "SERVICE -> ADDRESSES REASON".
func TestTheOrderOfServicesAndPoolsMakesNoDifference(t *testing.T) {
	const cilium = " lbipam.cilium.io/sharing-key=k lbipam.cilium.io/sharing-cross-namespace="
	for name, c := range map[string]struct{ pools, services []string }{
		"what is asked for or inherited is not given": {[]string{"cidrs: [10.0.0.1-10.0.0.5]"}, []string{
			"a/new -> 10.0.0.5", "b/1 metallb.io/loadBalancerIPs=10.0.0.1 -> 10.0.0.1", "b/2 had=10.0.0.2 -> 10.0.0.2",
			"b/3 class=other/lb ip=10.0.0.3 -> ", "b/4 class=other/lb had=10.0.0.4 -> ", "c/late ip=10.0.0.2 -> AddressInUse",
		}},
		"a pair that shares": {[]string{"cidrs: [10.0.0.0/24]"}, []string{
			"a/tcp had=10.0.0.53 metallb.io/allow-shared-ip=dns -> 10.0.0.53", "a/udp udp had=10.0.0.53 metallb.io/allow-shared-ip=dns -> 10.0.0.53",
			"a/1 share=x -> 10.0.0.9", "a/2 share=x udp ip=10.0.0.9 -> 10.0.0.9",
		}},
		"inherited sharing that nothing allows": {[]string{"cidrs: [10.0.0.0/24]"}, []string{
			"a/1 had=10.0.0.7 share=x -> 10.0.0.7 SharingConflict", "b/1 udp had=10.0.0.7 share=x -> 10.0.0.7 SharingConflict",
			"a/2 had=10.0.0.8 -> 10.0.0.8 SharingConflict", "a/3 udp had=10.0.0.8 -> 10.0.0.8 SharingConflict",
		}},
		"sharing across namespaces": {[]string{"cidrs: [10.0.0.0/24], shareAcrossNamespaces: true"}, []string{
			"a/1 had=10.0.0.7 share=x -> 10.0.0.7", "b/1 udp share=x -> 10.0.0.7", "c/1 port=81 share=y ip=10.0.0.7 -> AddressInUse",
			"a/2 had=10.0.0.8" + cilium + "b -> 10.0.0.8", "b/2 udp" + cilium + "a,d -> 10.0.0.8", "c/2 port=81" + cilium + "* -> 10.0.0.1",
		}},
		"a wish without a right does not use up a pool": {[]string{"cidrs: [10.0.0.1/32], namespaceSelector: {matchLabels: {name: a}}"}, []string{
			"a/1 -> 10.0.0.1", "b/1 ip=10.0.0.1 -> AddressNotAllowed",
		}},
		"edge addresses are only for those who have or ask for them": {[]string{"cidrs: [10.0.0.255-10.0.1.1, 10.0.2.0/31, '2001:db8::/64']"}, []string{
			"a/1 dual=Require -> 10.0.1.1 2001:db8::1", "a/2 had=10.0.0.255 -> 10.0.0.255", "a/3 ip=10.0.2.0 -> 10.0.2.0",
		}},
		"one long wish does not use up a pool": {[]string{"cidrs: [10.0.0.1-10.0.0.4]"}, []string{
			"a/1 -> 10.0.0.4", "b/1 addresses=10.0.0.1,10.0.0.2,10.0.0.3,10.0.0.4 -> InvalidRequest",
		}},
		"a pool of one edge address": {[]string{"cidrs: [10.0.0.0/32]"}, []string{"a/1 -> 10.0.0.0"}},
		"priority, and then a selector": {[]string{
			"cidrs: [10.0.0.0/24]", "cidrs: [10.0.1.0/24], serviceSelector: {matchLabels: {red: ''}}",
			"cidrs: [10.0.2.0/24], priority: 20, namespaceSelector: {matchLabels: {name: b}}",
			"cidrs: [10.0.3.0/24], priority: 3, namespaceSelector: {matchLabels: {name: b}}",
		}, []string{"a/1 -> 10.0.0.1", "a/2 label=red -> 10.0.1.1", "b/1 label=red -> 10.0.3.1", "a/3 ip=10.0.1.9 -> AddressNotAllowed"}},
	} {
		for seed := range uint64(30) {
			random, m := rand.New(rand.NewPCG(seed, 0)), &manager{Ledger: newLedger()}
			var services []*corev1.Service
			for _, step := range c.services {
				text, _, _ := strings.Cut(step, " -> ")
				services = append(services, newService(text))
				m.observe(services[len(services)-1])
			}
			for round := range 3 {
				if round == int(seed%2) { // With an odd seed, the manager runs before the pools exist.
					m.Pools = readPools(t, c.pools...)
				}
				for _, i := range random.Perm(len(services)) {
					m.decide(services[i])
				}
			}
			for i, step := range c.services {
				if g := service.Granted(services[i]); !strings.HasSuffix(step, " -> "+outcome(g)) {
					t.Fatalf("%s, seed %d: %s: got %s: %s", name, seed, step, outcome(g), g.Fault.Message)
				}
			}
		}
	}
}

func TestAnUpgradeMovesNoServiceWhoseAnnotationWasIgnored(t *testing.T) {
	for annotation, values := range map[string][2]string{"metallb.io/loadBalancerIPs": {"10.0.1.9", "10.0.1.1"}, "metallb.io/address-pool": {"p1", "p2"}} {
		m := &manager{Ledger: newLedger()}
		m.Pools = readPools(t, "cidrs: [10.0.0.0/24]", "cidrs: [10.0.1.9/32]", "cidrs: [10.0.1.1/32]")
		svc := newService("a/1 " + annotation + "=" + values[0])
		service.Grant{Addresses: []netip.Addr{netip.MustParseAddr("10.0.0.0")}}.Write(svc)
		meta.RemoveStatusCondition(&svc.Status.Conditions, v1alpha1.ConditionGrant) // The first version writes no record.
		for range 2 {
			if got := outcome(m.decide(svc)); got != "10.0.0.0 WishIgnored" {
				t.Errorf("with %s: %s", annotation, got)
			}
		}
		svc.Annotations[annotation] = values[1]
		if got := outcome(m.decide(svc)); got != "10.0.1.1" {
			t.Errorf("after an edit of %s: %s", annotation, got)
		}
	}
}

func TestAnAddressOutlastsItsIngressAndItsPool(t *testing.T) {
	m := &manager{Ledger: newLedger()}
	m.Pools = readPools(t, "cidrs: [10.0.0.0/24]")
	first, second := newService("a/1"), newService("a/2")
	m.decide(first)
	m.decide(second)
	m.Forget(nameOf(first))
	second.Status.LoadBalancer.Ingress = nil
	if got := outcome(m.decide(second)); got != "10.0.0.2" {
		t.Errorf("after its ingress was cleared, the Service has %s", got)
	}
	m.Pools = nil
	if got := fmt.Sprint(m.decide(second).Origins, m.Owned()); got != "map[10.0.0.2:p0] [10.0.0.2/32]" {
		t.Errorf("after its pool was deleted: %s", got)
	}
}
