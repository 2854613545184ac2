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
	HandOverRoute = "POST /handover" // the body is "api" if the asker uses the API
	DrainRoute    = "POST /drain"    // the body is the reason, or empty to undrain
)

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

// Call sends body to a route on a socket, and returns the reply's body.
func Call(ctx context.Context, socket, route, body string) ([]byte, error) {
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(ctx, method, "http://agent"+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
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
