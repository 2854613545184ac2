package imagestore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"strings"

	"github.com/google/renameio/v2"
	"github.com/opencontainers/go-digest"
)

// origin identifies the resource that a partial download came from, after any redirects.
//
// Only that resource may continue the download. Otherwise a user could join bytes of their
// own to the last byte of another URL's body, guess the checksum of the two, and so read
// the body one byte at a time.
type origin struct {
	// Location is the URL without its login and query.
	Location string `json:"location"`
	// Version is the strong ETag. With none it is a digest of the query, which may be secret.
	Version string `json:"version"`
	// Server is the IP address that answered, for plain HTTP, where no certificate proves the host's name.
	Server string `json:"server,omitempty"`
}

func locationOf(u *url.URL) string { return u.Scheme + "://" + u.Host + u.EscapedPath() }

// get requests the image from offset on, and says who answered.
// If earlier is not nil, no other location is told the offset.
func (src Source) get(ctx context.Context, offset int64, earlier *origin) (*http.Response, origin, error) {
	var server string
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		server, _, _ = net.SplitHostPort(info.Conn.RemoteAddr().String())
	}})
	if earlier != nil {
		ctx = context.WithValue(ctx, rangeLocation{}, earlier.Location)
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, src.url, nil)
	if err != nil {
		return nil, origin{}, err
	}
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	resp, err := src.client.Do(req)
	if err != nil {
		return nil, origin{}, err
	}

	final := resp.Request.URL
	from := origin{Location: locationOf(final), Version: resp.Header.Get("ETag")}
	if !strings.HasPrefix(from.Version, `"`) {
		from.Version = digest.FromString(final.RawQuery).String()
	}
	if resp.TLS == nil {
		from.Server = server
	}
	return resp, from, nil
}

// rangeLocation is the key of a request's context for the one location that may see its Range header.
type rangeLocation struct{}

// rangeFilter removes the Range header from requests to other locations,
// since it tells how long another resource's body is at least.
type rangeFilter struct{ http.RoundTripper }

func (f rangeFilter) RoundTrip(req *http.Request) (*http.Response, error) {
	allowed, limited := req.Context().Value(rangeLocation{}).(string)
	if limited && locationOf(req.URL) != allowed {
		req = req.Clone(req.Context())
		req.Header.Del("Range")
	}
	return f.RoundTripper.RoundTrip(req)
}

// readOrigin returns nil if no origin is recorded.
func (s *Store) readOrigin(c Checksum) (*origin, error) {
	data, err := os.ReadFile(s.path(originsDir, c))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var o origin
	return &o, json.Unmarshal(data, &o)
}

func (s *Store) writeOrigin(c Checksum, o origin) error {
	data, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return renameio.WriteFile(s.path(originsDir, c), data, 0o640)
}
