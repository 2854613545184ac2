package health

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	// maxOverlapping bounds the probes of one port that begin while an earlier one of the same check awaits its answer.
	maxOverlapping = 64
	// fabricCrowd is how many VIPs on one port are each probed at every fabricInterval. More take turns.
	fabricCrowd = 25
	// alarmGap keeps one VIP that comes and goes from having all the others probed all the time.
	alarmGap = 5 * time.Second
)

// backend is what all the probes of one port share, so that their cost does not grow with the number of
// VIPs on it. Many VIPs on one port never slow the probes of another.
type backend struct {
	overlapping chan struct{}

	mu sync.Mutex
	// resting counts the fabric probes that wait for their turn, and alarm is closed to end that wait.
	resting   int
	alarm     chan struct{}
	nextAlarm time.Time
}

func newBackend() *backend {
	return &backend{overlapping: make(chan struct{}, maxOverlapping), alarm: make(chan struct{})}
}

// overlap returns nil if no further probe may overlap another now.
func (b *backend) overlap() (release func()) {
	select {
	case b.overlapping <- struct{}{}:
		return func() { <-b.overlapping }
	default:
		return nil
	}
}

// rest waits until a VIP that was found served is due for its next probe.
func (b *backend) rest(ctx context.Context) {
	b.mu.Lock()
	b.resting++
	pause, alarm := fabricInterval, b.alarm
	if b.resting > fabricCrowd {
		round := fabricInterval * time.Duration(b.resting) / fabricCrowd
		pause += rand.N(2 * round) // VIPs that failed together must not stay in step.
	}
	b.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-alarm:
	case <-time.After(pause):
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.resting--
}

// raiseAlarm has all VIPs probed now, since one is no longer served.
func (b *backend) raiseAlarm() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now := time.Now(); b.resting > fabricCrowd && now.After(b.nextAlarm) {
		close(b.alarm)
		b.alarm, b.nextAlarm = make(chan struct{}), now.Add(alarmGap)
	}
}
