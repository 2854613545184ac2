package health

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// watchedConn calls closed when the far end closes it.
type watchedConn struct {
	net.Conn
	closed func()
}

func (c watchedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if gone(err) {
		c.closed()
	}
	return n, err
}

func gone(err error) bool { return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) }

func dialTCP(ctx context.Context, addr netip.Addr, port uint16) (net.Conn, error) {
	d := net.Dialer{KeepAlive: -1}
	return d.DialContext(ctx, "tcp", netip.AddrPortFrom(addr, port).String())
}

// dialLocal reaches the check's target, and no other host whatever DNS or a proxy setting says.
func dialLocal(check spec.Check) dialFunc {
	return func(ctx context.Context) (net.Conn, error) {
		if !check.Host.IsValid() {
			conn, err := dialTCP(ctx, netip.AddrFrom4([4]byte{127, 0, 0, 1}), check.Port)
			if errors.Is(err, syscall.ECONNREFUSED) {
				if conn, err := dialTCP(ctx, netip.IPv6Loopback(), check.Port); err == nil {
					return conn, nil
				}
			}
			return conn, err
		}
		if !check.Loopback() && !isOwn(check.Host) {
			return nil, &failure{decide.CheckResult{Health: vip.Refused, Why: reason.Because(reason.TargetNotLocal, "%v is not an address of this node", check.Host)}}
		}
		return dialTCP(ctx, check.Host, check.Port)
	}
}

func isOwn(addr netip.Addr) bool {
	own, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(own, func(a net.Addr) bool {
		subnet, ok := a.(*net.IPNet)
		return ok && subnet.IP.Equal(addr.AsSlice())
	})
}
