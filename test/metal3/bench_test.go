package metal3

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/metal3/hostset"
	"anyvip.dev/anyvip/test/lab"
)

// BenchmarkClaim times a set's scaling from 0 until a watch has seen every host
// claimed, and then given its image, address and Secret. No simulator or webhook runs.
func BenchmarkClaim(b *testing.B) {
	table := fmt.Sprintf("\n%6s %10s %10s %12s\n", "hosts", "claimed", "per host", "configured")
	for _, n := range []int{250, 500, 1000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			cluster := startBareMetal(b)
			s := newSite(b, cluster.Server, "bench")
			s.grant()
			workqueue.ParallelizeUntil(b.Context(), 8, n, func(i int) {
				h, _ := s.addHost(fmt.Sprint("h", i), fmt.Sprint("r", i/40), pool)
				h.Status.Provisioning.State = bmo.StateAvailable
				lab.Must(b, cluster.Client.Status().Update(b.Context(), h))
			})
			s.addImage("os", v1alpha1.OSLinux, "disk")
			s.apply("HostSet", "all", "replicas: 0", "image: os",
				`networks: [{name: a, interfaces: ["ens1*"], bond: 802.3ad, ranges: [{subnet: 10.0.0.0/16, from: 10.0.0.1, to: 10.0.9.0}]}]`)
			cluster.run(b)
			set := s.waitSet("all", hostset.ConditionCanProvision, "Stored")
			var hosts bmo.BareMetalHostList
			lab.Must(b, cluster.Client.List(b.Context(), &hosts, client.Limit(1)))
			w, err := cluster.Client.Watch(b.Context(), &hosts, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: hosts.ResourceVersion}})
			lab.Must(b, err)
			defer w.Stop()

			set.Spec.Replicas = int32(n)
			b.ResetTimer()
			start := time.Now()
			lab.Must(b, cluster.Client.Update(b.Context(), &set))
			var claimedAfter time.Duration
			claimed, configured := map[string]bool{}, map[string]bool{}
			for len(configured) < n {
				h, ok := (<-w.ResultChan()).Object.(*bmo.BareMetalHost)
				if !ok {
					b.Fatal("the watch ended")
				}
				if h.Spec.ConsumerRef != nil && !claimed[h.Name] {
					claimed[h.Name], claimedAfter = true, time.Since(start)
				}
				if h.Spec.Image != nil {
					configured[h.Name] = true
				}
			}
			b.StopTimer()
			table += fmt.Sprintf("%6d %9.2fs %8.1fms %11.2fs\n", n, claimedAfter.Seconds(), claimedAfter.Seconds()*1000/float64(n), time.Since(start).Seconds())
			lab.TimeCommand(b, "anyvip status hosts", "status", "hosts", "--kubeconfig", cluster.Admin.Kubeconfig())
		})
	}
	fmt.Print(table)
}

// BenchmarkRebootToDrain times a reboot annotation from before its request until the
// switch's kernel no longer uses the node, which is when its route is de-preferred.
func BenchmarkRebootToDrain(b *testing.B) {
	r := startRack(b)
	var took []time.Duration
	for range 15 {
		changes := r.leaf.Watch(lab.VIP)
		start := time.Now()
		r.patchHost("h1", `{"metadata":{"annotations":{"reboot.metal3.io/bench":""}}}`)
		r.fabric.Until("the route changes", func() bool { return len(changes()) > 1 })
		all := changes()
		if left := all[1].Via; !slices.Equal(left, []string{"n2"}) || len(r.leaf.Paths(lab.VIP)) != 2 {
			b.Fatalf("n1 was not de-preferred: %v, %v", all, r.leaf.Paths(lab.VIP))
		}
		took = append(took, all[1].At.Sub(start))
		r.patchHost("h1", `{"metadata":{"annotations":{"reboot.metal3.io/bench":null}}}`)
		r.leaf.WaitVia(lab.VIP, "n1", "n2")
		time.Sleep(time.Second) // so that each run starts from rest
	}
	fmt.Printf("\nreboot annotation to route de-preferred: %s\n", lab.Summary(took))
}

// BenchmarkImage times an OSImage from a source on loopback until it is Ready, and then its download from the store.
func BenchmarkImage(b *testing.B) {
	cluster := startBareMetal(b)
	s := newSite(b, cluster.Server, "bench")
	manager := cluster.run(b)
	for _, mib := range []int{1, 10, 1000} {
		name, content := fmt.Sprint("os", mib), bytes.Repeat([]byte("raw "), mib<<18)
		s.addImageFrom(name, v1alpha1.OSLinux, content, func(w http.ResponseWriter, r *http.Request) { serve(w, r, content) })
		start := time.Now()
		url := s.waitImage(name, "Stored").Status.URL
		stored := time.Now()
		response, err := http.Get(url)
		lab.Must(b, err)
		n, err := io.Copy(io.Discard, response.Body)
		lab.Must(b, errors.Join(err, response.Body.Close(), lab.Expect(n == int64(len(content)), "got %d bytes", n)))
		if mib > 1 { // The first waits for the manager to start.
			fmt.Printf("%4d MiB: Ready in %v, served in %v, with %.0f MiB resident\n",
				mib, stored.Sub(start).Round(time.Millisecond), time.Since(stored).Round(time.Millisecond), lab.ResidentMiB(b, manager.PID()))
		}
	}
}
