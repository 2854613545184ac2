package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// kubectlCompletion makes kubectl complete the arguments of "kubectl anyvip".
const kubectlCompletion = "#!/bin/sh\nexec kubectl-anyvip __complete \"$@\"\n"

// addPrograms adds an archive for each platform, and one image for those that are Linux.
// It returns the image by digest and its architectures, or its tag if there are none.
func (r release) addPrograms(files tree, license file, platforms []string) (pinned string, archs []string, err error) {
	var images []image
	for _, platform := range platforms {
		goos, arch, _ := strings.Cut(platform, "/")
		programs, err := r.compile(goos, arch)
		if err != nil {
			return "", nil, fmt.Errorf("compiling for %s: %w", platform, err)
		}
		suffix := fmt.Sprintf("_%s_%s_%s", r.version, goos, arch)
		archive := tree{"LICENSE": license, "kubectl-anyvip": {link: "anyvip"}, "kubectl_complete-anyvip": program([]byte(kubectlCompletion))}
		files["anyvip"+suffix+".tar.gz"] = text(tree{}.add("anyvip"+suffix, archive.add("", programs)).tarGz())
		if goos == "linux" {
			// A HostSet's hosts download the bare program.
			files["anyvip-agent"+suffix] = programs["anyvip-agent"]
			archs = append(archs, arch)
			images = append(images, image{arch: arch, files: programs, user: imageUser, labels: map[string]string{
				"org.opencontainers.image.title":    "anyvip",
				"org.opencontainers.image.version":  r.version,
				"org.opencontainers.image.licenses": "Apache-2.0",
			}})
		}
	}
	if images == nil {
		return r.image.String(), nil, nil
	}
	return r.addImage(files, "", images), archs, nil
}

// imageUser is the Dockerfile's.
const imageUser = "65532:65532"

func (r release) compile(goos, arch string) (tree, error) {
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
	programs := tree{}
	for _, entry := range must(os.ReadDir(dir)) {
		programs[entry.Name()] = program(must(os.ReadFile(filepath.Join(dir, entry.Name()))))
	}
	return programs, nil
}
