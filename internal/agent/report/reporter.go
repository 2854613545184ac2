// Package report shows the agent's state to people: as status, in the log and as metrics.
package report

import (
	"net/netip"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
)

// settleWithin bounds the wait for a first status that is worth reporting.
const settleWithin = time.Second

// Outcome is one decision, with its inputs and what came of it.
type Outcome struct {
	Inputs   decide.Inputs
	Desired  decide.Desired
	Problems []v1alpha1.Problem
	// Repaired has the addresses that were just put back, after something else had removed them.
	Repaired []netip.Addr
}

// Reporter makes the one status that the control socket, the API, the log and the metrics all show.
type Reporter struct {
	*metrics
	publish  func(*v1alpha1.NodeStatus)
	settleAt time.Time
	settled  atomic.Bool
	status   atomic.Pointer[v1alpha1.NodeStatus]
	recorded *v1alpha1.NodeStatus // The status that was last logged and published.
}

// New returns a Reporter that passes each new status to publish. It gets the counts of
// passed packets from passed, and calls wake when it needs another Report.
func New(publish func(*v1alpha1.NodeStatus), passed func() map[string]uint64, wake func()) *Reporter {
	r := &Reporter{publish: publish, settleAt: time.Now().Add(settleWithin), recorded: &v1alpha1.NodeStatus{}}
	r.metrics = newMetrics(r.Status, passed)
	time.AfterFunc(settleWithin, wake)
	return r
}

// Status returns the latest status, which must not be changed. Any goroutine may call it.
func (r *Reporter) Status() *v1alpha1.NodeStatus { return r.status.Load() }

// Settled reports whether the agent's first moments are over. They stay out of the log and the
// API, where each hand-over would otherwise look like an outage. Any goroutine may call it.
func (r *Reporter) Settled() bool { return r.settled.Load() }

// Report is for one goroutine.
func (r *Reporter) Report(o Outcome) {
	connecting := slices.ContainsFunc(o.Desired.Announcements.Sessions, func(s decide.Session) bool {
		return s.Blocked.OK() && !o.Inputs.Announced.Of(s).Established
	})
	if !o.Desired.Undecided && !connecting || !o.Inputs.Now.Before(r.settleAt) {
		r.settled.Store(true)
	}
	r.recordRepairs(o.Repaired)
	r.routeCounts.Store(new(o.Desired.RouteCounts))
	status := describe(o)
	if r.Settled() {
		r.record(r.recorded, status, metav1.NewTime(o.Inputs.Now))
		if !reflect.DeepEqual(r.recorded, status) {
			r.recorded = status
			r.publish(status)
		}
	}
	r.status.Store(status)
}
