package source

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"anyvip.dev/anyvip/internal/spec/manifest"
)

const (
	// restTime is how long files must rest before they are read, so that a save is seen whole.
	restTime = 50 * time.Millisecond
	// pollTime is how often the files are looked at when the host has no inotify instance or watch left.
	pollTime = time.Second
)

// WatchFiles reads the files, and reads them again on each change and on SIGHUP. It returns a function
// that gives the latest reading, and calls changed after each.
func WatchFiles(ctx context.Context, o FileOptions, stored *Stored, changed func()) (func() *Files, error) {
	var events <-chan fsnotify.Event
	var lost <-chan error
	watcher, err := fsnotify.NewWatcher()
	if err == nil {
		events, lost = watcher.Events, watcher.Errors
		context.AfterFunc(ctx, func() { watcher.Close() })
	}
	var poll <-chan time.Time
	var seen string
	watch := func() {
		poll = nil
		if watcher == nil || !o.addTo(watcher) {
			poll, seen = time.Tick(pollTime), o.stamp()
		}
	}
	watch()
	first, err := o.first(stored)
	if err != nil {
		return nil, err
	}
	var latest atomic.Pointer[Files]
	latest.Store(first)
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	go func() {
		var rested <-chan time.Time
		for ctx.Err() == nil {
			select {
			case event := <-events:
				if o.concerns(event.Name) {
					rested = time.After(restTime)
				}
			case <-lost:
				rested = time.After(restTime)
			case <-poll:
				if o.stamp() != seen {
					rested = time.After(restTime)
				}
			case <-hangUp:
				rested = time.After(0)
			case <-rested:
				watch()
				latest.Store(o.read(latest.Load()))
				changed()
			}
		}
	}()
	return latest.Load, nil
}

// addTo covers each path, the targets of links, and each path's folder, since editors and ConfigMaps
// replace files and do not write to them. It reports whether the kernel had enough watches.
func (o FileOptions) addTo(watcher *fsnotify.Watcher) bool {
	var names []string
	for _, path := range o.Paths {
		names = append(names, path, filepath.Dir(filepath.Clean(path)))
		inside, _ := os.ReadDir(path)
		for _, e := range inside {
			if e.Type()&os.ModeSymlink != 0 && manifest.IsManifest(e.Name()) {
				names = append(names, filepath.Join(path, e.Name()))
			}
		}
	}
	return !slices.ContainsFunc(names, func(name string) bool {
		err := watcher.Add(name)
		return err != nil && !errors.Is(err, fs.ErrNotExist) // Reading reports a missing path.
	})
}

// stamp changes whenever one of the files does.
func (o FileOptions) stamp() string {
	var stamp strings.Builder
	for _, path := range o.Paths {
		files, _ := manifest.Files(path) // Reading reports any error.
		for _, file := range files {
			var info syscall.Stat_t
			err := syscall.Stat(file, &info)
			fmt.Fprintln(&stamp, file, info.Ino, info.Size, info.Ctim, err)
		}
	}
	return stamp.String()
}

func (o FileOptions) concerns(name string) bool {
	base := filepath.Base(name)
	return manifest.IsManifest(base) || strings.HasPrefix(base, "..") ||
		slices.ContainsFunc(o.Paths, func(path string) bool { return filepath.Base(path) == base })
}
