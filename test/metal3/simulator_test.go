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
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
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
	// hurryLabel skips the minutes that Metal3 waits after a failed deployment.
	hurryLabel = "sim/hurry"
)

// The retry limit of baremetal-operator 0.14. Its count of failures is a field that our
// Metal3 types lack, so the simulator keeps it in the message of a condition.
const (
	maxRetries     = 5
	retryCondition = "SimulatedFailCount"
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

// advance takes one step of baremetal-operator's state machine, unless h is out of date.
func (s *simulator) advance(ctx context.Context, h *bmo.BareMetalHost) error {
	_, paused := h.Annotations[bmo.PausedAnnotation]
	if _, held := h.Labels[holdLabel]; held || paused {
		return nil
	}
	before := h.Status.DeepCopy()
	state := &h.Status.Provisioning.State
	switch *state {
	case bmo.StateNone:
		*state, h.Status.OperationalStatus = bmo.StateRegistering, bmo.OperationalStatusOK
	case bmo.StateRegistering:
		*state = bmo.StateInspecting
	case bmo.StateInspecting:
		*state = bmo.StatePreparing
	case bmo.StatePreparing:
		*state = bmo.StateAvailable
	case bmo.StateAvailable:
		advanceAvailable(h)
	case bmo.StateProvisioning:
		s.advanceProvisioning(ctx, h)
	case bmo.StateDeprovisioning:
		advanceDeprovisioning(h)
	case bmo.StateProvisioned:
		_, rebootOnce := h.Annotations[bmo.RebootAnnotationPrefix]
		switch {
		case cancelled(h):
			*state = bmo.StateDeprovisioning
		case rebootOnce && !h.Status.PoweredOn:
			delete(h.Annotations, bmo.RebootAnnotationPrefix)
			return s.client.Update(ctx, h)
		default:
			managePower(h)
		}
	}
	if equality.Semantic.DeepEqual(before, &h.Status) {
		return nil
	}
	return s.client.Status().Update(ctx, h)
}

func cancelled(h *bmo.BareMetalHost) bool {
	written := h.Status.Provisioning.Image.URL
	return h.Spec.Image == nil || written != "" && written != h.Spec.Image.URL
}

func advanceAvailable(h *bmo.BareMetalHost) {
	if h.Spec.Image == nil {
		setFailCount(h, 0) // The error stays.
	}
	gaveUp := fmt.Sprintf("provisioning failed %d times, retry limit (%[1]d) reached", maxRetries)
	switch {
	case !h.NeedsProvisioning():
		managePower(h)
	case failCount(h) < maxRetries:
		clearError(h)
		h.Status.Provisioning.State = bmo.StateProvisioning
		// A real attempt takes longer than the one second to which times are recorded.
		history := &h.Status.OperationHistory.Provision
		history.Start = metav1.NewTime(cmp.Or(history.Start.Time, time.Now()).Add(time.Minute))
	case h.Status.ErrorMessage != gaveUp:
		setError(h, gaveUp)
	}
}

func (s *simulator) advanceProvisioning(ctx context.Context, h *bmo.BareMetalHost) {
	_, hurry := h.Labels[hurryLabel]
	failed := h.Status.ErrorType != ""
	switch {
	case failed && (hurry || cancelled(h)):
		setFailCount(h, failCount(h)+1)
		h.Status.Provisioning.State = bmo.StateDeprovisioning
	case failed: // Metal3 waits minutes before it goes on.
	case cancelled(h):
		h.Status.Provisioning.State = bmo.StateDeprovisioning
	default:
		if err := s.deploy(ctx, h); err != nil {
			setError(h, err.Error())
			return
		}
		setFailCount(h, 0)
		h.Status.Provisioning.State, h.Status.Provisioning.Image = bmo.StateProvisioned, *h.Spec.Image
		h.Status.ErrorCount, h.Status.PoweredOn = 0, true
	}
}

func advanceDeprovisioning(h *bmo.BareMetalHost) {
	if h.Status.ErrorType != "" {
		clearError(h) // as soon as Ironic begins to clean
		return
	}
	h.Status.Provisioning.State, h.Status.Provisioning.Image = bmo.StateAvailable, bmo.Image{}
	h.Status.ErrorCount, h.Status.PoweredOn = 0, false
}

func managePower(h *bmo.BareMetalHost) {
	on := h.Spec.Online
	for key := range h.Annotations {
		rebooting := strings.HasPrefix(key, bmo.RebootAnnotationPrefix) && h.Status.Provisioning.State == bmo.StateProvisioned
		on = on && !rebooting
	}
	if on != h.Status.PoweredOn {
		clearError(h)
		h.Status.PoweredOn = on
	}
}

func setError(h *bmo.BareMetalHost, message string) {
	h.Status.OperationalStatus, h.Status.ErrorType, h.Status.ErrorMessage = bmo.OperationalStatusError, bmo.ProvisioningError, message
	h.Status.ErrorCount++
}

func clearError(h *bmo.BareMetalHost) {
	h.Status.OperationalStatus, h.Status.ErrorType, h.Status.ErrorMessage = bmo.OperationalStatusOK, "", ""
}

func failCount(h *bmo.BareMetalHost) int {
	if c := meta.FindStatusCondition(h.Status.Conditions, retryCondition); c != nil {
		count, _ := strconv.Atoi(c.Message)
		return count
	}
	return 0
}

func setFailCount(h *bmo.BareMetalHost, count int) {
	if count != failCount(h) {
		meta.SetStatusCondition(&h.Status.Conditions,
			metav1.Condition{Type: retryCondition, Status: metav1.ConditionTrue, Reason: "Counted", Message: strconv.Itoa(count)})
	}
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
