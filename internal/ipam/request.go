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

// request is what a Service asks for.
type request struct {
	namespace string
	// families has the primary one first.
	families []corev1.IPFamily
	// needsAll is false if the Service only prefers to be dual-stack.
	needsAll  bool
	addresses map[corev1.IPFamily]netip.Addr
	pool      string
	invalid   reason.Why

	share    string
	ports    []service.Port
	local    bool
	selector labels.Set
}

func readRequest(svc *corev1.Service) request {
	r := request{
		namespace: svc.Namespace,
		families:  svc.Spec.IPFamilies,
		addresses: map[corev1.IPFamily]netip.Addr{},
		needsAll:  ptr.Deref(svc.Spec.IPFamilyPolicy, "") != corev1.IPFamilyPolicyPreferDualStack,
		pool:      strings.TrimSpace(svc.Annotations[v1alpha1.PoolAnnotation]),
		share:     strings.TrimSpace(svc.Annotations[v1alpha1.ShareAnnotation]),
		ports:     service.Ports(svc),
		local:     svc.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		selector:  svc.Spec.Selector,
	}
	words := strings.Fields(strings.ReplaceAll(svc.Annotations[v1alpha1.ServiceAddressesAnnotation], ",", " "))
	for _, word := range words {
		r.ask(v1alpha1.ServiceAddressesAnnotation, word)
	}
	if ip := strings.TrimSpace(svc.Spec.LoadBalancerIP); ip != "" {
		r.ask("spec.loadBalancerIP", ip)
	}
	return r
}

// ask records the address that a field asks for, or else the first reason why the request is invalid.
func (r *request) ask(field, text string) {
	addr, err := netip.ParseAddr(text)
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

// sharesWith reports whether both Services agree to have one address.
func (r request) sharesWith(o request) bool {
	return r.share != "" && r.share == o.share && r.namespace == o.namespace
}

// conflictWith says why two Services that agree to share an address cannot.
func (r request) conflictWith(o request, name string) reason.Why {
	for _, p := range r.ports {
		if slices.Contains(o.ports, p) {
			return reason.Because(reason.SharingConflict, "Service %s has port %d/%s on the shared address too", name, p.Number, p.Protocol)
		}
	}
	// A route cannot tell ports apart, so both must be served on the same nodes.
	if (r.local || o.local) && (r.local != o.local || len(r.selector) == 0 || !maps.Equal(r.selector, o.selector)) {
		return reason.Because(reason.SharingConflict,
			"to share an address with Service %s, both need externalTrafficPolicy Cluster, or both Local and the same selector", name)
	}
	return reason.Why{}
}

func familyOf(addr netip.Addr) corev1.IPFamily {
	if addr.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}
