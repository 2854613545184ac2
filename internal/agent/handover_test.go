package agent

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/engine"
	"anyvip.dev/anyvip/internal/nodeapi/control"
)

var errInjected = errors.New("injected")

// sharedNode plays the lock, and the other agent that holds it at first.
type sharedNode struct {
	free chan struct{} // It has a value while nobody holds the lock.

	mu     sync.Mutex
	events []string
	waiter bool
	// Each of these errors fails the calls that it is named for.
	acquireErr, takeOverErr, handOverErr, statusErr, speakErr error
}

func (n *sharedNode) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *sharedNode) note(event string, err *error) (result error) {
	n.locked(func() { n.events, result = append(n.events, event), *err })
	return result
}

func (n *sharedNode) Claim() func()    { return func() {} }
func (n *sharedNode) HasSpeaker() bool { return len(n.free) == 0 }
func (n *sharedNode) HasWaiter() bool  { return n.waiter }

func (n *sharedNode) EvictIfFrozen(context.Context) {}

func (n *sharedNode) Close() error {
	n.free <- struct{}{}
	return nil
}

func (n *sharedNode) Acquire(ctx context.Context) (io.Closer, error) {
	if n.acquireErr != nil {
		return nil, n.acquireErr
	}
	select {
	case <-n.free:
		return n, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (n *sharedNode) Status(context.Context) (v1alpha1.NodeStatus, error) {
	return v1alpha1.NodeStatus{}, n.statusErr
}

func (n *sharedNode) HandOver(context.Context, bool) error {
	if err := n.note("ask", &n.handOverErr); err != nil {
		return err
	}
	return n.Close()
}

func (n *sharedNode) canTakeOver(context.Context, otherAgent) (err error) {
	n.locked(func() { err = n.takeOverErr })
	return err
}

func (n *sharedNode) speak(_ bool, signals engine.Signals) (bool, error) {
	if err := n.note("speak", &n.speakErr); err != nil {
		return false, err
	}
	<-signals.Stop
	if signals.AgentWaits() {
		return true, n.note("hand over", new(error))
	}
	return false, n.note("drain", new(error))
}

func TestTakingTurns(t *testing.T) {
	for name, c := range map[string]struct {
		node *sharedNode
		// mend clears the errors after the first attempt to ask.
		mend    bool
		want    []string
		wantErr error
	}{
		"it takes over, and drains at the end":         {node: &sharedNode{}, want: []string{"ask", "speak", "drain"}},
		"it does not ask while it would do worse":      {node: &sharedNode{takeOverErr: errInjected}},
		"it asks once it can do the job":               {node: &sharedNode{takeOverErr: errInjected}, mend: true, want: []string{"ask", "speak", "drain"}},
		"it asks again after a failure":                {node: &sharedNode{handOverErr: errInjected}, mend: true, want: []string{"ask", "ask", "speak", "drain"}},
		"it does not ask again once outranked":         {node: &sharedNode{handOverErr: control.ErrOutranked}, mend: true, want: []string{"ask"}},
		"it hands over to a waiting agent":             {node: &sharedNode{waiter: true}, want: []string{"ask", "speak", "hand over"}},
		"it drains if that agent never comes to speak": {node: &sharedNode{waiter: true, statusErr: errInjected}, want: []string{"ask", "speak", "hand over", "speak", "drain"}},
		"it exits if the lock fails":                   {node: &sharedNode{acquireErr: errInjected}, wantErr: errInjected},
		"it exits if the engine cannot start":          {node: &sharedNode{speakErr: errInjected}, want: []string{"ask", "speak"}, wantErr: errInjected},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := c.node
				n.free = make(chan struct{}, 1)
				if c.mend {
					time.AfterFunc(60*time.Millisecond, func() { n.locked(func() { n.takeOverErr, n.handOverErr = nil, nil }) })
				}
				stopping, cancel := context.WithCancel(t.Context())
				time.AfterFunc(time.Minute, cancel)
				err := turns{lock: n, other: n, canTakeOver: n.canTakeOver, speak: n.speak, stopping: stopping, hurrying: t.Context()}.take()
				synctest.Wait()
				if !errors.Is(err, c.wantErr) || !slices.Equal(n.events, c.want) {
					t.Errorf("got %q and %v, want %q and %v", n.events, err, c.want, c.wantErr)
				}
				if slices.Contains(n.events, "speak") && n.HasSpeaker() {
					t.Error("it kept the lock")
				}
			})
		})
	}
}
