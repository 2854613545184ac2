// Package wake lets a goroutine wait for work, or for a time.
package wake

import (
	"context"
	"time"
)

// Signal is received from by one goroutine. Sends that it has yet to see count as one.
type Signal chan struct{}

// New returns a Signal that has not been sent.
func New() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Sleep waits for a time, and reports whether ctx has outlasted it.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
