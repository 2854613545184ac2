// Package statedir is the agent's state folder: the lock that makes one agent
// the node's speaker, and the files that outlive it.
package statedir

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"

	"anyvip.dev/anyvip/internal/wake"
)

// Default is where the folder is unless a flag says otherwise.
const Default = "/var/lib/anyvip"

// format is the version of the files. It rises only for a change that an older
// agent would misread; new fields need none.
const format = 1

// Dir is an open state folder.
type Dir struct {
	path    string
	claimed atomic.Bool // this process is next in line
}

// Open creates the folder if need be.
func Open(path string) (*Dir, error) {
	return &Dir{path: path}, os.MkdirAll(path, 0o700)
}

type envelope[T any] struct {
	Format int `json:"format"`
	Data   T   `json:"data"`
}

// Load fills v from the named file. A missing file leaves v alone.
func (d *Dir) Load(name string, v any) error {
	path := filepath.Join(d.path, name)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var e envelope[json.RawMessage]
	if err := json.Unmarshal(data, &e); err == nil && e.Format != format {
		return fmt.Errorf("%s has format %d, and this agent reads format %d", path, e.Format, format)
	} else if err != nil || json.Unmarshal(e.Data, v) != nil {
		return fmt.Errorf("%s is damaged", path) // the decoder's error may quote a password
	}
	return nil
}

// Saver writes files in the background, so that a slow disk never delays a withdrawal.
type Saver struct {
	dir     *Dir
	changed func()
	wake    wake.Signal
	done    chan struct{}

	mu      sync.Mutex
	pending map[string][]byte
	err     error
}

// NewSaver returns a Saver that calls changed when Err does. Only the lock's holder may use one.
func (d *Dir) NewSaver(changed func()) *Saver {
	s := &Saver{dir: d, changed: changed, wake: wake.New(), done: make(chan struct{}), pending: map[string][]byte{}}
	go s.run()
	return s
}

// Save replaces the named file with v, atomically and with mode 0600, and retries until that works.
func (s *Saver) Save(name string, v any) {
	data, err := json.Marshal(envelope[any]{format, v})
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.err = err
		return
	}
	s.pending[name] = data
	s.wake.Send()
}

// Err returns why the last attempt to write failed.
func (s *Saver) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// Close makes a last attempt at what is pending.
func (s *Saver) Close() {
	close(s.wake)
	<-s.done
}

func (s *Saver) run() {
	defer close(s.done)
	var retry <-chan time.Time
	for open := true; open; {
		select {
		case _, open = <-s.wake:
		case <-retry:
		}
		if retry = nil; s.flush() != nil {
			retry = time.After(2 * time.Second)
		}
	}
}

func (s *Saver) flush() (failure error) {
	s.mu.Lock()
	batch := s.pending
	s.pending = map[string][]byte{}
	s.mu.Unlock()
	for name, data := range batch {
		path := filepath.Join(s.dir.path, name)
		if old, _ := os.ReadFile(path); bytes.Equal(old, data) {
			delete(batch, name)
		} else if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(s.dir.path)); err == nil {
			delete(batch, name)
		} else {
			// Without the temporary file's name, which differs each time.
			failure = fmt.Errorf("cannot write %s: %w", path, cause(err))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, data := range batch {
		if s.pending[name] == nil {
			s.pending[name] = data
		}
	}
	if failure != nil || s.err != nil {
		s.err = failure
		s.changed()
	}
	return failure
}

func cause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
