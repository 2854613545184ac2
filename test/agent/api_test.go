package agent_test

import (
	"path/filepath"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func TestAPIVIPNeedsNoAPI(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{LeafASN: bigLeafASN, NodeASN: bigNodeASN})
	rack, leaf := f.Racks[0], f.Spine
	master, forbidden, worker := rack.AddNode("master"), rack.AddNode("forbidden"), rack.AddNode("worker")
	viaVIP := f.Kubeconfig("https://"+lab.VIP+":6443", "admin", "system:masters")

	// The agent's kubeconfig points at the VIP, which only the agent can bring up.
	agent := master.StartAgent(f.Peers(lab.PatientBFD)+checked("api", lab.VIP, `http: {url: "https://localhost:6443/readyz"}`), "--kubeconfig", viaVIP)
	agent.WaitVIP(lab.VIP, v1alpha1.VIPWithdrawn, reason.BackendRefused)
	api := master.StartAPIServer(master.StartEtcd())
	api.WaitReady()
	f.Client.WaitAnswers("https://"+lab.VIP+":6443/readyz", "master")

	api.Kubectl("", "create", "-f", filepath.Join(lab.Root(t), "config", "crd", "bases"))
	api.Kubectl("", "wait", "--for=condition=Established", "crd", "--all")
	agent = forbidden.StartAgent(f.Peers(lab.PatientBFD)+static("other", otherVIP), "--kubeconfig", f.Kubeconfig(api.URL, "nobody"))
	leaf.WaitVia(otherVIP, "forbidden")
	if p := agent.WaitProblem(reason.APIUnreachable); !strings.Contains(p.Message, "forbidden") {
		t.Errorf("the problem does not name the refusal: %+v", p)
	}

	// Large AS numbers pass through the custom resources too.
	api.Kubectl("apiVersion: v1\nkind: Node\nmetadata: {name: worker, labels: {role: worker}}\n"+f.Peers(lab.PatientBFD)+
		static("worker", "10.200.0.3", "nodeSelector: {matchLabels: {role: worker}}"), "create", "-f", "-")
	agent = worker.StartAgent("", "--kubeconfig", viaVIP)
	leaf.WaitVia("10.200.0.3", "worker")
	wantBigASNs(t, leaf, "10.200.0.3", agent)
}
