package control

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/rawsock"
	"anyvip.dev/anyvip/internal/wake"
)

// A frozen speaker keeps the node's lock and ports, and can give up neither. A waiting agent cannot
// signal it, since the two are in different containers. So the speaker has a socket for which it has
// asked the kernel to send it SIGKILL in place of SIGIO: one datagram ends it, whatever its state.

const (
	// frozenAfter is how many requests in a row, of a second each, a speaker may leave unanswered.
	// Requests are counted, and not seconds, so that a pause of the whole machine does not count.
	frozenAfter = 5
	// watchInterval is the pause after a request that was answered.
	watchInterval = 2 * time.Second
)

func evictionSocket(stateDir string) string { return filepath.Join(stateDir, "evict.sock") }

// SpeakerCrashed reports whether the last speaker has left its socket behind. Only the lock's holder can tell.
func SpeakerCrashed(stateDir string) bool {
	_, err := os.Lstat(evictionSocket(stateDir))
	return err == nil
}

// AllowEviction lets the node's other agents end this process, until disallow is called. Only the lock's holder may call it.
// It has no effect on the first process of a PID namespace, which the kernel shields from the signal.
func AllowEviction(stateDir string) (disallow func(), err error) {
	path := evictionSocket(stateDir)
	config := net.ListenConfig{Control: rawsock.Control(func(fd int) error {
		set := func(command, value int) error {
			_, err := unix.FcntlInt(uintptr(fd), command, value)
			return err
		}
		return errors.Join(unix.Fchmod(fd, 0o600),
			set(unix.F_SETOWN, os.Getpid()), set(unix.F_SETSIG, int(unix.SIGKILL)), set(unix.F_SETFL, unix.O_ASYNC|unix.O_NONBLOCK))
	})}
	_ = os.Remove(path) // If one stays, listening fails.
	socket, err := short(path, func(name string) (net.PacketConn, error) {
		return config.ListenPacket(context.Background(), "unixgram", name)
	})
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", path, errors.Unwrap(err))
	}
	return func() {
		socket.Close()
		_ = os.Remove(path) // If it stays, the next agent only takes more care.
	}, nil
}

// EvictIfFrozen ends any speaker that stops answering, until ctx ends.
func (a Agent) EvictIfFrozen(ctx context.Context) {
	for wake.Sleep(ctx, watchInterval) {
		// Connecting first ties the datagram to the process that was watched, and never to its successor.
		speaker, err := short(evictionSocket(a.StateDir), func(name string) (net.Conn, error) { return net.Dial("unixgram", name) })
		if err != nil {
			continue // There is no speaker, or it does not allow this.
		}
		if a.frozen(ctx) {
			_ = speaker.SetDeadline(time.Now().Add(time.Second)) // If this fails, so does the write.
			_, err := speaker.Write([]byte{0})
			slog.Warn("ending the agent that speaks for this node, since it is frozen", "error", err)
		}
		speaker.Close()
	}
}

// frozen takes any reply, and any refusal, for a sign of life. A speaker whose main loop alone is stuck exits by itself.
func (a Agent) frozen(ctx context.Context) bool {
	for range frozenAfter {
		request, cancel := context.WithTimeout(ctx, time.Second)
		_, err := Call(request, Socket(a.StateDir), LiveRoute, "")
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return false
		}
	}
	return true
}
