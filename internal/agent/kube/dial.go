package kube

import (
	"context"
	"errors"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/rest"

	"anyvip.dev/anyvip/internal/rawsock"
)

// dialer falls back on this node's own API server, so that a control-plane agent
// does not need the VIP that it serves in order to receive a fix. TLS still
// checks the configured server's name.
type dialer struct {
	tryLocalFirst, usingLocal atomic.Bool
}

// deadAfter is how long a connection may go unanswered.
const deadAfter = 8 * time.Second

func (d *dialer) install(config *rest.Config) {
	verified := rest.IsConfigTransportTLS(*config) && !config.Insecure
	direct := net.Dialer{
		Timeout:         2 * time.Second,
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: deadAfter / 2, Interval: time.Second},
		Control: rawsock.Control(func(fd int) error {
			return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(deadAfter.Milliseconds()))
		}),
	}
	config.Dial = func(ctx context.Context, network, server string) (conn net.Conn, err error) {
		order := []bool{false}
		if verified {
			first := d.tryLocalFirst.Load()
			order = []bool{first, !first}
		}
		for _, local := range order {
			var localErr error
			if local {
				conn, localErr = direct.DialContext(ctx, network, localServer(server))
			} else {
				conn, err = direct.DialContext(ctx, network, server)
			}
			if local && localErr == nil || !local && err == nil {
				d.usingLocal.Store(local)
				return conn, nil
			}
		}
		return nil, err
	}
}

func localServer(server string) string {
	_, port, _ := net.SplitHostPort(server)
	if port == "443" { // the kubernetes Service
		port = "6443"
	}
	return net.JoinHostPort("127.0.0.1", port)
}

// note makes the next dial begin with the other server, if err shows that this one cannot be talked to.
func (d *dialer) note(err error) {
	if _, ok := errors.AsType[*url.Error](err); ok {
		d.tryLocalFirst.Store(!d.usingLocal.Load())
	}
}

// brief drops the request's URL, which differs at each attempt.
func brief(err error) error {
	if u, ok := errors.AsType[*url.Error](err); ok {
		return u.Err
	}
	return err
}
