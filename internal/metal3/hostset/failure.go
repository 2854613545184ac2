package hostset

import (
	"fmt"
	"time"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/metal3/inventory"
)

// After a failed attempt, Metal3 wipes a host and tries again. At its retry limit it leaves
// the host available, with a provisioning error. That error outlasts the removal of the
// image, and is cleared only when the next attempt begins. So the error on an available
// host is either a failure of its present image or an old one, with the very same message.

// failedToProvision reports whether Metal3 has failed to write a host's present image.
func failedToProvision(h inventory.Host) bool {
	if h.Status.ErrorType != bmo.ProvisioningError {
		return false
	}
	if available(h) {
		return !hasOldError(h)
	}
	state := h.Status.Provisioning.State
	return state == bmo.StateProvisioning || state == bmo.StateDeprovisioning
}

// hasOldError reports whether a host's error is left from an image that it no longer has.
func hasOldError(h inventory.Host) bool {
	if h.Status.ErrorType != bmo.ProvisioningError || !available(h) {
		return false
	}
	return h.Spec.Image == nil || h.Annotations[v1alpha1.OldErrorAnnotation] == errorID(h)
}

// errorID changes whenever Metal3 makes another attempt, or records another error.
func errorID(h inventory.Host) string {
	lastAttempt := h.Status.OperationHistory.Provision.Start.UTC().Format(time.RFC3339)
	return fmt.Sprintf("%s/%d", lastAttempt, h.Status.ErrorCount)
}
