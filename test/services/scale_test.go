package services

import (
	"fmt"
	"net/netip"
	"slices"
	"syscall"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

// updateSize is ample for an UPDATE of one prefix.
const updateSize = 80

// crowd is a site of one node, whose stand-in proxy forwards the whole pool, beside an API VIP.
type crowd struct {
	*site
	n1   *node
	size int
}

func newCrowd(t testing.TB, router lab.Router, peerSpec ...string) *crowd {
	s := newSite(t, router, 1, peerSpec...)
	s.Apply(advertise("api", "addresses: ["+lab.VIP+"]", fmt.Sprintf("healthChecks: [{http: {url: 'http://localhost:%d/readyz'}, timeout: 30s}]", podPort)))
	s.nodes[0].forwardAll()
	s.nodes[0].startAgent()
	s.leaf.WaitVia(lab.VIP, "n1")
	return &crowd{site: s, n1: s.nodes[0]}
}

// address is the pool's nth.
func address(n int) netip.Addr {
	a := netip.MustParsePrefix(poolCIDR).Addr().As4()
	return netip.AddrFrom4([4]byte{a[0], a[1], a[2] + byte(n>>8), byte(n)})
}

// grantAddress writes into a Service's status that the manager has given it an address of the pool.
func grantAddress(svc *corev1.Service, addr netip.Addr) {
	service.Grant{Addresses: []netip.Addr{addr}, Origins: map[netip.Addr]string{addr: "default"}}.Write(svc)
}

// grow adds Services until there are size, and waits for their routes. To spare the
// API server two writes in five, it does the manager's part itself.
func (c *crowd) grow(size int) {
	c.t.Helper()
	c.manager.Stop(syscall.SIGTERM)
	var writers errgroup.Group
	writers.SetLimit(8)
	for ctx := c.t.Context(); c.size < size; c.size++ {
		svc, addr := newService(fmt.Sprint("s", c.size)), address(c.size)
		svc.Labels = map[string]string{v1alpha1.ServiceLabel: "true"}
		slice := newSlice(svc.Name, true, c.n1.pod(ready))
		writers.Go(func() error { return c.Client.Create(ctx, slice) })
		writers.Go(func() error {
			if err := c.Client.Create(ctx, svc); err != nil {
				return err
			}
			grantAddress(svc, addr)
			return c.Client.Status().Update(ctx, svc)
		})
	}
	lab.Must(c.t, writers.Wait())
	c.startManager()
	c.waitOutput(fmt.Sprint(" ", size, "/"), "get", "addresspool", "default")
	c.waitRoutes(size)
}

func (c *crowd) waitRoutes(want int) {
	c.t.Helper()
	apiserver.Eventually(c.t, "the switch has each Service", func() error {
		got := 0
		for prefix := range c.leaf.Routes() {
			if netip.MustParsePrefix(poolCIDR).Contains(prefix.Addr()) {
				got++
			}
		}
		return lab.Expect(got == want, "it has %d routes, not %d", got, want)
	})
}

func TestServiceChurnKeepsTheSessionAndSendsOnlyChanges(t *testing.T) {
	t.Parallel()
	sizes, rounds, bfd := []int{500}, 1, lab.PatientBFD
	if !testing.Short() {
		sizes, rounds, bfd = []int{500, 5000}, 5, "bfd: {}"
	}
	c := newCrowd(t, lab.FRR, "holdTime: 3s", bfd)
	sessions := c.leaf.Connections()
	reported := func() int {
		return len(c.Admin.MustKubectl("", "get", "bgpnodestate", "n1", "-o", "jsonpath={.status}"))
	}
	c.waitOutput("1/1", "get", "vipadvertisement", "services")
	small := reported()
	for _, size := range sizes {
		c.grow(size)
		var busy []*lab.Process
		if !testing.Short() {
			for range 8 {
				busy = append(busy, c.n1.Start("timeout", "300", "sha256sum", "/dev/zero"))
			}
		}
		_, before := c.updates(c.n1)
		for range rounds {
			c.churn(30)
		}
		// Each Service's route came and went, and so did the API VIP's.
		if _, after := c.updates(c.n1); after-before > rounds*2*31*updateSize {
			t.Errorf("at %d Services, %d rounds sent %d bytes", size, rounds, after-before)
		}
		for _, p := range busy {
			p.Kill()
		}
	}
	if now := c.leaf.Connections(); !slices.Equal(now, sessions) {
		t.Errorf("the session was reset: %v became %v", sessions, now)
	}
	c.waitOutput("1/1", "get", "vipadvertisement", "api")
	if large := reported(); large > small+200 {
		t.Errorf("the node's status grew from %d to %d bytes", small, large)
	}
}

// churn adds n Services and removes them, while the API VIP's backend dies and returns.
func (c *crowd) churn(n int) {
	for i := range n {
		c.create(fmt.Sprint("churn", i))
		c.setPods(fmt.Sprint("churn", i), c.n1.pod(ready))
		if i == n/2 {
			c.n1.backend.Kill()
			c.leaf.WaitVia(lab.VIP)
			c.n1.backend.Restore()
		}
	}
	c.waitRoutes(c.size + n)
	c.n1.waitEntry("services", v1alpha1.VIPAnnounced, "")
	for i := range n {
		c.delete(newService(fmt.Sprint("churn", i)))
	}
	c.waitRoutes(c.size)
	c.leaf.WaitVia(lab.VIP, "n1")
}
