package kube

import (
	"context"
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Watch mirrors one kind of object, each reduced to a T that must not be changed. An update
// that leaves the T as it was is passed over, and an object that is reduced to nil counts as absent. Any goroutine may use a Watch.
type Watch[T any] struct {
	reduce  func(any) reduced[T]
	changed func()

	mu      sync.Mutex
	objects map[types.NamespacedName]*T // It is nil until the first listing.
	unread  map[types.NamespacedName]bool
}

// Listed reports whether the API has listed the objects.
func (w *Watch[T]) Listed() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.objects != nil
}

// All returns the objects, in no order.
func (w *Watch[T]) All() []*T {
	w.mu.Lock()
	defer w.mu.Unlock()
	clear(w.unread)
	return slices.Collect(maps.Values(w.objects))
}

// Take returns up to limit objects that have changed since they were last returned. A nil
// object is gone. It reports whether the caller is now up to date, and calls changed if not.
func (w *Watch[T]) Take(limit int) (changes map[types.NamespacedName]*T, upToDate bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	changes = map[types.NamespacedName]*T{}
	for name := range w.unread {
		if len(changes) == limit {
			w.changed()
			return changes, false
		}
		changes[name] = w.objects[name]
		delete(w.unread, name)
	}
	w.unread = map[types.NamespacedName]bool{} // A map that was once large stays slow to range over.
	return changes, w.objects != nil
}

// query names a set of objects.
type query struct {
	api                 *rest.RESTClient
	resource, namespace string
	selectors           metav1.ListOptions
	emptyList           runtime.Object
	// many is true of objects so many that not every node may list them whenever an API server restarts.
	many bool
	// shrink reduces one of many objects, so that their listing can be reduced page by page.
	shrink func(runtime.Object) runtime.Object
}

func named(name string) metav1.ListOptions {
	return metav1.ListOptions{FieldSelector: "metadata.name=" + name}
}

// retry is brisker than client-go's default of up to a minute: a fix may be waiting.
var retry = wait.Backoff{Duration: 200 * time.Millisecond, Cap: 3 * time.Second, Factor: 2, Jitter: 1, Steps: math.MaxInt32}

// follow keeps a Watch up to date until ctx ends, and calls changed from any goroutine when it has news.
func follow[O, T any](ctx context.Context, c *Client, q query, reduce func(*O) *T, changed func()) *Watch[T] {
	w := newWatch(reduce, changed)
	if q.many {
		q.shrink = func(obj runtime.Object) runtime.Object { return w.reduce(obj) }
	}
	c.reflect(ctx, q, new(O), store[T]{w})
	return w
}

// reflect keeps a store up to date until ctx ends.
func (c *Client) reflect(ctx context.Context, q query, example any, into cache.ReflectorStore) {
	source := cache.NewFilteredListWatchFromClient(q.api, q.resource, q.namespace, func(o *metav1.ListOptions) {
		o.FieldSelector, o.LabelSelector = q.selectors.FieldSelector, q.selectors.LabelSelector
	})
	what, backoff := q.resource+q.namespace, retry
	resumption := resumption{query: q}
	reflector := cache.NewReflectorWithOptions(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			resumption.listed()
			list, err := q.list(ctx, source, o)
			if apierrors.IsNotFound(err) {
				return q.emptyList.DeepCopyObject(), nil // With the CRD gone, so are its objects.
			}
			return list, c.note(what, err)
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			if err := resumption.check(ctx, o); err != nil {
				c.watchBroke.Send()
				// An answer leads to a new listing. With none, the reflector only tries the watch again.
				if _, answered := errors.AsType[*apierrors.StatusError](err); !answered {
					err = c.note(what, err)
				}
				return nil, err
			}
			events, err := source.WatchWithContext(ctx, o)
			return events, c.note(what, err)
		},
	}, example, into, cache.ReflectorOptions{Name: q.resource, Backoff: &backoff})
	go func() {
		reflector.RunWithContext(ctx)
		_ = c.note(what, nil) // What is no longer followed is no longer stale.
	}()
}

// list is for an API server that cannot stream a listing as part of a watch.
func (q query) list(ctx context.Context, source *cache.ListWatch, o metav1.ListOptions) (runtime.Object, error) {
	if !q.many {
		return source.ListWithContext(ctx, o)
	}
	all := &metainternalversion.List{}
	// With the reflector's resource version, the server could ignore the limit.
	for o = (metav1.ListOptions{Limit: pageSize}); ; {
		page, err := source.ListWithContext(ctx, o)
		if err != nil {
			return nil, err
		}
		err = meta.EachListItem(page, func(obj runtime.Object) error {
			all.Items = append(all.Items, q.shrink(obj))
			return nil
		})
		pageMeta := page.(metav1.ListInterface)
		all.ResourceVersion, o.Continue = pageMeta.GetResourceVersion(), pageMeta.GetContinue()
		if err != nil || o.Continue == "" {
			return all, err
		}
	}
}

const pageSize = 1000

func newWatch[O, T any](reduce func(*O) *T, changed func()) *Watch[T] {
	return &Watch[T]{changed: changed, unread: map[types.NamespacedName]bool{}, reduce: func(obj any) reduced[T] {
		if r, ok := obj.(reduced[T]); ok {
			return r
		}
		named := obj.(metav1.Object)
		return reduced[T]{types.NamespacedName{Namespace: named.GetNamespace(), Name: named.GetName()}, reduce(obj.(*O))}
	}}
}

type reduced[T any] struct {
	name  types.NamespacedName
	value *T
}

// GetObjectMeta, GetObjectKind and DeepCopyObject let client-go keep a listing in reduced form while it arrives.
func (r reduced[T]) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: r.name.Namespace, Name: r.name.Name}
}
func (r reduced[T]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (r reduced[T]) DeepCopyObject() runtime.Object   { return r }

// store is a Watch as client-go's reflector sees it. Only the reflector's goroutine changes
// the objects, so it may read them without the lock.
type store[T any] struct{ *Watch[T] }

func (s store[T]) Add(obj any) error    { return s.put(s.reduce(obj)) }
func (s store[T]) Update(obj any) error { return s.put(s.reduce(obj)) }
func (s store[T]) Delete(obj any) error { return s.put(reduced[T]{name: s.reduce(obj).name}) }
func (s store[T]) Resync() error        { return nil }

func (s store[T]) Transformer() cache.TransformFunc {
	return func(obj any) (any, error) { return s.reduce(obj), nil }
}

func (s store[T]) put(r reduced[T]) error {
	if reflect.DeepEqual(s.objects[r.name], r.value) {
		return nil
	}
	defer s.changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread[r.name] = true
	if r.value == nil {
		delete(s.objects, r.name)
	} else {
		s.objects[r.name] = r.value
	}
	return nil
}

func (s store[T]) Replace(objs []any, _ string) error {
	all := make(map[types.NamespacedName]*T, len(objs))
	unread := map[types.NamespacedName]bool{}
	for _, obj := range objs {
		r := s.reduce(obj)
		if r.value == nil {
			continue
		}
		if old := s.objects[r.name]; reflect.DeepEqual(old, r.value) {
			all[r.name] = old
		} else {
			all[r.name], unread[r.name] = r.value, true
		}
	}
	for name := range s.objects {
		if all[name] == nil {
			unread[name] = true
		}
	}
	defer s.changed()
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(unread, s.unread)
	s.objects, s.unread = all, unread
	return nil
}
