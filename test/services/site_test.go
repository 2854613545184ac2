// Package services tests Service VIPs with a real API server, manager, agents,
// kube-proxy and switch. The tests stand in for pods, and write their EndpointSlices.
package services

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/clitest"
	"anyvip.dev/anyvip/test/lab"
)

const (
	poolCIDR, poolCIDR6 = "10.200.64.0/18", "2001:db8:ff:1::/64"
	// podPort is where each node answers in place of its pods, and daemonPort in place of sshd.
	podPort, daemonPort = 8080, 22
)

// control is an API server and its manager.
type control struct {
	*apiserver.Server
	t       testing.TB
	manager *apiserver.Process
}

func startControl(t testing.TB) *control {
	t.Helper()
	c := &control{Server: apiserver.Start(t, apiserver.Options{}), t: t}
	c.startManager()
	return c
}

func (c *control) startManager(flags ...string) {
	c.manager = c.RunManager(lab.Binary(c.t, "anyvip-manager"), flags...)
}

type option func(*corev1.Service)

func local(s *corev1.Service) {
	s.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
}

func dualStack(s *corev1.Service) {
	s.Spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
}

func port(n int32) option { return func(s *corev1.Service) { s.Spec.Ports[0].Port = n } }

func annotate(key, value string) option {
	return func(s *corev1.Service) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, key, value) }
}

func newService(name string, options ...option) *corev1.Service {
	svc := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: new(v1alpha1.LoadBalancerClass),
			AllocateLoadBalancerNodePorts: new(false), Ports: []corev1.ServicePort{{Port: 80}},
		},
	}
	for _, o := range options {
		o(svc)
	}
	return svc
}

func (c *control) create(name string, options ...option) *corev1.Service {
	c.t.Helper()
	svc := newService(name, options...)
	lab.Must(c.t, c.Client.Create(c.t.Context(), svc))
	return svc
}

func (c *control) delete(objects ...client.Object) {
	c.t.Helper()
	for _, obj := range objects {
		lab.Must(c.t, c.Client.Delete(c.t.Context(), obj))
	}
}

// waitGrant waits until the Service's condition has the reason, and returns its addresses.
func (c *control) waitGrant(svc *corev1.Service, reason v1alpha1.Reason) (addrs []string) {
	c.t.Helper()
	apiserver.Eventually(c.t, fmt.Sprint(svc.Name, " is ", reason), func() error {
		lab.Must(c.t, c.Client.Get(c.t.Context(), client.ObjectKeyFromObject(svc), svc))
		return lab.Expect(slices.ContainsFunc(svc.Status.Conditions, func(c metav1.Condition) bool { return c.Reason == string(reason) }), "it has %v", svc.Status)
	})
	for _, a := range service.Ingress(svc) {
		addrs = append(addrs, a.String())
	}
	return addrs
}

// expose creates a Service, and returns it and its first address.
func (c *control) expose(name string, options ...option) (*corev1.Service, string) {
	c.t.Helper()
	svc := c.create(name, options...)
	return svc, c.waitGrant(svc, reason.Allocated)[0]
}

// waitWhy waits until the CLI's explanation matches each pattern.
func (c *control) waitWhy(subject string, patterns ...string) {
	c.t.Helper()
	apiserver.Eventually(c.t, "why explains "+subject, func() error {
		out := c.anyvip(append([]string{"why"}, strings.Fields(subject)...)...)
		return lab.Expect(!slices.ContainsFunc(patterns, func(p string) bool { return !regexp.MustCompile(p).MatchString(out) }), "want %q in:\n%s", patterns, out)
	})
}

// waitAnnounced waits until a Service's condition Announced, as "STATUS REASON: MESSAGE", contains want.
func (c *control) waitAnnounced(name, want string) {
	c.t.Helper()
	c.waitOutput(want, "get", "service", name, "-o", `jsonpath={range .status.conditions[?(@.type=="anyvip.dev/Announced")]}{.status} {.reason}: {.message}{end}`)
}

// anyvip runs the CLI as the administrator. It must succeed.
func (c *control) anyvip(args ...string) string {
	c.t.Helper()
	out, err := clitest.Run("", append(args, "--kubeconfig", c.Admin.Kubeconfig())...)
	lab.Must(c.t, err)
	return out
}

// site is one rack of nodes, with a pool and an advertisement of all Services.
type site struct {
	*control
	fabric *lab.Fabric
	leaf   *lab.Switch
	nodes  []*node
}

type node struct {
	*lab.Node
	site       *site
	api        *apiserver.Relay
	backend    *lab.Backend
	kubeconfig string
	agent      *lab.Agent
	proxy      *lab.Process
}

// newSite makes nodes n1, n2… with neither an agent nor a proxy yet.
func newSite(t testing.TB, router lab.Router, nodes int, peerSpec ...string) *site {
	t.Helper()
	s := &site{control: startControl(t), fabric: lab.NewFabric(t, lab.Options{Router: router})}
	s.leaf = s.fabric.Racks[0].Leaf
	for i := range nodes {
		n := &node{Node: s.fabric.Racks[0].AddNode(fmt.Sprint("n", i+1)), site: s}
		lab.Must(t, s.Client.Create(t.Context(), &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: n.Name},
			Spec:       corev1.NodeSpec{PodCIDRs: []string{fmt.Sprintf("10.244.%d.0/24", i+1)}},
			Status: corev1.NodeStatus{Addresses: []corev1.NodeAddress{
				{Type: corev1.NodeInternalIP, Address: n.Addr.String()}, {Type: corev1.NodeInternalIP, Address: n.Addr6.String()},
			}},
		}))
		n.Sysctl("net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1")
		n.backend = n.Serve(podPort)
		n.Serve(daemonPort)
		n.api = s.Relay(n.Host, 6443)
		n.kubeconfig = s.Agent(n.Name).At(n.api.Address).Kubeconfig()
		s.nodes = append(s.nodes, n)
	}
	api := newSlice("kubernetes", true, s.nodes[0].pod(ready))
	api.Ports[0].Name, api.Ports[0].Port, api.Labels = new("https"), new(int32(6443)), map[string]string{discoveryv1.LabelServiceName: "kubernetes"}
	lab.Must(t, s.Client.Create(t.Context(), api))
	s.Apply(s.fabric.Peers(peerSpec...) + lab.Manifest("AddressPool", "default", "cidrs: ["+poolCIDR+", '"+poolCIDR6+"']", "assignEdgeAddresses: true") + advertise("services", "services: {}"))
	return s
}

func advertise(name string, spec ...string) string {
	return lab.Manifest("VIPAdvertisement", name, append(spec, "drainTime: 500ms")...)
}

func (n *node) startAgent() { n.agent = n.StartAgent("", "--kubeconfig", n.kubeconfig) }

// startProxy runs kube-proxy, which changes no setting outside the node's namespace.
func (n *node) startProxy(flags ...string) {
	n.proxy = n.Start(lab.Tool(n.site.t, "kube-proxy"), append([]string{
		"--kubeconfig", n.site.Admin.At(n.api.Address).Kubeconfig(), "--hostname-override", n.Name,
		"--proxy-mode=nftables", "--conntrack-max-per-core=0", "--oom-score-adj=0", "--cluster-cidr=10.244.0.0/16",
	}, flags...)...)
}

// forwardAll stands in for a proxy that has each Service's rule at once, however many there are.
func (n *node) forwardAll() {
	n.Nft(fmt.Sprintf(`table ip proxy {
		chain pool { ip daddr { %s, %s } tcp dport { 80, 443 } dnat to %s:%d; }
		chain inbound { type nat hook prerouting priority -100; jump pool; }
		chain outbound { type nat hook output priority -100; jump pool; }
	}`, poolCIDR, apiserver.ServiceIP, n.Addr, podPort))
}

// waitEntry waits until the node reports a state and reason for an advertisement.
func (n *node) waitEntry(advertisement string, state v1alpha1.VIPState, reason v1alpha1.Reason) {
	n.site.t.Helper()
	n.agent.WaitStatus(func(s v1alpha1.NodeStatus) bool {
		return slices.ContainsFunc(s.VIPs, func(v v1alpha1.VIPStatus) bool {
			return v.Advertisement == advertisement && v.State == state && v.Reason == reason
		})
	})
}

var (
	ready       = discoveryv1.EndpointConditions{Ready: new(true), Serving: new(true)}
	unready     = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(false)}
	terminating = discoveryv1.EndpointConditions{Ready: new(false), Serving: new(true), Terminating: new(true)}
)

type pod struct {
	*node
	discoveryv1.EndpointConditions
}

func (n *node) pod(c discoveryv1.EndpointConditions) pod { return pod{n, c} }

func newSlice(name string, is4 bool, pods ...pod) *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, Name: name,
			Labels: map[string]string{discoveryv1.LabelServiceName: name},
		},
		AddressType: discoveryv1.AddressTypeIPv4,
		Ports:       []discoveryv1.EndpointPort{{Port: new(int32(podPort))}},
	}
	if !is4 {
		slice.Name, slice.AddressType = name+"-6", discoveryv1.AddressTypeIPv6
	}
	for _, p := range pods {
		addr := p.Addr6
		if is4 {
			addr = p.Addr
		}
		slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{addr.String()}, NodeName: &p.Name, Conditions: p.EndpointConditions})
	}
	return slice
}

// setPods creates or replaces a Service's IPv4 slice.
func (s *site) setPods(name string, pods ...pod) {
	s.t.Helper()
	if err := s.Client.Update(s.t.Context(), newSlice(name, true, pods...)); client.IgnoreNotFound(err) != nil {
		s.t.Fatal(err)
	} else if err != nil {
		lab.Must(s.t, s.Client.Create(s.t.Context(), newSlice(name, true, pods...)))
	}
}

// steady returns a check that the switch's route to addr has not changed since this call.
func (s *site) steady(addr string) func(during string) {
	changes := s.leaf.Watch(addr)
	return func(during string) {
		s.t.Helper()
		if got := changes(); len(got) > 1 || got[0].Via == nil {
			s.t.Errorf("the route to %s during %s: %v", addr, during, got)
		}
	}
}

// sync returns once the nodes have acted on all earlier changes to slices, as shown by a later one.
func (s *site) sync(marker, addr string, nodes ...string) {
	s.t.Helper()
	s.setPods(marker, s.nodes[0].pod(ready))
	s.leaf.WaitVia(addr, nodes...)
	s.setPods(marker)
	s.leaf.WaitVia(addr)
}

// updates counts the UPDATE messages that the switch has had from a node, and the
// bytes of all but KEEPALIVEs.
func (s *site) updates(n *node) (messages, size int) {
	s.t.Helper()
	find := func(text, pattern string) int {
		m := regexp.MustCompile(pattern).FindStringSubmatch(text)
		lab.Must(s.t, lab.Expect(m != nil, "no %s in %s", pattern, text))
		number, _ := strconv.Atoi(m[1])
		return number
	}
	stats := s.leaf.Ask(fmt.Sprint("show bgp neighbors ", n.Addr, " json"))
	socket := s.leaf.Run("ss", "-Htin", "state", "established", "sport", "179", "dst", n.Addr.String())
	return find(stats, `"updatesRecv":\s*(\d+)`), find(socket, `bytes_received:(\d+)`) - 19*find(stats, `"keepalivesRecv":\s*(\d+)`)
}

func url(addr string, port int) string {
	if strings.Contains(addr, ":") {
		addr = "[" + addr + "]"
	}
	return fmt.Sprintf("http://%s:%d/", addr, port)
}
