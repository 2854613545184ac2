// Package e2e runs the real image and the shipped manifests on real kubelets.
package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/cluster"
	"anyvip.dev/anyvip/test/lab"
)

// The addresses in config/samples.
const (
	apiVIP     = lab.VIP
	ingressVIP = "10.200.0.2"
	apiURL     = "https://" + apiVIP + ":6443"
	ingressURL = "http://" + ingressVIP + "/"
)

const namespace = "--namespace=" + v1alpha1.DefaultNamespace

// site is a cluster of cp1 and worker in the first rack, and cp2 in the second. Its
// nodes reach the API only through the VIP, which day-0 agents announce at first.
type site struct {
	*cluster.Cluster
	t            *testing.T
	fabric       *lab.Fabric
	controlPlane []*cluster.Machine
	worker       *cluster.Machine
}

func startSite(t *testing.T) *site {
	f := lab.NewFabric(t, lab.Options{Racks: 2})
	machine := func(rack int, name string) *cluster.Machine {
		m := cluster.NewMachine(t, f.Lab, f.Racks[rack].AddNode(name))
		// An ingress router's two ports.
		m.Serve(80)
		m.Serve(1936)
		return m
	}
	s := &site{t: t, fabric: f, controlPlane: []*cluster.Machine{machine(0, "cp1"), machine(1, "cp2")}, worker: machine(0, "worker")}
	image := cluster.Anyvip(t, f.Lab)
	for _, m := range s.controlPlane {
		for _, name := range []string{"peers.yaml", "api.yaml"} {
			sample, err := os.ReadFile(s.config("samples/" + name))
			lab.Must(t, err)
			m.WriteFile("/etc/anyvip/"+name, string(sample))
		}
		s.startDay0Agent(m)
	}
	s.Cluster = cluster.Start(t, f.Lab, cluster.Options{
		ControlPlane: s.controlPlane, Workers: []*cluster.Machine{s.worker}, Endpoint: apiURL, Images: []string{image},
	})
	s.waitAPIRoutes()
	return s
}

func (s *site) startDay0Agent(m *cluster.Machine) {
	m.Start(lab.Binary(s.t, "anyvip-agent"), "--config=/etc/anyvip", "--node-labels=node-role.kubernetes.io/control-plane=")
}

func (s *site) config(name string) string { return filepath.Join(lab.Root(s.t), "config", name) }

func (s *site) waitAPIRoutes() {
	s.t.Helper()
	s.fabric.Racks[0].Leaf.WaitVia(apiVIP, "cp1")
	s.fabric.Racks[1].Leaf.WaitVia(apiVIP, "cp2")
	s.fabric.Spine.WaitVia(apiVIP, "leaf1", "leaf2")
}

// waitHealthy waits until the switches and the objects' status agree that all is announced.
func (s *site) waitHealthy() {
	s.t.Helper()
	s.waitAPIRoutes()
	s.fabric.Racks[0].Leaf.WaitVia(ingressVIP, "cp1", "worker")
	s.fabric.Racks[1].Leaf.WaitVia(ingressVIP, "cp2")
	s.fabric.Spine.WaitVia(ingressVIP, "leaf1", "leaf2")
	s.waitSummary("vip/api", "2/2 nodes announcing")
	s.waitSummary("vip/ingress", "3/3 nodes announcing")
	s.waitSummary("bgppeer/rack1", "2/2 sessions")
	s.Wait("vips,bgppeers", "--all", "--for=condition=Ready")
}

func (s *site) waitSummary(object, summary string) {
	s.t.Helper()
	s.Wait(object, "--for=jsonpath={.status.summary}="+summary)
}

// waitAgents waits until every node has one ready pod, which runs the image.
func (s *site) waitAgents(image string) {
	s.t.Helper()
	apiserver.Eventually(s.t, "the agents run "+image, func() error {
		var ds appsv1.DaemonSet
		if err := s.Client.Get(context.Background(), client.ObjectKey{Namespace: v1alpha1.DefaultNamespace, Name: "anyvip-agent"}, &ds); err != nil {
			return err
		}
		if st := ds.Status; ds.Spec.Template.Spec.Containers[0].Image != image || st.ObservedGeneration != ds.Generation || st.UpdatedNumberScheduled != 3 || st.NumberAvailable != 3 {
			return fmt.Errorf("the DaemonSet has %+v", st)
		}
		pods := s.Kubectl("", "get", "pods", namespace, "--selector=app.kubernetes.io/name=anyvip-agent", "--output=jsonpath={.items[*].status.containerStatuses[*].ready}")
		if pods != "true true true" {
			return fmt.Errorf("the pods' readiness is %s", pods)
		}
		return nil
	})
}

// upgrade gives the manager a new image, as a user would, and waits for the agents to follow.
func (s *site) upgrade(tag string) {
	s.t.Helper()
	image := "localhost/anyvip:" + tag
	for _, m := range s.Machines {
		m.Run("ctr", "--namespace=k8s.io", "images", "tag", cluster.Image, image)
	}
	s.Kubectl("", "set", "image", namespace, "deployment/anyvip-manager", "manager="+image)
	s.waitAgents(image)
}

// unnoticed fails the test if, during action, any switch's route to one of the VIPs
// changes, or any request to it fails.
func (s *site) unnoticed(vips map[string]string, action func()) {
	s.t.Helper()
	routes := map[string]func() []lab.Change{}
	var loads []*lab.Load
	for vip, url := range vips {
		loads = append(loads, s.fabric.Client.StartLoad(url, lab.LoadOptions{PerSecond: 20}))
		for _, sw := range append(s.fabric.Leaves(), s.fabric.Spine) {
			routes[sw.Name+"'s route to "+vip] = sw.Watch(vip)
		}
	}
	action()
	for _, load := range loads {
		if err := load.Stop().Err(); err != nil {
			s.t.Error(err)
		}
	}
	for name, changes := range routes {
		if len(changes()) > 1 {
			s.t.Errorf("%s changed: %v", name, changes())
		}
	}
}

// setGracefulRestart restarts the leaves with graceful restart on or off.
func (s *site) setGracefulRestart(on bool) {
	s.t.Helper()
	for _, leaf := range s.fabric.Leaves() {
		leaf.Stop()
		leaf.Options.NoGracefulRestart = !on
		leaf.Start()
	}
	s.fabric.Client.WaitAnswers(ingressURL, "cp1", "cp2", "worker")
	s.waitHealthy()
}
