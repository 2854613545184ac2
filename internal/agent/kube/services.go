package kube

import (
	"context"
	"net/netip"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/service"
)

// The methods below follow objects until ctx ends, and call changed from any
// goroutine when there is something to Take. Call them only once there is a Snapshot.

var allocated = metav1.ListOptions{LabelSelector: v1alpha1.ServiceLabel}

// Services follows the Services that the manager has labelled.
func (c *Client) Services(ctx context.Context, changed func()) *Stream[service.Service] {
	return stream(ctx, c, query{c.core, "services", "", allocated, &corev1.ServiceList{}}, &corev1.Service{}, service.Read, changed)
}

// Slices follows those Services' EndpointSlices.
func (c *Client) Slices(ctx context.Context, changed func()) *Stream[service.Slice] {
	q := query{c.discovery, "endpointslices", "", allocated, &discoveryv1.EndpointSliceList{}}
	return stream(ctx, c, q, &discoveryv1.EndpointSlice{}, service.ReadSlice, changed)
}

// ServiceCIDRs follows the networks of ClusterIPs.
func (c *Client) ServiceCIDRs(ctx context.Context, changed func()) *Stream[[]netip.Prefix] {
	q := query{api: c.networking, resource: "servicecidrs", emptyList: &networkingv1.ServiceCIDRList{}}
	return stream(ctx, c, q, &networkingv1.ServiceCIDR{}, func(obj *networkingv1.ServiceCIDR) *[]netip.Prefix {
		return new(service.Networks(obj.Spec.CIDRs))
	}, changed)
}

// APIService follows the ClusterIP and port of the API itself, which every service proxy serves.
func (c *Client) APIService(ctx context.Context, changed func()) *Stream[netip.AddrPort] {
	q := query{c.core, "services", metav1.NamespaceDefault, metav1.ListOptions{FieldSelector: "metadata.name=kubernetes"}, &corev1.ServiceList{}}
	return stream(ctx, c, q, &corev1.Service{}, func(svc *corev1.Service) *netip.AddrPort {
		addr, _ := netip.ParseAddr(svc.Spec.ClusterIP) // the API server sees to it
		return new(netip.AddrPortFrom(addr, service.Read(svc).Port.Number))
	}, changed)
}

// Stream gathers the changes to one kind of object, each reduced to a T.
type Stream[T any] struct {
	reduce  func(any) reduced[T]
	changed func()

	mu      sync.Mutex
	pending Changes[T]
}

// Changes are objects by name, of which nil ones are gone.
type Changes[T any] struct {
	Objects map[types.NamespacedName]*T
	// Whole is true if there are no others.
	Whole bool
}

type reduced[T any] struct {
	name  types.NamespacedName
	value *T
}

// GetObjectMeta lets client-go keep a listing in reduced form while it arrives.
func (r reduced[T]) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: r.name.Namespace, Name: r.name.Name}
}

func stream[T any, O interface {
	runtime.Object
	metav1.Object
}](ctx context.Context, c *Client, q query, example O, reduce func(O) *T, changed func()) *Stream[T] {
	s := &Stream[T]{changed: changed, reduce: func(obj any) reduced[T] {
		if o, ok := obj.(O); ok {
			return reduced[T]{types.NamespacedName{Namespace: o.GetNamespace(), Name: o.GetName()}, reduce(o)}
		}
		return obj.(reduced[T])
	}}
	go c.follow(ctx, q, example, streamStore[T]{s})
	return s
}

// Take returns the changes since the last call. A nil Stream has none.
func (s *Stream[T]) Take() (changes Changes[T]) {
	if s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		changes, s.pending = s.pending, Changes[T]{}
	}
	return changes
}

// streamStore is a Stream as a reflector sees it.
type streamStore[T any] struct{ *Stream[T] }

func (s streamStore[T]) Add(obj any) error    { return s.put(s.reduce(obj)) }
func (s streamStore[T]) Update(obj any) error { return s.put(s.reduce(obj)) }
func (s streamStore[T]) Delete(obj any) error { return s.put(reduced[T]{name: s.reduce(obj).name}) }
func (s streamStore[T]) Resync() error        { return nil }

func (s streamStore[T]) Transformer() cache.TransformFunc {
	return func(obj any) (any, error) { return s.reduce(obj), nil }
}

func (s streamStore[T]) put(r reduced[T]) error {
	defer s.changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending.Objects == nil {
		s.pending.Objects = map[types.NamespacedName]*T{}
	}
	s.pending.Objects[r.name] = r.value
	return nil
}

func (s streamStore[T]) Replace(objs []any, _ string) error {
	all := make(map[types.NamespacedName]*T, len(objs))
	for _, obj := range objs {
		r := s.reduce(obj)
		all[r.name] = r.value
	}
	defer s.changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = Changes[T]{all, true}
	return nil
}
