package kube

import (
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/service"
)

// The methods below follow objects until ctx ends, and call changed from any goroutine when
// they have news. Call them only once there is a Snapshot.

// Services follows the Services that the manager has given an address.
func (c *Client) Services(ctx context.Context, changed func()) *Watch[service.Service] {
	q := query{api: c.core, resource: "services", selectors: metav1.ListOptions{FieldSelector: service.LoadBalancers.String()}, emptyList: &corev1.ServiceList{}, many: true}
	return follow(ctx, c, q, func(svc *corev1.Service) *service.Service {
		if s := service.Read(svc); len(s.Addresses) > 0 {
			return s
		}
		return nil
	}, changed)
}

// ServicesOutdated reports whether the last request for Services or their slices failed, or the API server is not ready.
func (c *Client) ServicesOutdated() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.errors["services"] != nil || c.errors["endpointslices"] != nil || c.errors["readyz"] != nil
}

// Pools follows the AddressPools.
func (c *Client) Pools(ctx context.Context, changed func()) *Watch[v1alpha1.AddressPool] {
	q := query{api: c.ours, resource: "addresspools", emptyList: &v1alpha1.AddressPoolList{}}
	return follow(ctx, c, q, func(p *v1alpha1.AddressPool) *v1alpha1.AddressPool {
		return &v1alpha1.AddressPool{ObjectMeta: identity(p), Spec: p.Spec}
	}, changed)
}

// ServiceCIDRs follows the networks of ClusterIPs.
func (c *Client) ServiceCIDRs(ctx context.Context, changed func()) *Watch[[]netip.Prefix] {
	q := query{api: c.networking, resource: "servicecidrs", emptyList: &networkingv1.ServiceCIDRList{}}
	return follow(ctx, c, q, func(obj *networkingv1.ServiceCIDR) *[]netip.Prefix {
		return new(service.Networks(obj.Spec.CIDRs))
	}, changed)
}

// APIService follows the ClusterIP and port of the API itself, which every service proxy serves.
func (c *Client) APIService(ctx context.Context, changed func()) *Watch[netip.AddrPort] {
	q := query{api: c.core, resource: "services", namespace: metav1.NamespaceDefault, selectors: named("kubernetes"), emptyList: &corev1.ServiceList{}}
	return follow(ctx, c, q, func(svc *corev1.Service) *netip.AddrPort {
		addr, _ := netip.ParseAddr(svc.Spec.ClusterIP) // The API server has checked it.
		return new(netip.AddrPortFrom(addr, service.Read(svc).Port.Number))
	}, changed)
}
