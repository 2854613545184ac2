// Command dist writes a release, or only its manifests, from the sources and config/.
// Run it from the root of the repository. The same sources, flags and Go version give
// the same bytes.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/distribution/reference"

	"anyvip.dev/anyvip/hack/dist/pack"
)

const checksums = "SHA256SUMS"

// release is what the flags say.
type release struct {
	version string // as the programs print it
	semver  string // as Helm and OLM want it
	image   reference.NamedTagged
	docsURL string
}

func main() {
	log.SetFlags(0)
	out := flag.String("out", "dist", "folder to write, in place of an earlier release")
	version := flag.String("version", "dev", "version, such as v1.2.3")
	image := flag.String("image", "", "name and tag that the image will be pushed to (default localhost/anyvip:VERSION)")
	platforms := flag.String("platforms", "", "OS/ARCH pairs to compile for, with spaces between; none writes only the manifests")
	docsURL := flag.String("docs-url", "docs", "where the docs folder is published, for the alerts' links")
	flag.Parse()

	r, err := newRelease(*version, *image, *docsURL)
	if err == nil {
		err = r.write(*out, strings.Fields(*platforms))
	}
	if err != nil {
		log.Fatal("dist: ", err)
	}
}

// An image's tag cannot hold the + of build metadata.
var semver = regexp.MustCompile(`^v?((0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-[0-9a-z]+([.-][0-9a-z]+)*)?)$`)

func newRelease(version, image, docsURL string) (release, error) {
	r := release{version: version, semver: "0.0.0-dev", docsURL: strings.TrimSuffix(docsURL, "/")}
	if m := semver.FindStringSubmatch(version); m != nil {
		r.semver = m[1]
	} else if version != "dev" {
		return r, fmt.Errorf("the version %q must be dev, or look like v1.2.3 or v1.2.3-rc.1", version)
	}
	if image == "" {
		image = "localhost/anyvip:" + version
	}
	named, _ := reference.ParseNamed(image)
	var ok bool
	if r.image, ok = named.(reference.NamedTagged); !ok || strings.Contains(image, "@") {
		return r, fmt.Errorf("the image %q must have a registry, a name and a tag, such as registry.example.com/anyvip:v1.2.3", image)
	}
	return r, nil
}

func (r release) write(out string, platforms []string) error {
	if entries, _ := os.ReadDir(out); len(entries) > 0 {
		if _, err := os.Stat(filepath.Join(out, checksums)); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s holds files that are not an earlier release: move them, or name another folder", out)
		}
	}
	src, err := readSources(r)
	if err != nil {
		return err
	}
	files := pack.Tree{
		"install.yaml":                pack.Text(yamlStream(src.operator)),
		"monitoring.yaml":             pack.Text(yamlStream(src.monitoring)),
		"baremetal.yaml":              pack.Text(yamlStream(src.baremetal)),
		"anyvip.schema.json":          pack.Text(indentedJSON(jsonSchema(src.crds()))),
		"anyvip-" + r.semver + ".tgz": pack.Text(r.chart(src).TarGz()),
	}
	pinned, archs, err := r.addPrograms(files, src.license, platforms)
	if err != nil {
		return err
	}
	r.addOLM(files, src, pinned, archs)
	files[checksums] = pack.Text(files.Checksums())
	if err := os.RemoveAll(out); err != nil {
		return err
	}
	return files.Write(out)
}

// must is for steps that only a mistake in this program or in config/ can make fail.
func must[T any](v T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return v
}
