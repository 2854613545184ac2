package kube

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"anyvip.dev/anyvip/internal/service"
)

// Slices come, go and change their Service, while Services become wanted and cease to be.
func TestTakenEndpointsFollowTheAPI(t *testing.T) {
	random, w := rand.New(rand.NewPCG(1, 0)), newSliceWatch("me", func() {})
	reflector, api := sliceStore{w}, map[string]*discoveryv1.EndpointSlice{}
	wanted, mirror := map[string]bool{}, map[types.NamespacedName]*service.Slice{}
	_ = reflector.Replace(nil, "")
	for step := range 5000 {
		name, owner := fmt.Sprint(random.IntN(8)), fmt.Sprint("s", random.IntN(3))
		slice := &discoveryv1.EndpointSlice{
			ObjectMeta:  metav1.ObjectMeta{Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: owner}},
			AddressType: discoveryv1.AddressTypeIPv4,
			Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{name}, NodeName: &[]string{"me", "other"}[random.IntN(2)]}},
		}
		services := map[types.NamespacedName]*service.Service{}
		switch random.IntN(6) {
		case 0:
			delete(api, name)
			_ = reflector.Delete(slice)
		case 1:
			wanted[owner] = !wanted[owner]
			services[types.NamespacedName{Name: owner}] = map[bool]*service.Service{true: {}}[wanted[owner]]
		case 2:
			delete(api, name) // The watch has missed this.
			var listing []any
			for _, s := range api {
				listing = append(listing, s)
			}
			_ = reflector.Replace(listing, "")
		default:
			api[name] = slice
			_ = reflector.Update(slice)
		}
		for upToDate := false; !upToDate; services = nil {
			var changes map[types.NamespacedName]*service.Slice
			changes, upToDate = w.Take(services, 1)
			maps.Copy(mirror, changes)
		}

		got, want := map[string]int{}, map[string]int{}
		for _, s := range api {
			if owner := s.Labels[discoveryv1.LabelServiceName]; wanted[owner] {
				want[fmt.Sprint(owner, *s.Endpoints[0].NodeName == "me")]++
			}
		}
		for _, s := range slices.DeleteFunc(slices.Collect(maps.Values(mirror)), func(s *service.Slice) bool { return s == nil }) {
			for node, count := range service.Sum([]*service.Slice{s}, true).Ready {
				got[fmt.Sprint(s.Service.Name, node == "me")] += count
			}
		}
		if !maps.Equal(got, want) {
			t.Fatalf("step %d: got %v, want %v", step, got, want)
		}
	}
}

func TestSlicesAreListedInPagesWhereTheAPICannotStreamThem(t *testing.T) {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		const page = `{"kind": "EndpointSliceList", "apiVersion": "discovery.k8s.io/v1", "metadata": {"resourceVersion": "7", "continue": %q}, "items": [
			{"metadata": {"name": %[2]q, "labels": {"kubernetes.io/service-name": "web"}}, "addressType": "IPv4", "endpoints": [{"addresses": [%[2]q], "nodeName": "me"}]}]}`
		w.Header().Set("Content-Type", "application/json")
		switch query := r.URL.Query(); {
		case query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusUnprocessableEntity)
		case query.Has("watch"):
			<-r.Context().Done()
		case query.Has("continue"):
			fmt.Fprintf(w, page, "", "second")
		default:
			fmt.Fprintf(w, page, "more", "first")
		}
	}))
	t.Cleanup(api.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	config := fmt.Sprintf("{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", api.URL)
	c := &Client{Options: Options{Kubeconfig: kubeconfig, Node: "me"}, changed: func() {}, errors: map[string]error{}}
	if err := errors.Join(os.WriteFile(kubeconfig, []byte(config), 0o600), c.connect()); err != nil {
		t.Fatal(err)
	}
	listed := make(chan struct{})
	w := c.Slices(t.Context(), sync.OnceFunc(func() { close(listed) }))
	select {
	case <-listed:
	case <-time.After(time.Minute):
		t.Fatal(c.Err())
	}
	changes, _ := w.Take(map[types.NamespacedName]*service.Service{{Name: "web"}: {}}, 1)
	if got := changes[types.NamespacedName{Name: "web/IPv4"}]; got == nil || len(got.Ready) != 2 {
		t.Errorf("got %+v", got)
	}
}
