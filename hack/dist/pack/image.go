package pack

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// Image is one layer of files on an empty base, for Linux on one architecture.
type Image struct {
	Arch   string
	Files  Tree
	Config oci.ImageConfig
}

// AnyvipImage is anyvip's own image. The programs must be static.
func AnyvipImage(arch, version string, programs Tree) Image {
	return Image{Arch: arch, Files: programs, Config: oci.ImageConfig{
		User: "65532:65532",
		Labels: map[string]string{
			oci.AnnotationTitle:    "anyvip",
			oci.AnnotationVersion:  version,
			oci.AnnotationLicenses: "Apache-2.0",
		},
	}}
}

// OCIArchive joins the images of several architectures into one, under a name that includes its tag.
// It also returns the digest that the image has in a registry.
func OCIArchive(name string, images ...Image) ([]byte, digest.Digest) {
	layout := Tree{oci.ImageLayoutFile: Text(must(json.Marshal(oci.ImageLayout{Version: oci.ImageLayoutVersion})))}
	blob := func(mediaType string, data []byte) oci.Descriptor {
		d := digestOf(data)
		layout[path.Join(oci.ImageBlobsDir, "sha256", d.Encoded())] = Text(data)
		return oci.Descriptor{MediaType: mediaType, Digest: d, Size: int64(len(data))}
	}
	v2 := specs.Versioned{SchemaVersion: 2}
	index := func(manifests ...oci.Descriptor) []byte {
		return must(json.Marshal(oci.Index{Versioned: v2, MediaType: oci.MediaTypeImageIndex, Manifests: manifests}))
	}

	var manifests []oci.Descriptor
	for _, i := range images {
		layer, platform := i.Files.tar(), oci.Platform{OS: "linux", Architecture: i.Arch}
		manifest := blob(oci.MediaTypeImageManifest, must(json.Marshal(oci.Manifest{
			Versioned: v2, MediaType: oci.MediaTypeImageManifest,
			Config: blob(oci.MediaTypeImageConfig, must(json.Marshal(oci.Image{
				Platform: platform,
				Config:   i.Config,
				RootFS:   oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{digestOf(layer)}},
			}))),
			Layers: []oci.Descriptor{blob(oci.MediaTypeImageLayerGzip, compress(layer))},
		})))
		manifest.Platform = &platform
		manifests = append(manifests, manifest)
	}
	all := blob(oci.MediaTypeImageIndex, index(manifests...))
	// Under this name podman and containerd load the archive.
	all.Annotations = map[string]string{oci.AnnotationRefName: name, "io.containerd.image.name": name}
	layout[oci.ImageIndexFile] = Text(index(all))
	return layout.tar(), all.Digest
}

func digestOf(data []byte) digest.Digest {
	return digest.Digest(fmt.Sprintf("sha256:%x", sha256.Sum256(data)))
}
