package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"anyvip.dev/anyvip/internal/nodeapi/control"
)

const requestTimeout = 4 * time.Second

// handle adapts a function of the request's body, which gives the reply or an error.
func handle(mux *http.ServeMux, route string, f func(ctx context.Context, body string) (any, error)) {
	mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		var reply any
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1024))
		if err == nil {
			reply, err = f(ctx, string(body))
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else if reply == nil {
			fmt.Fprintln(w, "ok")
		} else {
			_ = json.NewEncoder(w).Encode(reply) // the client may have gone
		}
	})
}

func newServer(mux *http.ServeMux) *http.Server {
	return &http.Server{Handler: mux, ReadTimeout: requestTimeout, IdleTimeout: 2 * time.Minute}
}

func serve(s *http.Server, l net.Listener) {
	if err := s.Serve(l); !errors.Is(err, http.ErrServerClosed) {
		slog.Error("stopped serving", "address", l.Addr(), "error", err)
	}
}

// alive fails only if the main loop is stuck: never for the API, a switch or a backend.
func (a *agent) alive(ctx context.Context) error {
	e := a.engine.Load()
	if e == nil {
		return nil
	}
	if err := e.do(ctx, func() {}); err != nil && a.engine.Load() == e {
		return err
	}
	return nil
}

func (a *agent) probeRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	handle(mux, control.LiveRoute, func(ctx context.Context, _ string) (any, error) { return nil, a.alive(ctx) })
	handle(mux, control.ReadyRoute, func(context.Context, string) (any, error) {
		if e := a.engine.Load(); e == nil {
			return nil, errors.New("another agent speaks for this node")
		} else if !e.settled.Load() {
			return nil, errors.New("starting")
		}
		return nil, nil
	})
	return mux
}

// serveProbes answers the kubelet and systemd, whether this agent speaks or waits.
func (a *agent) serveProbes(ctx context.Context) error {
	if a.ProbeSocket != "" {
		l, err := control.Listen(a.ProbeSocket)
		if err != nil {
			return err
		}
		go serve(newServer(a.probeRoutes()), l)
	}
	watchdog, err := daemon.SdWatchdogEnabled(false)
	if err != nil {
		return err
	}
	go func() {
		for range time.Tick(watchdog / 4) { // never, if there is no watchdog
			probe, cancel := context.WithTimeout(ctx, watchdog/4)
			if a.alive(probe) == nil {
				_, _ = daemon.SdNotify(false, daemon.SdNotifyWatchdog) // systemd restarts us if this keeps failing
			}
			cancel()
		}
	}()
	_, err = daemon.SdNotify(false, daemon.SdNotifyReady)
	return err
}

// controlSocket is where the speaker answers the CLI and other agents.
type controlSocket struct {
	*http.Server
	open bool
	err  error
}

// listen keeps trying, since a full or read-only disk is no reason to leave a cluster unreachable.
func (e *engine) listen(now time.Time) {
	if c := &e.control; !c.open {
		var l net.Listener
		if l, c.err = control.Listen(control.Socket(e.StateDir)); c.err != nil {
			e.wakeAt(now.Add(hostRetry))
			return
		}
		c.open = true
		go serve(c.Server, l)
	}
}

// serve prepares what only the speaker may have: the control socket and the metrics port.
func (e *engine) serve(ctx context.Context) (closeAll func()) {
	mux := http.NewServeMux()
	handle(mux, control.StatusRoute, func(ctx context.Context, _ string) (any, error) {
		err := e.do(ctx, func() {}) // a stuck agent must not pass off an old status
		return e.status.Load(), err
	})
	handle(mux, control.HandOverRoute, func(ctx context.Context, asker string) (any, error) {
		if e.api != nil && asker != "api" {
			return nil, errOutranked
		}
		return nil, e.do(ctx, func() { e.yielding = true })
	})
	handle(mux, control.DrainRoute, func(ctx context.Context, reason string) (any, error) {
		return nil, e.do(ctx, func() {
			e.local.Drain = reason
			e.save(localFile, e.local)
		})
	})
	e.control.Server = newServer(mux)

	mux = e.probeRoutes()
	mux.Handle("GET /metrics", promhttp.HandlerFor(e.metrics.registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 4}))
	metrics := newServer(mux)
	if e.MetricsAddress != "" {
		go serveWhenFree(ctx, metrics, e.MetricsAddress)
	}
	return func() {
		metrics.Close()
		brief, cancel := context.WithTimeout(ctx, 50*time.Millisecond) // lets the reply to a hand-over out
		defer cancel()
		if e.control.Shutdown(brief) != nil {
			e.control.Close()
		}
	}
}

// serveWhenFree keeps trying, since a busy metrics port is no reason to leave a cluster unreachable.
func serveWhenFree(ctx context.Context, s *http.Server, address string) {
	for warned := false; ctx.Err() == nil; time.Sleep(time.Second) {
		l, err := net.Listen("tcp", address)
		if err == nil {
			serve(s, l)
			return
		}
		if !warned {
			warned = true
			slog.Warn("cannot serve metrics yet", "error", err)
		}
	}
}
