package kube

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/wake"
)

const (
	nodeStates = "bgpnodestates"
	// reportPause gathers a burst of changes into one write.
	reportPause = 100 * time.Millisecond
	// recheckInterval is how often to read the object, in case somebody deleted it.
	recheckInterval = time.Minute
	// maxWithChecks keeps a report on many VIPs within the size of an object.
	maxWithChecks = 200
	// maxSiblings bounds the siblings that a report names.
	maxSiblings = 20
)

// Reporter keeps the node's BGPNodeState up to date, writing only on change.
type Reporter struct {
	client *Client
	want   atomic.Pointer[v1alpha1.NodeStatus]
	wake   wake.Signal
	stop   context.CancelFunc
	done   chan struct{}
	have   *v1alpha1.BGPNodeState // nil if it must be read
}

// NewReporter starts a Reporter. Only the node's speaker may have one.
func (c *Client) NewReporter() *Reporter {
	ctx, stop := context.WithCancel(context.Background())
	r := &Reporter{client: c, wake: wake.New(), stop: stop, done: make(chan struct{})}
	go r.run(ctx)
	return r
}

// Report sets what to write. The status must not be changed afterwards.
func (r *Reporter) Report(status *v1alpha1.NodeStatus) {
	status = new(*status)
	// Otherwise each change on one node would be a write by every other.
	faulty := slices.DeleteFunc(slices.Clone(status.Siblings.Nodes), func(s v1alpha1.SiblingStatus) bool { return s.Reason == "" })
	status.Siblings.Nodes = faulty[:min(len(faulty), maxSiblings)]
	status.VIPs = slices.Clone(status.VIPs)
	for i := range status.VIPs {
		status.VIPs[i].AnnouncingSiblings = 0
		if len(status.VIPs) > maxWithChecks {
			status.VIPs[i].Checks = nil
		}
	}
	r.want.Store(status)
	r.wake.Send()
}

// Close stops reporting, after one brief try at the last status if flush is set.
func (r *Reporter) Close(flush bool) {
	r.stop()
	<-r.done
	if flush {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		_ = r.write(ctx) // the manager does not count a node whose agent is gone
	}
}

func (r *Reporter) run(ctx context.Context) {
	defer close(r.done)
	next := time.NewTimer(recheckInterval)
	for {
		select {
		case <-ctx.Done():
			return
		case <-next.C:
			r.have = nil
			next.Reset(recheckInterval)
		case <-r.client.watchBroke:
			r.have = nil
		case <-r.wake:
		}
		attempt, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := r.write(attempt)
		cancel()
		pause := reportPause
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			next.Reset(0)
		} else if ctx.Err() == nil && r.client.note(nodeStates, err) != nil {
			pause = time.Second
			next.Reset(0)
		}
		wake.Sleep(ctx, pause)
	}
}

func (r *Reporter) write(ctx context.Context) error {
	snapshot, want := r.client.Snapshot(), r.want.Load()
	if snapshot == nil || snapshot.Node == nil || want == nil {
		return nil // without a Node to own it, the object would never be collected
	}
	api, name := r.client.ours, snapshot.Node.Name
	state := r.have
	r.have = nil // It must be read again if the write fails.
	if state == nil || state.Name != name {
		state = &v1alpha1.BGPNodeState{}
		if err := api.Get().Resource(nodeStates).Name(name).Do(ctx).Into(state); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	owners := []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: name, UID: snapshot.Node.UID}}
	if !equality.Semantic.DeepEqual(state.Status, *want) || !equality.Semantic.DeepEqual(state.OwnerReferences, owners) {
		request := api.Put().Name(name)
		if state.ResourceVersion == "" {
			request = api.Post()
		}
		state.Name, state.OwnerReferences, state.Status, state.ManagedFields = name, owners, *want, nil
		written := &v1alpha1.BGPNodeState{}
		if err := request.Resource(nodeStates).Body(state).Do(ctx).Into(written); err != nil {
			return err
		}
		state.ResourceVersion = written.ResourceVersion
	}
	r.have = state
	return nil
}
