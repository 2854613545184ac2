package kube

import (
	"context"
	"errors"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"anyvip.dev/anyvip/internal/rawsock"
	"anyvip.dev/anyvip/internal/wake"
)

// dialer falls back on this node's own API server, so that a control-plane agent
// does not need the VIP that it serves in order to receive a fix. TLS still
// checks the configured server's name.
type dialer struct {
	tryLocalFirst, usingLocal atomic.Bool
	connections               *connrotation.Dialer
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
	d.connections = connrotation.NewDialer(func(ctx context.Context, network, server string) (conn net.Conn, err error) {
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
	})
	config.Dial = d.connections.DialContext
}

// leaveSickServers reconnects whenever the API server has twice said that it is not ready. One that
// has lost etcd keeps its watches open, and they would never tell of a change again.
func (c *Client) leaveSickServers(ctx context.Context) {
	// Every node asks, so it asks no more often than a kubelet renews its lease.
	const interval, what = 10 * time.Second, "readyz"
	for failures := 0; wake.Sleep(ctx, interval); {
		err := c.core.Get().AbsPath("/readyz").Timeout(deadAfter).MaxRetries(0).Do(ctx).Error()
		if !apierrors.IsInternalError(err) && !errors.Is(err, context.DeadlineExceeded) {
			failures = 0 // The watches report any other error.
			_ = c.note(what, nil)
			continue
		}
		if failures++; failures%2 == 0 {
			_ = c.note(what, errors.New("the API server says that it is not ready"))
			c.dialer.tryLocalFirst.Store(!c.dialer.usingLocal.Load())
			c.dialer.connections.CloseAll()
		}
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
