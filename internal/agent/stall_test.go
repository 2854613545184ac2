package agent

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyALoopThatStaysStuckIsAStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		// The loop is stuck for 12 s in each minute, and for good after an hour.
		ping := func(ctx context.Context) error {
			if age := time.Since(began); age%time.Minute < 12*time.Second || age >= time.Hour {
				<-ctx.Done()
			}
			return ctx.Err()
		}
		var lastAnswer time.Time
		err := awaitStall(t.Context(), ping, pingInterval, func() { lastAnswer = time.Now() })
		if err == nil || time.Since(began) < time.Hour || time.Since(lastAnswer) != pingInterval+stuckAfter*time.Second {
			t.Errorf("got %v after %v, and %v after the last answer", err, time.Since(began), time.Since(lastAnswer))
		}
	})
}
