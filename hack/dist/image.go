package main

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// image is one layer of files on an empty base, for one architecture.
type image struct {
	arch, user string
	files      tree
	labels     map[string]string
}

// addImage adds an OCI archive of the images, to be pushed to the release's repository
// with suffix after its name. It returns the reference by digest that they then have.
func (r release) addImage(files tree, suffix string, images []image) string {
	layout := tree{oci.ImageLayoutFile: text(must(json.Marshal(oci.ImageLayout{Version: oci.ImageLayoutVersion})))}
	blob := func(mediaType string, data []byte) oci.Descriptor {
		d := digestOf(data)
		layout[path.Join(oci.ImageBlobsDir, "sha256", d.Encoded())] = text(data)
		return oci.Descriptor{MediaType: mediaType, Digest: d, Size: int64(len(data))}
	}
	v2 := specs.Versioned{SchemaVersion: 2}
	index := func(manifests ...oci.Descriptor) []byte {
		return must(json.Marshal(oci.Index{Versioned: v2, MediaType: oci.MediaTypeImageIndex, Manifests: manifests}))
	}

	var manifests []oci.Descriptor
	for _, i := range images {
		layer, platform := i.files.tar(), oci.Platform{OS: "linux", Architecture: i.arch}
		manifest := blob(oci.MediaTypeImageManifest, must(json.Marshal(oci.Manifest{
			Versioned: v2, MediaType: oci.MediaTypeImageManifest,
			Config: blob(oci.MediaTypeImageConfig, must(json.Marshal(oci.Image{
				Platform: platform,
				Config:   oci.ImageConfig{User: i.user, Labels: i.labels},
				RootFS:   oci.RootFS{Type: "layers", DiffIDs: []digest.Digest{digestOf(layer)}},
			}))),
			Layers: []oci.Descriptor{blob(oci.MediaTypeImageLayerGzip, compress(layer))},
		})))
		manifest.Platform = &platform
		manifests = append(manifests, manifest)
	}
	name := r.image.Name() + suffix
	all := blob(oci.MediaTypeImageIndex, index(manifests...))
	// Under this name podman and containerd load the archive.
	all.Annotations = map[string]string{oci.AnnotationRefName: name + ":" + r.image.Tag(), "io.containerd.image.name": name + ":" + r.image.Tag()}
	layout[oci.ImageIndexFile] = text(index(all))
	files["anyvip"+suffix+"_"+r.version+".oci.tar"] = text(layout.tar())
	return name + "@" + all.Digest.String()
}

func digestOf(data []byte) digest.Digest {
	return digest.Digest(fmt.Sprintf("sha256:%x", sha256.Sum256(data)))
}
