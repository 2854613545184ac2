package kube

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
)

// follower mirrors one kind of object.
type follower struct {
	cache.Store
	client    *Client
	resource  string
	example   runtime.Object
	emptyList runtime.Object
	// specOnly is set if the objects' status does not matter, and their generation follows their spec.
	specOnly bool
	synced   atomic.Bool
}

func (c *Client) newFollower(resource string, example, emptyList runtime.Object) *follower {
	return &follower{Store: cache.NewStore(cache.MetaNamespaceKeyFunc), client: c, resource: resource, example: example, emptyList: emptyList}
}

// retry is brisker than client-go's default of up to a minute: a fix may be waiting.
var retry = wait.Backoff{Duration: 200 * time.Millisecond, Cap: 3 * time.Second, Factor: 2, Jitter: 1, Steps: math.MaxInt32}

func (f *follower) run(ctx context.Context, api *rest.RESTClient, namespace, fields string) {
	f.client.follow(ctx, query{api, f.resource, namespace, metav1.ListOptions{FieldSelector: fields}, f.emptyList}, f.example, f)
}

// query names a set of objects.
type query struct {
	api                 *rest.RESTClient
	resource, namespace string
	selectors           metav1.ListOptions
	emptyList           runtime.Object
}

// follow keeps store up to date until ctx ends.
func (c *Client) follow(ctx context.Context, q query, example runtime.Object, store cache.ReflectorStore) {
	source := cache.NewFilteredListWatchFromClient(q.api, q.resource, q.namespace, func(o *metav1.ListOptions) {
		o.FieldSelector, o.LabelSelector = q.selectors.FieldSelector, q.selectors.LabelSelector
	})
	what, backoff := q.resource+q.namespace, retry
	cache.NewReflectorWithOptions(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			list, err := source.ListWithContext(ctx, o)
			if apierrors.IsNotFound(err) {
				return q.emptyList.DeepCopyObject(), nil // with the CRD gone, so are its objects
			}
			return list, c.note(what, err)
		},
		WatchFuncWithContext: func(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
			w, err := source.WatchWithContext(ctx, o)
			return w, c.note(what, err)
		},
	}, example, store, cache.ReflectorOptions{Name: q.resource, Backoff: &backoff}).RunWithContext(ctx)
	_ = c.note(what, nil) // what is no longer followed is no longer stale
}

func (f *follower) Add(obj any) error    { return f.published(f.Store.Add(trim(obj))) }
func (f *follower) Delete(obj any) error { return f.published(f.Store.Delete(obj)) }

// Update passes over the changes to status that the manager makes whenever any node reports one.
func (f *follower) Update(obj any) error {
	latest := obj.(metav1.Object)
	if old, ok, _ := f.Get(obj); ok && f.specOnly && sameSpec(old.(metav1.Object), latest) {
		return nil
	}
	return f.Add(obj)
}

func sameSpec(a, b metav1.Object) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration() && maps.Equal(a.GetLabels(), b.GetLabels())
}

// trim drops the bulk that an agent has no use for.
func trim(obj any) any {
	obj.(metav1.Object).SetManagedFields(nil)
	switch o := obj.(type) {
	case *v1alpha1.BGPPeer:
		o.Annotations, o.Status = nil, v1alpha1.BGPPeerStatus{}
	case *v1alpha1.VIPAdvertisement:
		o.Annotations, o.Status = nil, v1alpha1.VIPAdvertisementStatus{}
	}
	return obj
}

func (f *follower) Replace(objs []any, version string) error {
	for _, obj := range objs {
		trim(obj)
	}
	err := f.Store.Replace(objs, version)
	f.synced.Store(true)
	return f.published(err)
}

func (f *follower) published(err error) error {
	f.client.publish()
	return err
}

func items[T metav1.Object](f *follower) []T {
	var all []T
	for _, obj := range f.List() {
		all = append(all, obj.(T))
	}
	slices.SortFunc(all, func(a, b T) int { return spec.OldestFirst(a, b) })
	return all
}
