package agent

import (
	"io"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

// logBacklog is how many lines may wait for whatever reads the log.
const logBacklog = 4096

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
