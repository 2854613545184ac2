package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"anyvip.dev/anyvip/hack/dist/pack"
)

// kubectlCompletion makes kubectl complete the arguments of "kubectl anyvip".
const kubectlCompletion = "#!/bin/sh\nexec kubectl-anyvip __complete \"$@\"\n"

// addPrograms adds an archive for each platform, and one image for those that are Linux.
// It returns the image by digest and its architectures, or its tag if there are none.
func (r release) addPrograms(files pack.Tree, license pack.File, platforms []string) (pinned string, archs []string, err error) {
	var images []pack.Image
	for _, platform := range platforms {
		goos, arch, _ := strings.Cut(platform, "/")
		programs, err := r.compile(goos, arch)
		if err != nil {
			return "", nil, fmt.Errorf("compiling for %s: %w", platform, err)
		}
		suffix := fmt.Sprintf("_%s_%s_%s", r.version, goos, arch)
		archive := pack.Tree{"LICENSE": license, "kubectl-anyvip": {Link: "anyvip"}, "kubectl_complete-anyvip": pack.Program([]byte(kubectlCompletion))}
		files["anyvip"+suffix+".tar.gz"] = pack.Text(pack.Tree{}.Add("anyvip"+suffix, archive.Add("", programs)).TarGz())
		if goos == "linux" {
			// A HostSet's hosts download the bare program.
			files["anyvip-agent"+suffix] = programs["anyvip-agent"]
			archs = append(archs, arch)
			images = append(images, pack.AnyvipImage(arch, r.version, programs))
		}
	}
	if images == nil {
		return r.image.String(), nil, nil
	}
	return r.addImage(files, "", images), archs, nil
}

// addImage adds an OCI archive of the images, to be pushed to the release's repository
// with suffix after its name. It returns the reference by digest that they then have.
func (r release) addImage(files pack.Tree, suffix string, images []pack.Image) string {
	name := r.image.Name() + suffix
	archive, digest := pack.OCIArchive(name+":"+r.image.Tag(), images...)
	files["anyvip"+suffix+"_"+r.version+".oci.tar"] = pack.Text(archive)
	return name + "@" + digest.String()
}

func (r release) compile(goos, arch string) (pack.Tree, error) {
	dir, err := os.MkdirTemp("", "anyvip-dist")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	packages := "./cmd/..."
	if goos != "linux" {
		packages = "./cmd/anyvip"
	}
	log.Printf("compiling for %s/%s", goos, arch)
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false",
		"-ldflags=-s -w -X anyvip.dev/anyvip/internal/version.Version="+r.version, "-o", dir+"/", packages)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+arch, "GOAMD64=v1", "GOARM64=v8.0", "GOPPC64=power8")
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return nil, err
	}
	programs := pack.Tree{}
	for _, entry := range must(os.ReadDir(dir)) {
		programs[entry.Name()] = pack.Program(must(os.ReadFile(filepath.Join(dir, entry.Name()))))
	}
	return programs, nil
}
