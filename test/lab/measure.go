package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Measuring is the load by which outages are measured. Its timeout is shorter than TCP's first
// retransmission, so a lost SYN is a failure.
var Measuring = LoadOptions{PerSecond: 100, Timeout: 900 * time.Millisecond}

// Trial injects a fault under a load, and returns the outage once two seconds have had no failure.
// If inject blocks, the outage counts from when it returned.
func (l *Load) Trial(inject func()) time.Duration {
	inject()
	fault := time.Now()
	for time.Since(fault) < l.Report().Outage(fault)+2*time.Second && time.Since(fault) < 2*Patience {
		time.Sleep(100 * time.Millisecond)
	}
	return l.Stop().Outage(fault)
}

// Lost keeps the requests that could not connect or got a bad status. It is for nodes that are
// not siblings, where a connection that is open while a switch rehashes may be reset or hang.
func (r Report) Lost() Report {
	return slices.DeleteFunc(r.Failures(), func(q Request) bool {
		return q.Connected && !errors.Is(q.Err, errStatus) || errors.Is(q.Err, syscall.ECONNRESET)
	})
}

// Summary gives the median and the worst of some trials, and their number.
func Summary(trials []time.Duration) string {
	sorted, n := slices.Sorted(slices.Values(trials)), len(trials)
	median := (sorted[(n-1)/2] + sorted[n/2]) / 2
	return fmt.Sprintf("median %5d ms, worst %5d ms, of %2d", median.Milliseconds(), sorted[n-1].Milliseconds(), n)
}

// TimeCommand prints how long the anyvip program takes, in five runs that must succeed.
func TimeCommand(t T, label string, args ...string) {
	t.Helper()
	timeCommand(t, exec.Command, label, args)
}

// TimeCommand is the function of that name, on the host.
func (h *Host) TimeCommand(label string, args ...string) {
	h.lab.t.Helper()
	timeCommand(h.lab.t, h.Command, label, args)
}

func timeCommand(t T, command func(string, ...string) *exec.Cmd, label string, args []string) {
	t.Helper()
	program := Binary(t, "anyvip")
	var trials []time.Duration
	for range 5 {
		start := time.Now()
		out, err := command(program, args...).CombinedOutput()
		trials = append(trials, time.Since(start))
		Must(t, Expect(err == nil, "%s: %v: %s", label, err, out))
	}
	fmt.Printf("  %-32s %s\n", label, Summary(trials))
}

// Compare measures several things at once, each with a T of its own, and prints a line for each.
func Compare(t T, title string, names []string, measure func(t T, i int) string) {
	t.Helper()
	lines := make([]string, len(names))
	var measuring sync.WaitGroup
	for i, name := range names {
		measuring.Go(func() {
			if !Run(func(t T) { lines[i] = measure(t, i) }) {
				t.Errorf("%s: %s failed", title, name)
			}
		})
	}
	measuring.Wait()
	fmt.Printf("\n%s\n", title)
	for i, name := range names {
		fmt.Printf("  %-32s %s\n", name, lines[i])
	}
}

// Run calls f with a T that logs to standard error, for use outside a test's goroutine. It reports
// whether f succeeded.
func Run(f func(T)) bool {
	t := &standalone{}
	var running sync.WaitGroup
	running.Go(func() { f(t) })
	running.Wait()
	for _, cleanup := range slices.Backward(t.cleanups) {
		running.Go(cleanup)
		running.Wait()
	}
	return !t.Failed()
}

type standalone struct {
	failed   atomic.Bool
	cleanups []func()
}

func (*standalone) Helper()                         {}
func (*standalone) Logf(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }
func (t *standalone) Failed() bool                  { return t.failed.Load() }
func (t *standalone) Cleanup(f func())              { t.cleanups = append(t.cleanups, f) }

func (t *standalone) Errorf(format string, args ...any) {
	t.Logf(format, args...)
	t.failed.Store(true)
}

func (t *standalone) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	runtime.Goexit()
}
