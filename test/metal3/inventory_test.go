package metal3

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

const provisioned = `{"spec":{"online":true,"image":{"url":"http://localhost/os","checksum":"x"}}}`

// rack is two Nodes with real agents, n1 and n2, on the hosts h1 and h2. Their
// BGPPeer selects them by the switch that LLDP saw.
type rack struct {
	site
	fabric  *lab.Fabric
	leaf    *lab.Switch
	metrics string
}

func startRack(t testing.TB) *rack {
	s := apiserver.Start(t, apiserver.Options{})
	ip, _, _ := net.SplitHostPort(s.Address)
	r := &rack{site: newSite(t, s, "hosts"), fabric: lab.NewFabric(t, lab.Options{}), metrics: ip + ":8080"}
	r.leaf = r.fabric.Racks[0].Leaf
	s.Apply(r.fabric.Peers(`nodeSelector: {matchLabels: {switch.anyvip.dev/r1-a: ""}}`) +
		lab.Manifest("VIPAdvertisement", "web", "addresses: ["+lab.VIP+"]", "alwaysHealthy: true"))

	manager := s.RunManager(lab.Binary(t, "anyvip-manager"), "--metrics-address", r.metrics)
	eventually(t, "the manager works without Metal3", func() error {
		var vip v1alpha1.VIPAdvertisement
		lab.Must(t, s.Client.Get(t.Context(), client.ObjectKey{Name: "web"}, &vip))
		return lab.Expect(vip.Status.ObservedGeneration == 1 && strings.Contains(manager.Log(), "hosts are ignored until"), "got %+v", vip.Status)
	})
	s.InstallMetal3()
	simulate(t, s.Client, r.namespace)
	for i, providerID := range []string{"baremetalhost:///hosts/h1/uid", "metal3://hosts/h2/machine"} {
		host, node := fmt.Sprint("h", i+1), r.fabric.Racks[0].AddNode(fmt.Sprint("n", i+1))
		r.addHost(host, "r1")
		r.patchHost(host, provisioned)
		r.addNode(node.Name, providerID)
		node.StartAgent("", "--kubeconfig", s.Agent(node.Name).At(s.Relay(node.Host, 6443).Address).Kubeconfig())
	}
	r.waitHosts(bmo.StateProvisioned)
	r.leaf.WaitVia(lab.VIP, "n1", "n2")
	return r
}

func (r *rack) addNode(name, providerID string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: providerID}}
	lab.Must(r.t, r.server.Client.Create(r.t.Context(), node))
}

func (r *rack) waitDrain(node, why string) {
	r.t.Helper()
	eventually(r.t, "the drain says "+why, func() error {
		var n corev1.Node
		lab.Must(r.t, r.server.Client.Get(r.t.Context(), client.ObjectKey{Name: node}, &n))
		return lab.Expect(n.Annotations[v1alpha1.Metal3DrainAnnotation] == why, "got %v", n.Annotations)
	})
}

func (r *rack) waitTable(want string) {
	r.t.Helper()
	eventually(r.t, "status hosts is right", func() error {
		out, err := exec.Command(lab.Binary(r.t, "anyvip"), "status", "hosts", "--kubeconfig", r.server.Admin.Kubeconfig()).CombinedOutput()
		return lab.Expect(err == nil && strings.Contains(string(out), want), "%v:\n%s", err, out)
	})
}

func TestInventory(t *testing.T) {
	t.Parallel()
	r := startRack(t)

	t.Log("cabling: one switch has no peer, one rack has none at all, and a Node is known only by MAC")
	r.addHost("h3", "r9")
	_, hardware := r.addHost("h4", "r1")
	r.addNode("n4", "")
	lab.Must(t, r.server.Client.Create(t.Context(), &v1alpha1.BGPNodeState{ObjectMeta: metav1.ObjectMeta{Name: "n4"}, Status: v1alpha1.NodeStatus{MACs: []string{hardware.NIC[1].MAC}}}))
	r.patchHost("h2", `{"metadata":{"labels":{"switch.anyvip.dev/r1-a":""}}}`)
	r.waitTable(`HOST      NODE  NIC     SWITCH  PORT       SESSIONS  NOTE
hosts/h1  n1    ens1f0  r1-a    Ethernet7  1/2       FewerSessionsThanUplinks: 1 of 2 uplinks have a session
hosts/h1  n1    ens1f1  r1-b    Ethernet7  1/2       -
hosts/h2  n2    ens1f0  r1-a    Ethernet7  1/1       -
hosts/h3  -     ens1f0  r9-a    Ethernet7  -         NoPeerForSwitches: no BGPPeer applies to a host on the switches [r9-a r9-b]
hosts/h3  -     ens1f1  r9-b    Ethernet7  -         -
hosts/h4  n4    ens1f0  r1-a    Ethernet7  0/2       NoPeerForSwitches`)
	r.waitEvent("NoPeerForSwitches", "baremetalhost/h3")
	eventually(t, "labels and metrics follow", func() error {
		nodes := r.server.Admin.MustKubectl("", "get", "nodes", "-o", "name", "-l", "switch.anyvip.dev/r1-b")
		page, err := download("http://" + r.metrics + "/metrics")
		return lab.Expect(nodes == "node/n1\nnode/n4\n" && !strings.Contains(string(page), `host="hosts/h2"`) &&
			strings.Contains(string(page), `anyvip_host_problem{host="hosts/h1",reason="FewerSessionsThanUplinks"} 1`), "nodes %q; metrics: %v", nodes, err)
	})

	t.Log("fencing takes the node out at the switch, and its end undoes only that drain")
	r.do("annotate bmh h1 reboot.metal3.io/fence=")
	r.leaf.WaitVia(lab.VIP, "n2")
	r.waitTable("drained: its host is being rebooted")
	r.do("annotate node n1 drain.anyvip.dev/admin=work")
	r.do("annotate bmh h1 reboot.metal3.io/fence-")
	r.waitDrain("n1", "")
	if out := r.server.Admin.MustKubectl("", "get", "node", "n1", "-o", "yaml"); !strings.Contains(out, "drain.anyvip.dev/admin: work") {
		t.Errorf("another's drain is lost:\n%s", out)
	}
	r.do("annotate node n1 drain.anyvip.dev/admin-")
	r.leaf.WaitVia(lab.VIP, "n1", "n2")

	t.Log("going offline drains until the power is back, and so does a wipe")
	r.patchHost("h2", `{"spec":{"online":false}}`)
	r.waitDrain("n2", "its host is set offline")
	eventually(t, "h2 is off", func() error { return lab.Expect(!r.hosts()[1].Status.PoweredOn, "it is on") })
	r.patchHost("h2", `{"metadata":{"labels":{"sim/hold":""}},"spec":{"online":true}}`)
	r.waitDrain("n2", "its host is powered off")
	r.do("label bmh h2 sim/hold-")
	r.waitDrain("n2", "")
	r.patchHost("h2", `{"metadata":{"labels":{"sim/hold":""}},"spec":{"image":null}}`)
	r.waitDrain("n2", "its host is being deprovisioned")
	r.leaf.WaitVia(lab.VIP, "n1")
}
