package upgrade

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

const podCIDR = "10.244.1.0/24"

// cluster is an API server, a manager and a node. It has the VIPs of lab.Advertisement,
// the node's pod network, and the pool "default" for Services.
type cluster struct {
	*node
	api        *apiserver.Server
	relay      *apiserver.Relay
	kubeconfig string
	manager    *apiserver.Process
}

// startReleasedAPI starts an API server with the released manifests.
func startReleasedAPI(t *testing.T) *apiserver.Server {
	api := apiserver.Start(t, apiserver.Options{Bare: true})
	api.Install(filepath.Join(lab.ReleasedRoot(t), "config/default"))
	return api
}

// newCluster runs the released manager, and no agent yet. Each of peerSpec is a further line of the BGPPeer.
func newCluster(t *testing.T, options lab.Options, peerSpec ...string) *cluster {
	c := &cluster{api: startReleasedAPI(t), node: newNode(t, options)}
	c.api.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Node
metadata: {name: %s, labels: {role: edge}}
spec: {podCIDRs: [%s]}
status: {addresses: [{type: InternalIP, address: %s}]}
`, c.Name, podCIDR, c.Addr) +
		c.fabric.Peers(append(peerSpec, patientPeer...)...) +
		lab.Advertisement("drainTime: 1s", "nodeSelector: {matchLabels: {role: edge}}") +
		lab.Manifest("VIPAdvertisement", "services", "services: {}", "drainTime: 1s") +
		lab.Manifest("VIPAdvertisement", "pods", "podCIDRs: true", "drainTime: 1s") +
		lab.Manifest("AddressPool", "default", "cidrs: [10.200.64.0/24]"))
	c.relay = c.api.Relay(c.Host, 6443)
	c.kubeconfig = c.api.Agent(c.Name).At(c.relay.Address).Kubeconfig()
	// This rule stands in for a service proxy, and the node's backend for every pod.
	c.Nft(fmt.Sprintf(`table ip proxy {
		chain services { ip daddr { 10.200.64.0/18, %s } tcp dport { 80, 443 } dnat to %s:80; }
		chain inbound { type nat hook prerouting priority -100; jump services; }
		chain outbound { type nat hook output priority -100; jump services; }
	}`, apiserver.ServiceIP, c.Addr))
	c.runManager(released)
	return c
}

// runManager replaces the manager.
func (c *cluster) runManager(v version) {
	c.stopManager()
	c.manager = c.api.RunManager(v.binary(c.t, "anyvip-manager"))
}

func (c *cluster) stopManager() {
	if c.manager != nil {
		c.manager.Stop(syscall.SIGTERM)
	}
}

// startAgent starts an agent that uses the API.
func (c *cluster) startAgent(v version) *lab.Agent {
	return v.startAgent(c.Host, "", "--kubeconfig", c.kubeconfig)
}

func (c *cluster) kubectl(args ...string) string {
	c.t.Helper()
	return c.api.Admin.MustKubectl("", args...)
}

// waitField waits until a field of an object, given as a JSONPath, begins with want.
func waitField(t *testing.T, api *apiserver.Server, object, path, want string) {
	t.Helper()
	apiserver.Eventually(t, object+" has "+want, func() error {
		got := api.Admin.MustKubectl("", "get", object, "-o", "jsonpath="+path)
		return lab.Expect(strings.HasPrefix(got, want), "%s is %q", path, got)
	})
}

// waitAllocated waits until the Service's condition Allocated, as "REASON: MESSAGE", begins with want.
func (c *cluster) waitAllocated(service, want string) {
	c.t.Helper()
	waitField(c.t, c.api, "service/"+service, `{range .status.conditions[?(@.type=="anyvip.dev/Allocated")]}{.reason}: {.message}{end}`, want)
}

// expose creates a Service with a ready endpoint on the node, and waits for the manager's verdict.
func (c *cluster) expose(name, annotations, wantAllocated string) {
	c.t.Helper()
	c.api.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: %[1]s, annotations: {%[2]s}}
spec: {type: LoadBalancer, loadBalancerClass: anyvip.dev/bgp, ports: [{port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %[1]s, labels: {kubernetes.io/service-name: %[1]s, anyvip.dev/allocated: "true"}}
addressType: IPv4
ports: [{port: 80}]
endpoints: [{addresses: [%[3]s], nodeName: %[4]s}]
`, name, annotations, c.Addr, c.Name))
	c.waitAllocated(name, wantAllocated)
}
