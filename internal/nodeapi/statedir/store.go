package statedir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"anyvip.dev/anyvip/internal/wake"
)

// Store is a Dir that can be written. It encodes and writes in the background, so that
// neither a large file nor a slow disk delays a withdrawal.
type Store struct {
	*Dir
	changed func()
	wake    wake.Signal
	done    chan struct{}

	mu      sync.Mutex
	pending map[string]any
	err     error
}

// NewStore returns a Store that calls changed when Err does. Only the lock's holder may use one.
func (d *Dir) NewStore(changed func()) *Store {
	s := &Store{Dir: d, changed: changed, wake: wake.New(), done: make(chan struct{}), pending: map[string]any{}}
	go s.run()
	return s
}

// Save replaces the named file with v, atomically and with mode 0600, and retries until
// that works. The value must not be changed afterwards.
func (s *Store) Save(name string, v any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending[name] = v
	s.wake.Send()
}

// Err returns why the last attempt to write failed.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Close makes a last attempt at what is pending.
func (s *Store) Close() {
	close(s.wake)
	<-s.done
}

func (s *Store) run() {
	defer close(s.done)
	var retry <-chan time.Time
	for open := true; open; {
		select {
		case _, open = <-s.wake:
		case <-retry:
		}
		retry = nil
		if s.flush() != nil {
			retry = time.After(2 * time.Second)
		}
	}
}

func (s *Store) flush() (failure error) {
	s.mu.Lock()
	batch := s.pending
	s.pending = map[string]any{}
	s.mu.Unlock()
	for name, v := range batch {
		if err := s.write(name, v); err != nil {
			failure = err
		} else {
			delete(batch, name)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(batch, s.pending) // Newer values replace those that failed.
	s.pending = batch
	if failure != nil || s.err != nil {
		s.err = failure
		s.changed()
	}
	return failure
}

func (s *Store) write(name string, v any) error {
	data, err := json.Marshal(envelope[any]{format, v})
	if err != nil {
		return err
	}
	path := filepath.Join(s.path, name)
	if old, _ := os.ReadFile(path); bytes.Equal(old, data) {
		return nil
	}
	err = renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(s.path))
	if err == nil {
		return nil
	}
	// Only the root cause is kept, since the temporary file's name differs each time.
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
