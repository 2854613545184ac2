package source

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/spec/manifest"
)

// restTime is how long files must rest before they are read, so that a save is seen whole.
const restTime = 50 * time.Millisecond

// Files is what is in force from the files, and what is wrong with them now.
type Files struct {
	objects
	// empty names the files that had no bytes when all was last well.
	empty []string
	err   error
}

// FileOptions say which files to read, and what they must hold.
type FileOptions struct {
	Paths     []string
	Bootstrap bool
	// MayBeEmpty is true if the API can give all the objects.
	MayBeEmpty bool
}

// read admits the files' content. Each valid file comes into force. While any is not valid,
// an object that is missing may be in that one, and so it counts as refused.
func (o FileOptions) read(last *Files) *Files {
	loaded, err := manifest.LoadValidFiles(o.Paths...)
	files := &Files{objects: objects{secrets: secretVersions(loaded.Config.Secrets)}, empty: loaded.Empty, err: err}
	for i, peer := range loaded.Config.Peers {
		files.peers = append(files.peers, peerVersion{peer.Name, &loaded.Peers[i], peer})
	}
	for i, adv := range loaded.Config.Advertisements {
		files.advertisements = append(files.advertisements, advertisementVersion{adv.Name, &loaded.Advertisements[i], adv})
	}
	emptied := slices.IndexFunc(loaded.Empty, func(file string) bool { return !slices.Contains(last.empty, file) })
	where := strings.Join(o.Paths, ", ")
	switch {
	case err != nil:
	case loaded.Len() == 0 && !o.MayBeEmpty:
		files.err = errors.New(where + ": holds no resources")
	case o.Bootstrap && decide.ForBootstrap(loaded.Config.Advertisements) == nil:
		files.err = fmt.Errorf("%s: --bootstrap needs a VIPAdvertisement named %q", where, decide.BootstrapAdvertisement)
	case emptied >= 0 && files.count() < last.count():
		files.err = errors.New(loaded.Empty[emptied] + ": is empty, as if in mid-write; to drop its resources, delete it")
	default:
		return files
	}
	refused := func(string) bool { return true }
	files.peers = admit(files.peers, last.peers, refused)
	files.advertisements = admit(files.advertisements, last.advertisements, refused)
	files.secrets = admit(files.secrets, last.secrets, refused)
	files.empty = last.empty
	return files
}

// WatchFiles reads the files, which must be valid, and reads them again on each change and on
// SIGHUP. It returns a function that gives the latest reading, and calls changed after each.
func WatchFiles(ctx context.Context, o FileOptions, changed func()) (func() *Files, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("watch the config: %w", err)
	}
	context.AfterFunc(ctx, func() { watcher.Close() })
	var latest atomic.Pointer[Files]
	o.addTo(watcher)
	latest.Store(o.read(&Files{}))
	if err := latest.Load().err; err != nil {
		return nil, err
	}
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	go func() {
		var rested <-chan time.Time
		for ctx.Err() == nil {
			select {
			case event := <-watcher.Events:
				if o.concerns(event.Name) {
					rested = time.After(restTime)
				}
			case <-watcher.Errors: // Events were lost.
				rested = time.After(restTime)
			case <-hangUp:
				rested = time.After(0)
			case <-rested:
				o.addTo(watcher)
				latest.Store(o.read(latest.Load()))
				changed()
			}
		}
	}()
	return latest.Load, nil
}

// addTo covers each path, the targets of links, and each path's folder, since editors
// and ConfigMaps replace files and do not write to them.
func (o FileOptions) addTo(watcher *fsnotify.Watcher) {
	for _, path := range o.Paths {
		for _, dir := range []string{path, filepath.Dir(filepath.Clean(path))} {
			_ = watcher.Add(dir) // Reading reports a missing path.
		}
		inside, _ := os.ReadDir(path)
		for _, e := range inside {
			if e.Type()&os.ModeSymlink != 0 && manifest.IsManifest(e.Name()) {
				_ = watcher.Add(filepath.Join(path, e.Name()))
			}
		}
	}
}

func (o FileOptions) concerns(name string) bool {
	base := filepath.Base(name)
	return manifest.IsManifest(base) || strings.HasPrefix(base, "..") ||
		slices.ContainsFunc(o.Paths, func(path string) bool { return filepath.Base(path) == base })
}
