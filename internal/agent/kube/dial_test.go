package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"anyvip.dev/anyvip/internal/wake"
)

// This server is like one that has lost etcd: it keeps its watches open, and they stay silent.
func TestWatchesLeaveAServerThatIsNotReady(t *testing.T) {
	t.Parallel()
	left := wake.New()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/readyz" {
			http.Error(w, "[-]etcd failed", http.StatusInternalServerError)
			return
		}
		<-r.Context().Done()
		left.Send()
	}))
	t.Cleanup(server.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Sprintf("{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: %q}}]}", server.URL)
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	c := Start(t.Context(), Options{Kubeconfig: kubeconfig, Namespace: "a", Node: "n1"}, func() {})
	select {
	case <-left:
	case <-time.After(time.Minute):
		t.Fatal("the watches are still open")
	}
	if c.Err() == nil {
		t.Error("the objects count as up to date")
	}
}
