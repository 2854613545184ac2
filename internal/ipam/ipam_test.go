package ipam

import (
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

// pool gives out all its addresses. With a namespace, it is open to that one alone.
func pool(name, namespace string, auto bool, cidrs ...string) spec.Pool {
	s := v1alpha1.AddressPoolSpec{CIDRs: cidrs, AutoAssign: &auto, AssignEdgeAddresses: true}
	if namespace != "" {
		s.NamespaceSelector = &metav1.LabelSelector{MatchLabels: namespaceLabels(namespace)}
	}
	p, _ := spec.ParsePool(&v1alpha1.AddressPool{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: s})
	return p
}

func namespaceLabels(name string) labels.Set { return labels.Set{"name": name} }

func newLedger() *Ledger { return NewLedger(Classes{}, namespaceLabels) }

// newService reads "NAMESPACE/NAME key=value …".
func newService(text string) *corev1.Service {
	words := strings.Fields(text)
	namespace, name, _ := strings.Cut(words[0], "/")
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{}},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: new(v1alpha1.LoadBalancerClass),
			IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}, Ports: []corev1.ServicePort{{Port: 80, Protocol: corev1.ProtocolTCP}},
		},
	}
	for _, word := range words[1:] {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "ip":
			svc.Spec.LoadBalancerIP = value
		case "external":
			svc.Spec.Type, svc.Spec.ExternalIPs = corev1.ServiceTypeClusterIP, []string{value}
		case "had":
			svc.Status.LoadBalancer.Ingress = append(svc.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: value})
		case "label":
			svc.Labels = labels.Set{value: ""}
		case "class":
			svc.Spec.LoadBalancerClass = &value
		case "port":
			port, _ := strconv.Atoi(value)
			svc.Spec.Ports[0].Port = int32(port)
		case "udp":
			svc.Spec.Ports[0].Protocol = corev1.ProtocolUDP
		case "local":
			svc.Spec.ExternalTrafficPolicy, svc.Spec.Selector = corev1.ServiceExternalTrafficPolicyLocal, labels.Set{"app": value}
		case "v6":
			svc.Spec.IPFamilies[0] = corev1.IPv6Protocol
		case "dual":
			svc.Spec.IPFamilies, svc.Spec.IPFamilyPolicy = append(svc.Spec.IPFamilies, corev1.IPv6Protocol), new(corev1.IPFamilyPolicy(value+"DualStack"))
		default:
			if !strings.Contains(key, "/") {
				key = "anyvip.dev/" + key
			}
			svc.Annotations[key] = value
		}
	}
	return svc
}

func nameOf(svc *corev1.Service) types.NamespacedName {
	return types.NamespacedName{Namespace: svc.Namespace, Name: svc.Name}
}

func outcome(g service.Grant) string {
	return strings.TrimSpace(strings.Trim(fmt.Sprint(g.Addresses), "[]") + " " + string(g.Fault.Reason))
}

// Each case is a list of "SERVICE -> ADDRESSES REASON", applied in order.
func TestDecide(t *testing.T) {
	for name, steps := range map[string][]string{
		"lowest free, past what is reserved": {"a/1 -> 10.0.0.0", "a/2 -> 10.0.0.2", "b/1 -> 10.0.0.3", "a/3 -> PoolExhausted"},
		"a namespace's own pool goes first":  {"vip/1 -> 10.1.0.0", "vip/2 -> 10.0.0.0"},
		"families": {
			"a/1 v6 -> 2001:db8::", "a/2 dual=Require -> 10.0.0.0 2001:db8::1", "a/3 dual=Require -> PoolExhausted", "a/4 -> 10.0.0.2",
			"a/5 dual=Prefer -> 10.0.0.3 PoolExhausted", "a/6 dual=Prefer pool=manual -> 10.2.0.0", "a/7 dual=Require pool=manual -> NoPool",
			"a/4 dual=Require -> 10.0.0.2 PoolExhausted", "a/2 -> 10.0.0.0", "a/4 dual=Require -> 10.0.0.2 2001:db8::1",
		},
		"requests": {
			"a/1 addresses=10.2.0.9 -> 10.2.0.9", "a/2 ip=10.2.0.9 -> AddressInUse", "b/1 ip=10.2.0.8 addresses=10.2.0.8 -> 10.2.0.8",
			"a/3 dual=Require addresses=2001:DB8:0::1, -> 10.0.0.0 2001:db8::1",
		},
		"requests that make no sense": {
			"a/1 addresses=10.0.0.02 -> InvalidRequest", "a/1 addresses=10.0.0.2/32 -> InvalidRequest", "a/1 addresses=::ffff:10.0.0.2 -> InvalidRequest",
			"a/1 addresses=2001:db8:: -> InvalidRequest", "a/1 addresses=10.0.0.2,10.0.0.3 -> InvalidRequest", "a/1 addresses=10.0.0.2 ip=10.0.0.3 -> InvalidRequest",
		},
		"a tenant stays within its pools": {
			"a/1 addresses=10.1.0.0 -> AddressNotAllowed", "a/1 ip=192.0.2.1 -> AddressNotAllowed", "a/1 pool=private -> NoPool", "a/1 pool=none -> NoPool",
			"a/1 addresses=10.0.0.1 -> AddressInUse", "a/1 addresses=10.0.0.2 pool=manual -> AddressNotAllowed",
			"b/1 share=x -> 10.0.0.0", "a/1 share=x port=81 ip=10.0.0.0 -> AddressInUse",
		},
		"an externalIP is not given": {"b/x external=10.0.0.0 -> ", "a/1 -> 10.0.0.2", "b/y external=10.0.0.2 -> ", "a/1 -> 10.0.0.2"},
		"a Service moves when it asks to, and can": {
			"a/1 -> 10.0.0.0", "a/1 addresses=10.1.0.0 -> 10.0.0.0 AddressNotAllowed", "a/1 addresses=x -> 10.0.0.0 InvalidRequest",
			"a/1 pool=none -> 10.0.0.0 NoPool", "a/1 pool=manual -> 10.2.0.0", "a/1 -> 10.2.0.0", "a/1 ip=10.0.0.3 -> 10.0.0.3", "a/2 -> 10.0.0.0",
		},
		"sharing": {
			"a/1 share=x -> 10.0.0.0", "a/2 share=x -> SharingConflict", "a/2 share=x udp -> 10.0.0.0", "a/3 port=81 ip=10.0.0.0 -> AddressInUse",
			"a/3 share=x port=81 local=p -> SharingConflict", "a/2 share=x -> 10.0.0.0 SharingConflict", "a/2 -> 10.0.0.2", "a/1 share=x -> 10.0.0.0",
		},
		"another controller's address is kept, unless it is a static VIP": {
			"a/1 had=10.2.0.9 -> 10.2.0.9", "a/2 had=10.1.0.0 -> 10.1.0.0 AddressNotAllowed", "a/3 had=10.0.0.1 -> 10.0.0.0",
			"a/4 had=192.0.2.1 pool=manual -> 192.0.2.1 AddressNotAllowed", "a/4 pool=manual -> 192.0.2.1 AddressNotAllowed",
		},
		"other load balancers' annotations": {
			"a/1 metallb.io/loadBalancerIPs=10.2.0.1 -> 10.2.0.1", "a/2 metallb.universe.tf/loadBalancerIPs=10.2.0.2 -> 10.2.0.2",
			"a/3 kube-vip.io/loadbalancerIPs=10.2.0.3 ip=10.2.0.3 -> 10.2.0.3", "a/4 lbipam.cilium.io/ips=10.2.0.4 -> 10.2.0.4",
			"a/5 io.cilium/lb-ipam-ips=10.2.0.5 -> 10.2.0.5", "a/6 metallb.io/address-pool=manual -> 10.2.0.0",
			"a/7 metallb.universe.tf/address-pool=manual -> 10.2.0.6", "a/1 metallb.io/loadBalancerIPs=10.2.0.11 -> 10.2.0.11",
			"a/1 metallb.io/loadBalancerIPs=10.2.0.11 addresses=10.2.0.12 -> 10.2.0.12",
			"a/8 had=10.2.0.20 had=10.2.0.21 lbipam.cilium.io/ips=10.2.0.20,10.2.0.21 -> 10.2.0.20 10.2.0.21 InvalidRequest",
		},
		"misspelt annotations": {
			"a/1 address=10.2.0.1 -> InvalidRequest", "a/1 anyvip.io/pool=manual -> InvalidRequest", "a/1 anyvip.example.com/owner=me -> 10.0.0.0",
			"a/1 Pool=manual -> 10.0.0.0 InvalidRequest",
		},
		"another load balancer's sharing key is a permission": {
			"a/1 metallb.io/allow-shared-ip=x -> 10.0.0.0", "a/2 metallb.universe.tf/allow-shared-ip=x udp -> 10.0.0.0",
			"a/3 lbipam.cilium.io/sharing-key=x -> 10.0.0.2", "a/4 io.cilium/lb-ipam-sharing-key=x udp -> 10.0.0.2",
		},
		"kube-vip shares by address": {
			"a/1 kube-vip.io/loadbalancerIPs=10.2.0.1 -> 10.2.0.1", "a/2 kube-vip.io/loadbalancerIPs=10.2.0.1 port=81 -> 10.2.0.1",
			"a/3 kube-vip.io/loadbalancerIPs=10.2.0.1 -> SharingConflict", "b/1 kube-vip.io/loadbalancerIPs=10.2.0.1 port=82 -> AddressInUse",
			"a/4 addresses=10.2.0.1 port=83 -> AddressInUse",
		},
		"who stops sharing and can get no other address keeps it": {
			"vip/1 share=x pool=private -> 10.1.0.0", "vip/2 share=x pool=private udp -> 10.1.0.0", "vip/2 pool=private udp -> 10.1.0.0 PoolExhausted",
			"vip/1 share=x pool=private -> 10.1.0.0", "vip/2 udp -> 10.0.0.0",
		},
		"sharing under Local": {"a/1 share=x local=p -> 10.0.0.0", "a/2 share=x port=81 local=q -> SharingConflict", "a/2 share=x port=81 local=p -> 10.0.0.0"},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLedger()
			l.Pools = []spec.Pool{
				pool("private", "vip", true, "10.1.0.0/32"), pool("manual", "", false, "10.2.0.0/24"), pool("open", "", true, "10.0.0.0/30", "2001:db8::/127"),
			}
			l.Reserved = map[netip.Addr]Reservation{static: {"a static VIP", true}}
			status := map[types.NamespacedName]corev1.ServiceStatus{}
			for i, step := range steps {
				text, want, _ := strings.Cut(step, " -> ")
				svc := newService(text)
				svc.ResourceVersion = fmt.Sprint(2*i + 1)
				if old, ok := status[nameOf(svc)]; ok {
					svc.Status = old
				}
				l.Observe(svc)
				if !l.Serves(svc) {
					continue
				}
				l.Decide(nameOf(svc)).Write(svc)
				svc.ResourceVersion, status[nameOf(svc)] = fmt.Sprint(2*i+2), svc.Status
				l.Observe(svc)
				g := service.Granted(svc)
				if got := outcome(g); got != want {
					t.Fatalf("%s: got %s: %s", step, got, g.Fault.Message)
				}
			}
		})
	}
}

func TestOlderPoolStandsAndUsageCounts(t *testing.T) {
	object := func(name string, created int64, cidrs ...string) v1alpha1.AddressPool {
		return v1alpha1.AddressPool{
			ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.Unix(created, 0)}, Spec: v1alpha1.AddressPoolSpec{CIDRs: cidrs},
		}
	}
	pools, refused := AdmitPools([]v1alpha1.AddressPool{object("a", 2, "10.0.0.0/16"), object("b", 1, "10.0.1.0/24", "2001:db8::/32"), object("c", 0, "10.0.1.1/24")})
	if len(pools) != 1 || pools[0].Name != "b" || refused["a"].Reason != reason.PoolOverlap || refused["c"].Reason != reason.InvalidObject {
		t.Fatalf("admitted %v, refused %v", pools, refused)
	}
	l := newLedger()
	l.Reserved = map[netip.Addr]Reservation{netip.MustParseAddr("10.0.1.9"): {}, netip.MustParseAddr("10.0.2.9"): {}}
	for family, want := range map[corev1.IPFamily]string{corev1.IPv4Protocol: "1/254 IPv4 used", corev1.IPv6Protocol: "0 IPv6 used"} {
		if _, got := l.Usage(pools[0], family); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// FuzzTenantRequest wants no wish to get a tenant an address that is not open to it.
func FuzzTenantRequest(f *testing.F) {
	f.Add("10.0.0.2, 2001:db8::1", "open", "10.0.0.2")
	f.Add("10.1.0.1", "private", "10.0.0.1")
	f.Fuzz(func(t *testing.T, addresses, poolName, loadBalancerIP string) {
		open, static := pool("open", "", true, "10.0.0.0/30", "2001:db8::/126"), netip.MustParseAddr("10.0.0.1")
		l := NewLedger(Classes{Default: true}, namespaceLabels)
		l.Pools = []spec.Pool{pool("private", "other", true, "10.1.0.0/30"), open}
		l.Reserved = map[netip.Addr]Reservation{static: {"a static VIP", true}}
		svc := &corev1.Service{Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, LoadBalancerIP: loadBalancerIP, IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol, corev1.IPv6Protocol},
		}}
		svc.Annotations = map[string]string{v1alpha1.ServiceAddressesAnnotation: addresses, v1alpha1.PoolAnnotation: poolName}
		l.Observe(svc)
		grant := l.Decide(nameOf(svc))
		grant.Write(svc)
		granted := service.Granted(svc).Addresses
		if len(granted) == 0 && grant.Fault.OK() || slices.ContainsFunc(granted, func(a netip.Addr) bool { return a == static || !open.Contains(a) }) {
			t.Errorf("got %+v", grant)
		}
	})
}

func TestPoolsPastTheLimitAreRefused(t *testing.T) {
	objects := make([]v1alpha1.AddressPool, spec.MaxPools+1)
	for i := range objects {
		objects[i].Name, objects[i].Spec.CIDRs = fmt.Sprintf("p%04d", i), []string{fmt.Sprintf("2001:db8:%x::/64", i)}
	}
	if pools, refused := AdmitPools(objects); len(pools) != 1000 || !strings.Contains(refused["p1000"].Message, "limit of 1000") {
		t.Errorf("%d pools stand; refused: %v", len(pools), refused)
	}
}
