package service

import (
	"net/netip"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// migrateGrant reads a grant as the first version stored it: in the condition Allocated alone. If that is
// true, its message is "ADDRESS[, ADDRESS][ from AddressPool POOL][; FAULT]", and otherwise "FAULT".
func migrateGrant(allocated metav1.Condition) Grant {
	cause := v1alpha1.Reason(allocated.Reason)
	if allocated.Status != metav1.ConditionTrue {
		return Grant{Fault: reason.Why{Reason: cause, Message: allocated.Message}}
	}
	var grant Grant
	granted, fault, hasFault := strings.Cut(allocated.Message, "; ")
	if hasFault {
		grant.Fault = reason.Why{Reason: cause, Message: fault}
	}
	addresses, pool, _ := strings.Cut(granted, " from AddressPool ")
	grant.Pool = pool
	for text := range strings.SplitSeq(addresses, ", ") {
		// The manager wrote each address in its canonical form.
		if addr, err := netip.ParseAddr(text); err == nil && addr.String() == text {
			grant.Addresses = append(grant.Addresses, addr)
		}
	}
	return grant
}
