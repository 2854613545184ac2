package imagestore

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Source is where an image can be downloaded.
type Source struct {
	checksum Checksum
	url      string
	client   remote.Client
}

// NewSource validates an OSImage's source. dockerConfig is the content of its
// pull secret, or nil.
func NewSource(spec v1alpha1.OSImageSpec, dockerConfig []byte) (Source, error) {
	sum, err := ParseChecksum(spec.Checksum)
	if err != nil {
		return Source{}, err
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.DisableKeepAlives = true
	// The checksum is of the file as the server has it.
	transport.DisableCompression = true
	if spec.CABundle != "" {
		roots := x509.NewCertPool()
		if !roots.AppendCertsFromPEM([]byte(strings.TrimPrefix(spec.CABundle, "\ufeff"))) {
			return Source{}, errors.New("caBundle holds no PEM certificate")
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	client := &http.Client{Transport: rangeFilter{transport}}

	name, isOCI := strings.CutPrefix(spec.URL, "oci://")
	if !isOCI {
		if u, err := url.Parse(spec.URL); err != nil || u.Host == "" {
			return Source{}, errors.New("url is malformed")
		}
		return Source{sum, spec.URL, client}, nil
	}
	ref, err := registry.ParseReference(name)
	if err != nil {
		return Source{}, fmt.Errorf("url: %w", err)
	}
	if ref.Reference != "" && ref.Reference != sum.String() {
		return Source{}, fmt.Errorf("url: write oci://%s/%s with no tag or digest, since the checksum alone names the layer", ref.Registry, ref.Repository)
	}
	authorized := &auth.Client{Client: client}
	if dockerConfig != nil {
		logins, err := credentials.NewMemoryStoreFromDockerConfig(dockerConfig)
		if err != nil {
			// The parser's error may quote the password.
			return Source{}, fmt.Errorf("the Secret %s holds no valid .dockerconfigjson", spec.PullSecret)
		}
		authorized.Credential = credentials.Credential(logins)
	}
	return Source{sum, fmt.Sprintf("https://%s/v2/%s/blobs/%s", ref.Host(), ref.Repository, sum), authorized}, nil
}
