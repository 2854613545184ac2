package apiserver

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/test/lab"
)

// seedWriters is how many objects are on their way to etcd at once.
const seedWriters = 16

var etcdClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: seedWriters}}

// Seed writes objects of one built-in kind straight into etcd, and returns once the API serves them. For
// a large cluster this is far quicker than requests. Nothing validates or completes the objects, so
// make them from one that the API has taken. Watchers see each as created.
func (s *Server) Seed(objects []client.Object) {
	s.t.Helper()
	last := objects[len(objects)-1]
	kind, err := s.Client.GroupVersionKindFor(last)
	lab.Must(s.t, err)
	mapping, err := s.Client.RESTMapper().RESTMapping(kind.GroupKind())
	lab.Must(s.t, err)
	folder := mapping.Resource.Resource
	if folder == "services" {
		folder = "services/specs"
	}
	encoder := protobuf.NewSerializer(Scheme, Scheme)
	// Each object takes a write of its own. Those of one transaction would share a resource
	// version, and a watch that resumed from it would miss some of them.
	put := func(obj client.Object) error {
		obj.GetObjectKind().SetGroupVersionKind(kind)
		obj.SetUID(uuid.NewUUID())
		obj.SetResourceVersion("")
		value, err := runtime.Encode(encoder, obj)
		if err != nil {
			return err
		}
		return s.putInEtcd(path.Join("/registry", folder, obj.GetNamespace(), obj.GetName()), value)
	}
	var writers errgroup.Group
	writers.SetLimit(seedWriters)
	for _, obj := range objects[:len(objects)-1] {
		writers.Go(func() error { return put(obj) })
	}
	lab.Must(s.t, writers.Wait())
	lab.Must(s.t, put(last))
	fromCache := &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: "0"}}
	Eventually(s.t, "the API serves what was seeded", func() error {
		return s.Client.Get(s.t.Context(), client.ObjectKeyFromObject(last), last, fromCache)
	})
}

// putInEtcd writes through etcd's JSON gateway.
func (s *Server) putInEtcd(key string, value []byte) error {
	body, err := json.Marshal(map[string][]byte{"key": []byte(key), "value": value})
	if err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(s.Address) // Start has made the address.
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, "http://"+host+":2379/v3/kv/put", bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := etcdClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("etcd answered %s: %s", response.Status, answer)
	}
	return err
}
