// Package install writes a first anyvip config, and turns a config into the
// files that start the agent on a host before any cluster exists.
package install

import (
	"bytes"
	"embed"
	"encoding/json"
	"fmt"
	"io"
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
		if _, err = pending.Write(f.Content); err == nil {
			err = pending.CloseAtomicallyReplace()
		}
		if err != nil {
			_ = pending.Cleanup()
			return err
		}
	}
	return nil
}

// maxInstallerFile bounds bootstrap.ign, and each file in or beside it.
const maxInstallerFile = 16 << 20

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readAtMost(f, maxInstallerFile)
}

func readAtMost(r io.Reader, limit int) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if len(data) > limit {
		return nil, fmt.Errorf("is larger than the limit of %d MiB", limit>>20)
	}
	return data, err
}

//go:embed templates
var templateFiles embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	// JSON is YAML, and keeps a user's text from being read as anything else.
	"json": func(v any) (string, error) {
		text, err := json.Marshal(v)
		return string(text), err
	},
}).ParseFS(templateFiles, "templates/*"))

// expand fills in one of the templates. Only a mistake in it can make that fail.
func expand(name string, data any) []byte {
	var out bytes.Buffer
	if err := templates.ExecuteTemplate(&out, name, data); err != nil {
		panic(err)
	}
	return out.Bytes()
}
