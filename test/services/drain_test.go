package services

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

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
