package apiserver

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/test/lab"
)

// The numbers of objects that Seed can write in one transaction. Those of a transaction share a resource
// version, so a watch that breaks in the middle of one misses the rest until it lists again.
const (
	// Exactly lets no watch miss an object.
	Exactly = 1
	// Quickly is etcd's default for --max-txn-ops.
	Quickly = 128
)

// Seed writes objects of one built-in kind straight into etcd, and returns once the API serves them. For
// a large cluster this is far quicker than requests. Nothing validates or completes the objects, so
// make them from one that the API has taken.
func (s *Server) Seed(objects []client.Object, perTransaction int) {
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
	for some := range slices.Chunk(objects, perTransaction) {
		values := map[string][]byte{}
		for _, obj := range some {
			obj.GetObjectKind().SetGroupVersionKind(kind)
			obj.SetUID(uuid.NewUUID())
			obj.SetResourceVersion("")
			value, err := runtime.Encode(encoder, obj)
			lab.Must(s.t, err)
			values[path.Join("/registry", folder, obj.GetNamespace(), obj.GetName())] = value
		}
		lab.Must(s.t, s.putInEtcd(values))
	}
	fromCache := &client.GetOptions{Raw: &metav1.GetOptions{ResourceVersion: "0"}}
	Eventually(s.t, "the API serves what was seeded", func() error {
		return s.Client.Get(s.t.Context(), client.ObjectKeyFromObject(last), last, fromCache)
	})
}

// putInEtcd makes one transaction, through etcd's JSON gateway.
func (s *Server) putInEtcd(values map[string][]byte) error {
	var puts []any
	for key, value := range values {
		puts = append(puts, map[string]any{"requestPut": map[string][]byte{"key": []byte(key), "value": value}})
	}
	body, err := json.Marshal(map[string]any{"success": puts})
	if err != nil {
		return err
	}
	host, _, _ := net.SplitHostPort(s.Address) // Start has made the address.
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, "http://"+host+":2379/v3/kv/txn", bytes.NewReader(body))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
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
