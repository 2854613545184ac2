package services

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	admissionv1ac "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/controllers"
)

//go:embed externalips.yaml
var externalIPsYAML []byte

// prefixesPerValidation keeps each expression within CEL's limit on its length.
const prefixesPerValidation = 1000

// protectAddresses writes the admission policy that keeps anyvip's addresses out of externalIPs.
//
// The addresses are in the policy itself, since the API server's support for parameters is not safe here. It stops
// following a ConfigMap once a binding has been deleted (kubernetes/kubernetes#130887), and refuses
// all matching writes while a custom resource is unknown to it, as after its own start (#122658).
func (r *reconciler) protectAddresses(ctx context.Context) error {
	policy := &admissionv1ac.ValidatingAdmissionPolicyApplyConfiguration{}
	if err := yaml.UnmarshalStrict(externalIPsYAML, policy); err != nil {
		return err
	}
	for prefixes := range slices.Chunk(r.ledger.Owned(), prefixesPerValidation) {
		var quoted []string
		for _, prefix := range prefixes {
			quoted = append(quoted, "'"+prefix.String()+"'")
		}
		policy.Spec.WithValidations(admissionv1ac.Validation().
			WithExpression("!variables.added.exists(a, isIP(a) && [" + strings.Join(quoted, ", ") + "].exists(p, cidr(p).containsIP(a))) || variables.trusted").
			WithMessage("this externalIP is one of anyvip's addresses, and needs the ClusterRole anyvip-external-ips; " +
				"use type LoadBalancer with loadBalancerClass anyvip.dev/bgp instead").
			WithReason(metav1.StatusReasonForbidden))
	}

	name := client.ObjectKey{Name: controllers.ExternalIPsPolicy}
	var present admissionv1.ValidatingAdmissionPolicy
	if err := r.client.Get(ctx, name, &present); client.IgnoreNotFound(err) != nil {
		return err
	}
	same := func(a admissionv1.Validation, b admissionv1ac.ValidationApplyConfiguration) bool {
		return a.Expression == *b.Expression
	}
	if slices.EqualFunc(present.Spec.Validations, policy.Spec.Validations, same) {
		return nil
	}
	// Owned by the role of the same name, the policy goes with an uninstall.
	var role rbacv1.ClusterRole
	if err := r.api.Get(ctx, name, &role); err != nil {
		return fmt.Errorf("reading the owner of the policy on externalIPs: %w", err)
	}
	policy.WithOwnerReferences(metav1ac.OwnerReference().
		WithAPIVersion(rbacv1.SchemeGroupVersion.String()).WithKind("ClusterRole").WithName(role.Name).WithUID(role.UID))
	return r.client.Apply(ctx, policy, client.FieldOwner(controllers.Name), client.ForceOwnership)
}
