package imagestore

import (
	"bytes"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
)

var (
	image    = bytes.Repeat([]byte("0123456789abcdef"), 1<<17)
	imageSum = Checksum{"sha256", fmt.Sprintf("%x", sha256.Sum256(image))}
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func serveImage(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(image))
}

func source(t *testing.T, sum Checksum, h http.HandlerFunc) Source {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return must(NewSource(v1alpha1.OSImageSpec{URL: server.URL, Checksum: sum.String()}, nil))
}

func fetch(t *testing.T, s *Store, src Source) error {
	return s.Fetch(t.Context(), src, func() {})
}

func get(s *Store, method, path, byteRange string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	r.Header.Set("Range", byteRange)
	s.Handler().ServeHTTP(w, r)
	return w
}

func wantServed(t *testing.T, s *Store, served bool) {
	t.Helper()
	w := get(s, http.MethodGet, imageSum.Path(), "")
	if served && !bytes.Equal(w.Body.Bytes(), image) || !served && w.Code != http.StatusNotFound {
		t.Errorf("got status %d with %d bytes; want served = %v", w.Code, w.Body.Len(), served)
	}
}

func TestChecksumsAsPeopleWriteThem(t *testing.T) {
	long := fmt.Sprintf("%x", sha512.Sum512(image))
	for text, want := range map[string]Checksum{
		imageSum.Hex: imageSum, "SHA256:" + strings.ToUpper(imageSum.Hex): imageSum,
		long: {"sha512", long}, "sha512:" + long: {"sha512", long},
		"sha512:" + imageSum.Hex: {}, imageSum.Hex[:32]: {}, "": {}, "../" + imageSum.Hex[3:]: {},
	} {
		if got, _ := ParseChecksum(text); got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func TestOpensFormat1AndRefusesALaterOne(t *testing.T) {
	dir := t.TempDir()
	_ = os.Mkdir(filepath.Join(dir, "images"), 0o750)
	_ = os.WriteFile(filepath.Join(dir, "format"), []byte("1\n"), 0o640)
	_ = os.WriteFile(filepath.Join(dir, "images", "sha256-"+imageSum.Hex), image, 0o640)
	if w := get(must(Open(dir)), http.MethodGet, "/anyvip/images/sha256-"+imageSum.Hex, "bytes=17-19"); w.Code != http.StatusPartialContent || w.Body.String() != "123" {
		t.Errorf("got %d %q", w.Code, w.Body)
	}
	_ = os.WriteFile(filepath.Join(dir, "format"), []byte("2\n"), 0o640)
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), `format "2"`) {
		t.Errorf("got %v", err)
	}
}

func TestServesNothingButImages(t *testing.T) {
	s := must(Open(t.TempDir()))
	_ = os.WriteFile(s.path(partialDir, imageSum), image[:10], 0o640)
	for _, path := range []string{"/", "/format", urlPrefix, urlPrefix + "..%2fformat", urlPrefix + "..%2fpartial%2f" + imageSum.file(), imageSum.Path()} {
		if w := get(s, http.MethodGet, path, ""); w.Code != http.StatusNotFound {
			t.Errorf("%s: got %d", path, w.Code)
		}
	}
	if w := get(s, http.MethodPut, imageSum.Path(), ""); w.Code != http.StatusMethodNotAllowed {
		t.Errorf("PUT: got %d", w.Code)
	}
}

func TestResumesFromWhatAKillLeft(t *testing.T) {
	for name, c := range map[string]struct {
		left     []byte
		noRanges bool
		want     []string
	}{
		"nothing":        {want: []string{""}},
		"a part":         {left: image[:1000], want: []string{"bytes=1000-"}},
		"all":            {left: image},
		"wrong bytes":    {left: make([]byte, 1000), want: []string{"bytes=1000-", ""}},
		"too much":       {left: make([]byte, len(image)+1), want: []string{"bytes=2097153-", ""}},
		"no range reads": {left: image[:1000], noRanges: true, want: []string{"bytes=1000-"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := must(Open(t.TempDir()))
			_ = os.WriteFile(s.path(partialDir, imageSum), c.left, 0o640)
			asked := make(chan string, 9)
			err := fetch(t, s, source(t, imageSum, func(w http.ResponseWriter, r *http.Request) {
				asked <- r.Header.Get("Range")
				if c.noRanges {
					r.Header.Del("Range")
				}
				serveImage(w, r)
			}))
			var got []string
			for len(asked) > 0 {
				got = append(got, <-asked)
			}
			if err != nil || fmt.Sprintf("%q", got) != fmt.Sprintf("%q", c.want) {
				t.Errorf("asked for %q, want %q; error %v", got, c.want, err)
			}
			wantServed(t, s, true)
		})
	}
}

func TestBadSourcesAddNothing(t *testing.T) {
	half := func(w http.ResponseWriter) {
		w.Header().Set("Content-Length", fmt.Sprint(len(image)))
		_, _ = w.Write(image[:len(image)/2])
	}
	for want, h := range map[string]http.HandlerFunc{
		"404 Not Found":               http.NotFound,
		"does not have this checksum": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") },
		"broke off":                   func(w http.ResponseWriter, _ *http.Request) { half(w) },
		"stopped sending":             func(w http.ResponseWriter, r *http.Request) { half(w); <-r.Context().Done() },
	} {
		s := must(Open(t.TempDir()))
		if want == "stopped sending" {
			s.stallTimeout = 100 * time.Millisecond
		}
		if err := fetch(t, s, source(t, imageSum, h)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		wantServed(t, s, false)
	}
}

// smallStore has a volume of 1 MiB, which is less than image.
func smallStore(t *testing.T) *Store {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=1m"); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Unmount(dir, syscall.MNT_DETACH) })
	return must(Open(dir))
}

func TestFullVolume(t *testing.T) {
	s := smallStore(t)
	unknownLength := func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(image) }
	for _, h := range []http.HandlerFunc{serveImage, unknownLength} {
		if err := fetch(t, s, source(t, imageSum, h)); !errors.Is(err, ErrDiskFull) || !strings.Contains(err.Error(), "needs 2 MiB") {
			t.Errorf("got %v", err)
		}
		if left := must(os.ReadDir(filepath.Join(s.dir, partialDir))); len(left) > 0 {
			t.Errorf("the volume stays full of %v", left)
		}
		wantServed(t, s, false)
	}
}

func TestMemoryDoesNotGrowWithTheImage(t *testing.T) {
	const repeats = 32
	h := sha256.New()
	write := func(w io.Writer) {
		for range repeats {
			_, _ = w.Write(image)
		}
	}
	write(h)
	s := must(Open(t.TempDir()))
	src := source(t, Checksum{"sha256", fmt.Sprintf("%x", h.Sum(nil))}, func(w http.ResponseWriter, _ *http.Request) { write(w) })
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := fetch(t, s, src)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err != nil || used > 4<<20 {
		t.Errorf("allocated %d bytes for %d; error %v", used, repeats*len(image), err)
	}
}

func TestFormatIsChecked(t *testing.T) {
	s := must(Open(t.TempDir()))
	for _, c := range []struct{ head, format, want string }{
		{"QFI\xfb\x00\x00\x00\x03", "qcow2", ""},
		{"\xeb\x63\x90", "raw", ""},
		{"QFI\xfb\x00\x00\x00\x03", "raw", "is qcow2"},
		{"\xeb\x63\x90", "qcow2", "is raw"},
		{"\xfd7zXZ\x00\x00", "raw", "is xz"},
		{"\x1f\x8b\x08\x00", "qcow2", "is gzip"},
	} {
		_ = os.WriteFile(s.path(imagesDir, imageSum), []byte(c.head), 0o640)
		size, err := s.Check(imageSum, c.format)
		if c.want == "" && (err != nil || size != int64(len(c.head))) || c.want != "" && (!errors.Is(err, ErrWrongFormat) || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%q as %s: got %d, %v", c.head, c.format, size, err)
		}
	}
}

func TestRegistryWithTokensAndAPrivateCA(t *testing.T) {
	mux := http.NewServeMux()
	server := httptest.NewTLSServer(mux)
	defer server.Close()
	host := server.Listener.Addr().String()
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "me" || password != "s3cret" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		_, _ = io.WriteString(w, `{"token":"t"}`)
	})
	mux.HandleFunc("/v2/os/rhel/blobs/"+imageSum.String(), func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer t" {
			w.Header().Set("Www-Authenticate", `Bearer realm="`+server.URL+`/token",service="r",scope="repository:os/rhel:pull"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		serveImage(w, r)
	})
	spec := v1alpha1.OSImageSpec{URL: "oci://" + host + "/os/rhel", Checksum: imageSum.Hex}
	login := fmt.Appendf(nil, `{"auths":{%q:{"auth":%q}}}`, host, base64.StdEncoding.EncodeToString([]byte("me:s3cret")))
	s := must(Open(t.TempDir()))

	if err := fetch(t, s, must(NewSource(spec, login))); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("with no CA: got %v", err)
	}
	spec.CABundle = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	if err := fetch(t, s, must(NewSource(spec, nil))); err == nil || !strings.Contains(err.Error(), "401") {
		t.Errorf("with no login: got %v", err)
	}
	if err := fetch(t, s, must(NewSource(spec, login))); err != nil {
		t.Fatal(err)
	}
	wantServed(t, s, true)

	spec.URL += ":9"
	if _, err := NewSource(spec, nil); err == nil || !strings.Contains(err.Error(), "no tag") {
		t.Errorf("with a tag: got %v", err)
	}
}

func TestPrune(t *testing.T) {
	s := must(Open(t.TempDir()))
	other := Checksum{"sha256", strings.Repeat("0", 64)}
	foreign := filepath.Join(s.dir, imagesDir, "notes.txt")
	for _, path := range []string{s.path(imagesDir, imageSum), s.path(imagesDir, other), s.path(partialDir, other), s.path(originsDir, other), foreign} {
		_ = os.WriteFile(path, image, 0o640)
	}
	if err := s.Prune(func(c Checksum) bool { return c == imageSum }); err != nil {
		t.Fatal(err)
	}
	if left := must(filepath.Glob(filepath.Join(s.dir, "*", "*"))); fmt.Sprint(left) != fmt.Sprint([]string{foreign, s.path(imagesDir, imageSum)}) {
		t.Errorf("left %v", left)
	}
}

func TestAWrongSourceIsNotHammeredAndDoesNotBlockARightOne(t *testing.T) {
	s := must(Open(t.TempDir()))
	var mu sync.Mutex
	requests := map[string]int{}
	counted := func(name string, body []byte) Source {
		return source(t, imageSum, func(w http.ResponseWriter, _ *http.Request) {
			mu.Lock()
			requests[name]++
			mu.Unlock()
			_, _ = w.Write(body)
		})
	}
	wrong, right := counted("wrong", []byte("x")), counted("right", image)
	d := NewDownloads(s)
	for {
		wrongErr := d.Want(t.Context(), wrong, "a")
		if err := d.Want(t.Context(), right, "b"); err != nil {
			t.Fatal(err)
		}
		if _, err := s.Check(imageSum, "raw"); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		if wrongErr != nil && !errors.Is(wrongErr, ErrChecksum) {
			t.Fatal(wrongErr)
		}
		time.Sleep(time.Millisecond)
	}
	mu.Lock()
	defer mu.Unlock()
	if requests["wrong"] != 1 || requests["right"] != 1 {
		t.Errorf("got requests %v", requests)
	}
}

// FuzzNames wants no checksum or URL to lead outside the store.
func FuzzNames(f *testing.F) {
	f.Add("SHA256:" + strings.Repeat("aB", 32))
	f.Add("http://store" + urlPrefix + "sha512-" + strings.Repeat("ab", 64))
	safe := regexp.MustCompile(`^sha(256-[0-9a-f]{64}|512-[0-9a-f]{128})$`)
	f.Fuzz(func(t *testing.T, text string) {
		sum, ok := ChecksumOfURL(text)
		if parsed, err := ParseChecksum(text); err == nil {
			sum, ok = parsed, true
		}
		if again, _ := ChecksumOfURL(sum.Path()); ok && (again != sum || !safe.MatchString(sum.file())) {
			t.Errorf("got %+v", sum)
		}
	})
}
