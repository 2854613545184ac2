package ship

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

// OLM puts a Subscription's config.env into the manager's container. Here the manager inherits it from the test.
func TestASubscriptionsVariablesSetTheManagerAndTheAgents(t *testing.T) {
	manager := lab.Binary(t, "anyvip-manager")
	misspelt := exec.Command(manager, "--agent-image=x")
	misspelt.Env = append(os.Environ(), "MANAGER_REPLICAS=0")
	if out, err := misspelt.CombinedOutput(); err == nil || !strings.Contains(string(out), "MANAGER_REPLICAS: give a number from 1") {
		t.Errorf("no replicas gave %v: %s", err, out)
	}

	api := apiserver.Start(t, apiserver.Options{})
	t.Setenv("MANAGER_REPLICAS", "3")
	t.Setenv("AGENT_POD", "{nodeSelector: {edge: 'true'}, tolerations: [{key: edge, operator: Exists}], resources: {requests: {cpu: 200m}}}")
	t.Setenv("DEFAULT_LOAD_BALANCER", "true")
	t.Setenv("LOAD_BALANCER_CLASS", "example.com/a, example.com/b")
	api.RunManager(manager)
	wait := func(object, fields, want string) {
		t.Helper()
		apiserver.Eventually(t, object+" has "+want, func() error {
			got, err := api.Admin.Kubectl("", "get", "--namespace=anyvip-system", object, "-o", "jsonpath="+fields)
			return lab.Expect(got == want, "it has %s: %v", got, err)
		})
	}
	wait("daemonset/anyvip-agent", "{range .spec.template.spec}{.nodeSelector.edge} {.tolerations[*].key} {.containers[0].resources.requests.cpu}{end}", "true edge 200m")
	wait("deployment/anyvip-manager", "{.spec.replicas}", "3")

	t.Log("OLM writes the Deployment again")
	api.Admin.MustKubectl("", "scale", "--namespace=anyvip-system", "deployment/anyvip-manager", "--replicas=1")
	wait("deployment/anyvip-manager", "{.spec.replicas}", "3")

	api.Apply(lab.Manifest("AddressPool", "default", "cidrs: [10.200.1.0/24]"))
	for name, class := range map[string]string{"classless": "null", "other": "example.com/b"} {
		api.Apply("---\n{apiVersion: v1, kind: Service, metadata: {name: " + name + ", namespace: anyvip-system}, " +
			"spec: {type: LoadBalancer, loadBalancerClass: " + class + ", ports: [{port: 80}]}}")
		wait("service/"+name, "{.status.conditions[0].reason}", "Allocated")
	}
}
