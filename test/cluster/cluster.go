package cluster

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

// Options describe a cluster.
type Options struct {
	// ControlPlane each run an API server. The first also runs etcd, the scheduler and
	// the controller manager. None of these is on the Machine, so they outlive PowerOff.
	ControlPlane, Workers []*Machine
	// Endpoint is the URL at which nodes reach the API; by default, the first server's.
	Endpoint string
	// Images are archives that every node loads.
	Images []string
}

// Cluster is a running Kubernetes cluster with no DNS.
type Cluster struct {
	Machines   []*Machine
	APIServers []*lab.APIServer
	// Client acts as an administrator, through the first server.
	Client client.Client

	t        lab.T
	lab      *lab.Lab
	endpoint string
}

// Start returns once every node is ready.
func Start(t lab.T, l *lab.Lab, o Options) *Cluster {
	t.Helper()
	c := &Cluster{t: t, lab: l, Machines: slices.Concat(o.ControlPlane, o.Workers)}
	first := o.ControlPlane[0]
	etcd := first.StartEtcd()
	for _, m := range o.ControlPlane {
		c.APIServers = append(c.APIServers, m.StartAPIServer(etcd, "--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement"))
	}
	images := append([]string{Pause(t, l)}, o.Images...)
	for _, server := range c.APIServers {
		server.WaitReady()
	}
	api := c.APIServers[0]
	c.endpoint = cmp.Or(o.Endpoint, api.URL)
	var err error
	c.Client, err = client.New(api.Config(), client.Options{Scheme: apiserver.Scheme})
	lab.Must(t, err)

	common := []string{"--kubeconfig=" + l.Kubeconfig(api.URL, "admin", "system:masters"), "--leader-elect=false", "--secure-port=0"}
	first.Node.Start(lab.Tool(t, "kube-scheduler"), common...)
	first.Node.Start(lab.Tool(t, "kube-controller-manager"), append(common, "--root-ca-file="+l.CA().CertFile,
		"--service-account-private-key-file="+etcd.ServiceAccountKeyFile(), "--flex-volume-plugin-dir="+first.Path("/var/lib/flex"))...)

	for i, m := range c.Machines {
		subnet := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 244, byte(i + 1), 0}), 24)
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: m.Name}, Spec: corev1.NodeSpec{PodCIDR: subnet.String()}}
		if i < len(o.ControlPlane) {
			node.Labels = map[string]string{"node-role.kubernetes.io/control-plane": ""}
		}
		lab.Must(t, c.Client.Create(context.Background(), node))
		m.InstallCNI(subnet)
		c.StartNode(m, images...)
	}
	t.Cleanup(c.describeFailure)
	c.Wait("node", "--all", "--for=condition=Ready")
	return c
}

// StartNode runs containerd, the kubelet and kube-proxy, as after Machine.Boot.
func (c *Cluster) StartNode(m *Machine, images ...string) {
	c.t.Helper()
	m.StartContainerd(images...)
	m.StartKubelet("--kubeconfig=" + c.lab.Kubeconfig(c.endpoint, "system:node:"+m.Name, "system:nodes"))
	m.StartProxy(c.lab.Kubeconfig(c.endpoint, "system:kube-proxy"))
}

// Kubectl runs kubectl as an administrator, with input on its standard input. It must succeed.
func (c *Cluster) Kubectl(input string, args ...string) string {
	c.t.Helper()
	return c.APIServers[0].Kubectl(input, args...)
}

// Wait runs kubectl wait, with patience enough for pods on a busy machine.
func (c *Cluster) Wait(args ...string) {
	c.t.Helper()
	c.Kubectl("", append([]string{"wait", "--timeout=3m"}, args...)...)
}

func (c *Cluster) describeFailure() {
	if !c.t.Failed() {
		return
	}
	for _, m := range c.Machines {
		c.t.Logf("pods on %s:\n%s", m.Name, m.PodLogs(""))
	}
	var events corev1.EventList
	if c.Client.List(context.Background(), &events, client.MatchingFields{"type": corev1.EventTypeWarning}) == nil {
		for _, e := range events.Items {
			c.t.Logf("event on %s: %s: %s", e.InvolvedObject.Name, e.Reason, strings.TrimSpace(e.Message))
		}
	}
}
