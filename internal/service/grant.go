package service

import (
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// Grant is what the manager gave a Service. It is kept in status, which a tenant
// cannot write: in the ingress, and in a condition whose message reads
// "ADDRESS, ADDRESS from AddressPool POOL; FAULT".
type Grant struct {
	Addresses []netip.Addr
	// Pool is the pool that the Service asked for when it got them, if any. It tells
	// a change of that wish, which moves the Service, from a change of the pools.
	Pool string
	// Fault says why the addresses are not what the Service asks for.
	Fault reason.Why
}

const fromPool = " from AddressPool "

// Granted reads the grant of svc. An ingress address counts only if the condition
// names it, since another controller may have written it after a change of class.
func Granted(svc *corev1.Service) (g Grant) {
	c := meta.FindStatusCondition(svc.Status.Conditions, v1alpha1.ConditionAllocated)
	if c == nil {
		return g
	} else if c.Status != metav1.ConditionTrue {
		return Grant{Fault: reason.Why{Reason: v1alpha1.Reason(c.Reason), Message: c.Message}}
	}
	list, fault, faulty := strings.Cut(c.Message, "; ")
	if faulty {
		g.Fault = reason.Why{Reason: v1alpha1.Reason(c.Reason), Message: fault}
	}
	list, g.Pool, _ = strings.Cut(list, fromPool)
	named := strings.Split(list, ", ")
	g.Addresses = slices.DeleteFunc(Ingress(svc), func(a netip.Addr) bool { return !slices.Contains(named, a.String()) })
	return g
}

// Write puts g in the status of svc, and returns its condition.
func (g Grant) Write(svc *corev1.Service) metav1.Condition {
	c := metav1.Condition{Type: v1alpha1.ConditionAllocated, Status: metav1.ConditionFalse, Reason: string(g.Fault.Reason), Message: g.Fault.Message}
	var names []string
	svc.Status.LoadBalancer.Ingress = nil
	for _, a := range g.Addresses {
		names = append(names, a.String())
		svc.Status.LoadBalancer.Ingress = append(svc.Status.LoadBalancer.Ingress,
			corev1.LoadBalancerIngress{IP: a.String(), IPMode: ptr.To(corev1.LoadBalancerIPModeVIP)})
	}
	if names != nil {
		c.Status, c.Message = metav1.ConditionTrue, strings.TrimSuffix(strings.Join(names, ", ")+fromPool+g.Pool, fromPool)
		if g.Fault.OK() {
			c.Reason = string(reason.Allocated)
		} else {
			c.Message += "; " + g.Fault.Message
		}
	}
	meta.SetStatusCondition(&svc.Status.Conditions, c)
	return c
}

// Revoke takes any grant out of the status of svc.
func Revoke(svc *corev1.Service) {
	if len(Granted(svc).Addresses) > 0 {
		svc.Status.LoadBalancer.Ingress = nil
	}
	meta.RemoveStatusCondition(&svc.Status.Conditions, v1alpha1.ConditionAllocated)
}
