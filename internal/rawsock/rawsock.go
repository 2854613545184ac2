// Package rawsock reaches the descriptor under one of package net's sockets.
package rawsock

import (
	"errors"
	"net/netip"
	"syscall"
)

// Control adapts f to the Control field of a net.Dialer or net.ListenConfig.
func Control(f func(fd int) error) func(network, address string, raw syscall.RawConn) error {
	return func(_, _ string, raw syscall.RawConn) (err error) {
		controlErr := raw.Control(func(fd uintptr) { err = f(int(fd)) })
		return errors.Join(controlErr, err)
	}
}

// Do calls f on an open socket.
func Do(conn syscall.Conn, f func(fd int) error) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	return Control(f)("", "", raw)
}

// networkControl is DSCP CS6, which switches protect in their queues.
const networkControl = 0xc0

// MarkControlTraffic sends with a TTL of 255, which BFD and TTL security both demand.
func MarkControlTraffic(fd int, remote netip.Addr) error {
	level, ttl, class := syscall.IPPROTO_IP, syscall.IP_TTL, syscall.IP_TOS
	if remote.Is6() {
		level, ttl, class = syscall.IPPROTO_IPV6, syscall.IPV6_UNICAST_HOPS, syscall.IPV6_TCLASS
	}
	return errors.Join(syscall.SetsockoptInt(fd, level, ttl, 255), syscall.SetsockoptInt(fd, level, class, networkControl))
}
