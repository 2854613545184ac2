package agent

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"anyvip.dev/anyvip/internal/nodeapi/control"
)

// successorWait is how long the other side of a hand-over may take.
const successorWait = 4 * time.Second

var (
	errOutranked = errors.New("the agent that speaks uses the API, and this one does not")
	errNotRead   = errors.New("the API has not been read yet")
)

// live takes turns with the node's other agents until a signal comes.
func (a *agent) live() error {
	// Having handed over, an agent never asks for the node back: it waits until the lock is free.
	for ask := true; ; ask = false {
		a.follows = !ask || a.dir.HasSpeaker()
		lock, err := a.awaitTurn(ask)
		if errors.Is(err, context.Canceled) {
			return nil
		} else if err != nil {
			return err
		}
		handedOver, err := a.speak(lock, true)
		if !handedOver {
			return err
		}
		if a.stopping.Err() != nil {
			return a.confirmSuccessor()
		}
		slog.Info("handed over to another agent; waiting in case it stops")
	}
}

// awaitTurn takes the lock. If ask is set, it asks the holder for it as soon as this agent can do the job.
func (a *agent) awaitTurn(ask bool) (io.Closer, error) {
	ctx, cancel := context.WithCancel(a.stopping)
	defer cancel()
	if ask {
		go a.askForHandOver(ctx)
	}
	return a.dir.Acquire(ctx)
}

func (a *agent) askForHandOver(ctx context.Context) {
	pause := func(d time.Duration) bool {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(d):
			return true
		}
	}
	last := ""
	for delay := 50 * time.Millisecond; pause(delay); delay = min(2*delay, time.Second) {
		err := a.fit(ctx)
		if err == nil {
			release := a.dir.Claim()
			if release == nil {
				continue
			}
			_, err = control.Call(ctx, control.Socket(a.StateDir), control.HandOverRoute, map[bool]string{true: "api"}[a.api != nil])
			if err == nil {
				pause(successorWait)
			}
			release()
		}
		if err != nil && ctx.Err() == nil && err.Error() != last {
			last = err.Error()
			slog.Info("waiting while another agent speaks for this node", "because", last)
		}
		if last == errOutranked.Error() {
			return
		}
	}
}

// speak runs an engine, and gives up the lock. With mayHandOver, a signal hands the
// node to a waiting agent if there is one.
func (a *agent) speak(lock io.Closer, mayHandOver bool) (handedOver bool, err error) {
	defer lock.Close()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	e, err := newEngine(ctx, a)
	if err != nil {
		return false, err
	}
	defer e.serve(ctx)()
	a.engine.Store(e)
	defer a.engine.Store(nil)
	return e.run(mayHandOver)
}

// confirmSuccessor makes sure that the agent which was waiting did take over. If
// it is stopping too, as at shutdown, the node must still be drained.
func (a *agent) confirmSuccessor() error {
	for end := time.Now().Add(successorWait); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		if _, err := control.Status(a.hurrying, a.StateDir); err == nil {
			slog.Info("handed over to the waiting agent")
			return nil
		}
		if !a.dir.HasWaiter() {
			break
		}
	}
	ctx, cancel := context.WithTimeout(a.hurrying, 100*time.Millisecond)
	defer cancel()
	lock, err := a.dir.Acquire(ctx)
	if ctx.Err() != nil && err != nil {
		return nil // another agent has it
	} else if err == nil {
		_, err = a.speak(lock, false)
	}
	return err
}
