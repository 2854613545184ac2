package upgrade

import (
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

// handOverBothWays has each version ask the other for the node, and hand it back when stopped.
// The released agent speaks at first. It returns today's, which speaks at the end.
func (n *node) handOverBothWays(speaker *lab.Agent, start func(version) *lab.Agent) *lab.Agent {
	n.t.Helper()
	ask := func(v version) *lab.Agent {
		return n.handOver(v.name+" agent asks for the node", func() *lab.Agent { return start(v) })
	}
	askAndHandBack := func(v version) {
		visitor := ask(v)
		n.handOver(v.name+" agent stops, and hands the node back", func() *lab.Agent {
			n.stop(visitor)
			return speaker
		})
	}
	askAndHandBack(today)
	predecessor := speaker
	speaker = ask(today)
	n.stop(predecessor)
	askAndHandBack(released)
	return speaker
}

func TestAgentsWithFilesHandOverBothWays(t *testing.T) {
	t.Parallel()
	n := newNode(t, lab.Options{})
	start := func(v version) *lab.Agent {
		return v.startAgent(n.Host, n.fabric.Peers(patientPeer...)+lab.Advertisement())
	}
	agent := start(released)
	check := n.keepServed(lab.VIP, lab.VIP6)
	n.handOverBothWays(agent, start)
	check()
}

// startServing starts the released agent in a cluster with one Service. The
// function that it returns fails the test if a route has changed since.
func startServing(t *testing.T) (c *cluster, agent *lab.Agent, check func()) {
	c = newCluster(t, lab.Options{})
	c.expose("web", "", "Allocated: 10.200.64.0")
	agent = c.startAgent(released)
	c.leaf.WaitVia(podCIDR, c.Name)
	checkPods, checkVIPs := c.leaf.Hold(podCIDR), c.keepServed(lab.VIP, lab.VIP6, "10.200.64.0")
	return c, agent, func() {
		checkVIPs()
		checkPods()
	}
}

func TestAgentsWithTheAPIHandOverBothWays(t *testing.T) {
	t.Parallel()
	c, agent, check := startServing(t)
	c.handOverBothWays(agent, c.startAgent)
	check()
}

// A day-0 agent has no API, and speaks while a pod is replaced. It learns the Services from its predecessor.
func TestAgentWithoutTheAPIKeepsTheOtherVersionsServiceRoutes(t *testing.T) {
	t.Parallel()
	c, agent, check := startServing(t)
	standIn := func(v version) *lab.Agent {
		waiting := v.startAgent(c.Host, c.fabric.Peers(patientPeer...))
		c.fabric.Until("the agent waits", func() bool { return strings.Contains(waiting.Log(), "waiting") })
		return c.handOver(v.name+" agent, with no API, stands in", func() *lab.Agent {
			c.stop(agent)
			return waiting
		})
	}
	replace := func(predecessor *lab.Agent, v version) {
		agent = c.handOver(v.name+" agent, with the API, asks for the node", func() *lab.Agent { return c.startAgent(v) })
		c.stop(predecessor)
	}
	replace(standIn(today), released)
	replace(agent, today)
	replace(standIn(released), today)
	check()
}
