package agent_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"anyvip.dev/anyvip/test/lab"
)

const (
	trials = 10
	// slowBudget ends the trials of a contender whose outages are longer than slowOutage.
	slowBudget = 50 * time.Second
	slowOutage = 4 * time.Second
)

// compare measures all contenders at once, each in a lab of its own.
func compare(b *testing.B, title string, measure func(lab.T, contender) string) {
	lab.Binary(b, "anyvip-agent")
	var names []string
	for _, c := range contenders {
		names = append(names, c.name)
	}
	lab.Compare(b, title, names, func(t lab.T, i int) string { return measure(t, contenders[i]) })
}

// load starts the client, and waits for a random point in the contender's timers.
func (a *arena) load() *lab.Load {
	time.Sleep(time.Second + rand.N(a.period))
	load := a.Client.StartLoad(a.url, lab.Measuring)
	time.Sleep(100 * time.Millisecond)
	return load
}

func BenchmarkFailover(b *testing.B) {
	restore := func(s *lab.Server) { s.Backend.Restore() }
	for _, fault := range []struct {
		name           string
		inject, repair func(*lab.Server)
	}{
		{"killed", func(s *lab.Server) { s.Backend.Kill() }, restore},
		{"503", func(s *lab.Server) { s.Backend.Fail(http.StatusServiceUnavailable) }, restore},
		{"frozen", func(s *lab.Server) { s.Backend.Freeze() }, restore},
		{"silent", func(s *lab.Server) { s.CutOff() }, func(s *lab.Server) { s.Reconnect() }},
	} {
		b.Run(fault.name, func(b *testing.B) {
			compare(b, "Outage: "+fault.name, func(t lab.T, c contender) string {
				a, start := newArena(t, c), time.Now()
				var outages []time.Duration
				for {
					outage := a.load().Trial(func() { fault.inject(a.n1) })
					outages = append(outages, outage)
					if len(outages) == trials || outage > slowOutage && time.Since(start) > slowBudget {
						return lab.Summary(outages)
					}
					fault.repair(a.n1)
					a.settle()
				}
			})
		})
	}

	b.Run("SIGTERM", func(b *testing.B) {
		compare(b, "SIGTERM to the process that holds the VIP", func(t lab.T, c contender) string {
			const trials = 5
			a, lost, failed := newArena(t, c), 0, 0
			for range trials {
				load := a.load()
				load.Trial(func() {
					// ExaBGP now and then misses a signal. The repeat comes long after any drain has ended.
					var sent time.Time
					a.Until("the process exits", func() bool {
						if time.Since(sent) > 20*time.Second {
							sent, _ = time.Now(), syscall.Kill(a.speaker.PID(), syscall.SIGTERM)
						}
						return !a.speaker.Running()
					})
				})
				lost, failed = lost+len(load.Report().Lost()), failed+len(load.Report().Failures())
				a.settle()
			}
			return fmt.Sprintf("%3d could not connect, %3d broke while open, in %d trials", lost, failed-lost, trials)
		})
	})
}

// BenchmarkOpenConnections counts the connections to n2 and n3 that break as n1 dies, and as it returns.
func BenchmarkOpenConnections(b *testing.B) {
	compare(b, "Other nodes' open connections that break when one of three", func(t lab.T, c contender) string {
		a := newArena(t, c)
		address, err := url.Parse(c.url)
		lab.Must(t, err)
		broken := func(change func()) string {
			uploads := a.Client.StartUploads(60, net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), "80")))
			change()
			errs, all := uploads.Broken(), uploads.Nodes()
			return fmt.Sprintf("%2d of %2d", len(errs["n2"])+len(errs["n3"]), all["n2"]+all["n3"])
		}
		died := broken(func() { a.load().Trial(a.n1.CutOff) })
		returned := broken(func() {
			a.n1.Reconnect()
			a.settle()
		})
		return fmt.Sprintf("dies: %s, returns: %s", died, returned)
	})
}

func BenchmarkStart(b *testing.B) {
	compare(b, "Start to the first answer on the VIP", func(_ lab.T, c contender) string {
		var times []time.Duration
		for range 5 {
			if !lab.Run(func(t lab.T) {
				f := c.newSwitch(t)
				n1 := f.AddServers(1)[0]
				time.Sleep(time.Second + rand.N(2*time.Second)) // The switch settles, and the contenders' starts spread out.
				load, start := f.Client.StartLoad(c.url, lab.Measuring), time.Now()
				c.start(t, f, n1)
				f.Until("the VIP answers", func() bool { return len(load.Report().Answers()) > 0 })
				// A request may have waited in the switch for ARP, so go by when it ended.
				first := lab.Patience
				for _, q := range load.Stop() {
					if q.Err == nil {
						first = min(first, q.Start.Add(q.Took).Sub(start))
					}
				}
				times = append(times, first)
			}) {
				b.Fail()
				return "failed"
			}
		}
		return lab.Summary(times)
	})
}

func BenchmarkIdle(b *testing.B) {
	compare(b, "All of one node's processes, idle", func(t lab.T, c contender) string {
		const span = 30 * time.Second
		a := newArena(t, c)
		time.Sleep(3 * time.Second)
		before, _ := usage(a.n1.Host)
		time.Sleep(span)
		after, resident := usage(a.n1.Host)
		return fmt.Sprintf("%5.1f MiB resident, %5.2f%% of a core", float64(resident)/(1<<20), 100*float64(after-before)/float64(span))
	})
}

// usage sums the CPU time, with that of ended children, and the resident memory of a host's processes.
func usage(h *lab.Host) (cpu time.Duration, resident int) {
	const tick = 10 * time.Millisecond
	for field := range strings.FieldsSeq(h.Run("ip", "netns", "pids", filepath.Base(h.Netns))) {
		pid, _ := strconv.Atoi(field)
		process, err := procfs.NewProc(pid)
		if err != nil || pid == os.Getpid() {
			continue
		}
		if stat, err := process.Stat(); err == nil { // Otherwise it has just ended, and counts as a child.
			cpu += time.Duration(int(stat.UTime+stat.STime)+stat.CUTime+stat.CSTime) * tick
			resident += stat.ResidentMemory()
		}
	}
	return cpu, resident
}
