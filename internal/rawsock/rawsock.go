// Package rawsock reaches the descriptor under one of package net's sockets.
package rawsock

import (
	"errors"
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
