package inventory

import (
	"slices"
	"strings"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Drains returns, by Node name, why each Node should be drained.
//
// One ready control-plane Node is always left: short of a reboot, only the
// manager, which needs the API VIP to start, can undo a drain.
func Drains(machines []Machine, nodes []corev1.Node) map[string]string {
	drains := map[string]string{}
	for _, m := range machines {
		if m.Node != nil {
			if why := m.Host.whyStopping(drained(m.Node)); why != "" {
				drains[m.Node.Name] = why
			}
		}
	}
	// If every control-plane Node is to be drained, keep one: one that is not drained yet, then the first by name.
	var kept *corev1.Node
	for i := range nodes {
		n := &nodes[i]
		if !servesAPI(n) {
			continue
		}
		if drains[n.Name] == "" {
			return drains
		}
		if kept == nil || drained(kept) && !drained(n) || drained(kept) == drained(n) && n.Name < kept.Name {
			kept = n
		}
	}
	if kept != nil {
		delete(drains, kept.Name)
	}
	return drains
}

func drained(n *corev1.Node) bool {
	return metav1.HasAnnotation(n.ObjectMeta, v1alpha1.Metal3DrainAnnotation)
}

// servesAPI reports whether n is a ready control-plane Node that nobody else drains.
func servesAPI(n *corev1.Node) bool {
	for key := range n.Annotations {
		if strings.HasPrefix(key, v1alpha1.DrainAnnotationPrefix) && key != v1alpha1.Metal3DrainAnnotation {
			return false
		}
	}
	_, controlPlane := n.Labels[v1alpha1.ControlPlaneLabel]
	_, master := n.Labels[v1alpha1.MasterLabel]
	return (controlPlane || master) && n.DeletionTimestamp == nil && ready(n)
}

// ready reports whether the kubelet says that its Node is ready.
func ready(n *corev1.Node) bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// whyStopping says why Metal3 is about to stop the host, or has, or returns "". A host
// that Metal3 does not control keeps running whatever its spec says.
func (h Host) whyStopping(drained bool) string {
	if h.Unmanaged() {
		return ""
	}
	state := h.Status.Provisioning.State
	switch {
	case state == bmo.StateDeprovisioning:
		return "its host is being deprovisioned"
	case state != bmo.StateProvisioned && state != bmo.StateExternallyProvisioned && state != bmo.StatePoweringOffBeforeDelete:
		return ""
	case h.DeletionTimestamp != nil:
		return "its host is being deleted"
	case state == bmo.StateProvisioned && h.imageChanged():
		return "its host is being deprovisioned"
	case !h.Spec.Online:
		return "its host is set offline"
	case h.rebooting():
		return "its host is being rebooted"
	case drained && !h.Status.PoweredOn:
		// Metal3 removes the reboot annotation while the power is off.
		return "its host is powered off"
	}
	return ""
}

func (h Host) rebooting() bool {
	for key := range h.Annotations {
		if key == bmo.RebootAnnotationPrefix || strings.HasPrefix(key, bmo.RebootAnnotationPrefix+"/") {
			return true
		}
	}
	return false
}

// imageChanged reports whether the spec no longer asks for what is on the disk.
func (h Host) imageChanged() bool {
	var url, method string
	if h.Spec.Image != nil {
		url = h.Spec.Image.URL
	}
	if h.Spec.CustomDeploy != nil {
		method = h.Spec.CustomDeploy.Method
	}
	onDisk := h.Status.Provisioning
	return url == "" && method == "" ||
		onDisk.Image.URL != "" && onDisk.Image.URL != url ||
		onDisk.CustomDeploy != nil && onDisk.CustomDeploy.Method != "" && onDisk.CustomDeploy.Method != method
}
