package metal3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/controllers/metal3"
	"anyvip.dev/anyvip/test/lab"
)

// hazards stands between a manager and the API. Its watches lag, a rival takes some
// hosts just as it claims them, and it dies after every few writes.
type hazards struct {
	site site

	mu      sync.Mutex
	crashes int
	rivals  []string
}

const rivalHosts = 3

func (z *hazards) wrap(writes int, crash func()) func(http.RoundTripper) http.RoundTripper {
	return func(api http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Method == http.MethodGet || strings.HasSuffix(r.URL.Path, "/status") {
				resp, err := api.RoundTrip(r)
				if err == nil && r.URL.Query().Has("watch") {
					resp.Body = lagging{resp.Body}
				}
				return resp, err
			}
			z.mu.Lock()
			defer z.mu.Unlock()
			if writes == 0 {
				return nil, errors.New("crashed")
			}
			if strings.Contains(r.URL.Path, "/baremetalhosts/") && len(z.rivals) < rivalHosts {
				z.steal(path.Base(r.URL.Path))
			}
			resp, err := api.RoundTrip(r)
			writes--
			if writes == 0 {
				z.crashes++
				crash()
			}
			return resp, err
		})
	}
}

func (z *hazards) steal(name string) {
	var h bmo.BareMetalHost
	if z.site.get(name, &h) == nil && h.Spec.ConsumerRef == nil {
		h.Spec.ConsumerRef = &corev1.ObjectReference{Kind: "Metal3Machine", Namespace: h.Namespace, Name: "left"}
		if z.site.server.Client.Update(z.site.t.Context(), &h) == nil {
			z.rivals = append(z.rivals, name)
		}
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

type lagging struct{ io.ReadCloser }

func (l lagging) Read(p []byte) (int, error) {
	n, err := l.ReadCloser.Read(p)
	time.Sleep(5 * time.Millisecond)
	return n, err
}

// runUntilCrash runs a manager, in this process, that knows nothing of the one before.
func (z *hazards) runUntilCrash(ctx context.Context, b *bareMetal, writes int) error {
	ctx, crash := context.WithCancel(ctx)
	defer crash()
	cfg := rest.CopyConfig(b.account.Config)
	cfg.Wrap(z.wrap(writes, crash))
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(cfg, ctrl.Options{Scheme: scheme, Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)}})
	if err != nil {
		return err
	}
	if err := metal3.SetupBareMetal(mgr, b.options); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func testCrashesAndRivals(t *testing.T, b *bareMetal) {
	s := newSite(t, b.Server, "crash")
	sim := simulate(t, b.Client, s.namespace)
	s.grant()
	for i := range 6 + rivalHosts + 1 {
		s.addHost(fmt.Sprint("h", i), fmt.Sprint("r", i%2), pool)
	}
	s.waitHosts(bmo.StateAvailable)
	s.addImage("os", v1alpha1.OSLinux, "survives crashes")

	// Provisioning a host again takes three writes, and hosts go side by side: with fewer, none would finish.
	const mostWrites = 6
	z, random := &hazards{site: s}, rand.New(rand.NewPCG(7, 7))
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for t.Context().Err() == nil {
			if err := z.runUntilCrash(t.Context(), b, 1+random.IntN(mostWrites)); err != nil && t.Context().Err() == nil {
				t.Errorf("manager: %v", err)
				return
			}
		}
	})

	// Both want the same hosts, and between them every address of one range.
	for _, name := range []string{"left", "right"} {
		s.apply("HostSet", name, "replicas: 3", "image: os",
			"networks: [{name: a, interfaces: [ens1f0], ranges: [{subnet: 10.9.0.0/24, from: 10.9.0.1, to: 10.9.0.6}]}]")
	}
	for _, name := range []string{"left", "right"} {
		for _, h := range s.waitSet(name, ready, "Provisioned: 3 of 3").Status.Hosts {
			if len(h.Addresses) != 1 || !strings.Contains(sim.drive(h.Name)["networkData"], `"`+h.Addresses[0]+`"`) {
				t.Errorf("%+v booted with %v", h, sim.drive(h.Name))
			}
		}
	}
	sim.wantCounts(6, 0)
	s.do("scale hostset left --replicas 1")
	s.waitSet("left", ready, "Provisioned: 1 of 1")
	sim.wantCounts(6, 2)
	s.do("delete hostsets --all --wait=false")
	s.wantClean()
	sim.wantCounts(6, 6)

	z.mu.Lock()
	defer z.mu.Unlock()
	t.Logf("%d crashes; the rival took %v", z.crashes, z.rivals)
	if len(z.rivals) != rivalHosts || z.crashes < 6 {
		t.Error("the test was too easy")
	}
	for _, name := range z.rivals {
		var h bmo.BareMetalHost
		lab.Must(t, s.get(name, &h))
		if consumer(&h) != "Metal3Machine/left" {
			t.Errorf("the rival lost %s to %q", name, consumer(&h))
		}
	}
}
