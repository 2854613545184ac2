package services

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

const (
	// trialCIDR is a pool whose addresses the stand-in proxy forwards only when it is told to.
	trialCIDR = "10.200.1.0/24"
	// seededCIDR has the ClusterIPs of the Services that are seeded.
	seededCIDR = "10.112.0.0/14"
	// seedBatch is how many Services are seeded before the benchmark waits for the API server to take them in.
	seedBatch = 2000
	// fresh is how many of anyvip's Services come with no status, and are left to the manager.
	fresh = 100
)

// BenchmarkServicesInALargeCluster has ten other Services, each with a slice of three endpoints, for each of
// anyvip's. All are seeded while the agent runs. The API writes grow no faster than
// the Services if a fresh one takes as many at each size, and the others take none.
func BenchmarkServicesInALargeCluster(b *testing.B) {
	for _, size := range []int{100, 1000, 10000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			c := newCrowd(b, lab.FRR)
			c.Apply(lab.Manifest("AddressPool", "trials", "cidrs: ["+trialCIDR+"]", "autoAssign: false") + `
---
{apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: more}, spec: {cidrs: [` + seededCIDR + `]}}`)
			fmt.Printf("\n%d Services among %d others, FRR\n", size, 10*size)
			start, s := time.Now(), seeder{c, netip.MustParsePrefix(seededCIDR).Addr()}
			others, ours := c.newMould("other", clusterIPOnly), c.newMould("ours")
			c.waitOutput("1/1", "get", "vipadvertisement", "services")
			c.manager.Stop(syscall.SIGTERM)
			s.seed(others, 10*size, apiserver.Quickly)
			s.seed(ours, size-fresh, apiserver.Exactly, c.alreadyAnnounced)
			c.waitRoutes(c.size)
			before := len(c.Requests())
			c.startManager()
			c.waitOutput(fmt.Sprint(" ", c.size, "/"), "get", "addresspool", "default")
			fmt.Printf("  seeding                    %.0f s\n", time.Since(start).Seconds())
			s.seed(ours, fresh, apiserver.Exactly)
			c.size += fresh
			c.waitAllAnnounced()
			c.waitRoutes(c.size)
			c.printWrites(before)
			c.measureProxyToUpdate()
			c.printMemory("after growing")
			c.measureRestart()
			c.printMemory("after the restart")
		})
	}
}

// alreadyAnnounced gives a Service the pool's next address, and all else that the manager would write.
func (c *crowd) alreadyAnnounced(svc *corev1.Service) {
	grantAddress(svc, address(c.size))
	c.size++
	svc.Labels = map[string]string{v1alpha1.ServiceLabel: "true"}
	meta.SetStatusCondition(&svc.Status.Conditions, metav1.Condition{
		Type: v1alpha1.ConditionAnnounced, Status: metav1.ConditionTrue, Reason: string(reason.Announced), Message: "announced from 1 node",
	})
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

// seeder puts Services into the cluster with no API request.
type seeder struct {
	*crowd
	lastClusterIP netip.Addr
}

// seed adds copies of a mould.
func (s *seeder) seed(m mould, count, perTransaction int, options ...option) {
	for ; count > 0; count -= seedBatch {
		var services, endpoints, clusterIPs []client.Object
		for range min(count, seedBatch) {
			s.lastClusterIP = s.lastClusterIP.Next()
			ip, svc, slice, record := s.lastClusterIP.String(), m.service.DeepCopy(), m.slice.DeepCopy(), m.clusterIP.DeepCopy()
			svc.Name += "-" + strings.ReplaceAll(ip, ".", "-")
			svc.Spec.ClusterIP, svc.Spec.ClusterIPs = ip, []string{ip}
			for _, o := range options {
				o(svc)
			}
			slice.Name, slice.Labels[discoveryv1.LabelServiceName] = svc.Name, svc.Name
			record.Name, record.Spec.ParentRef.Name = ip, svc.Name
			services, endpoints, clusterIPs = append(services, svc), append(endpoints, slice), append(clusterIPs, record)
		}
		// The API server would itself create the record of a ClusterIP that it finds with none.
		s.Seed(clusterIPs, apiserver.Quickly)
		s.Seed(endpoints, perTransaction)
		s.Seed(services, perTransaction)
	}
}

func (c *crowd) waitAllAnnounced() {
	apiserver.Eventually(c.t, "each Service is announced", func() error {
		time.Sleep(3 * time.Second) // The listing competes with the manager.
		var list corev1.ServiceList
		lab.Must(c.t, c.Client.List(c.t.Context(), &list, client.MatchingFieldsSelector{Selector: service.LoadBalancers}))
		waiting := slices.DeleteFunc(list.Items, func(svc corev1.Service) bool {
			return meta.IsStatusConditionTrue(svc.Status.Conditions, v1alpha1.ConditionAnnounced)
		})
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
	fmt.Printf("  API writes                 %.2f for each fresh Service: %v\n", float64(total)/fresh, counts)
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
