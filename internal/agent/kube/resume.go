package kube

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// resumption keeps a watch that has broken from going on where it was, if etcd may have been restored
// from a backup meanwhile. An API server accepts a watch from a revision that it has yet to reach, and
// then says nothing of the restored objects, nor of any change until that revision.
type resumption struct {
	query
	// due is when the last watch would end by its own timeout. It is zero just after a listing.
	due time.Time
}

func (r *resumption) listed() { r.due = time.Time{} }

// check comes before each watch. Its error makes client-go's reflector list the objects again.
func (r *resumption) check(ctx context.Context, o metav1.ListOptions) error {
	broke := o.SendInitialEvents == nil && time.Now().Before(r.due)
	if broke && !r.many {
		return apierrors.NewResourceExpired("the watch has broken")
	}
	if broke {
		// This selects nothing, and fails if the server is behind the revision.
		behind := named("-")
		behind.ResourceVersion, behind.ResourceVersionMatch = o.ResourceVersion, metav1.ResourceVersionMatchNotOlderThan
		request := r.api.Get().Namespace(r.namespace).Resource(r.resource).VersionedParams(&behind, metav1.ParameterCodec)
		if err := request.MaxRetries(0).Do(ctx).Error(); err != nil {
			return err
		}
	}
	if o.TimeoutSeconds != nil {
		r.due = time.Now().Add(time.Duration(*o.TimeoutSeconds-1) * time.Second)
	}
	return nil
}
