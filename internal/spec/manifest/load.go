// Package manifest reads anyvip's resources from YAML and JSON files, and says
// where in a file each fault is.
package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
)

// Limits on all the files of a configuration, far above real use.
const (
	maxConfigSize = 16 << 20
	maxObjects    = 20_000
	// maxErrors is where reading stops.
	maxErrors = 100
)

// Objects is the content of a set of files, as written and as parsed.
type Objects struct {
	Peers          []v1alpha1.BGPPeer
	Advertisements []v1alpha1.VIPAdvertisement
	Pools          []v1alpha1.AddressPool
	Secrets        []corev1.Secret
	Config         spec.Config
	// Empty names the files of no bytes, which is how a file looks in mid-write.
	Empty []string
}

// Len counts the objects.
func (o *Objects) Len() int {
	return len(o.Peers) + len(o.Advertisements) + len(o.Pools) + len(o.Secrets)
}

// Error is one fault in a file.
type Error struct {
	File   string `json:"file"`
	Line   int    `json:"line,omitempty"`
	Object string `json:"object,omitempty"`
	Field  string `json:"field,omitempty"`
	Cause  string `json:"cause"`
}

func (e Error) Error() string {
	where := e.File
	if e.Line > 0 {
		where += ":" + strconv.Itoa(e.Line)
		if e.File == "" {
			where = "line " + where[1:]
		}
	}
	parts := []string{where, e.Object, e.Field, e.Cause}
	return strings.Join(slices.DeleteFunc(parts, func(s string) bool { return s == "" }), ": ")
}

// Errors is every fault that was found. Load and Parse return no other type of error.
type Errors []Error

func (e Errors) Error() string {
	lines := make([]string, len(e))
	for i, err := range e {
		lines[i] = err.Error()
	}
	return strings.Join(lines, "\n")
}

// Load reads and validates files, and the *.yaml, *.yml and *.json files
// directly inside folders. It returns objects only if all are valid.
func Load(paths ...string) (*Objects, error) { return load(paths, nil).result() }

// LoadValidFiles is Load, but if some files have faults, it also returns the objects of the
// others. A file counts whole or not at all, since the edits in one save may depend on each other.
func LoadValidFiles(paths ...string) (*Objects, error) {
	l := load(paths, nil)
	objects, err := l.result()
	if err == nil {
		return objects, nil
	}
	for _, fault := range l.errs {
		l.faulty[fault.File] = true
	}
	if rest, restErr := load(paths, l.faulty).result(); restErr == nil {
		return rest, err
	}
	return &Objects{}, err
}

func load(paths []string, skip map[string]bool) *loader {
	l := newLoader(maxConfigSize)
	for _, path := range paths {
		files, err := Files(path)
		if err != nil {
			l.fileError(path, err)
		}
		for _, file := range files {
			if l.full() || skip[file] {
				continue
			}
			f, err := os.Open(file)
			if err != nil {
				l.fileError(file, err)
				continue
			}
			l.read(file, f)
			f.Close()
		}
	}
	return l
}

// Parse is Load for one stream, which errors call name.
func Parse(name string, r io.Reader) (*Objects, error) {
	l := newLoader(maxConfigSize)
	l.read(name, r)
	return l.result()
}

// IsManifest reports whether Load reads a file of this name in a folder. Hidden
// files are editors' scratch files or a mounted ConfigMap's plumbing.
func IsManifest(name string) bool {
	ext := strings.ToLower(filepath.Ext(name))
	return !strings.HasPrefix(name, ".") && (ext == ".yaml" || ext == ".yml" || ext == ".json")
}

// Files returns the manifests directly inside a folder, or else the path itself.
func Files(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, nil // opening it reports any error
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, e := range entries {
		if !e.IsDir() && IsManifest(e.Name()) {
			files = append(files, filepath.Join(path, e.Name()))
		}
	}
	return files, err
}

type loader struct {
	objects Objects
	errs    Errors
	// seen says where each "Kind/name", and each VIP with its nodes, first stood.
	seen map[string]Error
	// faulty has the files that define something which a later file defines again.
	faulty map[string]bool
	count  int
	tally  spec.Tally
	// size is that of the files so far, with their aliases written out.
	size, limit int
	// wholeCluster lets other programs' objects by.
	wholeCluster bool
}

func newLoader(limit int) *loader {
	return &loader{limit: limit, objects: Objects{Config: spec.Config{Secrets: spec.Secrets{}}}, seen: map[string]Error{}, faulty: map[string]bool{}}
}

func (l *loader) result() (*Objects, error) {
	if len(l.errs) > maxErrors {
		return nil, append(l.errs[:maxErrors], Error{Cause: fmt.Sprintf("only the first %d faults are shown", maxErrors)})
	}
	if len(l.errs) > 0 {
		return nil, l.errs
	}
	return &l.objects, nil
}

// full reports whether reading on could only add errors that nobody wants.
func (l *loader) full() bool {
	return l.size > l.limit || l.count > maxObjects || len(l.errs) > maxErrors
}

func (l *loader) fileError(file string, err error) {
	if pathErr, ok := errors.AsType[*os.PathError](err); ok {
		err = pathErr.Err
	}
	fault, ok := errors.AsType[Error](err)
	fault.File = file
	if !ok {
		fault.Cause = err.Error()
	}
	l.errs = append(l.errs, fault)
}

// grow counts n more bytes of input.
func (l *loader) grow(n int) error {
	l.size += n
	if l.size > l.limit {
		return fmt.Errorf("the configuration is larger than the limit of %d MiB", l.limit>>20)
	}
	return nil
}

func (l *loader) read(file string, r io.Reader) {
	data, err := io.ReadAll(io.LimitReader(r, int64(l.limit-l.size)+1))
	if err = cmp.Or(err, l.grow(len(data))); err != nil {
		l.fileError(file, err)
		return
	}
	if len(data) == 0 {
		l.objects.Empty = append(l.objects.Empty, file)
	}
	defer l.blameNoBreakSpace(file, data, len(l.errs))
	for doc, err := range documents(data, true) {
		var value any
		if err = cmp.Or(err, l.grow(doc.copied)); err != nil {
			l.fileError(file, err)
		} else if err := doc.Decode(&value); err != nil {
			l.fileError(file, syntaxError(doc.Line, err))
		} else if value != nil {
			l.object(file, doc.Node, value)
		}
		if l.full() {
			return
		}
	}
}

// blameNoBreakSpace names a cause that cannot be seen, if the file has added errors to those before.
func (l *loader) blameNoBreakSpace(file string, data []byte, before int) {
	head, _, found := bytes.Cut(data, []byte("\u00a0"))
	if found && len(l.errs) > before {
		l.errs = slices.Insert(l.errs, before, Error{
			File: file, Line: 1 + bytes.Count(head, []byte("\n")),
			Cause: "has a no-break space (U+00A0), as pasted from a web page: YAML needs plain spaces",
		})
	}
}
