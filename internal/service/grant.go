package service

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// Grant is what the manager gave a Service. It is kept in status, which a tenant cannot write:
// in the ingress, in the condition Allocated for people, and in the condition Grant for programs.
type Grant struct {
	Addresses []netip.Addr `json:"addresses,omitempty"`
	// Pool is the pool that the Service asked for when it got them, if any. It tells
	// a change of that wish, which moves the Service, from a change of the pools.
	Pool string `json:"pool,omitempty"`
	// Fault says why the addresses are not what the Service asks for.
	Fault reason.Why `json:"fault,omitzero"`
	// Origins names the pool that each address is in, or last was in. Advertisements select by it.
	Origins map[netip.Addr]string `json:"origins,omitempty"`
	// Share is a digest of the Service's sharing key. It tells which of two Services has stopped sharing.
	Share string `json:"share,omitempty"`
	// Ignored is the Wishes.ForeignDigest of annotations that had no effect when the addresses were given.
	Ignored string `json:"ignored,omitempty"`
}

// record is the message of the condition Grant, as JSON.
type record struct {
	Grant
	// AllocatedDigest identifies the condition Allocated that was written with the record. The first
	// version's manager changes only that condition, and so leaves a stale record if it runs again.
	AllocatedDigest string `json:"allocatedDigest"`
}

// Digest identifies some texts in a few characters.
func Digest(texts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(texts, " "))))
}

func digest(c metav1.Condition) string { return Digest(string(c.Status), c.Reason, c.Message) }

// Granted reads the grant of svc. An ingress address counts only if the grant
// names it, since another controller may have written it after a change of class.
func Granted(svc *corev1.Service) Grant {
	grant := Recorded(svc)
	named := grant.Addresses
	grant.Addresses = nil
	for _, addr := range Ingress(svc) {
		if slices.Contains(named, addr) {
			grant.Addresses = append(grant.Addresses, addr)
		}
	}
	return grant
}

// Recorded reads the grant of svc as the manager wrote it, whatever has become of the ingress since.
func Recorded(svc *corev1.Service) Grant {
	allocated := meta.FindStatusCondition(svc.Status.Conditions, v1alpha1.ConditionAllocated)
	if allocated == nil {
		return Grant{}
	}
	grant, current := readRecord(svc, *allocated)
	if !current {
		grant = migrateGrant(*allocated)
		grant.Ignored = ReadWishes(svc).ForeignDigest() // The first version knows only its own annotations.
	}
	return grant
}

// readRecord returns the recorded grant, and whether there is one that was written with allocated.
func readRecord(svc *corev1.Service, allocated metav1.Condition) (grant Grant, current bool) {
	condition := meta.FindStatusCondition(svc.Status.Conditions, v1alpha1.ConditionGrant)
	if condition == nil {
		return Grant{}, false
	}
	var r record
	err := json.Unmarshal([]byte(condition.Message), &r)
	return r.Grant, err == nil && r.AllocatedDigest == digest(allocated)
}

// Write puts g in the status of svc, and returns the condition Allocated.
func (g Grant) Write(svc *corev1.Service) metav1.Condition {
	if len(g.Addresses) == 0 {
		g = Grant{Fault: g.Fault} // All else describes the addresses.
	}
	svc.Status.LoadBalancer.Ingress = nil
	for _, addr := range g.Addresses {
		svc.Status.LoadBalancer.Ingress = append(svc.Status.LoadBalancer.Ingress,
			corev1.LoadBalancerIngress{IP: addr.String(), IPMode: new(corev1.LoadBalancerIPModeVIP)})
	}
	allocated := g.allocatedCondition()
	message, _ := json.Marshal(record{g, digest(allocated)}) // Addresses and strings cannot fail.
	meta.SetStatusCondition(&svc.Status.Conditions, allocated)
	meta.SetStatusCondition(&svc.Status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionGrant, Status: metav1.ConditionTrue, Reason: string(reason.Recorded), Message: string(message),
	})
	return allocated
}

// allocatedCondition puts g into words. The first version's agents parse them, so they must not change.
func (g Grant) allocatedCondition() metav1.Condition {
	c := metav1.Condition{Type: v1alpha1.ConditionAllocated, Status: metav1.ConditionFalse, Reason: string(g.Fault.Reason), Message: g.Fault.Message}
	if len(g.Addresses) == 0 {
		return c
	}
	var names []string
	for _, addr := range g.Addresses {
		names = append(names, addr.String())
	}
	c.Status, c.Message = metav1.ConditionTrue, strings.Join(names, ", ")
	if g.Pool != "" {
		c.Message += " from AddressPool " + g.Pool
	}
	if g.Fault.OK() {
		c.Reason = string(reason.Allocated)
	} else {
		c.Message += "; " + g.Fault.Message
	}
	return c
}

// Revoke takes any grant out of the status of svc.
func Revoke(svc *corev1.Service) {
	if len(Granted(svc).Addresses) > 0 {
		svc.Status.LoadBalancer.Ingress = nil
	}
	meta.RemoveStatusCondition(&svc.Status.Conditions, v1alpha1.ConditionAllocated)
	meta.RemoveStatusCondition(&svc.Status.Conditions, v1alpha1.ConditionGrant)
	meta.RemoveStatusCondition(&svc.Status.Conditions, v1alpha1.ConditionAnnounced)
}
