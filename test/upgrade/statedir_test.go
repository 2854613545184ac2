package upgrade

import (
	"slices"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// Today's agent starts with no file and no API, so all that it announces comes from the state folder.
func TestAgentOpensTheReleasedStateFolder(t *testing.T) {
	t.Parallel()
	const password, service = "open-sesame", "10.200.64.0"
	// Without graceful restart, the switch keeps no route of a killed agent.
	c := newCluster(t, lab.Options{NoGracefulRestart: true, Password: password}, "passwordSecretRef: {name: bgp, key: password}")
	c.kubectl("create", "secret", "generic", "bgp", "-n", v1alpha1.DefaultNamespace, "--from-literal=password="+password)
	c.expose("web", "", "Allocated: "+service)
	kill := func(agent *lab.Agent) {
		agent.Kill()
		for _, destination := range []string{lab.VIP, lab.VIP6, service, podCIDR} {
			c.leaf.WaitVia(destination)
		}
	}

	t.Log("the released agent undoes a bad edit to its peer, and is killed")
	agent := c.startAgent(released)
	c.waitServed(lab.VIP, service)
	c.waitStored("peers.json", c.leaf.Name)
	c.kubectl("patch", "bgppeer", c.leaf.Name, "--type=merge", "-p", `{"spec": {"peerASN": 64999}}`)
	c.waitStored("objects.json", "64999")
	c.waitStored("peers.json", `"undone"`)
	c.waitServed(lab.VIP, service)
	c.waitStored("routes.json", service)
	kill(agent)
	c.relay.Close()

	t.Log("peers.json has the peer's version that works, and says that the edit is undone")
	agent = c.startAgent(today)
	status := agent.WaitStatus(func(s v1alpha1.NodeStatus) bool { return len(s.Sessions) > 0 })
	if !slices.ContainsFunc(status.Problems, func(p v1alpha1.Problem) bool { return p.Reason == reason.RolledBack }) {
		t.Errorf("the agent tries the bad edit again: %+v", status)
	}
	t.Log("objects.json has the advertisements, and the Node's label and pod network")
	c.waitServed(lab.VIP, lab.VIP6)
	c.leaf.WaitVia(podCIDR, c.Name)
	t.Log("routes.json has the Service")
	c.waitServed(service)
	kill(agent)

	t.Log("the released agent is drained, and is killed")
	agent = c.startAgent(released)
	c.waitServed(lab.VIP)
	c.Run(released.binary(t, "anyvip"), "drain", "--state-dir", c.StateDir())
	c.waitStored("local.json", "drain")
	kill(agent)

	t.Log("local.json has the drain, which spares only the pod network")
	staysWithdrawn := c.leaf.Hold(lab.VIP)
	agent = c.startAgent(today)
	c.leaf.WaitVia(podCIDR, c.Name)
	agent.WaitVIP(lab.VIP, v1alpha1.VIPWithdrawn, reason.NodeDrained)
	staysWithdrawn()
	c.Run(today.binary(t, "anyvip"), "undrain", "--state-dir", c.StateDir())
	c.waitServed(lab.VIP, lab.VIP6)
}

// A bootstrap machine announces whatever its checks say, but only until its API has been ready once.
func TestBootstrapAgentKnowsFromTheReleasedStateFolderThatItsAPIWasReady(t *testing.T) {
	t.Parallel()
	n := newNode(t, lab.Options{NoGracefulRestart: true})
	config := n.fabric.Peers(patientPeer...) + lab.Advertisement()
	agent := n.StartReleasedAgent(config, "--bootstrap")
	n.waitServed(lab.VIP)
	n.waitStored("local.json", "true")
	agent.Kill()
	n.Backend.Kill()
	n.leaf.WaitVia(lab.VIP)

	n.StartAgent(config, "--bootstrap").WaitVIP(lab.VIP, v1alpha1.VIPWithdrawn, reason.BootstrapDone)
}
