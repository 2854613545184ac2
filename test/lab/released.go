package lab

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// releasedCommit is the first version, whose programs and stored data every later one must work with.
const releasedCommit = "bf3ac0ad1c48d31bde6703d42e6f944f7109f5df"

// ReleasedRoot returns a folder with the released sources. It lasts from one test run to the next.
func ReleasedRoot(t T) string {
	t.Helper()
	dir, err := releasedRoot()
	if err != nil {
		t.Fatalf("unpacking the release, which needs a full clone of the repository: %v", err)
	}
	return dir
}

// ReleasedBinary is Binary for the released version of a program.
func ReleasedBinary(t T, name string) string {
	t.Helper()
	return build(t, ReleasedRoot(t), name, false)
}

// StartReleasedAgent is StartAgent for the released agent. Both use the same state folder.
func (h *Host) StartReleasedAgent(manifests string, flags ...string) *Agent {
	h.lab.t.Helper()
	return h.startAgent(ReleasedBinary(h.lab.t, "anyvip-agent"), manifests, flags)
}

var releasedRoot = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "anyvip", "released", releasedCommit)
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	return dir, unpackRelease(dir)
})

// unpackRelease makes dir appear whole or not at all, since test packages run side by side.
func unpackRelease(dir string) error {
	top, err := root()
	if err != nil {
		return err
	}
	git := exec.Command("git", "-C", top, "archive", releasedCommit)
	git.Stderr = os.Stderr
	archive, err := git.Output()
	if err != nil {
		return fmt.Errorf("git archive: %w", err)
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial")
	if err != nil {
		return err
	}
	defer os.RemoveAll(partial)
	tar := exec.Command("tar", "-x", "-C", partial)
	tar.Stdin = bytes.NewReader(archive)
	if out, err := tar.CombinedOutput(); err != nil {
		return fmt.Errorf("tar: %w\n%s", err, out)
	}
	err = os.Rename(partial, dir)
	if os.IsExist(err) {
		return nil // Another package was quicker.
	}
	return err
}
