// Package pack writes reproducible archives and container images, for releases and for the tests.
package pack

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"
)

// Tree holds files by path. Its archives carry no time or owner, so they are reproducible.
type Tree map[string]File

// File is a file or a symbolic link.
type File struct {
	Data []byte
	Link string // the target, if this is a symbolic link; for archives only
	mode fs.FileMode
}

// Text returns a file that is not executable.
func Text(data []byte) File { return File{Data: data, mode: 0o644} }

// Program returns an executable file.
func Program(data []byte) File { return File{Data: data, mode: 0o755} }

func (t Tree) names() []string { return slices.Sorted(maps.Keys(t)) }

// Add puts other's files below dir.
func (t Tree) Add(dir string, other Tree) Tree {
	for name, f := range other {
		t[path.Join(dir, name)] = f
	}
	return t
}

func (t Tree) tar() []byte {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	header := func(h tar.Header) {
		h.ModTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) // tar warns of 1970
		must(0, w.WriteHeader(&h))
	}
	made := map[string]bool{".": true}
	var mkdir func(string)
	mkdir = func(dir string) {
		if !made[dir] {
			made[dir] = true
			mkdir(path.Dir(dir))
			header(tar.Header{Name: dir + "/", Typeflag: tar.TypeDir, Mode: 0o755})
		}
	}
	for _, name := range t.names() {
		mkdir(path.Dir(name))
		if f := t[name]; f.Link != "" {
			header(tar.Header{Name: name, Typeflag: tar.TypeSymlink, Mode: 0o777, Linkname: f.Link})
		} else {
			header(tar.Header{Name: name, Mode: int64(f.mode), Size: int64(len(f.Data))})
			must(w.Write(f.Data))
		}
	}
	must(0, w.Close())
	return b.Bytes()
}

// TarGz returns a compressed archive of the files.
func (t Tree) TarGz() []byte { return compress(t.tar()) }

func compress(data []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write(data))
	must(0, w.Close())
	return b.Bytes()
}

// Checksums is what sha256sum --check reads.
func (t Tree) Checksums() (list []byte) {
	for _, name := range t.names() {
		list = fmt.Appendf(list, "%x  %s\n", sha256.Sum256(t[name].Data), name)
	}
	return list
}

// Write puts the files below dir.
func (t Tree) Write(dir string) error {
	for _, name := range t.names() {
		target := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(target, t[name].Data, t[name].mode); err != nil {
			return err
		}
	}
	return nil
}

// must is for steps in memory, which only a mistake in this package can make fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
