package operator

import (
	"fmt"
	"slices"
	"testing"

	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

const (
	secondVIP = "10.200.0.2"
	vipURL    = "http://" + lab.VIP + "/"
	apiPort   = 6443
)

// site is one rack of nodes with real agents, and their API.
type site struct {
	*control
	fabric *lab.Fabric
	leaf   *lab.Switch
	nodes  []*node
}

type node struct {
	*lab.Node
	backend    *lab.Backend
	api        *apiserver.Relay
	kubeconfig string
	agent      *lab.Agent
}

// newSite makes nodes n1, n2…, each labelled with its name. No agent runs yet.
func newSite(t testing.TB, nodes int, options lab.Options) *site {
	t.Helper()
	s := &site{control: startControl(t), fabric: lab.NewFabric(t, options)}
	s.leaf = s.fabric.Racks[0].Leaf
	for i := range nodes {
		n := &node{Node: s.fabric.Racks[0].AddNode(fmt.Sprint("n", i+1))}
		s.addNode(n.Name, map[string]string{"name": n.Name})
		n.backend = n.Serve(80)
		n.api = s.Relay(n.Host, apiPort)
		n.kubeconfig = s.Agent(n.Name).At(n.api.Address).Kubeconfig()
		s.nodes = append(s.nodes, n)
	}
	return s
}

// startSite returns once every node announces the advertisement "api".
func startSite(t testing.TB, nodes int) *site {
	t.Helper()
	s := newSite(t, nodes, lab.Options{})
	s.Apply(s.fabric.Peers() + advertise("api", lab.VIP))
	s.startAgents()
	s.waitAll(lab.VIP)
	return s
}

func (s *site) startAgents() {
	for _, n := range s.nodes {
		n.start("")
	}
}

// start runs an agent that uses the API, over files if any are given.
func (n *node) start(files string) {
	n.agent = n.StartAgent(files, "--kubeconfig", n.kubeconfig, "--log-level=debug")
}

func (s *site) waitAll(address string) {
	s.t.Helper()
	var names []string
	for _, n := range s.nodes {
		names = append(names, n.Name)
	}
	s.leaf.WaitVia(address, names...)
}

// powerCut ends the node's agent as a loss of power does, and waits for the switch to notice.
func (s *site) powerCut(n *node) {
	s.t.Helper()
	n.agent.Kill()
	n.IP("link delete anyvip0")
	s.fabric.Until("the switch has dropped "+n.Name, func() bool { return !slices.Contains(s.leaf.Via(lab.VIP), n.Name) })
}

// advertise writes a VIPAdvertisement that follows the nodes' backends.
func advertise(name, address string, spec ...string) string {
	return lab.Manifest(vip, name, append([]string{
		"addresses: [" + address + "]", "drainTime: 500ms", "healthChecks: [{http: {url: 'http://localhost/readyz'}, timeout: 10s}]",
	}, spec...)...)
}
