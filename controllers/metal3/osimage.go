package metal3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/controllers"
	"anyvip.dev/anyvip/internal/metal3/imagestore"
	"anyvip.dev/anyvip/internal/reason"
)

// pruneDelay is how long an unused image is kept. It covers the time between a
// set giving the image to a host and the cache showing it there.
const pruneDelay = 5 * time.Second

// imageReconciler makes the store hold the images that OSImages or hosts name, and no others.
type imageReconciler struct {
	client    client.Client
	live      client.Reader
	store     *imagestore.Store
	downloads *imagestore.Downloads
	baseURL   string
	// running is the manager's context, which bounds the downloads.
	running     context.Context
	unusedSince map[imagestore.Checksum]time.Time
}

func setupImages(ctx context.Context, mgr ctrl.Manager, store *imagestore.Store, baseURL string) error {
	return ctrl.NewControllerManagedBy(mgr).Named("osimage").
		Watches(&v1alpha1.OSImage{}, controllers.Enqueue(0, controllers.Everything), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&bmo.BareMetalHost{}, controllers.Enqueue(time.Second, controllers.Everything)).
		Complete(&imageReconciler{
			client: mgr.GetClient(), live: mgr.GetAPIReader(),
			store: store, downloads: imagestore.NewDownloads(store), baseURL: baseURL, running: ctx,
		})
}

func (r *imageReconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	var images v1alpha1.OSImageList
	var hosts bmo.BareMetalHostList
	if err := errors.Join(r.client.List(ctx, &images), r.client.List(ctx, &hosts, client.UnsafeDisableDeepCopy)); err != nil {
		return ctrl.Result{}, err
	}
	next := time.Minute
	used, fetching := map[imagestore.Checksum]bool{}, map[string]bool{}
	for i := range images.Items {
		image := &images.Items[i]
		if sum, err := imagestore.ParseChecksum(image.Spec.Checksum); err == nil {
			used[sum] = true
		}
		old := image.Status.DeepCopy()
		r.syncImage(ctx, image, fetching)
		changed := !equality.Semantic.DeepEqual(old, &image.Status)
		if changed || image.Status.URL == "" {
			next = time.Second
		}
		if changed {
			// An error is not returned, since backing off would freeze the other images.
			if err := ignoreStale(r.client.Status().Update(ctx, image)); err != nil {
				ctrl.LoggerFrom(ctx).Error(err, "writing status", "osimage", client.ObjectKeyFromObject(image))
			}
		}
	}
	r.downloads.Retain(func(version string) bool { return fetching[version] })

	for _, h := range hosts.Items {
		for _, image := range []*bmo.Image{h.Spec.Image, &h.Status.Provisioning.Image} {
			if image == nil {
				continue
			}
			if sum, ok := imagestore.ChecksumOfURL(image.URL); ok {
				used[sum] = true
			}
		}
	}
	r.prune(ctx, used)
	if len(r.unusedSince) > 0 {
		next = time.Second
	}
	return ctrl.Result{RequeueAfter: next}, nil
}

// syncImage sets an image's status. If the store lacks the image, it starts the download and notes that in fetching.
func (r *imageReconciler) syncImage(ctx context.Context, image *v1alpha1.OSImage, fetching map[string]bool) {
	status := &image.Status
	status.URL, status.StoredBytes, status.TotalBytes = "", 0, 0
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, ObservedGeneration: image.Generation}
	report := func(reason v1alpha1.Reason, format string, args ...any) {
		ready.Reason, ready.Message = string(reason), fmt.Sprintf(format, args...)
		meta.SetStatusCondition(&status.Conditions, ready)
	}

	sum, err := imagestore.ParseChecksum(image.Spec.Checksum)
	if err != nil {
		report(reason.InvalidObject, "%v", err)
		return
	}
	size, err := r.store.Check(sum, image.Spec.Format)
	if err == nil {
		status.URL = r.baseURL + sum.Path()
		status.StoredBytes, status.TotalBytes = size, size
		ready.Status = metav1.ConditionTrue
		report(reason.Stored, "%d MiB, verified", size>>20)
		return
	}
	if errors.Is(err, fs.ErrNotExist) {
		version := fmt.Sprint(image.UID, "/", image.Generation)
		var source imagestore.Source
		source, err = r.source(ctx, image)
		// A running download continues even if its pull secret cannot be read just now.
		fetching[version] = true
		if err != nil {
			report(reason.InvalidObject, "%v", err)
			return
		}
		err = r.downloads.Want(r.running, source, version)
	}
	switch {
	case errors.Is(err, imagestore.ErrWrongFormat):
		report(reason.WrongFormat, "%v", err)
	case errors.Is(err, imagestore.ErrChecksum):
		report(reason.ChecksumMismatch, "%v", err)
	case errors.Is(err, imagestore.ErrDiskFull):
		report(reason.DiskFull, "%v", err)
	case err != nil:
		report(reason.DownloadFailed, "%.1000v", err)
	default:
		report(reason.Downloading, "the size is shown once the checksum is verified")
	}
}

func (r *imageReconciler) source(ctx context.Context, image *v1alpha1.OSImage) (imagestore.Source, error) {
	var dockerConfig []byte
	if name := image.Spec.PullSecret; name != "" {
		var err error
		dockerConfig, err = secretReader(ctx, r.live, image.Namespace)(v1alpha1.SecretKeyRef{Name: name, Key: corev1.DockerConfigJsonKey})
		if err != nil {
			return imagestore.Source{}, fmt.Errorf("pullSecret: %w", err)
		}
	}
	return imagestore.NewSource(image.Spec, dockerConfig)
}

func (r *imageReconciler) prune(ctx context.Context, used map[imagestore.Checksum]bool) {
	waiting := map[imagestore.Checksum]time.Time{}
	err := r.store.Prune(func(sum imagestore.Checksum) bool {
		if used[sum] {
			return true
		}
		since, ok := r.unusedSince[sum]
		if !ok {
			since = time.Now()
		}
		if time.Since(since) > pruneDelay {
			return false
		}
		waiting[sum] = since
		return true
	})
	if err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "removing unused images")
	}
	r.unusedSince = waiting
}
