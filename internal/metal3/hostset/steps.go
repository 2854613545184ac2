package hostset

import (
	"net/netip"
	"strings"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/metal3/firstboot"
	"anyvip.dev/anyvip/internal/metal3/inventory"
)

// Action names a step.
type Action string

// The steps of a host's life in a set. SetAside is a Release after a failure.
const (
	Claim     Action = "Claim"
	Provision Action = "Provision"
	Release   Action = "Release"
	SetAside  Action = "SetAside"
	GiveBack  Action = "GiveBack"
)

// Step changes a host from Old to New, and must fail if it is no longer Old.
// Before that, Provision writes Secret, and GiveBack deletes it.
type Step struct {
	Action   Action
	Old, New *bmo.BareMetalHost
	Secret   *corev1.Secret
}

func newStep(action Action, h inventory.Host) Step {
	return Step{Action: action, Old: h.BareMetalHost, New: h.DeepCopy()}
}

// secretOf names the Secret with a host's boot data. The host owns it, so it is deleted with the host.
func secretOf(h inventory.Host) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: h.Namespace,
		Name:      "anyvip-" + string(h.UID),
		OwnerReferences: []metav1.OwnerReference{
			{APIVersion: bmo.GroupVersion.String(), Kind: "BareMetalHost", Name: h.Name, UID: h.UID},
		},
	}}
}

// owns goes by name and not UID, so that a set restored from a backup finds its hosts.
func owns(set *v1alpha1.HostSet, h inventory.Host) bool {
	ref := h.Spec.ConsumerRef
	return ref != nil && h.Namespace == set.Namespace && ref.Namespace == set.Namespace && ref.Name == set.Name &&
		ref.Kind == v1alpha1.KindHostSet && strings.HasPrefix(ref.APIVersion, v1alpha1.GroupVersion.Group+"/")
}

func claim(set *v1alpha1.HostSet, h inventory.Host) Step {
	s := newStep(Claim, h)
	s.New.Spec.ConsumerRef = &corev1.ObjectReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.KindHostSet, Namespace: set.Namespace, Name: set.Name,
	}
	clearAnnotations(s.New)
	return s
}

func clearAnnotations(h *bmo.BareMetalHost) {
	for _, key := range []string{v1alpha1.AddressesAnnotation, v1alpha1.ReleasingAnnotation, v1alpha1.RemoveFirstAnnotation, v1alpha1.OldErrorAnnotation} {
		delete(h.Annotations, key)
	}
}

func provision(h inventory.Host, image bmo.Image, data map[string][]byte, addresses []netip.Addr) Step {
	s := newStep(Provision, h)
	s.Secret = secretOf(h)
	s.Secret.Data = data
	ref := func(key string) *corev1.SecretReference {
		if data[key] == nil {
			return nil
		}
		return &corev1.SecretReference{Namespace: h.Namespace, Name: s.Secret.Name}
	}
	spec := &s.New.Spec
	spec.UserData = ref(firstboot.UserDataKey)
	spec.NetworkData = ref(firstboot.NetworkDataKey)
	spec.MetaData = ref(firstboot.MetaDataKey)
	spec.Image, spec.Online = &image, true
	delete(s.New.Annotations, v1alpha1.OldErrorAnnotation)
	if hasOldError(h) {
		metav1.SetMetaDataAnnotation(&s.New.ObjectMeta, v1alpha1.OldErrorAnnotation, errorID(h))
	}
	delete(s.New.Annotations, v1alpha1.AddressesAnnotation)
	if len(addresses) > 0 {
		metav1.SetMetaDataAnnotation(&s.New.ObjectMeta, v1alpha1.AddressesAnnotation, strings.Join(texts(addresses), ","))
	}
	return s
}

// release starts the wipe. The host keeps its addresses until that is over.
func release(h inventory.Host) Step {
	s := newStep(Release, h)
	spec := &s.New.Spec
	spec.Image, spec.CustomDeploy, spec.UserData, spec.NetworkData, spec.MetaData = nil, nil, nil, nil, nil
	if !spec.ExternallyProvisioned {
		spec.Online = spec.DisablePowerOff
	}
	metav1.SetMetaDataAnnotation(&s.New.ObjectMeta, v1alpha1.ReleasingAnnotation, "")
	return s
}

func setAside(set *v1alpha1.HostSet, h inventory.Host) Step {
	s := release(h)
	s.Action = SetAside
	s.New.Annotations[v1alpha1.FailedAnnotation] = set.Name + ": " + brief(h.Status.ErrorMessage)
	return s
}

// failure returns the error for which set has set h aside.
func failure(set *v1alpha1.HostSet, h inventory.Host) (string, bool) {
	message, ok := strings.CutPrefix(h.Annotations[v1alpha1.FailedAnnotation], set.Name+": ")
	return message, ok && h.Namespace == set.Namespace
}

func giveBack(h inventory.Host) Step {
	s := newStep(GiveBack, h)
	s.Secret = secretOf(h)
	s.New.Spec.ConsumerRef = nil
	clearAnnotations(s.New)
	return s
}

func addressesOf(h inventory.Host) []netip.Addr {
	var out []netip.Addr
	for s := range strings.SplitSeq(h.Annotations[v1alpha1.AddressesAnnotation], ",") {
		if a, err := netip.ParseAddr(strings.TrimSpace(s)); err == nil {
			out = append(out, a)
		}
	}
	return out
}

func texts(addresses []netip.Addr) []string {
	var out []string
	for _, a := range addresses {
		out = append(out, a.String())
	}
	return out
}
