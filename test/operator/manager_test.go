package operator

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/lab"
)

// report plays an agent that has a session with the peer "tor" and, for reason "",
// announces the advertisement "api".
func (c *control) report(node *corev1.Node, generation int64, reason v1alpha1.Reason) {
	c.t.Helper()
	state := &v1alpha1.BGPNodeState{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
	_, err := controllerutil.CreateOrUpdate(c.t.Context(), c.Client, state, func() error {
		v := v1alpha1.VIPStatus{Advertisement: "api", Generation: generation, Address: lab.VIP, State: v1alpha1.VIPAnnounced, Peers: []string{"tor"}}
		if reason != "" {
			v.State, v.Reason, v.Message = v1alpha1.VIPWithdrawn, reason, "as the probe saw"
		}
		state.Status = v1alpha1.NodeStatus{Node: node.Name, Version: "dev", VIPs: []v1alpha1.VIPStatus{v}, Sessions: []v1alpha1.SessionStatus{
			{Peer: "tor", Generation: 1, Address: "10.0.0.1", LocalASN: 1, State: v1alpha1.SessionEstablished, BFD: v1alpha1.BFDUp},
		}}
		return controllerutil.SetOwnerReference(node, state, apiserver.Scheme)
	})
	lab.Must(c.t, err)
}

func TestStatusFollowsTheNodes(t *testing.T) {
	t.Parallel()
	c := startControl(t)
	c.Apply(object(peer, "tor", aPeer) + object(vip, "api", aVIP))
	c.waitStatus(vip, "api", "0/0 nodes announcing; Ready=False/NoNodes")
	c.waitStatus(peer, "tor", "0/0 sessions; Ready=False/NoNodes")

	c.addNode("windows", map[string]string{corev1.LabelOSStable: "windows"})
	var nodes []*corev1.Node
	for i := range 3 {
		nodes = append(nodes, c.addNode(fmt.Sprint("n", i+1), nil))
	}
	c.waitStatus(vip, "api", "0/3 nodes announcing; Ready=False/AgentNotReady")
	for _, n := range nodes {
		c.report(n, 1, "")
	}
	c.kubectl("wait", "--for=condition=Ready", "vip/api", "bgppeer/tor", "--timeout=3m")
	c.waitStatus(vip, "api", "3/3 nodes announcing; Ready=True", "Degraded=False")
	c.waitStatus(peer, "tor", "3/3 sessions; Ready=True", "Degraded=False")
	lab.Must(t, contains(c.kubectl("get", "anyvip"), `["10.200.0.1"] True 3/3 nodes announcing`, "10.0.0.1 1 True 3/3 sessions", "n1 dev"))
	if writes := c.writesWhileIdle(2); len(writes) > 0 {
		t.Errorf("the idle manager wrote %+v", writes)
	}

	t.Log("an edit is not ready until a node has applied it")
	c.Apply(object(vip, "api", aVIP+"standby: 1"))
	c.waitStatus(vip, "api", "Ready=Unknown/Progressing")
	c.report(nodes[0], 2, "")
	c.waitStatus(vip, "api", "Ready=True", "Degraded=True/Progressing: Announced on n2, n3")
	c.report(nodes[1], 2, "")

	t.Log("a backend fails and returns")
	c.report(nodes[2], 2, reason.BackendRefused)
	c.waitStatus(vip, "api", "2/3 nodes announcing; Ready=True", "Degraded=True/BackendRefused: Withdrawn on n3: as the probe saw")
	lab.Must(t, contains(c.mustAnyvip("status"), "api 10.200.0.1 API True 2/3 nodes announcing", "tor 10.0.0.1 API True 3/3 sessions",
		"3/3 nodes reporting", "VIPAdvertisement api (BackendRefused): Withdrawn on n3"))
	lab.Must(t, contains(c.mustAnyvip("why", lab.VIP), "n1 10.200.0.1 Announced - healthy, and announced to tor",
		"n3 10.200.0.1 Withdrawn BackendRefused as the probe saw", "BackendRefused: Nothing listens"))
	_, err := c.anyvip("why", "10.200.0.9")
	mustFail(t, err, "there are: api (10.200.0.1)")
	c.report(nodes[2], 2, "")
	c.waitEvents("Warning BackendRefused api: Withdrawn on n3: as the probe saw", "Normal Announced api: Announced on n3")

	t.Log("a node that is merely not ready counts, and a dead one does not")
	setReady := func(n *corev1.Node, status corev1.ConditionStatus) {
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status}}
		lab.Must(t, c.Client.Status().Update(t.Context(), n))
	}
	setReady(nodes[0], corev1.ConditionFalse)
	setReady(nodes[2], corev1.ConditionUnknown)
	c.waitStatus(vip, "api", "2/3 nodes announcing", "Degraded=True/NodeUnreachable: Unknown on n3")
	c.waitStatus(peer, "tor", "2/3 sessions")

	t.Log("nor does one that left, or a new one of the same name")
	lab.Must(t, c.Client.Delete(t.Context(), nodes[2]))
	c.waitStatus(vip, "api", "2/2 nodes announcing", "Degraded=False")
	c.addNode("n3", nil)
	c.waitStatus(vip, "api", "2/3 nodes announcing", "no agent has reported")

	t.Log("nor one whose agent's pod is not ready")
	c.kubectl("run", "agent", "-n", namespace, "--image=x", "--labels=app.kubernetes.io/name=anyvip-agent",
		`--overrides={"spec": {"nodeName": "n2", "serviceAccountName": "anyvip-agent"}}`)
	c.waitStatus(vip, "api", "1/3 nodes announcing", "the agent's pod is not ready")
	c.report(nodes[0], 2, reason.BackendTimeout)
	c.waitStatus(vip, "api", "0/3 nodes announcing; Ready=False")
}

func TestManagerKeepsTheDaemonSet(t *testing.T) {
	t.Parallel()
	c := startControl(t)
	var ds appsv1.DaemonSet
	waitImage := func(image string) {
		t.Helper()
		apiserver.Eventually(t, "the DaemonSet runs "+image, func() error {
			ds = appsv1.DaemonSet{}
			if err := c.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "anyvip-agent"}, &ds); err != nil {
				return err
			}
			return contains(ds.Spec.Template.Spec.Containers[0].Image, image)
		})
	}
	waitImage("localhost/anyvip:dev")
	c.kubectl("delete", "daemonset", "anyvip-agent", "-n", namespace)
	waitImage("localhost/anyvip:dev")

	c.kubectl("rollout", "restart", "daemonset/anyvip-agent", "-n", namespace)
	c.kubectl("set", "image", "daemonset/anyvip-agent", "-n", namespace, "agent=localhost/other")
	waitImage("localhost/anyvip:dev")
	lab.Must(t, lab.Expect(len(ds.Spec.Template.Annotations) == 1, "the manager undid a rollout restart"))

	t.Log("in a pod, it passes on its own image and pull secrets")
	c.manager.Stop(syscall.SIGTERM)
	c.kubectl("run", "manager", "-n", namespace, "--image=localhost/anyvip:next",
		`--overrides={"spec": {"serviceAccountName": "anyvip-manager", "imagePullSecrets": [{"name": "pull"}]}}`)
	c.startManager("--agent-image=", "--pod-name=manager", "--agent-max-surge=10%", "--expose-agent-metrics")
	waitImage("localhost/anyvip:next")
	lab.Must(t, contains(fmt.Sprint(ds.Spec.Template.Spec.ImagePullSecrets, ds.Spec.UpdateStrategy.RollingUpdate.MaxSurge), "[{pull}] 10%"))
	lab.Must(t, contains(fmt.Sprint(ds.Spec.Template.Spec.Containers[0]), "--metrics-address=[$(HOST_IP)]:9179", "status.hostIP"))
}

// Argo CD compares as client-side apply does, and Flux as server-side apply does.
func TestGitOpsSeesNoDrift(t *testing.T) {
	t.Parallel()
	c := startControl(t)
	samples := filepath.Join(lab.Root(t), "config/samples")
	c.kubectl("apply", "-k", samples)
	c.waitStatus(vip, "api")
	c.waitStatus(peer, "rack1")
	for _, dir := range []string{samples, filepath.Join(lab.Root(t), "config/default")} {
		c.kubectl("diff", "-k", dir)
		c.kubectl("apply", "--server-side", "-k", dir)
		c.kubectl("diff", "--server-side", "-k", dir)
	}
	_, err := clitest.Run(c.kubectl("get", "bgppeers,vips", "-o", "yaml"), "validate", "-")
	lab.Must(t, err)
	lab.Must(t, contains(c.kubectl("explain", "bgppeer.spec.holdTime"), "ends a silent session"))
}

func TestLeastPrivilege(t *testing.T) {
	t.Parallel()
	s := apiserver.Start(t, apiserver.Options{})
	agent, manager := s.Agent("n1"), s.Manager()
	state := func(name string) *v1alpha1.BGPNodeState {
		return &v1alpha1.BGPNodeState{ObjectMeta: metav1.ObjectMeta{Name: name}}
	}
	const refusal = "only the BGPNodeState of the node that its token is bound to"
	c := agent.Client()
	apiserver.Eventually(t, "the policy is in force", func() error {
		return contains(fmt.Sprint(c.Create(t.Context(), state("n2"), client.DryRunAll)), refusal)
	})
	own, other := state("n1"), state("n2")
	lab.Must(t, c.Create(t.Context(), own))
	lab.Must(t, c.Update(t.Context(), own))
	lab.Must(t, s.Client.Create(t.Context(), other))
	mustFail(t, c.Update(t.Context(), other), refusal)
	mustFail(t, c.Delete(t.Context(), other), refusal)
	mustFail(t, s.ServiceAccount(namespace, "anyvip-agent").Client().Update(t.Context(), own), refusal)

	for _, denied := range []struct {
		who  apiserver.Identity
		what string
	}{
		{agent, "list secrets -n default"},
		{agent, "deletecollection bgpnodestates"},
		{agent, "patch bgpnodestates/n2"},
		{agent, "update bgppeers"},
		{agent, "create vipadvertisements"},
		{agent, "patch nodes/n1"},
		{agent, "create pods -n " + namespace},
		{manager, "get secrets -n " + namespace},
		{manager, "update bgppeers"},
		{manager, "update bgpnodestates"},
		{manager, "create daemonsets/other -n " + namespace},
		{manager, "patch daemonsets/anyvip-agent -n kube-system"},
	} {
		out, _ := denied.who.Kubectl("", append([]string{"auth", "can-i"}, strings.Fields(denied.what)...)...)
		lab.Must(t, lab.Expect(strings.HasSuffix(out, "no\n"), "can-i %s: %s", denied.what, out))
	}

	t.Log("the viewer roles are enough for status")
	s.Admin.MustKubectl("", "create", "serviceaccount", "viewer")
	s.Admin.MustKubectl("", "create", "clusterrolebinding", "viewer", "--clusterrole=anyvip-viewer", "--serviceaccount=default:viewer")
	s.Admin.MustKubectl("", "create", "rolebinding", "viewer", "--role=anyvip-viewer", "--serviceaccount=default:viewer", "-n", namespace)
	kubeconfig := s.ServiceAccount("default", "viewer").Kubeconfig()
	apiserver.Eventually(t, "status works", func() error {
		_, err := clitest.Run("", "status", "--kubeconfig", kubeconfig)
		return err
	})
}
