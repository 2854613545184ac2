package main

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

// tree holds files by path. Its archives carry no time or owner, so they are reproducible.
type tree map[string]file

type file struct {
	data []byte
	mode fs.FileMode
	link string // the target, if this is a symbolic link; for archives only
}

func text(data []byte) file    { return file{data: data, mode: 0o644} }
func program(data []byte) file { return file{data: data, mode: 0o755} }

func (t tree) names() []string { return slices.Sorted(maps.Keys(t)) }

// add puts other's files below dir.
func (t tree) add(dir string, other tree) tree {
	for name, f := range other {
		t[path.Join(dir, name)] = f
	}
	return t
}

func (t tree) tar() []byte {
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
		if f := t[name]; f.link != "" {
			header(tar.Header{Name: name, Typeflag: tar.TypeSymlink, Mode: 0o777, Linkname: f.link})
		} else {
			header(tar.Header{Name: name, Mode: int64(f.mode), Size: int64(len(f.data))})
			must(w.Write(f.data))
		}
	}
	must(0, w.Close())
	return b.Bytes()
}

func (t tree) tarGz() []byte { return compress(t.tar()) }

func compress(data []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	must(w.Write(data))
	must(0, w.Close())
	return b.Bytes()
}

// checksums is what sha256sum --check reads.
func (t tree) checksums() (list []byte) {
	for _, name := range t.names() {
		list = fmt.Appendf(list, "%x  %s\n", sha256.Sum256(t[name].data), name)
	}
	return list
}

func (t tree) write(dir string) error {
	for _, name := range t.names() {
		target := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(target, t[name].data, t[name].mode); err != nil {
			return err
		}
	}
	return nil
}
