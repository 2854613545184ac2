// Package health probes a node's own backends, and VIPs through the fabric.
package health

import (
	"context"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/spec"
)

// Monitor runs a set of probes. Its methods are for one goroutine.
type Monitor struct {
	changed func()
	secrets atomic.Pointer[spec.Secrets]
	running map[spec.Check]*checker
	fabric  map[netip.Addr]*fabricProber
	found   decide.Health
	// backends has each port that was ever probed.
	backends map[uint16]*backend
}

// NewMonitor returns a Monitor that calls changed, from any goroutine, whenever a result changes.
func NewMonitor(changed func()) *Monitor {
	return &Monitor{
		changed:  changed,
		backends: map[uint16]*backend{},
		running:  map[spec.Check]*checker{},
		fabric:   map[netip.Addr]*fabricProber{},
		found:    decide.Health{Checks: map[spec.Check]decide.CheckResult{}, Fabric: map[netip.Addr]vip.Fabric{}},
	}
}

// Set runs exactly these probes. Those that run already keep their state.
func (m *Monitor) Set(probes decide.Probes) {
	m.secrets.Store(&probes.Secrets)
	for check, c := range m.running {
		if !probes.Checks[check] {
			c.stop()
			delete(m.running, check)
			delete(m.found.Checks, check)
		}
	}
	if len(m.running) < len(probes.Checks) {
		for check := range probes.Checks {
			if m.running[check] == nil {
				ctx, stop := context.WithCancel(context.Background())
				m.running[check] = newChecker(check, m.backend(check), m.credential, m.changed, stop)
				go m.running[check].run(ctx)
			}
		}
	}

	for addr, p := range m.fabric {
		if want, ok := probes.Fabric[addr]; !ok || !slices.Equal(want, p.checks) {
			p.stop()
			delete(m.fabric, addr)
			delete(m.found.Fabric, addr)
		}
	}
	for addr, checks := range probes.Fabric {
		if m.fabric[addr] == nil {
			m.fabric[addr] = m.probeFabric(addr, checks)
		}
	}
}

// Health returns the latest results. The next call of any method changes its maps.
func (m *Monitor) Health() decide.Health {
	for _, c := range m.running {
		if result := c.result.Load(); result != c.reported {
			m.found.Checks[c.check], c.reported = *result, result
		}
	}
	for addr, p := range m.fabric {
		m.found.Fabric[addr] = vip.Fabric(p.found.Load())
	}
	return m.found
}

func (m *Monitor) backend(check spec.Check) *backend {
	if m.backends[check.Port] == nil {
		m.backends[check.Port] = newBackend()
	}
	return m.backends[check.Port]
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
