package lab

import (
	"fmt"
	"time"

	"github.com/prometheus/procfs"
)

// Cost is what a process has used over some time.
type Cost struct {
	// PeakMiB is the most resident memory since the process started.
	PeakMiB float64
	// CorePercent is its share of one core.
	CorePercent float64
}

func (c Cost) String() string {
	return fmt.Sprintf("at most %.0f MiB, %.1f%% of a core", c.PeakMiB, c.CorePercent)
}

// CostOver measures the process for that long.
func (p *Process) CostOver(d time.Duration) Cost {
	p.lab.t.Helper()
	process, err := procfs.NewProc(p.PID())
	p.lab.must(err)
	cpu := func() float64 {
		stat, err := process.Stat()
		p.lab.must(err)
		return stat.CPUTime()
	}
	before := cpu()
	time.Sleep(d)
	used := cpu() - before
	status, err := process.NewStatus()
	p.lab.must(err)
	return Cost{PeakMiB: float64(status.VmHWM) / (1 << 20), CorePercent: 100 * used / d.Seconds()}
}
