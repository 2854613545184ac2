package imagestore

import (
	"context"
	"errors"
	"maps"
	"os"
	"sync"
	"time"
)

// Downloads runs Fetch in the background, once at a time for each image, and
// tries again after a failure.
type Downloads struct {
	store *Store

	mu   sync.Mutex
	jobs map[Checksum]*job
	// failures is by attempt, so that a corrected source is tried at once, and
	// a wrong one does not hold up another source of the same image.
	failures map[attempt]failure
}

type attempt struct {
	checksum Checksum
	version  string
}

type job struct {
	version string
	cancel  context.CancelFunc
	// started is true once the source has begun to send.
	started bool
}

type failure struct {
	err   error
	wait  time.Duration
	retry time.Time
}

// NewDownloads returns a Downloads that fills store.
func NewDownloads(store *Store) *Downloads {
	return &Downloads{store: store, jobs: map[Checksum]*job{}, failures: map[attempt]failure{}}
}

// Want starts the download of an image that the store lacks, unless one is
// running or it is too soon after a failure, which it then returns. version
// identifies the source's settings. The download lasts no longer than ctx.
func (d *Downloads) Want(ctx context.Context, src Source, version string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	key := attempt{src.checksum, version}
	last := d.failures[key]
	if j, ok := d.jobs[src.checksum]; ok {
		if j.started {
			return nil
		}
		return last.err
	}
	if _, err := os.Stat(d.store.path(imagesDir, src.checksum)); err == nil {
		return nil // The download finished after the caller checked the store.
	}
	if time.Now().Before(last.retry) {
		return last.err
	}
	if full, ok := errors.AsType[*DiskFullError](last.err); ok && !d.store.hasRoom(full.Size) {
		return last.err // Each try costs a whole download.
	}
	ctx, cancel := context.WithCancel(ctx)
	j := &job{version: version, cancel: cancel}
	d.jobs[src.checksum] = j
	go func() {
		defer cancel()
		err := d.store.Fetch(ctx, src, func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			j.started = true
		})
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.jobs, src.checksum)
		delete(d.failures, key)
		if err != nil && ctx.Err() == nil {
			wait := backoff(err, last.wait)
			d.failures[key] = failure{err, wait, time.Now().Add(wait)}
		}
	}()
	return last.err
}

func backoff(err error, last time.Duration) time.Duration {
	if errors.Is(err, ErrChecksum) {
		return time.Hour // Each try costs a whole download.
	}
	return min(max(2*last, time.Second), 5*time.Minute)
}

// Retain stops the downloads, and forgets the failures, of versions for which keep is false.
func (d *Downloads) Retain(keep func(version string) bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, j := range d.jobs {
		if !keep(j.version) {
			j.cancel()
		}
	}
	maps.DeleteFunc(d.failures, func(key attempt, _ failure) bool { return !keep(key.version) })
}
