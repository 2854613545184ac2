package services

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

// scene is a site of two nodes with kube-proxy, on which the steps of a test build.
type scene struct {
	*site
	n1, n2 *node
	// web has a ready endpoint on n1, and marker is for sync.
	web, web6, marker string
}

func TestAnnouncing(t *testing.T) {
	t.Parallel()
	s := &scene{site: newSite(t, lab.FRR, 2, lab.PatientBFD, "gracefulRestartTime: 1m")}
	s.n1, s.n2 = s.nodes[0], s.nodes[1]
	for _, step := range []struct {
		name string
		run  func()
	}{
		{"nothing is announced before the proxy forwards it", s.boot},
		{"a port that the Service lacks goes nowhere", s.wrongPorts},
		{"traffic policies, with the manager down", s.policies},
		{"a shared address", s.sharing},
		{"only the manager's word counts", s.forgeries},
		{"the exclusion label, a selector, suspend and drain", s.exclusion},
		{"no API, and a restart without it", s.outage},
		{"a clean exit leaves nothing", s.exit},
	} {
		t.Log(step.name)
		step.run()
	}
}

func (s *scene) sync() {
	s.t.Helper()
	s.site.sync("marker", s.marker, "n1", "n2")
}

func (s *scene) boot() {
	s.Apply(advertise("pods", "podCIDRs: true") + advertise("cluster-ips", "serviceCIDRs: true"))
	web := s.create("web", dualStack)
	addrs := s.waitGrant(web, reason.Allocated)
	s.web, s.web6 = addrs[0], addrs[1]
	_, s.marker = s.expose("marker")
	s.setPods("web", s.n1.pod(ready))
	lab.Must(s.t, s.Client.Create(s.t.Context(), newSlice("web", false, s.n1.pod(ready))))
	s.n1.startProxy()
	s.n1.startAgent()
	for _, destination := range []string{s.web, s.web6, apiserver.ServiceCIDR, "10.244.1.0/24"} {
		s.leaf.WaitVia(destination, "n1")
	}

	// The API's ClusterIP works from n2 by way of n1, which must not pass for a proxy of its own.
	unchanged := s.steady(s.web)
	s.n2.startAgent()
	s.leaf.WaitVia("10.244.2.0/24", "n2")
	s.waitWhy("service/default/web", `n1 +`+s.web+` +Announced`, `n2 +`+s.web+` +Withdrawn +ProxyNotReady`)
	s.n2.waitEntry("cluster-ips", v1alpha1.VIPWithdrawn, reason.ProxyNotReady)
	if !testing.Short() {
		time.Sleep(15 * time.Second)
	}
	unchanged("n2's boot")

	s.n2.startProxy()
	for _, addr := range addrs {
		s.leaf.WaitVia(addr, "n1", "n2")
		s.fabric.Client.WaitAnswers(url(addr, 80), "n1")
	}
	s.leaf.WaitVia(apiserver.ServiceCIDR, "n1", "n2")
	s.fabric.Client.WaitAnswers(url(web.Spec.ClusterIP, 80), "n1")

	// A proxy that hangs keeps its routes, and gets no new ones.
	unchanged = s.steady(s.web)
	s.n2.proxy.Signal(syscall.SIGSTOP)
	_, late := s.expose("late")
	s.setPods("late", s.n1.pod(ready))
	s.leaf.WaitVia(late, "n1")
	s.waitWhy("service/default/late", `n2 +`+late+` +Withdrawn +ProxyNotReady`)
	s.n2.proxy.Signal(syscall.SIGCONT)
	s.leaf.WaitVia(late, "n1", "n2")
	if !testing.Short() {
		unchanged("a short hang")
		s.n2.proxy.Kill()
		s.n2.waitEntry("services", v1alpha1.VIPLastResort, reason.ProxyNotReady)
		s.leaf.WaitVia(s.web, "n1")
		s.n2.startProxy()
		s.leaf.WaitVia(s.web, "n1", "n2")
	}
}

func (s *scene) wrongPorts() {
	s.leaf.Nft(`table inet loops { chain forward { type filter hook forward priority 0; iifname "rack" tcp dport 22 counter; }; }`)
	for _, addr := range []string{s.web, s.web6} {
		// An error would also end the connections that a Local Service's proxy drops while its route moves.
		if _, err := s.fabric.Client.Client(time.Second).Get(url(addr, daemonPort)); !os.IsTimeout(err) {
			s.t.Errorf("%s is not dropped: %v", addr, err)
		}
	}
	for _, addr := range []string{"10.244.1.99", "10.96.200.200"} {
		if _, err := s.fabric.Client.Client(lab.Patience).Get(url(addr, daemonPort)); !errors.Is(err, syscall.EHOSTUNREACH) {
			s.t.Errorf("%s is not refused: %v", addr, err)
		}
	}
	if counted := s.leaf.Run("nft", "list", "table", "inet", "loops"); !strings.Contains(counted, "packets 0 ") {
		s.t.Errorf("packets came back to the switch: %s", counted)
	}
	s.n2.WaitAnswers(url(s.web, 80), "n1")
	s.n2.WaitAnswers(url(s.web6, 80), "n1")

	// A pod's own route still counts within the guarded network.
	pod := s.fabric.Host("pod")
	s.fabric.Link(s.n1.Host, "veth", pod, "eth0")
	s.n1.AddAddress("veth", netip.MustParsePrefix("10.244.1.1/24"))
	pod.AddAddress("eth0", netip.MustParsePrefix("10.244.1.2/24"))
	pod.IP("route add default via 10.244.1.1")
	pod.Serve(80)
	s.fabric.Client.WaitAnswers(url("10.244.1.2", 80), "pod")
}

func (s *scene) policies() {
	_, near := s.expose("local", local)
	_, far := s.expose("cluster")
	s.waitOutput("cluster", "get", "services", "--selector", v1alpha1.ServiceLabel)
	s.waitAnnounced("local", "False NoEndpoints")
	s.waitAnnounced("web", "True Announced: announced from 2 nodes")
	s.manager.Stop(syscall.SIGTERM)
	defer s.waitAnnounced("local", "True Announced: announced from 1 node")
	defer s.startManager()
	// A tool rewrites the Services, and no manager is there to put its label back.
	s.Admin.MustKubectl("", "label", "service", "local", "cluster", v1alpha1.ServiceLabel+"-")
	for _, step := range []struct {
		pods           []pod
		local, cluster []string
	}{
		{[]pod{s.n1.pod(ready)}, []string{"n1"}, []string{"n1", "n2"}},
		{[]pod{s.n1.pod(terminating)}, nil, []string{"n1", "n2"}},
		{nil, nil, nil},
		{[]pod{s.n1.pod(unready)}, nil, nil},
		{[]pod{s.n1.pod(unready), s.n2.pod(ready)}, []string{"n2"}, []string{"n1", "n2"}},
	} {
		s.setPods("local", step.pods...)
		s.setPods("cluster", step.pods...)
		s.sync()
		s.leaf.WaitVia(near, step.local...)
		s.leaf.WaitVia(far, step.cluster...)
	}
	for _, subject := range []string{"service/default/local", "svc/local", "-n default service local", "Services/local --namespace=default", near} {
		s.waitWhy(subject, "Service default/local has", "1/2 nodes announcing", `n1 .*NoLocalEndpoints`, `n2 .*ready endpoints here: 1`)
	}

	// The only pod moves in one step, and the address is never without a route.
	changes := s.leaf.Watch(near)
	s.setPods("local", s.n1.pod(ready), s.n2.pod(terminating))
	s.leaf.WaitVia(near, "n1")
	s.fabric.Until("n2 has withdrawn", func() bool { return len(s.leaf.Paths(near)) == 1 })
	if slices.ContainsFunc(changes(), func(c lab.Change) bool { return c.Via == nil }) {
		s.t.Errorf("the move left a gap: %v", changes())
	}
}

func (s *scene) sharing() {
	first, addr := s.expose("first", annotate(v1alpha1.ShareAnnotation, "x"))
	second, same := s.expose("second", annotate(v1alpha1.ShareAnnotation, "x"), port(81))
	lab.Must(s.t, lab.Expect(addr == same, "the Services have %s and %s", addr, same))
	s.setPods("first", s.n1.pod(ready))
	s.setPods("second", s.n2.pod(ready))
	s.leaf.WaitVia(addr, "n1", "n2")
	s.fabric.Client.WaitAnswers(url(addr, 80), "n1")
	s.fabric.Client.WaitAnswers(url(addr, 81), "n2")

	unchanged := s.steady(addr)
	s.setPods("second")
	s.sync()
	s.setPods("second", s.n2.pod(ready))
	s.sync()
	s.delete(first)
	old := s.n2.agent
	s.n2.startAgent()
	s.fabric.Until("the agent has handed over", func() bool { return strings.Contains(old.Log(), "handed over") })
	old.Stop()
	s.n1.agent.Kill()
	s.n1.startAgent()
	s.sync()
	unchanged("a deletion, a hand-over and a crash")
	s.delete(second)
	s.leaf.WaitVia(addr)
}

func (s *scene) forgeries() {
	// Another controller's Service, which its owner has labelled.
	foreign := s.create("foreign", func(svc *corev1.Service) {
		svc.Spec.LoadBalancerClass, svc.Labels = new("other/lb"), map[string]string{v1alpha1.ServiceLabel: "true"}
	})
	s.waitOutput("labels=;", "get", "service", "foreign", "-o", "jsonpath=labels={.metadata.labels};")
	s.manager.Stop(syscall.SIGTERM)
	defer s.startManager()
	s.Admin.MustKubectl("", "label", "service", "foreign", v1alpha1.ServiceLabel+"=true")
	foreign.Status.LoadBalancer.Ingress, foreign.ResourceVersion = []corev1.LoadBalancerIngress{{IP: "10.200.9.9"}}, ""
	lab.Must(s.t, s.Client.Status().Update(s.t.Context(), foreign))
	s.setPods("foreign", s.n1.pod(ready))

	// A Service that had a static VIP's address first, on nodes that do not announce that VIP.
	clash := s.create("clash", func(svc *corev1.Service) { svc.Labels = map[string]string{v1alpha1.ServiceLabel: "true"} })
	service.Grant{Addresses: []netip.Addr{netip.MustParseAddr(lab.VIP)}}.Write(clash)
	lab.Must(s.t, s.Client.Status().Update(s.t.Context(), clash))
	s.setPods("clash", s.n1.pod(ready))
	s.leaf.WaitVia(lab.VIP, "n1", "n2")
	s.Apply(advertise("api", "addresses: ["+lab.VIP+"]", "alwaysHealthy: true", "nodeSelector: {matchLabels: {api: here}}"))
	s.leaf.WaitVia(lab.VIP)
	s.waitWhy("service/default/clash", `n1 .*AddressConflict`)
	lab.Must(s.t, lab.Expect(s.leaf.Via("10.200.9.9") == nil, "another controller's address is announced"))
	s.delete(clash, foreign)
}

func (s *scene) exclusion() {
	s.Admin.MustKubectl("", "label", "nodes", "n1", "api=here", corev1.LabelNodeExcludeBalancers+"=")
	s.leaf.WaitVia(s.web, "n2")
	s.leaf.WaitVia(lab.VIP, "n1")
	s.waitWhy("service/default/web", `n1 .*NodeExcluded`)
	s.waitOutput("1/1 nodes announcing", "get", "vipadvertisement", "services")
	s.Admin.MustKubectl("", "label", "nodes", "n2", corev1.LabelNodeExcludeBalancers+"=")
	s.leaf.WaitVia(s.web)
	s.waitOutput("NodeExcluded", "get", "vipadvertisement", "services")

	const all = "services: {includeExcludedNodes: true}"
	s.Apply(advertise("services", "services: {includeExcludedNodes: true, selector: {matchLabels: {tier: public}}}", "preferredNodes: [n2]", "communities: ['65000:7']"))
	s.waitWhy("service/default/web", "NoAdvertisement")
	s.waitAnnounced("web", "False NoAdvertisement")
	s.Admin.MustKubectl("", "label", "service", "web", "tier=public")
	s.fabric.Until("both nodes announce", func() bool { return len(s.leaf.Paths(s.web)) == 2 })
	s.leaf.WaitVia(s.web, "n2")
	if paths := s.leaf.Paths(s.web); !slices.Contains(paths[0].Communities, "65000:7") {
		s.t.Errorf("the paths are %v", paths)
	}
	s.Apply(advertise("services", all, "suspend: true"))
	s.leaf.WaitVia(s.web)
	s.Apply(advertise("services", all))
	s.leaf.WaitVia(s.web, "n1", "n2")
	s.waitAnnounced("web", "announced from 2 nodes") // The drain goes by the nodes' reports.

	// A drained node's pods, which are still to be evicted, must stay reachable.
	pods := s.steady("10.244.2.0/24")
	s.anyvip("drain", "n2", "--timeout=1m")
	s.n2.waitEntry("services", v1alpha1.VIPWithdrawn, reason.NodeDrained)
	s.waitAnnounced("web", "announced from 1 node")
	s.leaf.WaitVia(s.web, "n1")
	s.leaf.WaitVia(apiserver.ServiceCIDR, "n1")
	s.anyvip("undrain", "n2")
	s.leaf.WaitVia(s.web, "n1", "n2")
	pods("a drain")
}

func (s *scene) outage() {
	s.sync()
	unchanged, clusterIPs := s.steady(s.web), s.steady(apiserver.ServiceCIDR)
	// A hand-over to an agent with no API also saves what the next one starts from.
	standIn := s.n2.StartAgent(s.fabric.Peers())
	s.fabric.Until("the agent waits", func() bool { return strings.Contains(standIn.Log(), "waiting") })
	s.n2.api.Close()
	s.n2.agent.Stop()
	s.n2.agent = standIn
	s.n2.waitEntry("services", v1alpha1.VIPAnnounced, "")
	standIn.Kill()
	s.n2.startAgent()
	s.n2.waitEntry("services", v1alpha1.VIPAnnounced, "")
	s.setPods("late")
	s.site.sync("marker", s.marker, "n1")
	s.n2.api.Open()
	s.sync()
	unchanged("an outage")
	clusterIPs("an outage")
	s.waitWhy("service/default/late", "0/2 nodes announcing", "NoEndpoints")

	if !testing.Short() {
		standIn = s.n2.StartAgent(s.fabric.Peers())
		s.fabric.Until("the agent waits", func() bool { return strings.Contains(standIn.Log(), "waiting") })
		s.n2.agent.Stop()
		s.n2.agent = standIn
		time.Sleep(30 * time.Second)
		unchanged("a stand-in's first moments")
		s.n2.waitEntry("services", v1alpha1.VIPWithdrawn, reason.NeedsAPI)
		s.leaf.WaitVia(s.web, "n1")
	}
}

func (s *scene) exit() {
	host := func() string {
		return fmt.Sprint(s.n1.IP("rule\nroute show table all"), s.n1.Run("ip", "-6", "rule"), s.n1.Run("ip", "-6", "route", "show", "table", "all"))
	}
	lab.Must(s.t, lab.Expect(strings.Contains(host(), "17900"), "there is no guard: %s", host()))
	lab.Must(s.t, lab.Expect(s.n1.agent.Stop() == 0, "the agent failed"))
	s.leaf.WaitVia("10.244.1.0/24")
	if left := host(); strings.Contains(left, "179") {
		s.t.Errorf("the agent left %s", left)
	}
}
