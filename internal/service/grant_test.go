package service

import (
	"fmt"
	"net/netip"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

var (
	grantedIPv4 = []netip.Addr{netip.MustParseAddr("10.0.0.1")}
	grantedBoth = []netip.Addr{netip.MustParseAddr("2001:db8::1"), grantedIPv4[0]}
)

// firstVersionForm is a grant, and the condition that the first version writes for it.
type firstVersionForm struct {
	grant           Grant
	status          metav1.ConditionStatus
	reason, message string
}

var firstVersionForms = []firstVersionForm{
	{Grant{Addresses: grantedIPv4}, "True", "Allocated", "10.0.0.1"},
	{Grant{Addresses: grantedIPv4, Pool: "red"}, "True", "Allocated", "10.0.0.1 from AddressPool red"},
	{Grant{Addresses: grantedBoth, Pool: "blue"}, "True", "Allocated", "2001:db8::1, 10.0.0.1 from AddressPool blue"},
	{Grant{Addresses: grantedIPv4, Fault: reason.Because(reason.NoPool, "none from AddressPool x")}, "True", "NoPool", "10.0.0.1; none from AddressPool x"},
	{Grant{Addresses: grantedIPv4, Pool: "red", Fault: reason.Because(reason.AddressInUse, `"a"; b`)}, "True", "AddressInUse", `10.0.0.1 from AddressPool red; "a"; b`},
	{Grant{Fault: reason.Because(reason.PoolExhausted, "10.0.0.1; full")}, "False", "PoolExhausted", "10.0.0.1; full"},
}

func (f firstVersionForm) condition() metav1.Condition {
	return metav1.Condition{Type: "anyvip.dev/Allocated", Status: f.status, Reason: f.reason, Message: f.message}
}

// write does to svc what the first version's manager does.
func (f firstVersionForm) write(svc *corev1.Service) {
	meta.SetStatusCondition(&svc.Status.Conditions, f.condition())
	svc.Status.LoadBalancer.Ingress = nil
	for _, addr := range f.grant.Addresses {
		svc.Status.LoadBalancer.Ingress = append(svc.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: addr.String()})
	}
}

func wantGranted(t *testing.T, what string, svc *corev1.Service, want Grant) {
	t.Helper()
	if got := Granted(svc); !reflect.DeepEqual(got, want) {
		t.Errorf("%s: read %v from %v, want %v", what, got, svc.Status.Conditions, want)
	}
}

func TestGrantOfTheFirstVersionIsReadWholeAndKeepsItsWords(t *testing.T) {
	for _, form := range firstVersionForms {
		svc := &corev1.Service{}
		form.write(svc)
		wantGranted(t, "the first version's form", svc, form.grant)

		if got := Granted(svc).Write(svc); got != form.condition() {
			t.Errorf("wrote %v, want %v", got, form.condition())
		}
		recorded, current := readRecord(svc, form.condition())
		if !current || !reflect.DeepEqual(recorded, form.grant) {
			t.Errorf("recorded %v, want %v", svc.Status.Conditions, form.grant)
		}
	}
}

func TestGrantComesFromTheRecordAndNotFromTheWords(t *testing.T) {
	svc := &corev1.Service{}
	firstVersionForm{Grant{Addresses: grantedIPv4}, "True", "Allocated", "in other words"}.write(svc)
	// This is a stored format, so the text is spelled out.
	svc.Status.Conditions = append(svc.Status.Conditions, metav1.Condition{
		Type:    "anyvip.dev/Grant",
		Message: `{"addresses":["10.0.0.1"],"pool":"red","fault":{"reason":"NoPool","message":"m"},"allocatedDigest":"632134c6f2bbe67e","newer":1}`,
	})
	wantGranted(t, "the record", svc, Grant{Addresses: grantedIPv4, Pool: "red", Fault: reason.Because(reason.NoPool, "m")})
}

func TestStaleOrDamagedRecordIsIgnored(t *testing.T) {
	for _, earlier := range firstVersionForms {
		svc := &corev1.Service{}
		earlier.grant.Write(svc)
		for _, later := range firstVersionForms {
			later.write(svc)
			wantGranted(t, fmt.Sprint("a change from ", earlier.grant), svc, later.grant)
		}

		earlier.grant.Write(svc)
		meta.FindStatusCondition(svc.Status.Conditions, v1alpha1.ConditionGrant).Message = "{"
		wantGranted(t, "a damaged record", svc, earlier.grant)

		// The first version's manager revokes the grant, and another controller gives the same address.
		earlier.grant.Write(svc)
		meta.RemoveStatusCondition(&svc.Status.Conditions, v1alpha1.ConditionAllocated)
		wantGranted(t, "a revoked grant", svc, Grant{})
		Revoke(svc)
		if len(svc.Status.Conditions) != 0 || len(Ingress(svc)) != len(earlier.grant.Addresses) {
			t.Errorf("Revoke must remove only the stale record, and left %v", svc.Status)
		}
	}
}
