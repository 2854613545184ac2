package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"anyvip.dev/anyvip/hack/dist/pack"
	"anyvip.dev/anyvip/test/lab"
)

// Names of images. Image is the one in the shipped manifests.
const (
	Image      = "localhost/anyvip:dev"
	PauseImage = "localhost/pause:lab"
)

// Anyvip builds Image as a release does, and returns its archive.
func Anyvip(t lab.T, l *lab.Lab) string {
	t.Helper()
	programs := readPrograms(t, lab.Binary(t, "anyvip-agent"), lab.Binary(t, "anyvip-manager"), lab.Binary(t, "anyvip"))
	return writeArchive(t, l, Image, pack.AnyvipImage(runtime.GOARCH, "dev", programs))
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
	return writeArchive(t, l, name, pack.Image{
		Arch:   runtime.GOARCH,
		Files:  pack.Tree{}.Add("usr/local/bin", readPrograms(t, programs...)),
		Config: oci.ImageConfig{Env: []string{"PATH=/usr/local/bin"}, Cmd: []string{filepath.Base(programs[0])}},
	})
}

func readPrograms(t lab.T, paths ...string) pack.Tree {
	t.Helper()
	programs := pack.Tree{}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		lab.Must(t, err)
		programs[filepath.Base(path)] = pack.Program(data)
	}
	return programs
}

func writeArchive(t lab.T, l *lab.Lab, name string, image pack.Image) string {
	t.Helper()
	archive, digest := pack.OCIArchive(name, image)
	path := filepath.Join(l.Dir, digest.Encoded()+".oci.tar")
	lab.Must(t, os.WriteFile(path, archive, 0o644))
	return path
}
