package upgrade

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

// imageSource serves the images "whole" and "half". It stalls in the middle of "half", unless asked for a range.
type imageSource struct {
	mu       sync.Mutex
	requests []string
}

// imageContent is 4 MiB that depend on the image's name.
func imageContent(name string) []byte { return bytes.Repeat([]byte(name[:4]), 1<<20) }

func (s *imageSource) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	name, byteRange := strings.TrimPrefix(r.URL.Path, "/"), r.Header.Get("Range")
	s.mu.Lock()
	s.requests = append(s.requests, strings.TrimSpace(name+" "+byteRange))
	s.mu.Unlock()

	content := imageContent(name)
	if name == "whole" || byteRange != "" {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
		return
	}
	w.Header().Set("Content-Length", fmt.Sprint(len(content)))
	_, _ = w.Write(content[:len(content)/2])
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

// takeRequests returns the requests since the last call.
func (s *imageSource) takeRequests() (requests []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests, s.requests = s.requests, nil
	return requests
}

func TestImageStoreOpensTheReleasedFolder(t *testing.T) {
	t.Parallel()
	source := &imageSource{}
	server := httptest.NewServer(source)
	t.Cleanup(server.Close)
	api := startReleasedAPI(t)
	api.InstallMetal3()
	api.Install(filepath.Join(lab.ReleasedRoot(t), "config/baremetal"))
	host, _, _ := net.SplitHostPort(api.Address)
	folder, account := t.TempDir(), api.ServiceAccount(v1alpha1.DefaultNamespace, "anyvip-baremetal")
	runStore := func(v version) *apiserver.Process {
		return api.RunManager(v.binary(t, "anyvip-manager"), "--kubeconfig", account.Kubeconfig(), "--agent-image=", "--baremetal",
			"--store-dir", folder, "--store-listen", host+":30680", "--store-host", host)
	}
	waitState := func(name, want string) {
		waitField(t, api, "osimage/"+name, `{range .status.conditions[?(@.type=="Ready")]}{.reason}: {.message}{end}`, want)
	}
	storeURL := func(name string) string {
		return api.Admin.MustKubectl("", "get", "osimage", name, "-o", "jsonpath={.status.url}")
	}

	store := runStore(released)
	for _, name := range []string{"whole", "half"} {
		api.Apply(lab.Manifest("OSImage", name, "os: Linux", "format: raw", "url: "+server.URL+"/"+name,
			fmt.Sprintf("checksum: sha256:%x", sha256.Sum256(imageContent(name)))))
	}
	waitState("whole", "Stored")
	waitState("half", "Downloading: 50%")
	releasedURL := storeURL("whole") // Provisioned hosts keep this URL.
	store.Stop(syscall.SIGTERM)
	source.takeRequests()

	api.Install("config/default")
	api.Install("config/baremetal")
	runStore(today)
	waitState("half", "Stored")
	waitState("whole", "Stored")
	for name, url := range map[string]string{"whole": releasedURL, "half": storeURL("half")} {
		response, err := http.Get(url)
		lab.Must(t, err)
		got, err := io.ReadAll(response.Body)
		response.Body.Close()
		if err != nil || !bytes.Equal(got, imageContent(name)) {
			t.Errorf("the store serves %d bytes that are not the image %q: %v", len(got), name, err)
		}
	}
	if got, want := source.takeRequests(), []string{"half bytes=2097152-"}; !slices.Equal(got, want) {
		t.Errorf("today's store asked the source for %q, want only %q", got, want)
	}
}
