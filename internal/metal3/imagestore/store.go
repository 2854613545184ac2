// Package imagestore keeps verified disk images in a folder and serves them.
//
// Format 1 of the folder:
//
//	format                 "1"
//	images/ALGORITHM-HEX   whole and verified
//	partial/ALGORITHM-HEX  the first bytes of a download
//	origins/ALGORITHM-HEX  where those bytes came from, if that is known
package imagestore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
)

const (
	formatVersion = "1"
	imagesDir     = "images"
	partialDir    = "partial"
	originsDir    = "origins"
	// Metal3 wipes a host whose image URL changes, so this can never change.
	urlPrefix = "/anyvip/images/"
)

// ErrWrongFormat is wrapped by the error about a file that a host could not boot.
var ErrWrongFormat = errors.New("wrong format")

// Store is a folder of images. One process at a time may use it.
type Store struct {
	dir string
	// stallTimeout ends a download that gets no bytes.
	stallTimeout time.Duration
}

// Open prepares a new folder, or checks that an existing one is in a known format.
func Open(dir string) (*Store, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	marker := filepath.Join(dir, "format")
	version, err := os.ReadFile(marker)
	if errors.Is(err, fs.ErrNotExist) {
		version = []byte(formatVersion + "\n")
		err = renameio.WriteFile(marker, version, 0o640)
	}
	if err != nil {
		return nil, err
	}
	if v := strings.TrimSpace(string(version)); v != formatVersion {
		return nil, fmt.Errorf("the image store in %s has format %q, and this release knows only format %s", dir, v, formatVersion)
	}
	for _, sub := range []string{imagesDir, partialDir, originsDir} {
		if err := os.MkdirAll(filepath.Join(dir, sub), 0o750); err != nil {
			return nil, err
		}
	}
	return &Store{dir: dir, stallTimeout: time.Minute}, nil
}

func (s *Store) path(sub string, c Checksum) string { return filepath.Join(s.dir, sub, c.file()) }

// hasRoom reports whether the volume has room for size more bytes. If that is unknown, a write will tell.
func (s *Store) hasRoom(size int64) bool {
	var volume syscall.Statfs_t
	if size <= 0 || syscall.Statfs(s.dir, &volume) != nil {
		return true
	}
	return volume.Bavail*uint64(volume.Bsize) >= uint64(size)
}

// Check returns the size of a verified image. The error is fs.ErrNotExist if
// the store lacks it, and ErrWrongFormat if it is not in the given format.
func (s *Store) Check(c Checksum, format string) (int64, error) {
	f, err := os.Open(s.path(imagesDir, c))
	if err != nil {
		return 0, err
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(f, 8))
	if err != nil {
		return 0, err
	}
	if actual := formatOf(head); actual != format {
		return 0, fmt.Errorf("%w: the file is %s, not an uncompressed %s image", ErrWrongFormat, actual, format)
	}
	return f.Seek(0, io.SeekEnd)
}

// formatOf names a file by its first bytes. Written to a disk as raw, any of
// the other kinds would give a host that is "provisioned" and never boots.
func formatOf(head []byte) string {
	for magic, name := range map[string]string{
		"QFI\xfb":          "qcow2",
		"\x1f\x8b\x08":     "gzip",
		"\xfd7zXZ\x00":     "xz",
		"\x28\xb5\x2f\xfd": "zstd",
		"BZh":              "bzip2",
		"PK\x03\x04":       "zip",
		"KDMV":             "vmdk",
		"vhdxfile":         "vhdx",
	} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return name
		}
	}
	return "raw"
}

// Prune removes the images and partial downloads for which keep is false. A
// transfer of a removed image that has begun still completes.
func (s *Store) Prune(keep func(Checksum) bool) error {
	var errs []error
	for _, sub := range []string{imagesDir, partialDir, originsDir} {
		entries, err := os.ReadDir(filepath.Join(s.dir, sub))
		errs = append(errs, err)
		for _, e := range entries {
			if c, ok := checksumOfFile(e.Name()); ok && !keep(c) {
				errs = append(errs, os.Remove(s.path(sub, c)))
			}
		}
	}
	return errors.Join(errs...)
}

// Handler serves verified images, with range requests, and nothing else.
func (s *Store) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+urlPrefix+"{name}", func(w http.ResponseWriter, r *http.Request) {
		c, ok := checksumOfFile(r.PathValue("name"))
		if !ok {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("ETag", `"`+c.Hex+`"`)
		http.ServeFile(w, r, s.path(imagesDir, c))
	})
	return mux
}
