package operator

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func (n *node) waitNoProblem() {
	n.agent.WaitStatus(func(s v1alpha1.NodeStatus) bool { return len(s.Sessions) > 0 && len(s.Problems) == 0 })
}

func (n *node) waitOrigins(peer, vip v1alpha1.Origin) {
	n.agent.WaitStatus(func(s v1alpha1.NodeStatus) bool {
		return len(s.Sessions) > 0 && s.Sessions[0].From == peer && s.VIPs[0].From == vip
	})
}

func TestFilesThatFallBehindTheAPI(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, lab.Options{Router: lab.BIRD, Password: password})
	n, peers := s.nodes[0], s.fabric.Peers(usePassword, lab.PatientBFD)
	file := filepath.Join(n.Dir, "config", "anyvip.yaml")
	n.start(peers + lab.Secret("bgp", "password", "an earlier one") + advertise("api", lab.VIP))
	n.waitOrigins(v1alpha1.OriginFile, v1alpha1.OriginFile)

	t.Log("the password is right in the API alone")
	s.createPassword()
	s.Apply(peers)
	s.waitAll(lab.VIP)
	n.waitOrigins(v1alpha1.OriginAPI, v1alpha1.OriginFile)
	s.fabric.Wait(func() error { return contains(s.mustAnyvip("status"), "FilesOutdated on n1", "would open no session") })

	t.Log("new files would lose the advertisement that the API lacks")
	_, err := s.anyvip("render", "config", "--file", file)
	mustFail(t, err, "would lack VIPAdvertisement/api")
	_, err = s.anyvip("render", "config", "--drop", "vipadvertisement/api")
	mustFail(t, err, "no VIPAdvertisement")
	s.Apply(advertise("api", lab.VIP))
	s.mustAnyvip("render", "config", "--file", file)
	n.waitNoProblem()
	info, err := os.Stat(file)
	lab.Must(t, err)
	lab.Must(t, lab.Expect(info.Mode() == 0o600, "the file has the mode %v", info.Mode()))

	t.Log("the VIP moves")
	s.Apply(advertise("api", secondVIP))
	lab.Must(t, contains(n.agent.WaitProblem(reason.FilesOutdated).Message, "would not announce "+secondVIP))
	s.mustAnyvip("render", "config", "--file", file)
	n.waitNoProblem()

	t.Log("with no API the stored copies count, and with none of those the files suffice")
	n.agent.Stop()
	n.api.Close()
	n.start("")
	n.waitOrigins(v1alpha1.OriginStored, v1alpha1.OriginStored)
	n.agent.Stop()
	s.leaf.WaitVia(secondVIP)
	lab.Must(t, os.RemoveAll(n.StateDir()))
	n.agent = n.StartAgent("", "--config", file)
	s.waitAll(secondVIP)
}

func TestChangedHostName(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, lab.Options{Router: lab.BIRD})
	n := s.nodes[0]
	setAddress := func(address string) {
		var node corev1.Node
		lab.Must(t, s.Client.Get(t.Context(), client.ObjectKey{Name: n.Name}, &node))
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}}
		lab.Must(t, s.Client.Status().Update(t.Context(), &node))
	}
	restartAs := func(name string) {
		n.agent.Kill()
		n.agent = n.StartAgent("", "--kubeconfig", n.kubeconfig, "--node-name", name)
	}
	setAddress(n.Addr.String())
	s.Apply(s.fabric.Peers(lab.PatientBFD) + advertise("api", lab.VIP, "nodeSelector: {matchLabels: {name: n1}}"))
	n.start("")
	s.waitStatus(vip, "api", "Ready=True")

	for _, name := range []string{"n1.example.com", "localhost"} {
		restartAs(name)
		s.fabric.Wait(func() error { return contains(s.mustAnyvip("status"), "NodeRenamed on n1: the agent is named "+name) })
		s.waitAll(lab.VIP)
		s.waitStatus(vip, "api", "1/1 nodes announcing; Ready=True")
	}
	n.backend.Kill()
	s.waitStatus(vip, "api", "0/1 nodes announcing; Ready=False/BackendRefused")
	n.backend.Restore()
	s.waitAll(lab.VIP)

	t.Log("a clone of the host has another address, and does not pass for its Node")
	setAddress("10.1.0.99")
	restartAs("clone")
	n.agent.WaitVIP(lab.VIP, v1alpha1.VIPWithdrawn, reason.NotSelected)
	s.leaf.WaitVia(lab.VIP)
	if report := s.kubectl("get", "bgpnodestates", "-o", "yaml"); strings.Contains(report, "clone") {
		t.Errorf("the clone has reported:\n%s", report)
	}
}
