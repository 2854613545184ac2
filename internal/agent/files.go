package agent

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

// fileQuiet is how long files must rest before they are read, so that a save is seen whole.
const fileQuiet = 50 * time.Millisecond

// fileSource follows the --config files.
type fileSource struct {
	Options
	watcher *fsnotify.Watcher
	latest  atomic.Pointer[loadedFiles]
}

// loadedFiles is the last good content, and what is wrong with the files now.
type loadedFiles struct {
	*manifest.Objects
	err error
}

// watchFiles loads the files, which must be valid, and reloads them on change and on SIGHUP.
func watchFiles(ctx context.Context, o Options, changed func()) (*fileSource, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("watch the config: %w", err)
	}
	f := &fileSource{Options: o, watcher: watcher}
	f.watch()
	objects, err := f.load()
	if err != nil {
		return nil, err
	}
	f.latest.Store(&loadedFiles{Objects: objects})
	hangUp := make(chan os.Signal, 1)
	signal.Notify(hangUp, syscall.SIGHUP)
	go func() {
		defer watcher.Close()
		var rested <-chan time.Time
		for {
			select {
			case <-ctx.Done():
				return
			case event := <-watcher.Events:
				if f.concerns(event.Name) {
					rested = time.After(fileQuiet)
				}
			case <-watcher.Errors: // events were lost
				rested = time.After(fileQuiet)
			case <-hangUp:
				rested = time.After(0)
			case <-rested:
				f.reload()
				changed()
			}
		}
	}()
	return f, nil
}

// watch covers each path, the targets of links, and each path's folder, since editors
// and ConfigMaps replace files and do not write to them.
func (f *fileSource) watch() {
	for _, path := range f.Config {
		for _, dir := range []string{path, filepath.Dir(filepath.Clean(path))} {
			_ = f.watcher.Add(dir) // load reports a missing path
		}
		inside, _ := os.ReadDir(path)
		for _, e := range inside {
			if e.Type()&os.ModeSymlink != 0 && manifest.IsManifest(e.Name()) {
				_ = f.watcher.Add(filepath.Join(path, e.Name()))
			}
		}
	}
}

func (f *fileSource) concerns(name string) bool {
	base := filepath.Base(name)
	return manifest.IsManifest(base) || strings.HasPrefix(base, "..") ||
		slices.ContainsFunc(f.Config, func(path string) bool { return filepath.Base(path) == base })
}

func (f *fileSource) load() (*manifest.Objects, error) {
	objects, err := manifest.Load(f.Config...)
	where := strings.Join(f.Config, ", ")
	switch {
	case err != nil:
	case objects.Len() == 0 && !f.usesAPI():
		err = errors.New(where + ": holds no resources")
	case f.Bootstrap && decide.ForBootstrap(objects.Config.Advertisements) == nil:
		err = fmt.Errorf("%s: --bootstrap needs a VIPAdvertisement named %q", where, decide.BootstrapAdvertisement)
	}
	return objects, err
}

func (f *fileSource) reload() {
	f.watch()
	good := f.latest.Load().Objects
	objects, err := f.load()
	if err == nil && objects.Len() < good.Len() {
		for _, file := range objects.Empty {
			if !slices.Contains(good.Empty, file) {
				err = errors.New(file + ": is empty, as if in mid-write; to drop its resources, delete it")
			}
		}
	}
	if err == nil {
		good = objects
	}
	f.latest.Store(&loadedFiles{good, err})
}
