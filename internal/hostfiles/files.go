// Package hostfiles turns a config into the files that start the agent on a host without
// the operator: a systemd unit, a static pod, or an Ignition config for CoreOS.
package hostfiles

import (
	"bytes"
	"embed"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"text/template"

	"github.com/google/renameio/v2"
)

// File is a file to put on a host or in an installer's folder.
type File struct {
	Path    string
	Mode    fs.FileMode
	Content []byte
}

// Write puts files below root. Each appears whole or not at all, even after a power cut.
func Write(root string, files ...File) error {
	for _, f := range files {
		path := filepath.Join(root, f.Path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		// The scratch file is hidden, so neither the agent nor a kubelet reads it.
		pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(f.Mode))
		if err != nil {
			return err
		}
		defer pending.Cleanup() //nolint:errcheck // It only removes the scratch file after a failure.
		if _, err := pending.Write(f.Content); err != nil {
			return err
		}
		if err := pending.CloseAtomicallyReplace(); err != nil {
			return err
		}
	}
	return nil
}

//go:embed templates
var templateFiles embed.FS

// TemplateFuncs has "json", for writing a user's text into YAML. JSON is YAML,
// and its quoting keeps the text from being read as anything else.
var TemplateFuncs = template.FuncMap{
	"json": func(v any) (string, error) {
		text, err := json.Marshal(v)
		return string(text), err
	},
}

var templates = template.Must(template.New("").Funcs(TemplateFuncs).ParseFS(templateFiles, "templates/*"))

// expand fills in one of the templates. Only a mistake in it can make that fail.
func expand(name string, data any) []byte {
	var out bytes.Buffer
	if err := templates.ExecuteTemplate(&out, name, data); err != nil {
		panic(err)
	}
	return out.Bytes()
}
