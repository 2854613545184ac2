package chaos_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"anyvip.dev/anyvip/test/lab"
)

var (
	seed       = flag.Uint64("seed", 1, "seed of the first lab's schedule; each further lab adds one")
	labs       = flag.Int("labs", 1, "how many labs run side by side")
	faultCount = flag.Int("faults", 6, "faults in each lab")
	only       = flag.String("only", "", "if set, inject each fault whose name matches this expression once, in place of a random schedule")
	slack      = flag.Duration("slack", 0, "if set, fail when a documented time is exceeded by more than this")
)

const (
	drainTime = 2 * time.Second
	// watchFor is how long clients go on after the routes have settled.
	watchFor = 1500 * time.Millisecond
)

type blow struct {
	fault
	master, uplink int
}

func (b blow) String() string {
	return fmt.Sprintf("%s (n%d, uplink %d)", b.name, b.master+1, b.uplink)
}

// schedule returns rounds of one fault, or of two at different masters.
func schedule(seed uint64, count int) (rounds [][]blow) {
	r := rand.New(rand.NewPCG(seed, 0))
	if *only != "" {
		for _, f := range faults {
			if regexp.MustCompile(*only).MatchString(f.name) {
				rounds = append(rounds, []blow{{f, r.IntN(3), r.IntN(2)}})
			}
		}
		return rounds
	}
	for count > 0 {
		first := blow{faults[r.IntN(len(faults))], r.IntN(3), r.IntN(2)}
		second := blow{faults[r.IntN(len(faults))], (first.master + 1 + r.IntN(2)) % 3, r.IntN(2)}
		round := []blow{first}
		if !first.alone && !second.alone && count > 1 {
			round = append(round, second)
		}
		rounds, count = append(rounds, round), count-len(round)
	}
	return rounds
}

func TestChaos(t *testing.T) {
	for i := range *labs {
		seed := *seed + uint64(i)
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			var done []string
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("-seed=%d -faults=%d failed after these rounds:\n%s", seed, *faultCount, strings.Join(done, "\n"))
				}
			})
			w := newWorld(t, fmt.Sprint("drainTime: ", drainTime))
			for _, round := range schedule(seed, *faultCount) {
				done = append(done, fmt.Sprint(time.Now().Format("15:04:05.000 "), round))
				w.play(round)
				if strays := w.strayRoutes(); strays != nil {
					t.Errorf("prefixes that were never configured reached a switch: %v", strays)
				}
				if t.Failed() {
					return
				}
			}
			w.stopAndCheckClean()
			over := slices.DeleteFunc(slices.Clone(w.excess), func(d time.Duration) bool { return d <= 0 })
			t.Logf("%d rounds; %d of %d times were over their limit, the worst by %v",
				len(done), len(over), len(w.excess), slices.Max(append(over, 0)).Round(time.Millisecond))
		})
	}
}

// play injects a round's faults, judges from the switches and a client, and heals them.
func (w *world) play(round []blow) {
	loads := map[string]*lab.Load{}
	for vip, url := range urls {
		loads[vip] = w.Client.StartLoad(url, lab.LoadOptions{PerSecond: 10, Timeout: 2 * time.Second})
	}
	var heals []func()
	var within time.Duration
	began := time.Now()
	for _, b := range round {
		heals = append(heals, b.inject(w, w.masters[b.master], b.uplink))
		within = max(within, b.within)
	}
	if within != never {
		began = time.Now()
	}

	serving := map[string][]string{}
	for vip := range urls {
		serving[vip] = []string{"n1", "n2", "n3"}
	}
	slices.SortFunc(round, func(a, b blow) int { return cmp.Compare(a.routeWithin(), b.routeWithin()) })
	for _, b := range round {
		m := w.masters[b.master]
		for _, vip := range b.loses {
			serving[vip] = slices.DeleteFunc(serving[vip], func(name string) bool { return name == m.Name })
			w.waitNoPath(m, vip)
			w.judgeTime("the last route to "+m.Name+" went", time.Since(began), b.routeWithin())
		}
	}
	time.Sleep(watchFor) // the clients' traffic is the measurement
	for vip, load := range loads {
		if within > 0 {
			w.Client.WaitAnswers(urls[vip], serving[vip]...)
		}
		report := load.Stop()
		if err := report.Err(); within == never && err != nil {
			w.t.Logf("%v: %s: %v", round, vip, err)
		}
		w.judgeTime(fmt.Sprintf("the last request to %s failed (%v)", vip, report.Since(began.Add(within)).Err()), report.Outage(began), within)
	}
	for _, heal := range heals {
		heal()
	}
	w.waitWhole()
	for _, m := range w.masters {
		m.api.WaitReady()
	}
}

func (w *world) judgeTime(what string, took, limit time.Duration) {
	if limit == 0 {
		return
	}
	w.excess = append(w.excess, took-limit)
	if *slack > 0 && took > limit+*slack {
		w.t.Errorf("%s after %v; the limit is %v", what, took, limit)
	}
}

// waitNoPath waits until the master's switches have no route to it at any rank.
func (w *world) waitNoPath(m *master, vip string) {
	// The kernel's routes are cheap to poll, and go first.
	w.Until(m.Name+" gets no traffic for "+vip, func() bool { return !slices.Contains(w.routed(vip), m.Name) })
	for _, leaf := range m.Rack.Leaves {
		w.Until(leaf.Name+" has no path to "+m.Name, func() bool {
			return !slices.ContainsFunc(leaf.Paths(vip), func(p lab.Path) bool { return p.From == m.Name })
		})
	}
}
