// Package statedir is the agent's state folder: the lock that makes one agent
// the node's speaker, and the files that outlive it.
package statedir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
)

// Default is where the folder is unless a flag says otherwise.
const Default = "/var/lib/anyvip"

// format is the version of the files. It rises only for a change that an older
// agent would misread; new fields need none.
const format = 1

// The files that an agent keeps.
const (
	ObjectsFile  = "objects.json"  // The API's last valid objects.
	FilesFile    = "files.json"    // The last valid objects of the files.
	PeersFile    = "peers.json"    // The versions of the peers that last had sessions.
	LocalFile    = "local.json"    // What was decided on the node itself.
	SiblingsFile = "siblings.json" // The siblings that were last known.
	RoutesFile   = "routes.json"   // The routes of Services and their networks.
)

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
	}
	if err != nil {
		return err
	}
	var e envelope[json.RawMessage]
	err = json.Unmarshal(data, &e)
	if err == nil && e.Format != format {
		return fmt.Errorf("%s has format %d, and this agent reads format %d", path, e.Format, format)
	}
	if err != nil || json.Unmarshal(e.Data, v) != nil {
		return fmt.Errorf("%s is damaged", path) // the decoder's error may quote a password
	}
	return nil
}

// Forget removes all the files that an agent keeps. Only the lock's holder may call it.
func (d *Dir) Forget() (err error) {
	// The files' objects go last, since they show that the others must go.
	for _, name := range []string{ObjectsFile, PeersFile, LocalFile, SiblingsFile, RoutesFile, FilesFile} {
		err = errors.Join(err, os.RemoveAll(filepath.Join(d.path, name)))
	}
	return err
}

// BootID tells this boot from others, for what is stored but must not outlast a reboot. It is empty if unknown.
var BootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
})
