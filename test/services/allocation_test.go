package services

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

func (c *control) waitOutput(want string, args ...string) {
	c.t.Helper()
	apiserver.Eventually(c.t, "kubectl prints "+want, func() error {
		out := c.Admin.MustKubectl("", args...)
		return lab.Expect(strings.Contains(out, want), "it prints %s", out)
	})
}

func (c *control) wantGrant(svc *corev1.Service, reason v1alpha1.Reason, want ...string) {
	c.t.Helper()
	if got := c.waitGrant(svc, reason); !slices.Equal(got, want) {
		c.t.Fatalf("%s has %v, want %v", svc.Name, got, want)
	}
}

func TestAllocation(t *testing.T) {
	t.Parallel()
	c := startControl(t)
	classless := c.create("classless", func(s *corev1.Service) { s.Spec.LoadBalancerClass = nil })
	early := c.create("early", dualStack)
	c.wantGrant(early, reason.NoPool)
	c.Apply(advertise("api", "addresses: [10.200.1.1]", "alwaysHealthy: true") +
		lab.Manifest("AddressPool", "open", "cidrs: [10.200.1.0-10.200.1.4, '2001:db8:ff:1::/64']") +
		lab.Manifest("AddressPool", "gold", "cidrs: [10.200.2.0/24]", "namespaceSelector: {matchLabels: {tier: gold}}", "autoAssign: false"))
	c.wantGrant(early, reason.Allocated, "10.200.1.2", "2001:db8:ff:1::1")

	t.Log("a full pool is told, and the next free address goes to who waits")
	second, _ := c.expose("second")
	third, _ := c.expose("third")
	waiting := c.create("waiting")
	c.wantGrant(waiting, reason.PoolExhausted)
	c.waitOutput("Warning PoolExhausted", "get", "events", "--field-selector=involvedObject.name=waiting,reason=PoolExhausted", "-o", "jsonpath={.items[*]['type','reason']}")
	c.waitOutput("4/4 IPv4 used, 1 IPv6 used", "get", "addresspool", "open")
	c.waitWhy("service/default/waiting", "has no address", "PoolExhausted: no IPv4 address is free in AddressPool open", "Add a CIDR")
	c.delete(second)
	c.wantGrant(waiting, reason.Allocated, "10.200.1.3")

	t.Log("a tenant gets neither a static VIP nor another's pool")
	tenant := c.tenant()
	gold := newService("gold", annotate(v1alpha1.ServiceAddressesAnnotation, "10.200.2.7"))
	for svc, reason := range map[*corev1.Service]v1alpha1.Reason{
		gold: reason.AddressNotAllowed,
		newService("api", annotate(v1alpha1.ServiceAddressesAnnotation, "10.200.1.1")):          reason.AddressInUse,
		newService("outside", func(s *corev1.Service) { s.Spec.LoadBalancerIP = "192.0.2.10" }): reason.AddressNotAllowed,
	} {
		lab.Must(t, tenant.Create(t.Context(), svc))
		c.wantGrant(svc, reason)
	}
	external := func(s *corev1.Service) { s.Spec.ExternalIPs = []string{"10.200.1.1"} }
	c.Apply(advertise("far", "addresses: ['2001:db8:aa::1']", "alwaysHealthy: true") + `
---
apiVersion: anyvip.dev/v1alpha1
kind: BGPNodeState
metadata: {name: n1}
status: {node: n1, version: v, vips: [{advertisement: from-a-file, address: 10.200.9.9, state: Announced}]}`)
	tryExternal := func(ip string) error {
		return tenant.Create(t.Context(), newService("external", func(s *corev1.Service) { s.Spec.ExternalIPs = []string{ip} }), client.DryRunAll)
	}
	for _, ip := range []string{"10.200.1.1", "10.200.2.200", "2001:db8:aa::1", "10.200.9.9"} {
		apiserver.Eventually(t, ip+" is refused as an externalIP", func() error {
			err := tryExternal(ip)
			return lab.Expect(err != nil && strings.Contains(err.Error(), "ClusterRole anyvip-external-ips"), "got %v", err)
		})
	}
	for ip, allowed := range map[string]bool{"192.0.2.9": true, "10.200.1.5": true, "2001:db8:aa::2": true, "010.200.1.1": false, "::ffff:10.200.1.1": false} {
		if err := tryExternal(ip); (err == nil) != allowed {
			t.Errorf("the externalIP %s: %v", ip, err)
		}
	}
	approved := c.create("approved", func(s *corev1.Service) {
		s.Spec.LoadBalancerClass, s.Spec.ExternalIPs = new("other/lb"), []string{"192.0.2.7"}
	})
	lab.Must(t, tenant.Patch(t.Context(), approved, client.RawPatch("application/merge-patch+json", []byte(`{"metadata":{"labels":{"a":"b"}}}`))))
	external(approved)
	if tenant.Update(t.Context(), approved) == nil {
		t.Error("a tenant changed an externalIP")
	}
	c.Admin.MustKubectl("", "label", "namespace", "default", "tier=gold")
	c.wantGrant(gold, reason.Allocated, "10.200.2.7")

	t.Log("nothing moves when the pools change under another leader")
	c.waitWhy("service/default/classless", "OtherClass")
	c.manager.Stop(syscall.SIGTERM)
	c.Apply(lab.Manifest("AddressPool", "open", "cidrs: [10.200.1.0/30, 10.200.3.0/24, '2001:db8:ff:1::/64']"))
	c.startManager("--default-load-balancer")
	c.wantGrant(classless, reason.Allocated, "10.200.3.1")
	c.wantGrant(third, reason.AddressNotAllowed, "10.200.1.4")
	c.wantGrant(early, reason.Allocated, "10.200.1.2", "2001:db8:ff:1::1")

	t.Log("a new static VIP takes its address")
	c.Apply(advertise("ingress", "addresses: [10.200.1.4]", "alwaysHealthy: true"))
	c.wantGrant(third, reason.Allocated, "10.200.3.2")

	t.Log("a Service that is no longer a load balancer keeps no trace")
	c.Admin.MustKubectl("", "patch", "service", "third", "--patch", `{"spec":{"type":"ClusterIP"}}`)
	apiserver.Eventually(t, "the Service is let go", func() error {
		var svc corev1.Service
		lab.Must(t, c.Client.Get(t.Context(), client.ObjectKeyFromObject(third), &svc))
		return lab.Expect(len(svc.Labels)+len(svc.Status.Conditions) == 0, "it has %v and %v", svc.Labels, svc.Status)
	})
	c.wantGrant(c.create("next"), reason.Allocated, "10.200.3.2")
}

func TestTheClustersOwnAddressesAreNeverGiven(t *testing.T) {
	t.Parallel()
	c := startControl(t)
	c.manager.Stop(syscall.SIGTERM)
	c.Apply(`
{apiVersion: v1, kind: Node, metadata: {name: n1}, spec: {podCIDRs: [10.244.1.0/24]}, status: {addresses: [{type: InternalIP, address: 10.1.0.2}]}}
` + lab.Manifest("BGPPeer", "tor", "address: 10.1.0.1", "localASN: 65101") +
		lab.Manifest("AddressPool", "careless", "cidrs: [10.96.0.0/24, 10.244.1.0/24, 10.1.0.1-10.1.0.3]"))
	// Some controllers put the nodes' addresses in a Service's status.
	web := c.create("web", func(s *corev1.Service) { s.Spec.LoadBalancerClass = new("old/lb") })
	web.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: "10.1.0.2"}}
	lab.Must(t, c.Client.Status().Update(t.Context(), web))
	c.startManager("--load-balancer-class=old/lb")
	c.wantGrant(web, reason.Allocated, "10.1.0.3")
	c.waitOutput("10.1.0.2 is a node's", "get", "events", "--field-selector=involvedObject.name=web,type=Warning")
	c.wantGrant(c.create("next"), reason.PoolExhausted)
}

// tenant may write Services in the default namespace.
func (c *control) tenant() client.Client {
	c.Apply(`
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant}, rules: [{apiGroups: [""], resources: [services], verbs: ["*"]}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: tenant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant}
subjects: [{kind: ServiceAccount, name: tenant}]`)
	tenant := c.ServiceAccount("default", "tenant").Client()
	apiserver.Eventually(c.t, "the tenant has its role", func() error { return tenant.Create(c.t.Context(), newService("x"), client.DryRunAll) })
	return tenant
}

func TestAPoolCountsWhatAnotherControllerHasGiven(t *testing.T) {
	t.Parallel()
	c := startControl(t)
	c.Apply(lab.Manifest("AddressPool", "default", "cidrs: ["+poolCIDR+"]"))
	c.waitOutput(" 0/", "get", "addresspool", "default")
	svc := c.create("theirs", func(svc *corev1.Service) { svc.Spec.LoadBalancerClass = new("example.com/other") })
	svc.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address(7).String()}}
	lab.Must(t, c.Client.Status().Update(t.Context(), svc))
	c.waitOutput(" 1/", "get", "addresspool", "default")
}
