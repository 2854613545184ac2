package operator

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

// BenchmarkOperator times a new health-checked VIP until the switch's kernel routes it
// to all three nodes, and then looks at the cluster at rest.
func BenchmarkOperator(b *testing.B) {
	s := startSite(b, 3)
	s.leaf.WaitBFD("n1", "n2", "n3")
	measure := func(subnet int, apply func(manifest string)) string {
		var samples []time.Duration
		for i := range 21 {
			address := fmt.Sprintf("10.200.%d.%d", subnet, i+1)
			name, route := fmt.Sprintf("vip-%d-%d", subnet, i), s.leaf.Watch(address)
			// A check of its own, so that the first probe is part of the time.
			manifest := lab.Manifest(vip, name, "addresses: ["+address+"]", "drainTime: 0", "healthChecks: [{http: {url: 'http://localhost/"+name+"'}}]")
			start := time.Now()
			apply(manifest)
			s.fabric.Until("all nodes announce", func() bool { r := route(); return len(r[len(r)-1].Via) == 3 })
			samples = append(samples, route()[len(route())-1].At.Sub(start))
			s.waitStatus(vip, name, "3/3")
			s.kubectl("delete", "vip", name)
		}
		return lab.Summary(samples)
	}
	fmt.Println("API request to route:     ", measure(1, func(manifest string) {
		obj := &unstructured.Unstructured{}
		lab.Must(b, yaml.Unmarshal([]byte(manifest), obj))
		lab.Must(b, s.Client.Create(b.Context(), obj))
	}))
	fmt.Println("start of kubectl to route:", measure(2, s.Apply))
	s.fabric.Until("the last VIP is gone", func() bool { return !s.nodes[0].HasAddress("10.200.2.21") })
	fmt.Println("writes in 30 s at rest:   ", len(s.writesWhileIdle(15)), "besides the lease")
	fmt.Printf("agent, resident:           %.1f MiB\n", lab.ResidentMiB(b, s.nodes[0].agent.PID()))
	fmt.Printf("manager, resident:         %.1f MiB\n", lab.ResidentMiB(b, s.manager.PID()))
}

// BenchmarkManager gives the manager simulated nodes, each with a Node and a report.
func BenchmarkManager(b *testing.B) {
	c := startControl(b)
	c.Apply(object(peer, "tor", aPeer) + object(vip, "api", aVIP))
	var nodes []*corev1.Node
	for _, size := range []int{200, 2000} {
		before, _ := c.writes()
		for len(nodes) < size {
			node := c.addNode(fmt.Sprint("n", len(nodes)), nil)
			c.report(node, 1, "")
			nodes = append(nodes, node)
		}
		c.waitStatus(vip, "api", fmt.Sprintf("%d/%[1]d nodes", size))
		after, _ := c.writes()
		var samples []time.Duration
		for i, node := range nodes[:11] {
			start := time.Now()
			c.report(node, 1, v1alpha1.ReasonBackendRefused)
			c.waitStatus(vip, "api", fmt.Sprintf("%d/%d nodes", size-i-1, size))
			samples = append(samples, time.Since(start))
		}
		for _, node := range nodes[:11] {
			c.report(node, 1, "")
		}
		fmt.Printf("%d nodes: report to status %s; %d writes as they joined; %.1f MiB resident\n",
			size, lab.Summary(samples), len(after)-len(before), lab.ResidentMiB(b, c.manager.PID()))
	}
}
