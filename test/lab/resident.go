package lab

import (
	"github.com/prometheus/procfs"
)

// ResidentMiB returns the resident memory of a process.
func ResidentMiB(t T, pid int) float64 {
	t.Helper()
	process, err := procfs.NewProc(pid)
	var status procfs.ProcStatus
	if err == nil {
		status, err = process.NewStatus()
	}
	if err != nil {
		t.Fatalf("reading the memory of process %d: %v", pid, err)
	}
	return float64(status.VmRSS) / (1 << 20)
}
