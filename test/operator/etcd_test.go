package operator

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

// masters are nodes with a real API server each, on an etcd outside the rack.
type masters struct {
	*lab.Fabric
	etcd    *lab.Etcd
	servers []*lab.Server
	apis    []*lab.APIServer
}

func startMasters(t *testing.T, count int) *masters {
	if testing.Short() {
		t.Skip("it waits for API servers to start and to fail")
	}
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD})
	m := &masters{Fabric: f, etcd: f.Client.StartEtcd(), servers: f.AddServers(1, 1)[:count]}
	for _, s := range m.servers {
		m.apis = append(m.apis, s.StartAPIServer(m.etcd))
		m.apis[len(m.apis)-1].WaitReady()
	}
	m.apis[0].Kubectl("", "create", "-f", filepath.Join(lab.Root(t), "config", "crd", "bases"))
	m.apis[0].Kubectl("", "wait", "--for=condition=Established", "crd", "--all")
	m.apply("{apiVersion: v1, kind: Node, metadata: {name: n1}}\n" + f.Peers(lab.PatientBFD))
	return m
}

func (m *masters) apply(manifests string) { m.apis[0].Kubectl(manifests, "apply", "-f", "-") }

// move edits the VIP, and waits until the switch has its new address in place of the old.
func (m *masters) move(from, to string) {
	m.apply(advertise("web", to))
	m.waitMoved(from, to)
}

func (m *masters) waitMoved(from, to string) {
	m.Spine.WaitVia(to, "n1")
	m.Spine.WaitVia(from)
	m.Wait(func() error {
		return contains(m.apis[0].Kubectl("", "get", "bgpnodestates", "-o", "jsonpath={.items[*].status.vips[*].address}")+".", to+".")
	})
}

func TestAgentFollowsARestoredEtcd(t *testing.T) {
	m := startMasters(t, 1)
	api, data, backup := m.apis[0], filepath.Join(m.Client.Dir, "etcd"), filepath.Join(m.Client.Dir, "backup")
	whileStopped := func(work func()) {
		api.Kill()
		m.etcd.Kill()
		work()
		m.etcd = m.Client.StartEtcd()
		api.Start()
		api.WaitReady()
	}
	m.apply(advertise("web", "10.200.1.1"))
	whileStopped(func() { lab.Must(t, os.CopyFS(backup, os.DirFS(data))) })
	m.servers[0].StartAgent("", "--kubeconfig", m.Kubeconfig(api.URL, "admin", "system:masters"))
	m.Spine.WaitVia("10.200.1.1", "n1")

	// The agent's watches get to a revision that the restored etcd will not reach in this test.
	var filler string
	for i := range 300 {
		filler += fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: filler%d}}\n", i)
	}
	api.Kubectl(filler, "create", "-f", "-")
	m.move("10.200.1.1", "10.200.3.3")

	defer m.Spine.HoldSessions()()
	whileStopped(func() {
		lab.Must(t, os.RemoveAll(data))
		lab.Must(t, os.Rename(backup, data))
	})
	m.waitMoved("10.200.3.3", "10.200.1.1")
	t.Log("the next edit has a generation that the agent has seen before")
	m.move("10.200.1.1", "10.200.5.5")
}

func TestAgentLeavesAnAPIServerThatHasLostEtcd(t *testing.T) {
	m := startMasters(t, 2)
	n1, n2 := m.servers[0], m.servers[1]
	// The API's address leads to n2 for good, as an open connection does.
	n2.IP("address add %s/32 dev lo", lab.VIP)
	n1.IP("route add %s via %v", lab.VIP, n2.Addr)
	m.apply(advertise("web", "10.200.1.1"))
	agent := n1.StartAgent("", "--kubeconfig", m.Kubeconfig("https://"+lab.VIP+":6443", "admin", "system:masters"))
	m.Spine.WaitVia("10.200.1.1", "n1")

	defer m.Spine.HoldSessions()()
	n2.Nft("table inet lost { chain out { type filter hook output priority 0; tcp dport 2379 drop; }; }")
	m.move("10.200.1.1", "10.200.3.3")
	agent.WaitStatus(func(s v1alpha1.NodeStatus) bool { return len(s.Problems) == 0 })
}
