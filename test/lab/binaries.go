package lab

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
)

var root = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "env", "GOMOD").Output()
	return filepath.Dir(strings.TrimSpace(string(out))), err
})

// Root returns the top folder of the repository.
func Root(t T) string {
	t.Helper()
	dir, err := root()
	if err != nil {
		t.Fatalf("finding the repository: %v", err)
	}
	return dir
}

// Tool returns the path of a program from KUBEBUILDER_ASSETS, or from where hack/tools.sh puts it.
func Tool(t T, name string) string {
	t.Helper()
	cache, _ := os.UserCacheDir()
	dirs := []string{os.Getenv("KUBEBUILDER_ASSETS")}
	for _, dir := range []string{"kube/bin", "ship/bin", "prometheus/usr/bin", "qemu-user-static/usr/bin"} {
		dirs = append(dirs, filepath.Join(cache, "anyvip", dir))
	}
	for _, dir := range dirs {
		if path, err := exec.LookPath(filepath.Join(dir, name)); dir != "" && err == nil {
			return path
		}
	}
	t.Fatalf("%s is not installed: run the test through make, or hack/tools.sh first", name)
	return ""
}

// Binary builds a program of cmd/ once per test run, static as it is shipped, and returns its path.
func Binary(t T, name string) string {
	t.Helper()
	return build(t, Root(t), name, false)
}

// testBinary is Binary, but with the race detector if the tests have it.
func testBinary(t T, name string) string {
	t.Helper()
	info, ok := debug.ReadBuildInfo()
	return build(t, Root(t), name, ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
}

var builds sync.Map // path to func() error

// build compiles a program of the sources in the folder top.
func build(t T, top, name string, race bool) string {
	t.Helper()
	path := filepath.Join(top, "bin", "lab", name)
	if race {
		path += "-race"
	}
	once, _ := builds.LoadOrStore(path, sync.OnceValue(func() error { return compile(top, name, path, race) }))
	if err := once.(func() error)(); err != nil {
		t.Fatalf("building %s: %v", name, err)
	}
	return path
}

func compile(top, name, path string, race bool) error {
	// Reading the sources' folders makes go test drop a cached result when they change.
	for _, dir := range []string{"api", "cmd", "config", "controllers", "internal"} {
		_ = filepath.WalkDir(filepath.Join(top, dir), func(string, fs.DirEntry, error) error { return nil })
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// Test packages run side by side and share the output.
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return err
	}
	cmd := exec.Command("go", "build", fmt.Sprintf("-race=%t", race), "-ldflags=-s -w", "-o", path, "./cmd/"+name)
	cmd.Dir = top
	if !race {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}
