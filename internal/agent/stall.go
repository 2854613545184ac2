package agent

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"anyvip.dev/anyvip/internal/wake"
)

const (
	// stuckAfter is how many pings in a row, of a second each, the main loop may leave unanswered.
	// Pings are counted, and not seconds, so that a pause of the whole process does not count.
	stuckAfter = 15
	// pingInterval is the pause after a ping that was answered.
	pingInterval = 2 * time.Second
	// hurryTime is how long the agent may take to stop after the second signal.
	hurryTime = 10 * time.Second
)

// alive fails only if the agent has the node's lock and its main loop does not run: never for the API, a switch or a backend.
func (a *agent) alive(ctx context.Context) error {
	for a.hasLock.Load() {
		if s := a.speaker.Load(); s != nil {
			err := s.engine.Ping(ctx)
			if a.speaker.Load() != s {
				return nil // It has handed over meanwhile.
			}
			return err
		}
		if !wake.Sleep(ctx, 10*time.Millisecond) {
			return errors.New("the agent's main loop does not start or end")
		}
	}
	return nil
}

// exitWhenStuck ends the process if its main loop is stuck. BGP and BFD would otherwise go on, and keep the
// route of a dead backend. A waiting agent then takes over, or the supervisor starts a new one.
// Each answer also goes to systemd's watchdog, which covers a process that is frozen as a whole.
func (a *agent) exitWhenStuck(ctx context.Context) error {
	watchdog, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		return err
	}
	interval := pingInterval
	if watchdog > 0 {
		interval = min(interval, watchdog/4)
	}
	go func() {
		notify := func() { _, _ = daemon.SdNotify(false, daemon.SdNotifyWatchdog) } // systemd restarts the agent if this keeps failing.
		if err := awaitStall(ctx, a.alive, interval, notify); err != nil {
			giveUp(err.Error())
		}
	}()
	return nil
}

// awaitStall returns the error of ping once that has failed stuckAfter times in a row, and nil when ctx ends.
func awaitStall(ctx context.Context, ping func(context.Context) error, interval time.Duration, answered func()) error {
	for missed := 0; ctx.Err() == nil; {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		err := ping(attempt)
		cancel()
		if err == nil {
			missed = 0
			answered()
			wake.Sleep(ctx, interval)
			continue
		}
		missed++
		if missed == stuckAfter {
			return err
		}
	}
	return nil
}

func giveUp(why string) {
	slog.Error("exiting", "cause", why)
	FlushLog()
	os.Exit(1)
}
