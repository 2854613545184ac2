package ipam

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
)

// maxNamed keeps one long annotation from setting a whole pool aside. A valid request names at most two
// addresses, and may repeat one of them in spec.loadBalancerIP.
const maxNamed = 3

// request is what a Service asks for.
type request struct {
	namespace string
	labels    labels.Set
	wishes    service.Wishes
	// families has the primary one first.
	families []corev1.IPFamily
	// needsAll is false if the Service only prefers to be dual-stack.
	needsAll  bool
	addresses map[corev1.IPFamily]netip.Addr
	// named has the first few addresses that the Service names, even in an invalid request.
	named   []netip.Addr
	pool    string
	invalid reason.Why

	// share is a digest of the sharing key, or empty.
	share    string
	ports    []service.Port
	local    bool
	selector labels.Set
}

func readRequest(svc *corev1.Service) request {
	wishes := service.ReadWishes(svc)
	r := request{
		namespace: svc.Namespace,
		labels:    svc.Labels,
		wishes:    wishes,
		families:  svc.Spec.IPFamilies,
		addresses: map[corev1.IPFamily]netip.Addr{},
		needsAll:  ptr.Deref(svc.Spec.IPFamilyPolicy, "") != corev1.IPFamilyPolicyPreferDualStack,
		pool:      wishes.Pool.Value,
		ports:     service.Ports(svc),
		local:     svc.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		selector:  svc.Spec.Selector,
	}
	if wishes.Unknown != "" {
		r.invalid = reason.Because(reason.InvalidRequest, "anyvip has no annotation %.100q; it has %s, %s and %s",
			wishes.Unknown, v1alpha1.ServiceAddressesAnnotation, v1alpha1.PoolAnnotation, v1alpha1.ShareAnnotation)
	}
	for _, item := range wishes.Addresses.Items() {
		r.ask(wishes.Addresses.Annotation, item)
	}
	if ip := strings.TrimSpace(svc.Spec.LoadBalancerIP); ip != "" {
		r.ask("spec.loadBalancerIP", ip)
	}
	if wishes.Share.Value != "" {
		r.share = service.Digest(wishes.Share.Value)
	}
	return r
}

// ask records the address that a field asks for, or else the first reason why the request is invalid.
func (r *request) ask(field, text string) {
	addr, err := netip.ParseAddr(text)
	if err == nil && len(r.named) < maxNamed {
		r.named = append(r.named, addr)
	}
	earlier, twice := r.addresses[familyOf(addr)]
	switch {
	case !r.invalid.OK():
	case err != nil || addr.Is4In6() || addr.Zone() != "":
		r.invalid = reason.Because(reason.InvalidRequest, "%s has %.60q, which is not a plain IPv4 or IPv6 address", field, text)
	case !slices.Contains(r.families, familyOf(addr)):
		r.invalid = reason.Because(reason.InvalidRequest, "%s asks for %v, but spec.ipFamilies has no %s", field, addr, familyOf(addr))
	case twice && earlier != addr:
		r.invalid = reason.Because(reason.InvalidRequest, "both %v and %v are asked for: a Service has one address of each IP family", earlier, addr)
	default:
		r.addresses[familyOf(addr)] = addr
	}
}

// agreesWith reports whether both Services agree to have addr together. Across namespaces, its pool must agree too.
func (r request) agreesWith(o request, addr netip.Addr) bool {
	if r.offersToShare(addr) && o.offersToShare(addr) {
		return true
	}
	return r.share != "" && r.share == o.share && r.sharesWithNamespace(o.namespace) && o.sharesWithNamespace(r.namespace)
}

// offersToShare is true of an address in kube-vip's annotation. kube-vip has no sharing key: Services share by naming one address.
func (r request) offersToShare(addr netip.Addr) bool {
	return r.wishes.Addresses.Annotation == service.KubeVIPAddressesAnnotation && slices.Contains(r.named, addr)
}

// sharesWithNamespace applies the rule that comes with Cilium's sharing key: other namespaces must be listed.
func (r request) sharesWithNamespace(namespace string) bool {
	if namespace == r.namespace || !strings.Contains(r.wishes.Share.Annotation, "cilium") {
		return true
	}
	listed := r.wishes.ShareNamespaces.Items()
	return slices.Contains(listed, namespace) || slices.Contains(listed, "*")
}

// conflictWith says why two Services that agree to share an address cannot. The message calls the other one by the given name.
func (r request) conflictWith(o request, name string) reason.Why {
	for _, p := range r.ports {
		if slices.Contains(o.ports, p) {
			return reason.Because(reason.SharingConflict, "%s has port %d/%s on the shared address too", name, p.Number, p.Protocol)
		}
	}
	// A route cannot tell ports apart, so both must be served on the same nodes.
	samePods := r.namespace == o.namespace && len(r.selector) > 0 && maps.Equal(r.selector, o.selector)
	if r.local != o.local || r.local && !samePods {
		return reason.Because(reason.SharingConflict,
			"to share an address with %s, both need externalTrafficPolicy Cluster, or both Local and the same selector", name)
	}
	return reason.Why{}
}

func familyOf(addr netip.Addr) corev1.IPFamily {
	if addr.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}
