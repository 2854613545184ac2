package services

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

const (
	// trialCIDR is a pool whose addresses the stand-in proxy forwards only when it is told to.
	trialCIDR = "10.200.1.0/24"
	// seededCIDR has the ClusterIPs of the Services that are seeded.
	seededCIDR = "10.112.0.0/14"
	// seedBatch is how many Services are seeded before the benchmark waits for the cluster to take them in.
	seedBatch = 2000
)

// BenchmarkServicesInALargeCluster has ten other Services, each with a slice of three endpoints, for each of
// anyvip's. All are seeded while the agent and the manager run, and the manager does all its own work.
func BenchmarkServicesInALargeCluster(b *testing.B) {
	for _, size := range []int{100, 1000, 10000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			c := newCrowd(b, lab.FRR, "bfd: {enabled: false}")
			c.Apply(lab.Manifest("AddressPool", "trials", "cidrs: ["+trialCIDR+"]", "autoAssign: false") + `
---
{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: more}, spec: {cidrs: [` + seededCIDR + `]}}`)
			fmt.Printf("\n%d Services among %d others, FRR\n", size, 10*size)
			others, ours := c.newMould("other", clusterIPOnly), c.newMould("ours")
			before, start := len(c.Requests()), time.Now()
			clusterIP := netip.MustParsePrefix(seededCIDR).Addr()
			for seeded := 0; seeded < 10*size; seeded += seedBatch {
				c.seed(others, min(10*size, seedBatch), &clusterIP)
			}
			fmt.Printf("  seeding the others         %.0f s\n", time.Since(start).Seconds())
			start = time.Now()
			for c.size < size {
				batch := min(size, seedBatch)
				c.seed(ours, batch, &clusterIP)
				c.size += batch
				c.waitAllAnnounced()
			}
			c.waitRoutes(c.size)
			fmt.Printf("  all announced after        %.0f s\n", time.Since(start).Seconds())
			c.printWrites(before)
			c.measureProxyToUpdate()
			c.printMemory("after growing")
			c.measureRestart()
			c.printMemory("after the restart")
		})
	}
}

func clusterIPOnly(svc *corev1.Service) { svc.Spec = corev1.ServiceSpec{Ports: svc.Spec.Ports} }

// mould is a Service, its slice and the record of its ClusterIP, as the API server has completed them.
type mould struct {
	service   *corev1.Service
	slice     *discoveryv1.EndpointSlice
	clusterIP *networkingv1.IPAddress
}

func (c *crowd) newMould(name string, options ...option) mould {
	m := mould{c.create(name, options...), newSlice(name, true, c.n1.pod(ready)), &networkingv1.IPAddress{}}
	for i := range 2 {
		m.slice.Endpoints = append(m.slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{fmt.Sprint("10.244.9.", i+1)}, NodeName: new(fmt.Sprint("far-", i))})
	}
	lab.Must(c.t, c.Client.Create(c.t.Context(), m.slice, client.DryRunAll))
	lab.Must(c.t, c.Client.Get(c.t.Context(), client.ObjectKey{Name: m.service.Spec.ClusterIP}, m.clusterIP))
	c.delete(m.service)
	return m
}

// seed adds copies of a mould, with the ClusterIPs that follow lastIP, which it advances.
func (c *crowd) seed(m mould, count int, lastIP *netip.Addr) {
	var services, endpoints, clusterIPs []client.Object
	for range count {
		*lastIP = lastIP.Next()
		svc, slice, clusterIP := m.service.DeepCopy(), m.slice.DeepCopy(), m.clusterIP.DeepCopy()
		svc.Name += "-" + strings.ReplaceAll(lastIP.String(), ".", "-")
		svc.Spec.ClusterIP, svc.Spec.ClusterIPs = lastIP.String(), []string{lastIP.String()}
		slice.Name, slice.Labels[discoveryv1.LabelServiceName] = svc.Name, svc.Name
		clusterIP.Name, clusterIP.Spec.ParentRef.Name = lastIP.String(), svc.Name
		services, endpoints, clusterIPs = append(services, svc), append(endpoints, slice), append(clusterIPs, clusterIP)
	}
	// The API server would itself create the record of a ClusterIP that it finds with none.
	c.Seed(clusterIPs)
	c.Seed(endpoints)
	c.Seed(services)
}

// waitAllAnnounced waits until each LoadBalancer Service's condition says so.
func (c *crowd) waitAllAnnounced() {
	apiserver.Eventually(c.t, "each Service is announced", func() error {
		var list corev1.ServiceList
		lab.Must(c.t, c.Client.List(c.t.Context(), &list, client.MatchingFieldsSelector{Selector: service.LoadBalancers}))
		waiting := slices.DeleteFunc(list.Items, func(svc corev1.Service) bool {
			return meta.IsStatusConditionTrue(svc.Status.Conditions, v1alpha1.ConditionAnnounced)
		})
		// The listing competes with the manager, so it is repeated less often while much is left.
		time.Sleep(time.Duration(len(waiting)) * 5 * time.Millisecond)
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
