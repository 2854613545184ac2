// Package control is the agent's local interface: HTTP over Unix sockets that
// only their owner can open. Agents of different versions meet here, so paths
// and their meaning are fixed.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/rawsock"
)

// What the speaking agent serves on its control socket.
const (
	StatusRoute   = "GET /status"
	HandOverRoute = "POST /handover" // The body is AskerUsesAPI, or empty.
	DrainRoute    = "POST /drain"    // The body is the reason, or empty to undrain.
)

// AskerUsesAPI is the body of a request for a hand-over by an agent that uses the API.
const AskerUsesAPI = "api"

// ErrOutranked refuses a hand-over for good. It travels as the status 409.
var ErrOutranked = errors.New("the agent that speaks uses the API, and this one does not")

// RequestTimeout is how long an agent may take to answer.
const RequestTimeout = 4 * time.Second

// What each agent serves on its probe socket, and the speaker beside its metrics.
const (
	LiveRoute  = "GET /healthz"
	ReadyRoute = "GET /readyz"
)

// Socket returns the path of the control socket in a state folder.
func Socket(stateDir string) string { return filepath.Join(stateDir, "control.sock") }

// short calls f with a name for path that fits a socket address, however deep its folder is.
func short[T any](path string, f func(string) (T, error)) (result T, err error) {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return result, err
	}
	defer dir.Close()
	return f(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}

// Listen replaces any socket at path. Closing the listener leaves the file.
func Listen(path string) (net.Listener, error) {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// The file takes its mode from the socket, so it is never open to others.
	config := net.ListenConfig{Control: rawsock.Control(func(fd int) error { return syscall.Fchmod(fd, 0o600) })}
	l, err := short(path, func(name string) (net.Listener, error) { return config.Listen(context.Background(), "unix", name) })
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // without the short name
	}
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", path, err)
	}
	l.(*net.UnixListener).SetUnlinkOnClose(false)
	return l, nil
}

// Handle serves a route with a function of the request's body, which gives the reply or an error.
func Handle(mux *http.ServeMux, route string, f func(ctx context.Context, body string) (any, error)) {
	mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), RequestTimeout)
		defer cancel()
		var reply any
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 1024))
		if err == nil {
			reply, err = f(ctx, string(body))
		}
		switch {
		case errors.Is(err, ErrOutranked):
			http.Error(w, err.Error(), http.StatusConflict)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		case reply == nil:
			fmt.Fprintln(w, "ok")
		default:
			_ = json.NewEncoder(w).Encode(reply) // The client may have gone.
		}
	})
}

// Call sends body to a route on a socket, and returns the reply's body.
func Call(ctx context.Context, socket, route, body string) ([]byte, error) {
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(ctx, method, "http://agent"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	client := http.Client{Timeout: RequestTimeout + time.Second, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return short(socket, func(name string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", name) })
		},
	}}
	resp, err := client.Do(req)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ECONNREFUSED):
		return nil, fmt.Errorf("no agent is running at %s", socket)
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%s is for root alone", socket)
	case err != nil:
		return nil, fmt.Errorf("the agent at %s does not answer: %w", socket, errors.Unwrap(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusConflict {
		return nil, ErrOutranked
	}
	reply, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode != http.StatusOK {
		err = errors.New(strings.TrimSpace(string(reply)))
	}
	return reply, err
}

// Status asks the agent that speaks for a state folder.
func Status(ctx context.Context, stateDir string) (status v1alpha1.NodeStatus, err error) {
	reply, err := Call(ctx, Socket(stateDir), StatusRoute, "")
	if err == nil {
		err = json.Unmarshal(reply, &status)
	}
	return status, err
}

// Drain drains the node, across restarts, until it is called with no reason.
func Drain(ctx context.Context, stateDir, reason string) error {
	_, err := Call(ctx, Socket(stateDir), DrainRoute, reason)
	return err
}

// Agent is the agent that speaks for a state folder, as another agent sees it.
type Agent struct{ StateDir string }

// Status asks the agent for its status.
func (a Agent) Status(ctx context.Context) (v1alpha1.NodeStatus, error) {
	return Status(ctx, a.StateDir)
}

// HandOver asks the agent to give up the node.
func (a Agent) HandOver(ctx context.Context, askerUsesAPI bool) error {
	body := ""
	if askerUsesAPI {
		body = AskerUsesAPI
	}
	_, err := Call(ctx, Socket(a.StateDir), HandOverRoute, body)
	return err
}
