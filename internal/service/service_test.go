package service

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

func TestOnlyWhatTheManagerNamedIsGranted(t *testing.T) {
	svc := &corev1.Service{}
	Grant{Addresses: []netip.Addr{netip.MustParseAddr("10.0.0.1")}, Pool: "p", Fault: reason.Because(reason.AddressNotAllowed, "x; y, 10.9.9.9")}.Write(svc)
	svc.Status.LoadBalancer.Ingress = append(svc.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: "10.9.9.9"})
	if got := fmt.Sprint(Granted(svc)); got != "{[10.0.0.1] p {AddressNotAllowed x; y, 10.9.9.9} map[]  }" {
		t.Errorf("read back %s", got)
	}
	svc.Status.Conditions = nil
	if Granted(svc).Addresses != nil {
		t.Error("an ingress with no condition counts")
	}
}

func TestPodCIDRs(t *testing.T) {
	for annotation, want := range map[string]string{
		``:                            "[10.244.1.0/24]",
		`{"default":"10.128.2.0/23"}`: "[10.128.2.0/23]",
		`{"blue":["10.9.0.0/24"],"default":["10.128.2.0/23","fd01:0:0:2::/64"]}`: "[10.128.2.0/23 fd01:0:0:2::/64]",
		`{"blue":["10.9.0.0/24"]}`:  "[]",
		`{"default":["0.0.0.0/0"]}`: "[]",
		`{`:                         "[]",
	} {
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{ovnSubnets: annotation}},
			Spec:       corev1.NodeSpec{PodCIDRs: []string{"10.244.1.0/24"}},
		}
		if got := fmt.Sprint(PodCIDRs(node)); got != want {
			t.Errorf("%s gives %s, want %s", annotation, got, want)
		}
	}
}

func TestEndpointsAreCountedOnceAndByFamily(t *testing.T) {
	slice := func(family discoveryv1.AddressType, address string, c discoveryv1.EndpointConditions) *Slice {
		return ReadSlice(&discoveryv1.EndpointSlice{
			AddressType: family, Endpoints: []discoveryv1.Endpoint{{Addresses: []string{address}, NodeName: new("n"), Conditions: c}},
		})
	}
	all := []*Slice{
		slice("IPv4", "10.0.0.1", discoveryv1.EndpointConditions{}), slice("IPv4", "10.0.0.1", discoveryv1.EndpointConditions{}),
		// As with publishNotReadyAddresses.
		slice("IPv4", "10.0.0.2", discoveryv1.EndpointConditions{Ready: new(true), Terminating: new(true)}),
		slice("IPv6", "fd00::1", discoveryv1.EndpointConditions{Ready: new(false)}), slice("FQDN", "a", discoveryv1.EndpointConditions{}),
	}
	if got := fmt.Sprint(Sum(all, true), Sum(all, false)); got != "{true map[n:1]} {false map[]}" {
		t.Errorf("got %s", got)
	}
}

// FuzzGranted reads what anyone may have written to a Service's status or a Node's annotation.
func FuzzGranted(f *testing.F) {
	f.Add("10.0.0.1, 2001:db8::1 from AddressPool p; 10.9.9.9 is taken", "10.0.0.1", `{"default": ["10.128.0.0/23"]}`)
	f.Fuzz(func(t *testing.T, message, ingress, subnets string) {
		svc := &corev1.Service{}
		svc.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionAllocated, Status: metav1.ConditionTrue, Message: message}}
		svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: ingress}}
		named, _, _ := strings.Cut(message, "; ")
		for _, addr := range Granted(svc).Addresses {
			if addr != netip.MustParseAddr(ingress) || !strings.Contains(named, addr.String()) {
				t.Errorf("%v counts as granted", addr)
			}
		}
		for _, network := range PodCIDRs(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{ovnSubnets: subnets}}}) {
			if network.Bits() < 8 || network != network.Masked() {
				t.Errorf("%v would be announced", network)
			}
		}
	})
}
