package openshift

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coreos/ignition/v2/config"
	types "github.com/coreos/ignition/v2/config/v3_2/types"
	"github.com/vincent-petithory/dataurl"

	"anyvip.dev/anyvip/internal/hostfiles"
)

// ignitionFile is someone else's Ignition config. It is held as plain JSON so
// that its version, and fields that the library does not know, survive an edit.
type ignitionFile map[string]any

func parseIgnition(data []byte) (ignitionFile, error) {
	if _, report, err := config.Parse(data); err != nil {
		return nil, fmt.Errorf("not a valid Ignition config: %w\n%s", err, report)
	}
	var f ignitionFile
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return f, dec.Decode(&f)
}

// list returns a list such as storage.files.
func (f ignitionFile) list(section, name string) []any {
	fields, _ := f[section].(map[string]any)
	list, _ := fields[name].([]any)
	return list
}

func (f ignitionFile) setList(section, name string, list []any) {
	fields, ok := f[section].(map[string]any)
	if !ok {
		fields = map[string]any{}
		f[section] = fields
	}
	fields[name] = list
}

// text returns the string that keys lead to within entry, or "".
func text(entry any, keys ...string) string {
	for _, key := range keys {
		fields, _ := entry.(map[string]any)
		entry = fields[key]
	}
	s, _ := entry.(string)
	return s
}

func (f ignitionFile) paths() (paths []string) {
	for _, entry := range f.list("storage", "files") {
		paths = append(paths, text(entry, "path"))
	}
	return paths
}

// read returns the content of an embedded file, or nil if there is none.
func (f ignitionFile) read(path string) ([]byte, error) {
	i := slices.Index(f.paths(), path)
	if i < 0 {
		return nil, nil
	}
	entry := f.list("storage", "files")[i]
	url, err := dataurl.DecodeString(text(entry, "contents", "source"))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if text(entry, "contents", "compression") == "" {
		return url.Data, nil
	}
	r, err := gzip.NewReader(bytes.NewReader(url.Data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return readAtMost(r, maxInstallerFile)
}

// remove drops the files whose paths match.
func (f ignitionFile) remove(match func(path string) bool) {
	f.setList("storage", "files", slices.DeleteFunc(f.list("storage", "files"), func(entry any) bool { return match(text(entry, "path")) }))
}

// removeOurs drops the files of an earlier run, whose manifests are in dir.
func (f ignitionFile) removeOurs(dir string) {
	f.remove(func(path string) bool {
		return path == hostfiles.ConfigPath || path == hostfiles.FetchPath || isOurs(strings.TrimPrefix(path, dir))
	})
}

// addFiles appends files, whose paths are relative to dir.
func (f ignitionFile) addFiles(dir string, files ...hostfiles.File) {
	for _, file := range files {
		file.Path = dir + file.Path
		f.add(hostfiles.Ignition([]hostfiles.File{file}))
	}
}

// add appends c's files, and sets its units. A unit that is there keeps its drop-ins.
func (f ignitionFile) add(c types.Config) {
	files := f.list("storage", "files")
	for _, file := range c.Storage.Files {
		files = append(files, file)
	}
	f.setList("storage", "files", files)
	for _, u := range c.Systemd.Units {
		units := f.list("systemd", "units")
		i := slices.IndexFunc(units, func(entry any) bool { return text(entry, "name") == u.Name })
		if i < 0 {
			i = len(units)
			units = append(units, map[string]any{"name": u.Name})
		}
		fields := units[i].(map[string]any)
		fields["enabled"] = u.Enabled
		fields["contents"] = u.Contents
		f.setList("systemd", "units", units)
	}
}

// encode returns the file, having checked it, and its size in an ISO, which holds it gzipped.
func (f ignitionFile) encode() (data []byte, packed int, err error) {
	if data, err = json.Marshal(f); err != nil {
		return nil, 0, err
	}
	if _, err = parseIgnition(data); err != nil {
		return nil, 0, err
	}
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err = w.Write(data)
	err = errors.Join(err, w.Close())
	const archiveHeaders = 512
	return data, out.Len() + archiveHeaders, err
}
