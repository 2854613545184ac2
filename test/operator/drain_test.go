package operator

import (
	"fmt"
	"slices"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/lab"
)

func TestDrain(t *testing.T) {
	t.Parallel()
	s := startSite(t, 2)
	s.waitStatus(vip, "api", "2/2 nodes announcing")
	load := s.fabric.Client.StartLoad(vipURL, lab.LoadOptions{})

	t.Log("a cordon is no drain")
	route := s.leaf.Watch(lab.VIP)
	s.kubectl("cordon", "n1")
	s.kubectl("label", "node", "n1", "seen=yes")
	s.Apply(advertise("marker", secondVIP, "nodeSelector: {matchLabels: {seen: 'yes'}}"))
	s.leaf.WaitVia(secondVIP, "n1")
	s.waitStatus(vip, "marker", "Ready=True")
	lab.Must(t, lab.Expect(len(route()) == 1, "the route changed: %v", route()))

	t.Log("the last node of a VIP takes --force")
	_, err := s.anyvip("drain", "n1")
	mustFail(t, err, "no other node announces "+secondVIP+", which")
	_, err = s.anyvip("drain", "n9")
	mustFail(t, err, `there is no node "n9"`)
	lab.Must(t, contains(s.mustAnyvip("drain", "n1", "--force", "--reason", `new "NIC"`), "n1 is drained"))
	s.leaf.WaitVia(lab.VIP, "n2")
	s.leaf.WaitVia(secondVIP)
	lab.Must(t, contains(s.mustAnyvip("why", lab.VIP, "--node", "n1"), "Withdrawn NodeDrained", `new "NIC"`, "anyvip undrain"))

	t.Log("each party undoes only its own drain")
	s.kubectl("annotate", "node", "n1", "drain.anyvip.dev/firmware=update")
	_, err = s.anyvip("undrain", "n1")
	mustFail(t, err, "drain.anyvip.dev/firmware: update")
	s.kubectl("annotate", "node", "n1", "drain.anyvip.dev/firmware-")
	s.waitAll(lab.VIP)

	t.Log("the autoscaler's taint")
	s.kubectl("taint", "node", "n1", "ToBeDeletedByClusterAutoscaler=1:NoSchedule")
	s.leaf.WaitVia(lab.VIP, "n2")
	s.kubectl("taint", "node", "n1", "ToBeDeletedByClusterAutoscaler-")
	s.waitAll(lab.VIP)

	t.Log("a deletion that a finalizer holds up")
	s.kubectl("patch", "node", "n1", "-p", `{"metadata": {"finalizers": ["anyvip.dev/test"]}}`)
	s.kubectl("delete", "node", "n1", "--wait=false")
	s.leaf.WaitVia(lab.VIP, "n2")
	s.kubectl("patch", "node", "n1", "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	s.waitStatus(vip, "api", "1/1 nodes announcing")

	t.Log("a node that registers again, and one that is gone at once")
	s.addNode("n1", nil)
	s.waitStatus(vip, "api", "2/2 nodes announcing")
	s.waitAll(lab.VIP)
	s.kubectl("delete", "node", "n2")
	s.leaf.WaitVia(lab.VIP, "n1")
	s.fabric.Until("n2 has given up the address", func() bool { return !s.nodes[1].HasAddress(lab.VIP) })
	lab.Must(t, load.Stop().Err())
}

func TestDrainWithNoCluster(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{})
	leaf, n := f.Racks[0].Leaf, f.Racks[0].AddNode("n1")
	n.Serve(80)
	agent := n.StartAgent(f.Peers() + advertise("api", lab.VIP))
	leaf.WaitVia(lab.VIP, "n1")
	local := func(want string, args ...string) {
		t.Helper()
		out, err := clitest.Run("", append(args, "--state-dir", n.StateDir())...)
		lab.Must(t, contains(fmt.Sprint(out, err), want))
	}
	local("the agent in "+n.StateDir()+" is that of n1, not n2", "drain", "n2")
	local("--reason is empty", "drain", "--reason=")
	local("n1 knows of no other node that announces 10.200.0.1 (NoSiblingKey", "drain")
	local("n1 is drained", "drain", "--force", "--reason", "new NIC")
	leaf.WaitVia(lab.VIP)
	local("n1 10.200.0.1 Withdrawn NodeDrained", "why", lab.VIP)
	local("n1 is no longer drained", "undrain", "n1")
	leaf.WaitVia(lab.VIP, "n1")
	agent.WaitVIP(lab.VIP, v1alpha1.VIPAnnounced, "")
	local("healthy, and announced to leaf1", "why", "api")
}

// Agents are stopped and started, the worst way to restart them. test/e2e has the
// hand-over, which changes no route at all.
func TestResilientHashingSparesOtherNodesConnections(t *testing.T) {
	t.Parallel()
	for _, resilient := range []bool{false, true} {
		t.Run(fmt.Sprint("resilient=", resilient), func(t *testing.T) {
			t.Parallel()
			f := lab.NewFabric(t, lab.Options{})
			leaf, config := f.Racks[0].Leaf, f.Peers()+advertise("api", lab.VIP)
			names := []string{"n1", "n2", "n3"}
			var agents []*lab.Agent
			for _, name := range names {
				n := f.Racks[0].AddNode(name)
				n.Serve(80)
				agents = append(agents, n.StartAgent(config))
			}
			leaf.WaitVia(lab.VIP, names...)
			if resilient {
				leaf.HashResiliently(lab.VIP)
			}
			flows := map[*lab.Conn]string{}
			for i, agent := range agents {
				for len(flows) < 100 {
					conn := f.Client.Connect(lab.VIP + ":80")
					node, err := conn.Ask()
					lab.Must(t, err)
					flows[conn] = node
				}
				route, own, unrelated := leaf.Watch(lab.VIP), 0, 0
				count := func() {
					for conn, node := range flows {
						if _, err := conn.Ask(); err == nil {
							continue
						}
						delete(flows, conn)
						if node == names[i] {
							own++
						} else {
							unrelated++
						}
					}
				}
				agent.Stop()
				leaf.WaitVia(lab.VIP, slices.Delete(slices.Clone(names), i, i+1)...)
				count()
				agent.Host.StartAgent(config)
				leaf.WaitVia(lab.VIP, names...)
				count()
				t.Logf("restarting %s reset %d of its own connections and %d others, of 100", names[i], own, unrelated)
				lab.Must(t, lab.Expect(len(route()) <= 3, "more than one withdrawal and one return: %v", route()))
				lab.Must(t, lab.Expect(!resilient || unrelated == 0, "resilient hashing did not spare the others"))
			}
		})
	}
}
