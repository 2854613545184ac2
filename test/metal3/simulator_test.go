package metal3

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

// Labels with which a test steers a simulated host.
const (
	// brokenLabel fails every deployment.
	brokenLabel = "sim/broken"
	// holdLabel stops the host where it is.
	holdLabel = "sim/hold"
)

// simulator plays baremetal-operator and Ironic in one namespace. It sees every
// version of every host, and fails the test if one breaks the rules of claiming.
type simulator struct {
	t      testing.TB
	client client.Client

	mu    sync.Mutex
	hosts map[string]*bmo.BareMetalHost
	// drives has the config drive of each provisioned host.
	drives        map[string]map[string]string
	claims, wipes int
}

func simulate(t testing.TB, c client.WithWatch, namespace string) *simulator {
	s := &simulator{t: t, client: c, hosts: map[string]*bmo.BareMetalHost{}, drives: map[string]map[string]string{}}
	ctx := t.Context()
	var none bmo.BareMetalHostList
	lab.Must(t, c.List(ctx, &none, client.InNamespace(namespace)))
	w, err := c.Watch(ctx, &none, client.InNamespace(namespace), &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: none.ResourceVersion}})
	lab.Must(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for e := range w.ResultChan() {
			h, ok := e.Object.(*bmo.BareMetalHost)
			if !ok || e.Type == watch.Deleted {
				continue
			}
			s.observe(h)
			running.Go(func() {
				if err := s.advance(ctx, h.DeepCopy()); err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
					t.Errorf("simulating %s: %v", h.Name, err)
				}
			})
		}
		if ctx.Err() == nil {
			t.Error("the simulator's watch ended")
		}
	})
	return s
}

func consumer(h *bmo.BareMetalHost) string {
	if h.Spec.ConsumerRef == nil {
		return ""
	}
	return h.Spec.ConsumerRef.Kind + "/" + h.Spec.ConsumerRef.Name
}

func (s *simulator) observe(h *bmo.BareMetalHost) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := cmp.Or(s.hosts[h.Name], h)
	s.hosts[h.Name] = h
	was, is := consumer(old), consumer(h)
	idle := h.Status.Provisioning.State == bmo.StateAvailable && h.Spec.Image == nil
	switch {
	case was != "" && is != "" && was != is:
		s.t.Errorf("%s went from %s straight to %s", h.Name, was, is)
	case was != is && !idle:
		s.t.Errorf("%s went from consumer %q to %q while it was not idle", h.Name, was, is)
	case was == "" && strings.HasPrefix(is, v1alpha1.KindHostSet):
		s.claims++
	}
	if old.Status.Provisioning.State == bmo.StateProvisioned && h.Status.Provisioning.State == bmo.StateDeprovisioning {
		s.wipes++
	}
	holder := map[string]string{}
	for _, other := range s.hosts {
		for _, a := range strings.FieldsFunc(other.Annotations[v1alpha1.AddressesAnnotation], func(r rune) bool { return r == ',' }) {
			if holder[a] != "" {
				s.t.Errorf("%s and %s both have %s", holder[a], other.Name, a)
			}
			holder[a] = other.Name
		}
	}
}

// advance takes one step of Metal3's state machine, unless h is out of date.
func (s *simulator) advance(ctx context.Context, h *bmo.BareMetalHost) error {
	_, paused := h.Annotations[bmo.PausedAnnotation]
	if _, held := h.Labels[holdLabel]; held || paused {
		return nil
	}
	status := &h.Status
	state := &status.Provisioning.State
	cancelled := h.Spec.Image == nil || status.Provisioning.Image.URL != "" && status.Provisioning.Image.URL != h.Spec.Image.URL
	switch {
	case *state == bmo.StateNone:
		*state, status.OperationalStatus = bmo.StateInspecting, bmo.OperationalStatusOK
	case *state == bmo.StateInspecting:
		*state = bmo.StateAvailable
	case *state == bmo.StateAvailable && h.NeedsProvisioning():
		*state = bmo.StateProvisioning
	case *state == bmo.StateProvisioning && status.ErrorType != "" && !cancelled:
		return nil // Metal3 waits minutes before it tries again.
	case (*state == bmo.StateProvisioning || *state == bmo.StateProvisioned) && cancelled:
		*state = bmo.StateDeprovisioning
	case *state == bmo.StateProvisioning:
		if err := s.deploy(ctx, h); err != nil {
			status.OperationalStatus, status.ErrorType, status.ErrorMessage = bmo.OperationalStatusError, bmo.ProvisioningError, err.Error()
		} else {
			*state, status.Provisioning.Image, status.PoweredOn = bmo.StateProvisioned, *h.Spec.Image, true
		}
	case *state == bmo.StateDeprovisioning:
		*status = bmo.BareMetalHostStatus{OperationalStatus: bmo.OperationalStatusOK, Provisioning: bmo.ProvisionStatus{State: bmo.StateAvailable}}
	case *state == bmo.StateProvisioned:
		_, once := h.Annotations[bmo.RebootAnnotationPrefix]
		if once && !status.PoweredOn {
			delete(h.Annotations, bmo.RebootAnnotationPrefix)
			return s.client.Update(ctx, h)
		}
		on := h.Spec.Online
		for key := range h.Annotations {
			on = on && !strings.HasPrefix(key, bmo.RebootAnnotationPrefix)
		}
		if on == status.PoweredOn {
			return nil
		}
		status.PoweredOn = on
	default:
		return nil
	}
	return s.client.Status().Update(ctx, h)
}

// deploy fetches and verifies a set's image, and builds the config drive.
func (s *simulator) deploy(ctx context.Context, h *bmo.BareMetalHost) error {
	if _, broken := h.Labels[brokenLabel]; broken {
		return errors.New("no suitable disk")
	}
	drive := map[string]string{}
	for key, ref := range bootSecrets(h) {
		var secret corev1.Secret
		if err := s.client.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: ref.Name}, &secret); err != nil {
			return err
		}
		drive[key] = string(secret.Data[key])
		if drive[key] == "" {
			return fmt.Errorf("the Secret has no %s", key)
		}
	}
	if strings.HasPrefix(consumer(h), v1alpha1.KindHostSet) {
		data, err := download(h.Spec.Image.URL)
		// Ironic tries again while the store restarts.
		for errors.As(err, new(*url.Error)) && ctx.Err() == nil {
			time.Sleep(20 * time.Millisecond)
			data, err = download(h.Spec.Image.URL)
		}
		if sum := fmt.Sprintf("%x", sha256.Sum256(data)); err != nil || sum != h.Spec.Image.Checksum {
			return fmt.Errorf("the image has checksum %s: %w", sum, err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.drives[h.Name] = drive
	return nil
}

func bootSecrets(h *bmo.BareMetalHost) map[string]*corev1.SecretReference {
	refs := map[string]*corev1.SecretReference{}
	for key, ref := range map[string]*corev1.SecretReference{"userData": h.Spec.UserData, "networkData": h.Spec.NetworkData, "metaData": h.Spec.MetaData} {
		if ref != nil {
			refs[key] = ref
		}
	}
	return refs
}

func download(url string) ([]byte, error) {
	resp, err := http.Get(url)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, errors.New(resp.Status)
	}
	return io.ReadAll(resp.Body)
}

func (s *simulator) drive(host string) map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.drives[host]
}

// wantCounts checks how often sets have claimed a host, and provisioned hosts were wiped.
func (s *simulator) wantCounts(claims, wipes int) {
	s.t.Helper()
	eventually(s.t, "the counts are right", func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		return lab.Expect(s.claims == claims && s.wipes == wipes, "%d claims and %d wipes, want %d and %d", s.claims, s.wipes, claims, wipes)
	})
}
