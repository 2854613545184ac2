package e2e

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/cluster"
	"anyvip.dev/anyvip/test/lab"
)

const (
	webImage = "localhost/web:lab"
	// serviceVIP is the first address of the sample's pool.
	serviceVIP = "10.200.1.1"
	serviceURL = "http://" + serviceVIP + "/"
)

// deployment runs the test application on one node.
func deployment(colour, node string, replicas int) string {
	return fmt.Sprintf(`---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s-%[2]s}
spec:
  replicas: %[3]d
  selector: {matchLabels: {colour: %[1]s, node: %[2]s}}
  template:
    metadata: {labels: {colour: %[1]s, node: %[2]s}}
    spec:
      nodeName: %[2]s
      containers:
        - name: web
          image: %[4]s
          readinessProbe: {httpGet: {path: /readyz, port: 8080}, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 1}
          lifecycle: {preStop: {sleep: {seconds: 5}}}
`, colour, node, replicas, webImage)
}

// shop is a cluster of nodes a and b in one rack, whose pod networks anyvip routes.
type shop struct {
	*cluster.Cluster
	t      *testing.T
	fabric *lab.Fabric
	leaf   *lab.Switch
}

// TestServices follows one application through its life, under load. Each step builds on the last.
func TestServices(t *testing.T) {
	f := lab.NewFabric(t, lab.Options{})
	// A port that came round again could meet the conntrack entry of a connection that a rehash cut short.
	f.Client.Sysctl("net.ipv4.ip_local_port_range=1024 65535")
	machine := func(name string) []*cluster.Machine {
		return []*cluster.Machine{cluster.NewMachine(t, f.Lab, f.Racks[0].AddNode(name))}
	}
	s := &shop{t: t, fabric: f, leaf: f.Racks[0].Leaf, Cluster: cluster.Start(t, f.Lab, cluster.Options{
		ControlPlane: machine("a"), Workers: machine("b"),
		Images: []string{cluster.Anyvip(t, f.Lab), cluster.GoImage(t, f.Lab, webImage, "./test/cluster/web")},
	})}
	s.expose()
	for _, step := range []struct {
		name string
		run  func()
		long bool
	}{
		{"scale up", s.scaleUp, false},
		{"a failing readiness probe", s.failProbe, false},
		{"scale down", s.scaleDown, false},
		{"a rolling update", s.roll, false},
		{"blue/green", s.switchColour, false},
		{"the same with policy Cluster", s.clusterPolicy, true},
	} {
		if step.long && testing.Short() {
			continue
		}
		start, routes, load := time.Now(), s.leaf.Watch(serviceVIP), f.Client.StartLoad(serviceURL, lab.LoadOptions{})
		step.run()
		report := load.Stop()
		if err := report.Err(); err != nil {
			t.Fatalf("%s: %v\nthe route: %v", step.name, err, routes())
		}
		t.Logf("%s: passed in %v; the slowest of %d requests took %v",
			step.name, time.Since(start).Round(time.Second), len(report), report.Slowest().Round(time.Millisecond))
	}
}

func (s *shop) apply(manifests string) { s.Kubectl(manifests, "apply", "-f", "-") }

func (s *shop) expose() {
	config := filepath.Join(lab.Root(s.t), "config")
	s.Kubectl("", "apply", "-k", filepath.Join(config, "default"))
	s.apply(deployment("blue", "a", 1) + deployment("green", "b", 1))
	s.Wait("crd", "--all", "--for=condition=Established")
	s.apply(s.fabric.Peers() + lab.Manifest("VIPAdvertisement", "pods", "podCIDRs: true"))
	s.Kubectl("", "apply", "-f", filepath.Join(config, "samples", "services.yaml"))
	s.Kubectl("", "expose", "deployment/blue-a", "--name=web", "--selector=colour=blue", "--type=LoadBalancer", "--port=80", "--target-port=8080",
		`--overrides={"spec": {"loadBalancerClass": "anyvip.dev/bgp", "externalTrafficPolicy": "Local"}}`)
	s.Wait("service/web", "--for=jsonpath={.status.loadBalancer.ingress[0].ip}="+serviceVIP)
	s.Wait("vips", "--all", "--for=jsonpath={.status.summary}=2/2 nodes announcing")
	s.waitServing("colour=blue", 1)
	for _, pod := range s.waitPods("colour", 2) {
		s.fabric.Client.WaitAnswers(podURL(pod, "/"), pod.Name)
	}
}

func podURL(pod corev1.Pod, path string) string { return "http://" + pod.Status.PodIP + ":8080" + path }

// waitPods waits until exactly n pods match, all of them ready. Those that were deleted have then gone.
func (s *shop) waitPods(selector string, n int) []corev1.Pod {
	s.t.Helper()
	var pods corev1.PodList
	apiserver.Eventually(s.t, fmt.Sprintf("%d pods with %s are ready", n, selector), func() error {
		var match client.ListOption = client.HasLabels{selector}
		if key, value, ok := strings.Cut(selector, "="); ok {
			match = client.MatchingLabels{key: value}
		}
		lab.Must(s.t, s.Client.List(context.Background(), &pods, match))
		if len(pods.Items) != n || slices.ContainsFunc(pods.Items, func(p corev1.Pod) bool {
			return p.DeletionTimestamp != nil || len(p.Status.ContainerStatuses) == 0 || !p.Status.ContainerStatuses[0].Ready
		}) {
			return fmt.Errorf("there are %d, or not all are ready", len(pods.Items))
		}
		return nil
	})
	return pods.Items
}

// waitServing waits until exactly the n matching pods answer on the VIP.
func (s *shop) waitServing(selector string, n int) {
	s.t.Helper()
	var names []string
	for _, pod := range s.waitPods(selector, n) {
		names = append(names, pod.Name)
	}
	s.fabric.Client.WaitAnswers(serviceURL, names...)
}

func (s *shop) scaleUp() {
	s.apply(deployment("blue", "b", 3))
	s.waitServing("colour=blue", 4)
	s.fabric.Wait(func() error {
		// FRR scales the weights, and rounds them.
		if hops := s.leaf.NextHops(serviceVIP); len(hops) != 2 || (hops[1].Weight+hops[0].Weight/2)/hops[0].Weight != 3 {
			return fmt.Errorf("the next hops are %v", hops)
		}
		return nil
	})
	const requests = 800
	onA := 0
	for range requests {
		pod, err := s.fabric.Client.Get(serviceURL)
		lab.Must(s.t, err)
		if strings.HasPrefix(pod, "blue-a") {
			onA++
		}
	}
	// Five standard deviations either side of a quarter.
	s.t.Logf("one pod against three got %d of %d requests", onA, requests)
	if onA < 139 || onA > 261 {
		s.t.Error("that is not 1:3")
	}
}

func (s *shop) failProbe() {
	pod := s.waitPods("node=a", 1)[0]
	for _, step := range []struct {
		path string
		via  []string
	}{{"/fail", []string{"b"}}, {"/heal", []string{"a", "b"}}} {
		_, err := s.fabric.Client.Get(podURL(pod, step.path))
		lab.Must(s.t, err)
		s.leaf.WaitVia(serviceVIP, step.via...)
	}
}

func (s *shop) scaleDown() {
	s.apply(deployment("blue", "b", 0))
	s.leaf.WaitVia(serviceVIP, "a")
	s.waitServing("colour=blue", 1)
}

// roll is the hardest update there is: the only pod's successor is on another node.
func (s *shop) roll() {
	s.Kubectl("", "patch", "deployment/blue-a", "--patch", `{"spec": {"template": {"spec": {"nodeName": "b"}}}}`)
	s.leaf.WaitVia(serviceVIP, "b")
	s.apply(deployment("green", "a", 1) + deployment("green", "b", 0))
	s.waitServing("colour=blue", 1)
}

func (s *shop) switchColour() {
	s.waitPods("colour=green", 1)
	s.Kubectl("", "set", "selector", "service/web", "colour=green")
	s.leaf.WaitVia(serviceVIP, "a")
	s.waitServing("colour=green", 1)
}

func (s *shop) clusterPolicy() {
	s.Kubectl("", "patch", "service/web", "--patch", `{"spec": {"externalTrafficPolicy": "Cluster"}}`)
	s.leaf.WaitVia(serviceVIP, "a", "b")
	s.Kubectl("", "scale", "deployment/green-a", "--replicas=3")
	s.waitServing("colour=green", 3)
	s.Kubectl("", "rollout", "restart", "deployment/green-a")
	s.Kubectl("", "rollout", "status", "deployment/green-a", "--timeout=3m")
	s.waitServing("colour=green", 3)
	s.Kubectl("", "set", "selector", "service/web", "colour=blue")
	s.waitServing("colour=blue", 1)
}
