package operator

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// timeNewVIPs times new health-checked VIPs until the switch's kernel routes each to all nodes.
func (s *site) timeNewVIPs(subnet int, apply func(manifest string)) string {
	var samples []time.Duration
	for i := range 21 {
		address := fmt.Sprintf("10.200.%d.%d", subnet, i+1)
		name, route := fmt.Sprintf("vip-%d-%d", subnet, i), s.leaf.Watch(address)
		start := time.Now()
		apply(lab.CheckedVIP(name, address, 80))
		s.fabric.Until("all nodes announce", func() bool { r := route(); return len(r[len(r)-1].Via) == len(s.nodes) })
		samples = append(samples, route()[len(route())-1].At.Sub(start))
		s.waitStatus(vip, name, "Ready=True")
		s.kubectl("delete", "vip", name)
		s.fabric.Until("the VIP is gone", func() bool { return len(route()[len(route())-1].Via) == 0 })
	}
	return lab.Summary(samples)
}

func (s *site) create(manifest string) {
	obj := &unstructured.Unstructured{}
	lab.Must(s.t, yaml.Unmarshal([]byte(manifest), obj))
	lab.Must(s.t, s.Client.Create(s.t.Context(), obj))
}

// BenchmarkOperator times new VIPs on three nodes, and then looks at the cluster at rest.
func BenchmarkOperator(b *testing.B) {
	for _, router := range lab.Routers {
		b.Run(string(router), func(b *testing.B) {
			s := newSite(b, 3, lab.Options{Router: router})
			s.Apply(s.fabric.Peers() + advertise("api", lab.VIP))
			s.startAgents()
			s.leaf.WaitBFD("n1", "n2", "n3")
			fmt.Println("API request to route:     ", s.timeNewVIPs(1, s.create))
			fmt.Println("start of kubectl to route:", s.timeNewVIPs(2, s.Apply))
			s.fabric.Until("the last VIP is gone", func() bool { return !s.nodes[0].HasAddress("10.200.2.21") })
			fmt.Println("writes in 30 s at rest:   ", len(s.writesWhileIdle(15)), "besides the lease")
			fmt.Printf("agent, resident:           %.1f MiB\n", lab.ResidentMiB(b, s.nodes[0].agent.PID()))
			fmt.Printf("manager, resident:         %.1f MiB\n", lab.ResidentMiB(b, s.manager.PID()))
		})
	}
}

// BenchmarkManyObjects gives one node health-checked VIPs through the API.
func BenchmarkManyObjects(b *testing.B) {
	s := startSite(b, 1)
	s.nodes[0].Serve(81)
	made := 0
	for subnet, size := range []int{100, 1000} {
		start := time.Now()
		for ; made < size; made++ {
			s.create(lab.CheckedVIP(fmt.Sprint("many", made), fmt.Sprintf("10.200.%d.%d", 10+made/250, 1+made%250), 81))
		}
		created := time.Now()
		for i := range size {
			s.waitStatus(vip, fmt.Sprint("many", i), "Ready=True")
		}
		fmt.Printf("\n%d VIPAdvertisements: created in %v, all seen Ready %v later\n", size, created.Sub(start).Round(time.Millisecond), time.Since(created).Round(time.Millisecond))
		fmt.Printf("  %-32s %s\n", "API request to route", s.timeNewVIPs(1+subnet, s.create))
		s.timeCommands()
		fmt.Printf("  agent %.0f MiB, manager %.0f MiB\n", lab.ResidentMiB(b, s.nodes[0].agent.PID()), lab.ResidentMiB(b, s.manager.PID()))
	}
}

func (c *control) timeCommands() {
	kubeconfig := "--kubeconfig=" + c.Admin.Kubeconfig()
	lab.TimeCommand(c.t, "anyvip status", "status", kubeconfig)
	lab.TimeCommand(c.t, "anyvip why", "why", "api", kubeconfig)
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
			c.report(node, 1, reason.BackendRefused)
			c.waitStatus(vip, "api", fmt.Sprintf("%d/%d nodes", size-i-1, size))
			samples = append(samples, time.Since(start))
		}
		for _, node := range nodes[:11] {
			c.report(node, 1, "")
		}
		fmt.Printf("%d nodes: report to status %s; %d writes as they joined; %.1f MiB resident\n",
			size, lab.Summary(samples), len(after)-len(before), lab.ResidentMiB(b, c.manager.PID()))
		c.timeCommands()
		lab.TimeCommand(b, "anyvip drain --timeout=0", "drain", "n20", "--timeout=0", "--kubeconfig", c.Admin.Kubeconfig())
	}
}
