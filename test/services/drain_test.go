package services

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/lab"
)

func TestDrainSparesTheLastNodeOfALocalService(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.BIRD, 2, lab.PatientBFD)
	_, web := s.expose("web", local)
	s.setPods("web", s.nodes[0].pod(ready))
	for _, n := range s.nodes {
		n.forwardAll()
		n.startAgent()
	}
	s.waitWhy("service/default/web", `n1 +`+web+` +Announced`, `n2 +`+web+` +Withdrawn`)
	_, err := clitest.Run("", "drain", "n1", "--kubeconfig", s.Admin.Kubeconfig())
	if err == nil || !strings.Contains(err.Error(), web+" of Service default/web") {
		t.Fatalf("got %v", err)
	}

	t.Log("the node itself knows that too, although its sibling serves Services")
	n1, n2 := s.nodes[0], s.nodes[1]
	n1.agent.WaitSiblings(1)
	if out, code := n1.CLI("drain", "--state-dir", n1.StateDir()); code == 0 || !strings.Contains(out, "no other node that announces services/IPv4") {
		t.Fatalf("got %s", out)
	}
	s.setPods("web", n1.pod(ready), n2.pod(ready))
	n1.agent.WaitStatus(func(status v1alpha1.NodeStatus) bool { return status.VIPs[0].AnnouncingSiblings == 1 })
	s.setPods("web", n1.pod(ready))
	s.waitWhy("service/default/web", `n1 +`+web+` +Announced`, `n2 +`+web+` +Withdrawn`)
	s.anyvip("drain", "n2")
	s.leaf.WaitVia(web, "n1")
}

func TestDeadNodesReportReservesNoAddress(t *testing.T) {
	t.Parallel()
	const address = "10.200.64.7"
	s := newSite(t, lab.BIRD, 1, lab.PatientBFD)
	s.Apply(advertise("old", "addresses: ["+address+"]", "alwaysHealthy: true"))
	s.nodes[0].startAgent()
	s.waitWhy(address, `n1 +`+address+` +Announced`)
	s.nodes[0].agent.Kill()
	s.Admin.MustKubectl("", "delete", "vipadvertisement", "old")
	s.Admin.MustKubectl("", "patch", "node", "n1", "--subresource=status", "-p", `{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`)
	s.expose("web", func(svc *corev1.Service) { svc.Spec.LoadBalancerIP = address })
}
