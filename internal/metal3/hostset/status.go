package hostset

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
)

// ConditionCanProvision is false while a set could not provision another host,
// whether or not it needs one.
const ConditionCanProvision = "CanProvision"

// Status describes the hosts as they were before the steps. obstacle says why the set
// has no template, if so. failed has, by host name, the errors of the steps that could not be taken.
func (p *Plan) Status(obstacle reason.Why, failed map[string]error) v1alpha1.HostSetStatus {
	status := v1alpha1.HostSetStatus{Conditions: slices.Clone(p.set.Status.Conditions)}
	phases := map[v1alpha1.HostPhase]int{}
	var stuck string
	for _, h := range p.hosts {
		message, setAside := failure(p.set, h)
		s := v1alpha1.HostStatus{Name: h.Name, Phase: v1alpha1.HostFailed}
		if owns(p.set, h) {
			s.Phase = phase(h)
			s.Addresses = texts(addressesOf(h))
			if !hasOldError(h) {
				message = cmp.Or(h.Status.ErrorMessage, message)
			}
			phases[s.Phase]++
			if s.Phase != v1alpha1.HostReleasing {
				status.Replicas++
			}
		} else if !setAside {
			continue
		}
		if err := cmp.Or(failed[h.Name], p.stuck[h.Name]); err != nil {
			message = err.Error()
		}
		if err := p.stuck[h.Name]; err != nil && stuck == "" {
			stuck = fmt.Sprintf("claimed host %s cannot be provisioned: %v", h.Name, err)
		}
		s.Rack, s.Error = rackOf(p.set, h), brief(message)
		status.Hosts = append(status.Hosts, s)
	}
	provisioned := phases[v1alpha1.HostProvisioned]
	status.ProvisionedReplicas = int32(provisioned)

	set := func(kind string, ok bool, cause v1alpha1.Reason, message string) {
		c := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: string(cause), Message: fmt.Sprintf("%.2000s", message), ObservedGeneration: p.set.Generation}
		if ok {
			c.Status = metav1.ConditionTrue
		}
		meta.SetStatusCondition(&status.Conditions, c)
	}
	set(ConditionCanProvision, obstacle.OK(), cmp.Or(obstacle.Reason, reason.Stored), obstacle.Message)

	cause, message := reason.Provisioned, fmt.Sprintf("%d of %d hosts are provisioned", provisioned, p.want)
	switch {
	case len(failed) > 0:
		name := slices.Min(slices.Collect(maps.Keys(failed)))
		cause, message = reason.RequestFailed, fmt.Sprintf("host %s: %v", name, failed[name])
	case int(status.Replicas) > p.want:
		cause, message = reason.Releasing, fmt.Sprintf("releasing %d hosts", int(status.Replicas)-p.want)
	case p.overLimit > 0:
		cause = reason.ReplacementLimit
		message = fmt.Sprintf("%d hosts failed to provision, and maxReplacements is used up: fix the cause, then remove the annotation %s from the hosts that were set aside", p.overLimit, v1alpha1.FailedAnnotation)
	case !obstacle.OK() && int(status.Replicas)-phases[v1alpha1.HostClaimed] < p.want:
		cause, message = obstacle.Reason, obstacle.Message
	case stuck != "":
		cause, message = reason.NotEnoughHosts, stuck
	case p.missing > 0:
		cause, message = reason.NotEnoughHosts, p.shortage()
	case provisioned < p.want:
		cause = reason.Provisioning
	case phases[v1alpha1.HostReleasing] > 0:
		cause, message = reason.Releasing, fmt.Sprintf("waiting for Metal3 to wipe %d hosts", phases[v1alpha1.HostReleasing])
	}
	set(v1alpha1.ConditionReady, cause == reason.Provisioned, cause, message)
	return status
}

func (p *Plan) shortage() string {
	var counts []string
	for _, why := range slices.Sorted(maps.Keys(p.refusals)) {
		counts = append(counts, fmt.Sprintf("%s (%d)", why, p.refusals[why]))
	}
	return fmt.Sprintf("needs %d more hosts; others in this namespace: %s", p.missing, cmp.Or(strings.Join(counts, "; "), "none"))
}

// brief keeps the status of the largest set within the size of an object.
func brief(message string) string { return fmt.Sprintf("%.300s", message) }
