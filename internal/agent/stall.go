package agent

import (
	"context"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"anyvip.dev/anyvip/internal/wake"
)

const (
	// stuckAfter is how many pings in a row, of a second each, the main loop may leave unanswered.
	// Pings are counted, and not seconds, so that a pause of the whole process does not count.
	stuckAfter = 15
	// hurryTime is how long the agent may take to stop after the second signal.
	hurryTime = 10 * time.Second
	// logBacklog is how many lines may wait for whatever reads the log.
	logBacklog = 4096
)

// watchLoop ends the process if its main loop is stuck. BGP and BFD would otherwise go on, and
// keep the route of a dead backend. A waiting agent then takes over, or the supervisor starts a new one.
func (a *agent) watchLoop(ctx context.Context) {
	for missed := 0; missed < stuckAfter; missed++ {
		ping, cancel := context.WithTimeout(ctx, time.Second)
		err := a.alive(ping)
		cancel()
		if err == nil || ctx.Err() != nil {
			missed = -1
			if !wake.Sleep(ctx, 2*time.Second) {
				return
			}
		}
	}
	giveUp("the agent's main loop is stuck")
}

func giveUp(why string) {
	slog.Error("exiting", "cause", why)
	FlushLog()
	os.Exit(1)
}

// logQueue passes lines on in the background, and drops those that find no room. A
// journal or container runtime that stops reading thus cannot delay a withdrawal.
type logQueue struct {
	lines   chan []byte
	waiting atomic.Int64
	dropped atomic.Int64
}

var stderr = newLogQueue(os.Stderr)

func newLogQueue(to io.Writer) *logQueue {
	q := &logQueue{lines: make(chan []byte, logBacklog)}
	go func() {
		for line := range q.lines {
			_, _ = to.Write(line) // There is nowhere to report a failure.
			if q.waiting.Add(-1) == 0 && q.dropped.Load() > 0 {
				slog.New(slog.NewTextHandler(to, nil)).Warn("the log was not read for a while", "linesLost", q.dropped.Swap(0))
			}
		}
	}()
	return q
}

func (q *logQueue) Write(line []byte) (int, error) {
	q.waiting.Add(1)
	select {
	case q.lines <- slices.Clone(line):
	default:
		q.dropped.Add(1)
		q.waiting.Add(-1)
	}
	return len(line), nil
}

// FlushLog waits up to a second for the log to be written.
func FlushLog() {
	for deadline := time.Now().Add(time.Second); stderr.waiting.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
}
