// Package health probes a node's own backends, and VIPs through the fabric.
package health

import (
	"context"
	"os"
	"strings"
	"sync/atomic"

	"anyvip.dev/anyvip/internal/agent/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// Result is a verdict with its cause.
type Result struct {
	Health vip.Health
	reason.Why
}

var pending = Result{vip.Pending, reason.Because(reason.CheckPending, "no answer yet")}

// Monitor runs a set of checks. Its methods are for one goroutine.
type Monitor struct {
	changed func()
	secrets atomic.Pointer[spec.Secrets]
	running map[spec.Check]*checker
}

// NewMonitor returns a Monitor that calls changed, from any goroutine, whenever a result changes.
func NewMonitor(changed func()) *Monitor {
	return &Monitor{changed: changed, running: map[spec.Check]*checker{}}
}

// Set runs exactly these checks. Those already running keep their state.
func (m *Monitor) Set(checks map[spec.Check]bool, secrets spec.Secrets) {
	m.secrets.Store(&secrets)
	for check, c := range m.running {
		if !checks[check] {
			c.stop()
			delete(m.running, check)
		}
	}
	for check := range checks {
		if m.running[check] == nil {
			ctx, stop := context.WithCancel(context.Background())
			c := newChecker(check, m.credential, m.changed, stop)
			m.running[check] = c
			go c.run(ctx)
		}
	}
}

// Result returns the latest result of a check.
func (m *Monitor) Result(check spec.Check) Result {
	if c := m.running[check]; c != nil {
		return *c.result.Load()
	}
	return pending
}

// credential is called at each use, so that rotated files and Secrets take effect.
func (m *Monitor) credential(c spec.Credential) (string, error) {
	return ReadCredential(c, *m.secrets.Load())
}

// ReadCredential returns the content of a credential.
func ReadCredential(c spec.Credential, secrets spec.Secrets) (string, error) {
	if c.File == "" {
		return secrets.Get(c.Secret)
	}
	if info, err := os.Stat(c.File); err == nil && (!info.Mode().IsRegular() || info.Size() > 1<<20) {
		return "", &os.PathError{Op: "read a file of at most 1 MiB from", Path: c.File, Err: os.ErrInvalid}
	}
	data, err := os.ReadFile(c.File)
	return strings.TrimSpace(string(data)), err
}
