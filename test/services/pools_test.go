package services

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

func TestPoolsAndAggregates(t *testing.T) {
	t.Parallel()
	s := &scene{site: newSite(t, lab.FRR, 2, lab.PatientBFD, "gracefulRestartTime: 1m")}
	s.n1, s.n2 = s.nodes[0], s.nodes[1]
	s.n1.startProxy()
	s.n1.startAgent()
	s.n2.startAgent()
	_, s.web = s.expose("web")
	s.setPods("web", s.n1.pod(ready))
	s.leaf.WaitVia(s.web, "n1")
	t.Log("a pool is announced as one prefix")
	s.aggregation()
	t.Log("an advertisement's pool is its own")
	s.namedPools()
}

const aggregated = "services: {pools: [default], aggregate: true}"

func (s *scene) aggregation() {
	load := s.fabric.Client.StartLoad(url(s.web, 80), lab.LoadOptions{PerSecond: 25, Timeout: lab.Patience})
	s.Apply(advertise("services", aggregated))
	s.leaf.WaitVia(poolCIDR, "n1") // n2 has no proxy yet.
	s.leaf.WaitVia(s.web)
	s.n1.agent.WaitSiblings(1)
	s.n2.agent.WaitSiblings(1)
	s.n2.startProxy()
	s.leaf.WaitVia(poolCIDR, "n1", "n2")
	s.leaf.WaitVia(poolCIDR6, "n1", "n2")
	s.waitAnnounced("web", "announced from 2 nodes")

	_, near := s.expose("local", local)
	s.setPods("local", s.n2.pod(ready))
	s.leaf.WaitVia(near, "n2")
	s.fabric.Client.WaitAnswers(url(near, 80), "n2")
	if _, err := s.fabric.Client.Client(lab.Patience).Get(url("10.200.100.100", 80)); !errors.Is(err, syscall.EHOSTUNREACH) {
		s.t.Errorf("an unused address of the pool is not refused: %v", err)
	}

	unchanged := s.steady(poolCIDR)
	hostRoutes := s.leaf.Watch(s.web)
	old := s.n1.agent
	s.n1.startAgent()
	s.fabric.Until("the agent has handed over", func() bool { return strings.Contains(old.Log(), "handed over") })
	old.Stop()
	s.n1.waitEntry("services", v1alpha1.VIPAnnounced, "")
	unchanged("a hand-over")

	s.laggingProxy()
	if !testing.Short() {
		s.cutOffNode()
	}
	if changes := hostRoutes(); len(changes) > 1 {
		s.t.Errorf("a covered Service had a host route: %v", changes)
	}

	s.Apply(advertise("services", "services: {}"))
	s.leaf.WaitVia(poolCIDR)
	s.leaf.WaitVia(s.web, "n1", "n2")
	lab.Must(s.t, load.Finish().Err())
}

// laggingProxy has n2 draw the pool's traffic while its proxy lacks two new Services.
func (s *scene) laggingProxy() {
	s.n1.agent.WaitSiblings(1)
	s.n2.proxy.Signal(syscall.SIGSTOP)
	_, tcp := s.expose("late")
	_, udp := s.expose("late-udp", func(svc *corev1.Service) { svc.Spec.Ports[0].Protocol = corev1.ProtocolUDP })
	tcpRoutes, udpRoutes := s.leaf.Watch(tcp), s.leaf.Watch(udp)
	udpPods := newSlice("late-udp", true, s.n1.pod(ready))
	udpPods.Ports[0].Protocol = new(corev1.ProtocolUDP)
	lab.Must(s.t, s.Client.Create(s.t.Context(), udpPods))
	s.setPods("late", s.n1.pod(ready))
	s.n1.WaitAnswers(url(tcp, 80), "n1")

	// A request that had to wait for n2 to lower the pool would time out.
	load := s.fabric.Client.StartLoad(url(tcp, 80), lab.LoadOptions{Timeout: 3 * time.Second})
	s.leaf.WaitVia(poolCIDR, "n1")
	lab.Must(s.t, load.Finish().Err())
	s.fabric.Until("the UDP Service has had a host route from n1 alone, and lost it", func() bool {
		changes := udpRoutes()
		return len(changes) == 3 && slices.Equal(changes[1].Via, []string{"n1"}) && changes[2].Via == nil
	})
	if changes := tcpRoutes(); len(changes) > 1 {
		s.t.Errorf("a Service that siblings pass had a host route: %v", changes)
	}
	s.n2.proxy.Signal(syscall.SIGCONT)
	s.leaf.WaitVia(poolCIDR, "n1", "n2")
}

// cutOffNode takes the API from n2 alone, which then cannot know the pool's new Services.
func (s *scene) cutOffNode() {
	s.n2.api.Close()
	s.leaf.WaitVia(poolCIDR, "n1")
	s.n2.api.Open()
	s.leaf.WaitVia(poolCIDR, "n1", "n2")
}

func (s *scene) namedPools() {
	s.Apply(advertise("public", "services: {selector: {matchLabels: {exposure: public}}}") +
		advertise("services", "services: {pools: [default]}", "communities: ['65000:7']"))
	tagged := func() bool {
		paths := s.leaf.Paths(s.web)
		return len(paths) == 2 && !slices.ContainsFunc(paths, func(p lab.Path) bool { return !slices.Contains(p.Communities, "65000:7") })
	}
	s.fabric.Until("the routes have the community", tagged)
	_, s.marker = s.expose("marker")

	s.Admin.MustKubectl("", "label", "service", "web", "exposure=public")
	s.sync()
	lab.Must(s.t, lab.Expect(tagged(), "a label has changed the routes to %v", s.leaf.Paths(s.web)))
	s.Admin.MustKubectl("", "delete", "addresspool", "default")
	s.waitGrant(newService("web"), reason.AddressNotAllowed)
	s.sync()
	lab.Must(s.t, lab.Expect(tagged(), "deleting the pool has changed the routes to %v", s.leaf.Paths(s.web)))
}

// rewriteWithoutConntrack stands in for a proxy in eBPF, which forwards with no NAT rule and has no health page.
// Like one that works at the socket, it leaves alone the agent's raw packets, whose TTL is 1.
func (n *node) rewriteWithoutConntrack(addr string) {
	n.Nft(fmt.Sprintf(`table ip stateless {
		chain inbound { type filter hook prerouting priority -300; ip daddr %[1]s tcp dport 80 notrack ip daddr set %[2]s tcp dport set %[3]d; }
		chain outbound {
			type route hook output priority -300;
			ip ttl != 1 ip daddr %[4]s tcp dport 443 notrack ip daddr set %[2]s tcp dport set %[5]d;
			ip saddr %[2]s tcp sport %[5]d notrack ip saddr set %[4]s tcp sport set 443;
			ip saddr %[2]s ip daddr != %[2]s tcp sport %[3]d notrack ip saddr set %[1]s tcp sport set 80;
		}
	}`, addr, n.Addr, podPort, apiserver.ServiceIP, daemonPort))
}

func TestAProxyOfAnotherKindIsNoticed(t *testing.T) {
	t.Parallel()
	t.Run("with the old rules removed", func(t *testing.T) { replaceProxy(t, true) })
	t.Run("with the old rules left", func(t *testing.T) {
		if testing.Short() {
			t.Skip("this runs in the long form")
		}
		replaceProxy(t, false)
	})
}

func replaceProxy(t *testing.T, cleanUp bool) {
	t.Parallel()
	s := newSite(t, lab.FRR, 1, lab.PatientBFD)
	n := s.nodes[0]
	n.startProxy()
	n.startAgent()
	_, web := s.expose("web")
	s.setPods("web", n.pod(ready))
	s.leaf.WaitVia(web, "n1")

	n.proxy.Kill()
	if cleanUp {
		n.Nft("flush ruleset")
	}
	n.waitEntry("services", v1alpha1.VIPLastResort, reason.ProxyNotReady)
	next := netip.MustParseAddr(web).Next().String()
	n.rewriteWithoutConntrack(next)
	s.expose("next", func(svc *corev1.Service) { svc.Spec.LoadBalancerIP = next })
	s.setPods("next", n.pod(ready))
	s.leaf.WaitVia(next, "n1")
	s.fabric.Client.WaitAnswers(url(next, 80), "n1")
	n.waitEntry("services", v1alpha1.VIPAnnounced, "")
	n.agent.WaitStatus(func(status v1alpha1.NodeStatus) bool { return status.Siblings.Reason == reason.ServicesNotPassed })
}
