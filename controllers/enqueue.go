package controllers

import (
	"context"
	"time"

	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

// Enqueue gathers all changes within delay into one pass over each of the requests.
func Enqueue(delay time.Duration, requests func(context.Context) []ctrl.Request) handler.EventHandler {
	return EnqueueFor(delay, func(ctx context.Context, _ client.Object) []ctrl.Request { return requests(ctx) })
}

// EnqueueFor is Enqueue for requests that depend on the object that has changed.
func EnqueueFor(delay time.Duration, requests handler.MapFunc) handler.EventHandler {
	type queue = workqueue.TypedRateLimitingInterface[ctrl.Request]
	add := func(ctx context.Context, q queue, versions ...client.Object) {
		for _, obj := range versions {
			for _, r := range requests(ctx, obj) {
				q.AddAfter(r, delay)
			}
		}
	}
	return handler.Funcs{
		CreateFunc: func(ctx context.Context, e event.CreateEvent, q queue) { add(ctx, q, e.Object) },
		UpdateFunc: func(ctx context.Context, e event.UpdateEvent, q queue) { add(ctx, q, e.ObjectOld, e.ObjectNew) },
		DeleteFunc: func(ctx context.Context, e event.DeleteEvent, q queue) { add(ctx, q, e.Object) },
	}
}

// Everything is the one request of a reconciler that looks at all objects at once.
func Everything(context.Context) []ctrl.Request { return []ctrl.Request{{}} }
