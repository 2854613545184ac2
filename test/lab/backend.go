package lab

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"
)

// nodeHeader names the host that answered.
const nodeHeader = "Lab-Node"

// BackendOptions say how a Backend listens and whom it lets in.
type BackendOptions struct {
	// TLS serves HTTPS with a certificate from the lab's CA, good for localhost, VIP and VIP6.
	TLS bool
	// Authorize, if set, sees each request; those it refuses get 401. With TLS, a client certificate
	// is optional and must come from the lab's CA.
	Authorize func(*http.Request) bool
}

// Backend is an HTTP server on all addresses of a host, whose faults a test controls. It answers
// every path with the host's name.
type Backend struct {
	host      *Host
	address   string
	tls       *tls.Config
	authorize func(*http.Request) bool

	mu      sync.Mutex
	server  *http.Server
	fault   fault
	healed  chan struct{}
	probes  int
	padding int
}

type fault struct {
	status, readyz int
	delay          time.Duration
}

// Serve starts a healthy plain HTTP backend.
func (h *Host) Serve(port int) *Backend {
	h.lab.t.Helper()
	return h.ServeWith(port, BackendOptions{})
}

// ServeWith starts a healthy backend.
func (h *Host) ServeWith(port int, options BackendOptions) *Backend {
	h.lab.t.Helper()
	return h.serve(fmt.Sprintf(":%d", port), options)
}

// ServeOn starts a healthy plain HTTP backend on one address and port.
func (h *Host) ServeOn(address string) *Backend {
	h.lab.t.Helper()
	return h.serve(address, BackendOptions{})
}

func (h *Host) serve(address string, options BackendOptions) *Backend {
	h.lab.t.Helper()
	b := &Backend{host: h, address: address, authorize: options.Authorize, healed: make(chan struct{})}
	if options.TLS {
		ca := h.lab.CA()
		b.tls = &tls.Config{
			Certificates: []tls.Certificate{ca.Server(h.Name, VIP, VIP6).TLS},
			ClientAuth:   tls.VerifyClientCertIfGiven,
			ClientCAs:    ca.Pool(),
		}
	}
	b.Restore()
	h.lab.t.Cleanup(b.Kill)
	return b
}

// Restore ends any fault, and listens again after Kill.
func (b *Backend) Restore() {
	b.host.lab.t.Helper()
	b.set(fault{})
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.healed)
	b.healed = make(chan struct{})
	if b.server != nil {
		return
	}
	listener := b.host.Listen(b.address)
	if b.tls != nil {
		listener = tls.NewListener(listener, b.tls)
	}
	server := &http.Server{Handler: http.HandlerFunc(b.serve), ErrorLog: quiet}
	b.server = server
	go func() { _ = server.Serve(listener) }() // It returns when killed.
}

var quiet = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)

// Kill closes the port and every connection, as a process's death does.
func (b *Backend) Kill() {
	b.mu.Lock()
	server := b.server
	b.server = nil
	b.mu.Unlock()
	if server != nil {
		_ = server.Close()
	}
}

// Fail answers every request with the status.
func (b *Backend) Fail(status int) { b.set(fault{status: status, readyz: status}) }

// Unready answers /readyz with the status, and goes on serving the other paths.
func (b *Backend) Unready(status int) { b.set(fault{readyz: status}) }

// Slow delays every answer.
func (b *Backend) Slow(delay time.Duration) { b.set(fault{delay: delay}) }

// Freeze leaves the port open and answers nothing until Restore.
func (b *Backend) Freeze() { b.Slow(24 * time.Hour) }

// Pad makes every answer longer by some bytes.
func (b *Backend) Pad(bytes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.padding = bytes
}

// Probes counts the requests for /readyz so far.
func (b *Backend) Probes() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.probes
}

// WaitProbes waits for n more requests for /readyz. It gives an agent time to do what it must not,
// by the agent's own clock.
func (b *Backend) WaitProbes(n int) {
	b.host.lab.t.Helper()
	n += b.Probes()
	b.host.lab.Until("the backend on "+b.host.Name+" is probed", func() bool { return b.Probes() >= n })
}

func (b *Backend) set(f fault) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.fault = f
}

func (b *Backend) serve(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	status, delay, healed, padding := b.fault.status, b.fault.delay, b.healed, b.padding
	if r.URL.Path == "/readyz" {
		status = b.fault.readyz
		b.probes++
	}
	b.mu.Unlock()

	select {
	case <-time.After(delay):
	case <-healed:
	case <-r.Context().Done():
		return
	}
	if b.authorize != nil && !b.authorize(r) {
		status = http.StatusUnauthorized
	}
	w.Header().Set(nodeHeader, b.host.Name)
	if status != 0 {
		w.WriteHeader(status)
	}
	fmt.Fprintln(w, b.host.Name+strings.Repeat(" ", padding))
}
