package statedir

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Agents of all versions share these files, so their meaning is fixed.
const (
	speakerLock = "speaker.lock" // held by the agent that speaks
	waitingLock = "waiting.lock" // shared by the agents that wait
	nextLock    = "next.lock"    // held by the agent that has asked for a hand-over
)

func (d *Dir) lock(name string, how int) (*os.File, error) {
	f, err := os.OpenFile(filepath.Join(d.path, name), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(f.Fd()), how)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// isLocked reports whether anyone holds the named lock.
func (d *Dir) isLocked(name string, how int) bool {
	f, err := d.lock(name, how|unix.LOCK_NB)
	if err == nil {
		f.Close()
	}
	return errors.Is(err, unix.EWOULDBLOCK)
}

// Acquire waits to become the speaker, until the result is closed.
func (d *Dir) Acquire(ctx context.Context) (io.Closer, error) {
	waiting, err := d.lock(waitingLock, unix.LOCK_SH)
	if err != nil {
		return nil, err
	}
	defer waiting.Close()
	type result struct {
		lock *os.File
		err  error
	}
	got := make(chan result)
	go func() {
		lock, err := d.acquire()
		select {
		case got <- result{lock, err}:
		case <-ctx.Done():
			lock.Close()
		}
	}()
	select {
	case r := <-got:
		return r.lock, r.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (d *Dir) acquire() (*os.File, error) {
	for {
		lock, err := d.lock(speakerLock, unix.LOCK_EX)
		if err != nil || d.claimed.Load() || !d.isLocked(nextLock, unix.LOCK_SH) {
			return lock, err
		}
		// The lock was freed for another agent.
		lock.Close()
		if next, err := d.lock(nextLock, unix.LOCK_SH); err == nil {
			next.Close()
		}
	}
}

// Claim puts this process first in line for the lock, until release is called.
// It returns nil if another process is.
func (d *Dir) Claim() (release func()) {
	next, err := d.lock(nextLock, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		return nil
	}
	d.claimed.Store(true)
	return func() {
		next.Close()
		d.claimed.Store(false)
	}
}

// HasSpeaker reports whether an agent holds the lock.
func (d *Dir) HasSpeaker() bool { return d.isLocked(speakerLock, unix.LOCK_SH) }

// HasWaiter reports whether another agent is ready to take the lock.
func (d *Dir) HasWaiter() bool { return d.isLocked(waitingLock, unix.LOCK_EX) }
