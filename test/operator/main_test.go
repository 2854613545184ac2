// Package operator tests the manager, the manifests and the agent's use of the API,
// against a real API server with the shipped RBAC.
package operator

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/lab"
)

const namespace = v1alpha1.DefaultNamespace

// control is an API server with anyvip installed and its manager running.
type control struct {
	*apiserver.Server
	t       testing.TB
	manager *apiserver.Process
}

func startControl(t testing.TB) *control {
	t.Helper()
	c := &control{Server: apiserver.Start(t, apiserver.Options{Addresses: []string{lab.VIP}}), t: t}
	c.startManager()
	t.Cleanup(func() {
		for _, r := range c.Requests() {
			if r.ResponseStatus.Code == 403 {
				t.Errorf("the shipped RBAC refused %+v", r)
				return
			}
		}
	})
	return c
}

func (c *control) startManager(args ...string) {
	c.manager = c.RunManager(lab.Binary(c.t, "anyvip-manager"), append(args, "--log-level=debug")...)
}

func (c *control) kubectl(args ...string) string {
	c.t.Helper()
	return c.Admin.MustKubectl("", args...)
}

func (c *control) anyvip(args ...string) (string, error) {
	return clitest.Run("", append(args, "--kubeconfig", c.Admin.Kubeconfig(), "--context", "test")...)
}

func (c *control) mustAnyvip(args ...string) string {
	c.t.Helper()
	out, err := c.anyvip(args...)
	lab.Must(c.t, err)
	return out
}

func (c *control) addNode(name string, labels map[string]string) *corev1.Node {
	c.t.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}
	lab.Must(c.t, c.Client.Create(c.t.Context(), node))
	return node
}

// waitStatus waits until the status of an object's current generation has each of want, in the form
// "2/3 nodes announcing; Ready=True/Announced: message; Degraded=True/BackendRefused: message".
func (c *control) waitStatus(kind, name string, want ...string) {
	c.t.Helper()
	apiserver.Eventually(c.t, "the status of "+name+" is as expected", func() error {
		var p v1alpha1.BGPPeer
		var a v1alpha1.VIPAdvertisement
		obj, status := client.Object(&p), &p.Status
		if kind == vip {
			obj, status = &a, (*v1alpha1.BGPPeerStatus)(&a.Status)
		}
		if err := c.Client.Get(c.t.Context(), client.ObjectKey{Name: name}, obj); err != nil {
			return err
		}
		text := status.Summary
		for _, name := range []string{v1alpha1.ConditionReady, v1alpha1.ConditionDegraded} {
			x := meta.FindStatusCondition(status.Conditions, name)
			if x == nil || x.ObservedGeneration != obj.GetGeneration() || status.ObservedGeneration != obj.GetGeneration() {
				return fmt.Errorf("generation %d has status %+v", obj.GetGeneration(), status)
			}
			text += fmt.Sprintf("; %s=%s/%s: %s", name, x.Status, x.Reason, x.Message)
		}
		return contains(text, want...)
	})
}

// events lists the Events, each as "Warning BackendRefused api: message".
func (c *control) events() string {
	var list eventsv1.EventList
	lab.Must(c.t, c.Client.List(c.t.Context(), &list))
	var text strings.Builder
	for _, e := range list.Items {
		fmt.Fprintf(&text, "%s %s %s: %s\n", e.Type, e.Reason, e.Regarding.Name, e.Note)
	}
	return text.String()
}

func (c *control) waitEvents(want ...string) {
	c.t.Helper()
	apiserver.Eventually(c.t, "the Events are as expected", func() error { return contains(c.events(), want...) })
}

// writes lists what anyvip has written to the API, apart from renewals of the
// manager's lease, which it counts.
func (c *control) writes() (writes []apiserver.Request, renewals int) {
	all := slices.DeleteFunc(c.Requests(), func(r apiserver.Request) bool { return !r.IsWrite() })
	total := len(all)
	writes = slices.DeleteFunc(all, func(r apiserver.Request) bool { return r.ObjectRef.Resource == "leases" })
	return writes, total - len(writes)
}

// writesWhileIdle lets things settle, and then returns what is written during so
// many renewals of the lease, which come 2 s apart.
func (c *control) writesWhileIdle(renewals int) []apiserver.Request {
	c.t.Helper()
	after := func(n int) (writes []apiserver.Request) {
		_, start := c.writes()
		for now := start; now < start+n; {
			last := now
			apiserver.Eventually(c.t, "the lease is renewed", func() error {
				writes, now = c.writes()
				return lab.Expect(now > last, "it is not")
			})
		}
		return writes
	}
	before := len(after(2))
	return after(renewals)[before:]
}

// contains ignores how much white space there is between words.
func contains(text string, want ...string) error {
	for _, w := range want {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), w) {
			return fmt.Errorf("%q is missing from:\n%s", w, text)
		}
	}
	return nil
}

// mustFail wants an error that has the words.
func mustFail(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error, want %q", want)
	}
	lab.Must(t, contains(err.Error(), want))
}
