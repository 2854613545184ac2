package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"anyvip.dev/anyvip/test/lab"
)

// Names of images. Image is the one in the shipped manifests.
const (
	Image      = "localhost/anyvip:dev"
	PauseImage = "localhost/pause:lab"
)

// Anyvip builds Image from the repository's Dockerfile, and returns its archive.
func Anyvip(t lab.T, l *lab.Lab) string {
	t.Helper()
	dockerfile, err := os.ReadFile(filepath.Join(lab.Root(t), "Dockerfile"))
	lab.Must(t, err)
	return build(t, l, Image, string(dockerfile), lab.Binary(t, "anyvip-agent"), lab.Binary(t, "anyvip-manager"), lab.Binary(t, "anyvip"))
}

// Pause builds PauseImage, and returns its archive.
func Pause(t lab.T, l *lab.Lab) string {
	t.Helper()
	return GoImage(t, l, PauseImage, "./test/cluster/pause")
}

// GoImage builds an image that runs one Go program, named from the root of the
// repository, and returns its archive.
func GoImage(t lab.T, l *lab.Lab, name, pkg string) string {
	t.Helper()
	program := filepath.Join(l.Dir, filepath.Base(pkg))
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", program, pkg)
	cmd.Dir, cmd.Env = lab.Root(t), append(os.Environ(), "CGO_ENABLED=0")
	_, err := output(cmd)
	lab.Must(t, err)
	return ScratchImage(t, l, name, program)
}

// ScratchImage builds an image that has the static programs in /usr/local/bin and
// runs the first, and returns its archive.
func ScratchImage(t lab.T, l *lab.Lab, name string, programs ...string) string {
	t.Helper()
	return build(t, l, name, fmt.Sprintf("FROM scratch\nCOPY bin /usr/local/bin\nENV PATH=/usr/local/bin\nCMD [%q]\n", filepath.Base(programs[0])), programs...)
}

// build runs buildah in a folder that has the programs in bin/.
func build(t lab.T, l *lab.Lab, name, dockerfile string, programs ...string) string {
	t.Helper()
	dir, err := os.MkdirTemp(l.Dir, "image")
	lab.Must(t, err)
	context, archive := filepath.Join(dir, "context"), filepath.Join(dir, "image.tar")
	lab.Must(t, os.MkdirAll(filepath.Join(context, "bin"), 0o755))
	lab.Must(t, os.WriteFile(filepath.Join(context, "Dockerfile"), []byte(dockerfile), 0o644))
	_, err = output(exec.Command("cp", append([]string{"--target-directory", filepath.Join(context, "bin")}, programs...)...))
	lab.Must(t, err)
	_, err = output(exec.Command("buildah", "--storage-driver=vfs", "--root", filepath.Join(dir, "root"), "--runroot", filepath.Join(dir, "run"),
		"bud", "--isolation=chroot", "--pull-never", "--format=docker", "--tag", "docker-archive:"+archive+":"+name, context))
	lab.Must(t, err)
	return archive
}
