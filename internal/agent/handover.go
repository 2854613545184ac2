package agent

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/engine"
	"anyvip.dev/anyvip/internal/nodeapi/control"
	"anyvip.dev/anyvip/internal/wake"
)

// handOverTimeout is how long the other side of a hand-over may take.
const handOverTimeout = 4 * time.Second

// speakerLock is held by the one agent that speaks for the node. See statedir.Dir.
type speakerLock interface {
	Acquire(context.Context) (io.Closer, error)
	Claim() (release func())
	HasSpeaker() bool
	HasWaiter() bool
}

// otherAgent is whichever agent speaks for the node. See control.Agent.
type otherAgent interface {
	Status(context.Context) (v1alpha1.NodeStatus, error)
	HandOver(ctx context.Context, askerUsesAPI bool) error
	EvictIfFrozen(context.Context)
}

// turns is how the agents on one node take turns to speak for it.
type turns struct {
	lock    speakerLock
	other   otherAgent
	usesAPI bool
	// canTakeOver says why this agent would do worse than the other.
	canTakeOver func(context.Context, otherAgent) error
	speak       func(resumes bool, signals engine.Signals) (handedOver bool, err error)

	stopping context.Context // It ends at the first signal.
	hurrying context.Context // It ends at the second.
}

// take waits and speaks by turns, until a signal comes.
func (t turns) take() error {
	// Having handed over, an agent never asks for the node back: it waits until the lock is free.
	for first := true; ; first = false {
		resumes := !first || t.lock.HasSpeaker()
		lock, err := t.await(first)
		if errors.Is(err, context.Canceled) {
			return nil
		}
		if err != nil {
			return err
		}
		handedOver, err := t.speakWith(lock, resumes, t.lock.HasWaiter)
		if !handedOver {
			return err
		}
		if t.stopping.Err() != nil {
			return t.confirmHandOver()
		}
		slog.Info("handed over to another agent; waiting in case it stops")
	}
}

// await takes the lock. If ask is set, it asks the holder for it as soon as this agent can do the job.
func (t turns) await(ask bool) (io.Closer, error) {
	ctx, cancel := context.WithCancel(t.stopping)
	defer cancel()
	go t.other.EvictIfFrozen(ctx)
	if ask {
		go t.keepAsking(ctx)
	}
	return t.lock.Acquire(ctx)
}

func (t turns) keepAsking(ctx context.Context) {
	logged := ""
	for delay := 50 * time.Millisecond; wake.Sleep(ctx, delay); delay = min(2*delay, time.Second) {
		err := t.ask(ctx)
		if err != nil && ctx.Err() == nil && err.Error() != logged {
			logged = err.Error()
			slog.Info("waiting while another agent speaks for this node", "because", logged)
		}
		if errors.Is(err, control.ErrOutranked) {
			return
		}
	}
}

func (t turns) ask(ctx context.Context) error {
	if err := t.canTakeOver(ctx, t.other); err != nil {
		return err
	}
	release := t.lock.Claim()
	if release == nil {
		return nil // A third agent has asked first.
	}
	defer release()
	if err := t.other.HandOver(ctx, t.usesAPI); err != nil {
		return err
	}
	wake.Sleep(ctx, handOverTimeout) // It ends as soon as this agent has the lock.
	return nil
}

func (t turns) speakWith(lock io.Closer, resumes bool, agentWaits func() bool) (handedOver bool, err error) {
	defer lock.Close()
	return t.speak(resumes, engine.Signals{Stop: t.stopping.Done(), Hurry: t.hurrying.Done(), AgentWaits: agentWaits})
}

// confirmHandOver makes sure that the agent which was waiting did take over. If
// it is stopping too, as at shutdown, the node must still be drained.
func (t turns) confirmHandOver() error {
	for end := time.Now().Add(handOverTimeout); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		if _, err := t.other.Status(t.hurrying); err == nil {
			slog.Info("handed over to the waiting agent")
			return nil
		}
		if !t.lock.HasWaiter() {
			break
		}
	}
	ctx, cancel := context.WithTimeout(t.hurrying, 100*time.Millisecond)
	defer cancel()
	lock, err := t.lock.Acquire(ctx)
	switch {
	case err == nil:
		_, err = t.speakWith(lock, true, func() bool { return false })
	case ctx.Err() != nil:
		return nil // Another agent has the lock.
	}
	return err
}
