package health

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
	"anyvip.dev/anyvip/internal/wake"
)

const (
	// maxInFlight bounds the probes that one silent backend can tie up.
	maxInFlight = 16
	// lateLimit is how long past its timeout one probe waits, to tell slow from frozen.
	lateLimit = 10 * time.Second
	// A probe puts its check in doubt once it has taken slowFactor times as long as usual, and at least minSlow.
	slowFactor = 4
	minSlow    = 100 * time.Millisecond
)

// checker turns one check's probes into a verdict.
type checker struct {
	check    spec.Check
	backend  *backend
	prober   *prober
	changed  func()
	stop     context.CancelFunc
	closed   wake.Signal         // the backend closed a connection
	reported *decide.CheckResult // What the Monitor last saw in result.
	result   atomic.Pointer[decide.CheckResult]

	inFlight  atomic.Int32
	awaited   atomic.Int32 // Those in flight that have not timed out.
	lingering atomic.Bool  // One probe is waiting past its timeout.

	mu       sync.Mutex
	newest   uint64 // the latest probe that has counted
	failures int
	usual    time.Duration // A moving average of how long passing probes take.
	lateAt   time.Time     // of the last answer that came after its timeout
}

func newChecker(check spec.Check, backend *backend, credential credentialFunc, changed func(), stop context.CancelFunc) *checker {
	c := &checker{check: check, backend: backend, changed: changed, stop: stop, closed: wake.New()}
	c.result.Store(&decide.NoResult)
	c.prober = newProber(check, dialLocal(check), credential, c.closed.Send)
	return c
}

func (c *checker) run(ctx context.Context) {
	defer c.prober.close()
	// Checks that start together must not stay in step: a burst of probes would hold up a withdrawal.
	ticker := time.NewTicker(1 + rand.N(c.check.Interval))
	defer ticker.Stop()
	phased := false
	// A dying process may accept and reset a connection or two before its port
	// closes; a live one that closes every connection must not cause a storm.
	early := rate.NewLimiter(rate.Every(max(c.check.Interval, time.Second)), 4)
	for n := uint64(1); ; n++ {
		c.begin(ctx, n)
		for due := false; !due; {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
				due = true
				if !phased {
					ticker.Reset(c.check.Interval)
					phased = true
				}
			case <-c.closed:
				due = early.Allow()
			}
		}
	}
}

// begin starts probe n, unless too many wait already.
func (c *checker) begin(ctx context.Context, n uint64) {
	if c.inFlight.Load() >= maxInFlight {
		return
	}
	release := func() {}
	if c.awaited.Load() > 0 {
		release = c.backend.overlap()
	}
	if release == nil {
		return
	}
	c.inFlight.Add(1)
	c.awaited.Add(1)
	go c.probe(ctx, n, func() {
		c.awaited.Add(-1)
		release()
	})
}

// probe calls settled once it has an answer or has timed out.
func (c *checker) probe(ctx context.Context, n uint64, settled func()) {
	defer c.inFlight.Add(-1)
	ctx, cancel := context.WithTimeout(ctx, c.check.Timeout+lateLimit)
	defer cancel()
	timeout := time.AfterFunc(c.check.Timeout, func() {
		settled()
		c.record(n, decide.CheckResult{Health: vip.Silent, Why: reason.Because(reason.BackendTimeout, "no answer within %v", c.check.Timeout)})
		if c.lingering.CompareAndSwap(false, true) {
			context.AfterFunc(ctx, func() { c.lingering.Store(false) })
		} else {
			cancel()
		}
	})
	began := time.Now()
	slow := time.AfterFunc(c.slowAfter(), func() { c.doubt(n) })
	r := c.prober.probe(ctx)
	wasSlow := !slow.Stop()
	if r.Health == vip.Passing {
		r.InDoubt = wasSlow
		c.noteDuration(min(time.Since(began), c.check.Timeout))
	}
	if timeout.Stop() {
		settled()
		c.record(n, r)
	} else if r.Health <= vip.Unready {
		c.mu.Lock()
		c.lateAt = time.Now()
		c.mu.Unlock()
	}
}

func (c *checker) slowAfter() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return max(slowFactor*c.usual, minSlow)
}

func (c *checker) noteDuration(took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.usual += (took - c.usual) / 8
}

// doubt notes that probe n is slow, unless it or a later one has finished.
func (c *checker) doubt(n uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n > c.newest && c.result.Load().Health == vip.Passing {
		c.publish(decide.CheckResult{InDoubt: true})
	}
}

// record counts probe n, unless a later one has finished first.
func (c *checker) record(n uint64, r decide.CheckResult) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n < c.newest {
		return
	}
	c.newest = n
	if r.Reason == reason.BackendTimeout && time.Since(c.lateAt) < c.check.Timeout+lateLimit {
		r = decide.CheckResult{Health: vip.Unready, Why: reason.Because(reason.BackendSlow, "answers, but not within %v", c.check.Timeout)}
	}
	last := *c.result.Load()
	c.failures++
	if r.Health == vip.Passing {
		c.failures = 0
	} else if r.Health != vip.Refused && c.failures < c.check.FailureThreshold {
		switch last.Health {
		case vip.Passing:
			r = decide.CheckResult{InDoubt: true}
		case vip.Pending:
			r.Health = vip.Pending
		}
	}
	c.publish(r)
}

func (c *checker) publish(r decide.CheckResult) {
	if r != *c.result.Load() {
		c.result.Store(&r)
		c.changed()
	}
}
