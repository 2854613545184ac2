// Package release gives tests what "make manifests" writes, and the tools that consume it.
package release

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"anyvip.dev/anyvip/test/lab"
)

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

// Manifests runs "make manifests" with the variables, and returns the folder that it wrote.
func Manifests(t testing.TB, variables ...string) string {
	t.Helper()
	// Reading the folders makes go test drop a cached result when they change.
	for _, dir := range []string{"config", "hack"} {
		_ = filepath.WalkDir(filepath.Join(lab.Root(t), dir), func(string, fs.DirEntry, error) error { return nil })
	}
	dir := t.TempDir()
	Run(t, lab.Root(t), "make", append([]string{"manifests", "DIST=" + dir}, variables...)...)
	return dir
}

// Run runs a program in dir, which must succeed, and returns its standard output.
func Run(t testing.TB, dir, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// OLMCRDs returns the folder of OLM's own CRDs.
func OLMCRDs(t testing.TB) string {
	t.Helper()
	const module = "github.com/operator-framework/api"
	dir := filepath.Join(lab.Root(t), "test", "ship", "olmcheck")
	Run(t, dir, "go", "mod", "download", module)
	return filepath.Join(strings.TrimSpace(Run(t, dir, "go", "list", "-m", "-f", "{{.Dir}}", module)), "crds")
}

// Read returns the text of the files that match a pattern, as one YAML stream.
func Read(t testing.TB, pattern ...string) string {
	t.Helper()
	var texts []string
	paths, _ := filepath.Glob(filepath.Join(pattern...))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts = append(texts, string(data))
	}
	if texts == nil {
		t.Fatalf("there is no %s", filepath.Join(pattern...))
	}
	return strings.Join(texts, "\n---\n")
}

// Parse reads a YAML stream.
func Parse(t testing.TB, stream string) (objects []Object) {
	t.Helper()
	docs := yaml.NewYAMLOrJSONDecoder(strings.NewReader(stream), 4096)
	for {
		var o Object
		if err := docs.Decode(&o.Object); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatal(err)
		}
		if o.Object != nil {
			objects = append(objects, o)
		}
	}
}

// At follows keys and indexes into decoded YAML, and returns nil where a key is missing.
func At(value any, path ...any) any {
	for _, step := range path {
		if i, ok := step.(int); ok {
			value = value.([]any)[i]
		} else {
			fields, _ := value.(map[string]any)
			value = fields[step.(string)]
		}
	}
	return value
}
