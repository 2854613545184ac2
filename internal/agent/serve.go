package agent

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"anyvip.dev/anyvip/internal/nodeapi/control"
	"anyvip.dev/anyvip/internal/wake"
)

// keepServing serves until ctx ends, and passes the outcome of each attempt to listen to tried.
// It keeps trying, since a busy port or a full disk is no reason to leave a cluster unreachable.
func keepServing(ctx context.Context, handler http.Handler, listen func() (net.Listener, error), tried func(error)) {
	for {
		listener, err := listen()
		tried(err)
		if err == nil {
			serve(ctx, handler, listener)
			return
		}
		if !wake.Sleep(ctx, time.Second) {
			return
		}
	}
}

// serve returns once ctx has ended and the listener is closed.
func serve(ctx context.Context, handler http.Handler, listener net.Listener) {
	server := &http.Server{Handler: handler, ReadTimeout: control.RequestTimeout, IdleTimeout: 2 * time.Minute}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			slog.Error("stopped serving", "address", listener.Addr(), "error", err)
		}
	}()
	<-ctx.Done()
	brief, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond) // This lets the reply to a hand-over out.
	defer cancel()
	if server.Shutdown(brief) != nil {
		server.Close()
	}
}

func (a *agent) ready() error {
	switch s := a.speaker.Load(); {
	case s == nil:
		return errors.New("another agent speaks for this node")
	case !s.reporter.Settled():
		return errors.New("starting")
	}
	return nil
}

func (a *agent) probeRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	control.Handle(mux, control.LiveRoute, func(ctx context.Context, _ string) (any, error) { return nil, a.alive(ctx) })
	control.Handle(mux, control.ReadyRoute, func(context.Context, string) (any, error) { return nil, a.ready() })
	return mux
}

// serveProbes answers the kubelet and systemd, whether this agent speaks or waits.
func (a *agent) serveProbes(ctx context.Context) error {
	if a.ProbeSocket != "" {
		listener, err := control.Listen(a.ProbeSocket)
		if err != nil {
			return err
		}
		go serve(ctx, a.probeRoutes(), listener)
	}
	_, err := daemon.SdNotify(false, daemon.SdNotifyReady)
	return err
}
