package kube

import (
	"context"
	"hash/maphash"
	"slices"
	"strconv"
	"sync"
	"unique"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"anyvip.dev/anyvip/internal/service"
)

// SliceWatch follows the EndpointSlices of all Services, since nothing in a slice says whose Service
// it is for, and any Service may become anyvip's. Most never do, so each slice is kept in about
// 150 bytes, with hashes in place of names. Any goroutine may use a SliceWatch.
type SliceWatch struct {
	node    string
	changed func()

	mu    sync.Mutex
	index sliceIndex
	// wanted has the Services whose endpoints the caller takes.
	wanted map[nameHash]types.NamespacedName
	unread map[types.NamespacedName]bool
}

// nameHash stands for a namespace and a name. Its seed is random, so nobody can choose names that collide.
type nameHash uint64

var hashSeed = maphash.MakeSeed()

func hashName(namespace, name string) nameHash {
	return nameHash(maphash.Comparable(hashSeed, types.NamespacedName{Namespace: namespace, Name: name}))
}

// compactSlice is a service.Slice in little memory.
type compactSlice struct {
	name, service       nameHash
	endpoints           []compactEndpoint
	ipv4, ipv6, serving bool
	// next is another slice of the same Service.
	next *compactSlice
}

// compactEndpoint has hashes of an endpoint's address and node, which only need to be told apart.
type compactEndpoint struct {
	address, node uint32
	here          bool
	list          uint8 // An index into the result of endpointLists.
}

func endpointLists(s *service.Slice) [3]*[]service.Endpoint {
	return [...]*[]service.Endpoint{&s.Ready, &s.Unready, &s.Terminating}
}

// Slices follows the EndpointSlices that a service proxy would.
func (c *Client) Slices(ctx context.Context, changed func()) *SliceWatch {
	w := newSliceWatch(c.Node, changed)
	c.reflect(ctx, query{
		many: true,
		api:  c.discovery, resource: "endpointslices", emptyList: &discoveryv1.EndpointSliceList{},
		selectors: metav1.ListOptions{LabelSelector: "!" + corev1.IsHeadlessService},
		shrink:    func(obj runtime.Object) runtime.Object { return w.compact(obj) },
	}, &discoveryv1.EndpointSlice{}, sliceStore{w})
	return w
}

func newSliceWatch(node string, changed func()) *SliceWatch {
	return &SliceWatch{node: node, changed: changed, wanted: map[nameHash]types.NamespacedName{}, unread: map[types.NamespacedName]bool{}}
}

// Take first notes which Services are wanted: a nil one no longer is. It returns the endpoints of these
// Services, and of up to limit others whose endpoints have changed, as one slice for each IP family.
// It reports whether the caller is now up to date, and calls changed if more is waiting.
func (w *SliceWatch) Take(services map[types.NamespacedName]*service.Service, limit int) (changes map[types.NamespacedName]*service.Slice, upToDate bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	changes = map[types.NamespacedName]*service.Slice{}
	take := func(name types.NamespacedName) {
		delete(w.unread, name)
		changes[types.NamespacedName{Namespace: name.Namespace, Name: name.Name + "/IPv4"}] = w.expand(name, true)
		changes[types.NamespacedName{Namespace: name.Namespace, Name: name.Name + "/IPv6"}] = w.expand(name, false)
	}
	for name, svc := range services {
		if svc == nil {
			delete(w.wanted, hashName(name.Namespace, name.Name))
		} else {
			w.wanted[hashName(name.Namespace, name.Name)] = name
		}
		take(name)
	}
	for name := range w.unread {
		if limit == 0 {
			w.changed()
			return changes, false
		}
		take(name)
		limit--
	}
	w.unread = map[types.NamespacedName]bool{} // A map that was once large stays slow to range over.
	return changes, w.index.byName != nil
}

// expand merges a Service's slices of one IP family. It returns nil if there are none, or the Service is not wanted.
func (w *SliceWatch) expand(name types.NamespacedName, is4 bool) (merged *service.Slice) {
	key := hashName(name.Namespace, name.Name)
	if _, wanted := w.wanted[key]; !wanted {
		return nil
	}
	for s := w.index.byService[key]; s != nil; s = s.next {
		if is4 && !s.ipv4 || !is4 && !s.ipv6 {
			continue
		}
		if merged == nil {
			merged = &service.Slice{Service: name, IPv4: is4, IPv6: !is4}
		}
		merged.Serving = merged.Serving || s.serving
		for _, e := range s.endpoints {
			node := "#" + strconv.FormatUint(uint64(e.node), 36) // No node has such a name.
			if e.here {
				node = w.node
			}
			list := endpointLists(merged)[e.list]
			*list = append(*list, service.Endpoint{Address: strconv.FormatUint(uint64(e.address), 36), Node: unique.Make(node)})
		}
	}
	return merged
}

// compact takes an EndpointSlice, or one that is compact already.
func (w *SliceWatch) compact(obj any) *compactSlice {
	if s, ok := obj.(*compactSlice); ok {
		return s
	}
	slice := obj.(*discoveryv1.EndpointSlice)
	read := service.ReadSlice(slice)
	s := &compactSlice{
		name: hashName(slice.Namespace, slice.Name), service: hashName(read.Service.Namespace, read.Service.Name),
		endpoints: make([]compactEndpoint, 0, len(slice.Endpoints)),
		ipv4:      read.IPv4, ipv6: read.IPv6, serving: read.Serving,
	}
	for i, list := range endpointLists(read) {
		for _, e := range *list {
			s.endpoints = append(s.endpoints, compactEndpoint{
				address: uint32(maphash.String(hashSeed, e.Address)),
				node:    uint32(maphash.String(hashSeed, e.Node.Value())),
				here:    e.Node.Value() == w.node,
				list:    uint8(i),
			})
		}
	}
	return s
}

// GetObjectMeta, GetObjectKind and DeepCopyObject let client-go keep a listing in compact form while it arrives.
func (s *compactSlice) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Name: strconv.FormatUint(uint64(s.name), 36)}
}
func (s *compactSlice) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (s *compactSlice) DeepCopyObject() runtime.Object   { return new(*s) }

func (s *compactSlice) equal(o *compactSlice) bool {
	return o != nil && s.service == o.service && s.ipv4 == o.ipv4 && s.ipv6 == o.ipv6 && s.serving == o.serving && slices.Equal(s.endpoints, o.endpoints)
}

// sliceIndex finds slices by their own name and by their Service's. Its maps are nil until the first listing.
type sliceIndex struct{ byName, byService map[nameHash]*compactSlice }

func (x sliceIndex) add(s *compactSlice) {
	s.next = x.byService[s.service]
	x.byName[s.name], x.byService[s.service] = s, s
}

func (x sliceIndex) remove(s *compactSlice) {
	delete(x.byName, s.name)
	switch first := x.byService[s.service]; {
	case first != s:
		for first.next != s {
			first = first.next
		}
		first.next = s.next
	case s.next != nil:
		x.byService[s.service] = s.next
	default:
		delete(x.byService, s.service)
	}
}

// sliceStore is a SliceWatch as client-go's reflector sees it.
type sliceStore struct{ *SliceWatch }

func (s sliceStore) Add(obj any) error    { return s.Update(obj) }
func (s sliceStore) Update(obj any) error { return s.put(s.compact(obj), true) }
func (s sliceStore) Delete(obj any) error { return s.put(s.compact(obj), false) }
func (s sliceStore) Resync() error        { return nil }

func (s sliceStore) Transformer() cache.TransformFunc {
	return func(obj any) (any, error) { return s.compact(obj), nil }
}

func (s sliceStore) put(slice *compactSlice, exists bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.index.byName[slice.name]
	if exists && slice.equal(old) {
		return nil
	}
	if old != nil {
		s.index.remove(old)
		s.touch(old.service)
	}
	if exists {
		s.index.add(slice)
		s.touch(slice.service)
	}
	return nil
}

func (s sliceStore) touch(key nameHash) {
	if name, wanted := s.wanted[key]; wanted {
		s.unread[name] = true
		s.changed()
	}
}

// Replace builds the new index without the lock, for which the agent's loop would wait.
func (s sliceStore) Replace(objs []any, _ string) error {
	index := sliceIndex{make(map[nameHash]*compactSlice, len(objs)), make(map[nameHash]*compactSlice, len(objs))}
	for _, obj := range objs {
		index.add(s.compact(obj))
	}
	defer s.changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.index = index
	for _, name := range s.wanted {
		s.unread[name] = true
	}
	return nil
}
