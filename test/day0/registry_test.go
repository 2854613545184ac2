package day0

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"path"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

// pullSecret lets a machine into the registry.
func pullSecret(f *lab.Fabric) string {
	return fmt.Sprintf(`{"auths": {"%s:5000": {"auth": "bGFiOmxhYg=="}}}`, f.Client.Addr)
}

// registry serves one image, with the agent and the CLI, to those who have the pull secret.
type registry struct {
	image string
	down  atomic.Bool
}

func startRegistry(t testing.TB, f *lab.Fabric) *registry {
	var layer bytes.Buffer
	archive := tar.NewWriter(&layer)
	for _, name := range []string{"anyvip", "anyvip-agent"} {
		program := read(t, lab.Binary(t, name))
		lab.Must(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(program))}))
		_, err := archive.Write([]byte(program))
		lab.Must(t, err)
	}
	lab.Must(t, archive.Close())

	blobs := map[string][]byte{}
	add := func(data []byte) string {
		digest := fmt.Sprintf("sha256:%x", sha256.Sum256(data))
		blobs[digest] = data
		return digest
	}
	const oci = "application/vnd.oci.image."
	layerDigest := add(layer.Bytes())
	config := fmt.Appendf(nil, `{"architecture": %q, "os": "linux", "rootfs": {"type": "layers", "diff_ids": [%q]}}`, runtime.GOARCH, layerDigest)
	blobs["v1"] = fmt.Appendf(nil, `{"schemaVersion": 2, "config": {"mediaType": %q, "digest": %q, "size": %d},
		"layers": [{"mediaType": %q, "digest": %q, "size": %d}]}`,
		oci+"config.v1+json", add(config), len(config), oci+"layer.v1.tar", layerDigest, layer.Len())

	r := &registry{image: f.Client.Addr.String() + ":5000/anyvip:v1"}
	serve(t, f.Client.Listen(":5000"), func(w http.ResponseWriter, req *http.Request) {
		blob, found := blobs[path.Base(req.URL.Path)]
		switch user, password, _ := req.BasicAuth(); {
		case r.down.Load():
			w.WriteHeader(http.StatusNotFound)
		case user != "lab" || password != "lab":
			w.Header().Set("WWW-Authenticate", `Basic realm="lab"`)
			w.WriteHeader(http.StatusUnauthorized)
		case !found && !strings.HasSuffix(req.URL.Path, "/v2/"):
			w.WriteHeader(http.StatusNotFound)
		default:
			w.Header().Set("Content-Type", oci+"manifest.v1+json")
			_, _ = w.Write(blob)
		}
	})
	return r
}
