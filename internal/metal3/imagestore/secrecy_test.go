package imagestore

import (
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
)

var otherSum = Checksum{"sha256", strings.Repeat("0", 64)}

// rawReply answers with exactly these bytes.
func rawReply(reply string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(conn, reply)
		conn.Close()
	}
}

func TestEveryWrongBodyGivesTheSameError(t *testing.T) {
	for name, h := range map[string]http.HandlerFunc{
		"empty":                          func(http.ResponseWriter, *http.Request) {},
		"text":                           func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "private") },
		"gzip":                           func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "\x1f\x8b\x08") },
		"too large":                      serveImage,
		"too large, with no length told": func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(image) },
	} {
		if err := fetch(t, smallStore(t), source(t, otherSum, h)); err == nil || err.Error() != ErrChecksum.Error() {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestErrorsQuoteNothingThatTheSourceSent(t *testing.T) {
	for reply, want := range map[string]string{
		"private banner\r\n\r\n":                                                    "not valid HTTP",
		"HTTP/1.1 403 private\r\n\r\n":                                              "403 Forbidden",
		"HTTP/1.1 200 OK\r\nprivate\r\n\r\n":                                        "not valid HTTP",
		"HTTP/1.1 200 OK\r\nContent-Length: private\r\n\r\n":                        "not valid HTTP",
		"HTTP/1.1 302 Found\r\nLocation: private://x\r\n\r\n":                       "not valid HTTP",
		"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nprivate\r\n\r\n": "not valid HTTP",
	} {
		err := fetch(t, must(Open(t.TempDir())), source(t, otherSum, rawReply(reply)))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "private") {
			t.Errorf("%q: got %v, want %q", reply, err, want)
		}
	}
}

func TestErrorDocumentOfATokenServiceIsNotQuoted(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Www-Authenticate", `Bearer realm="https://`+r.Host+`/token"`)
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = io.WriteString(w, `{"errors": [{"code": "DENIED", "message": "private"}]}`)
	}))
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	spec := v1alpha1.OSImageSpec{URL: "oci://" + server.Listener.Addr().String() + "/os", Checksum: otherSum.Hex, CABundle: string(ca)}
	err := fetch(t, must(Open(t.TempDir())), must(NewSource(spec, nil)))
	if err == nil || err.Error() != "the source answered 401 Unauthorized" {
		t.Errorf("got %v", err)
	}
}

func TestOnlyTheSameResourceContinuesADownload(t *testing.T) {
	const first, second = "first half, ", "second half"
	sum := Checksum{"sha256", fmt.Sprintf("%x", sha256.Sum256([]byte(first+second)))}
	for name, c := range map[string]struct {
		begins, continues, etag string
		wantStored, wantRange   bool
	}{
		"same URL":                 {begins: "/a", continues: "/a", wantStored: true, wantRange: true},
		"new signature, same ETag": {begins: "/a?s=1", continues: "/a?s=2", etag: `"1"`, wantStored: true, wantRange: true},
		"another query":            {begins: "/a?s=1", continues: "/a?s=2", wantRange: true},
		"another path":             {begins: "/a", continues: "/b", etag: `"1"`},
	} {
		t.Run(name, func(t *testing.T) {
			var interrupted, sawRange atomic.Bool
			// The source's own URL stays the same, and only its redirect changes.
			src := source(t, sum, func(w http.ResponseWriter, r *http.Request) {
				if c.etag != "" {
					w.Header().Set("ETag", c.etag)
				}
				switch {
				case r.URL.Path == "/" && !interrupted.Load():
					http.Redirect(w, r, c.begins, http.StatusFound)
				case r.URL.Path == "/":
					http.Redirect(w, r, c.continues, http.StatusFound)
				case !interrupted.Swap(true):
					w.Header().Set("Content-Length", "1000")
					_, _ = io.WriteString(w, first)
				default:
					sawRange.CompareAndSwap(false, r.Header.Get("Range") != "")
					// Only the end of this body is right, so only a continued download can verify.
					http.ServeContent(w, r, "", time.Time{}, strings.NewReader(strings.ToUpper(first)+second))
				}
			})
			s := must(Open(t.TempDir()))
			if err := fetch(t, s, src); err == nil {
				t.Fatal("the first download was not interrupted")
			}
			err := fetch(t, s, src)
			if c.wantStored && err != nil || !c.wantStored && !errors.Is(err, ErrChecksum) || sawRange.Load() != c.wantRange {
				t.Errorf("got error %v, and a Range header: %t", err, sawRange.Load())
			}
		})
	}
}
