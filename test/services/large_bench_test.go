package services

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

// trialCIDR is a pool whose addresses the stand-in proxy forwards only when it is told to.
const trialCIDR = "10.200.1.0/24"

// BenchmarkServicesInALargeCluster has ten other Services, each with a slice of three endpoints, for each of
// anyvip's. The manager does all its own work.
func BenchmarkServicesInALargeCluster(b *testing.B) {
	for _, size := range []int{100, 1000, 10000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			c := newCrowd(b, lab.FRR, "bfd: {enabled: false}")
			c.Apply(lab.Manifest("AddressPool", "trials", "cidrs: ["+trialCIDR+"]", "autoAssign: false") + `
---
{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: more}, spec: {cidrs: [10.112.0.0/14]}}`)
			c.Admin.MustKubectl("", "wait", "--for=create", "servicecidr/more")
			fmt.Printf("\n%d Services among %d others, FRR\n", size, 10*size)
			before := len(c.Requests())
			c.createMany("other", 10*size, func(svc *corev1.Service) { svc.Spec = corev1.ServiceSpec{Ports: svc.Spec.Ports} })
			for c.size < size { // In batches, so that no wait for the manager is long.
				batch := min(size, 500)
				c.createMany(fmt.Sprint("from", c.size, "-"), batch)
				c.size += batch
				c.waitRoutes(c.size)
			}
			c.waitAllAnnounced()
			c.printWrites(before)
			c.measureProxyToUpdate()
			c.printMemory("after growing")
			c.measureRestart()
			c.printMemory("after the restart")
		})
	}
}

func (c *crowd) createMany(prefix string, count int, options ...option) {
	var writers errgroup.Group
	writers.SetLimit(8)
	for i := range count {
		svc := newService(fmt.Sprint(prefix, i), options...)
		slice := newSlice(svc.Name, true, c.n1.pod(ready))
		for j := range 2 {
			slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{
				Addresses: []string{fmt.Sprintf("10.244.%d.%d", i%200, j+1)}, NodeName: new(fmt.Sprint("far-", (i+j)%200)),
			})
		}
		writers.Go(func() error {
			return errors.Join(c.Client.Create(c.t.Context(), slice), c.Client.Create(c.t.Context(), svc))
		})
	}
	lab.Must(c.t, writers.Wait())
}

func (c *crowd) waitAllAnnounced() {
	apiserver.Eventually(c.t, "each Service is announced", func() error {
		var list corev1.ServiceList
		lab.Must(c.t, c.Client.List(c.t.Context(), &list, client.MatchingFieldsSelector{Selector: service.LoadBalancers}))
		waiting := slices.DeleteFunc(list.Items, func(svc corev1.Service) bool {
			return meta.IsStatusConditionTrue(svc.Status.Conditions, v1alpha1.ConditionAnnounced)
		})
		if len(waiting) > 0 {
			time.Sleep(time.Second) // The listing competes with the manager.
		}
		return lab.Expect(len(waiting) == 0, "%d are not", len(waiting))
	})
}

// printWrites counts what the manager and the agent have written since an earlier request, apart from the lease.
func (c *crowd) printWrites(since int) {
	counts, total := map[string]int{}, 0
	for _, r := range c.Requests()[since:] {
		if r.IsWrite() && r.ObjectRef.Resource != "leases" {
			counts[strings.TrimSuffix(r.ObjectRef.Resource+"/"+r.ObjectRef.Subresource, "/")]++
			total++
		}
	}
	fmt.Printf("  API writes                 %.2f for each Service: %v\n", float64(total)/float64(c.size), counts)
}

// measureProxyToUpdate lets each new Service wait up to 1.5 s for its rule, as it would for kube-proxy.
// The times begin when nft is started, and so include its own.
func (c *crowd) measureProxyToUpdate() {
	c.n1.Nft(fmt.Sprintf(`table ip trials {
		set ready { type ipv4_addr; }
		chain outbound { type nat hook output priority -100; ip daddr @ready tcp dport 80 dnat to %s:%d; }
	}`, c.n1.Addr, podPort))
	var took lab.RouteTimes
	var nft []time.Duration
	addr := netip.MustParsePrefix(trialCIDR).Addr()
	for i := range trials {
		addr = addr.Next()
		name := fmt.Sprint("trial", i)
		c.expose(name, annotate(v1alpha1.ServiceAddressesAnnotation, addr.String()))
		c.setPods(name, c.n1.pod(ready))
		time.Sleep(rand.N(1400 * time.Millisecond))
		lab.Must(c.t, lab.Expect(c.leaf.Via(addr.String()) == nil, "%v is announced before the proxy has it", addr))
		c.leaf.TimeRoute(&took, addr, lab.Added, func() {
			start := time.Now()
			c.n1.Nft(fmt.Sprintf("add element ip trials ready { %s }", addr))
			nft = append(nft, time.Since(start))
		})
	}
	took.Print("proxy's rule to route")
	fmt.Printf("  of which running nft       %s\n", lab.Summary(nft))
}

func (c *crowd) printMemory(when string) {
	for _, p := range []struct {
		name string
		pid  int
	}{{"agent", c.n1.agent.PID()}, {"manager", c.manager.PID()}} {
		process, err := procfs.NewProc(p.pid)
		lab.Must(c.t, err)
		status, err := process.NewStatus()
		lab.Must(c.t, err)
		fmt.Printf("  %-26s %d MiB, at most %d MiB\n", p.name+" "+when, status.VmRSS>>20, status.VmHWM>>20)
	}
}
