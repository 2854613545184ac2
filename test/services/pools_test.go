package services

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/apiserver"
	"anyvip.dev/anyvip/test/lab"
)

func TestPoolsAndAggregates(t *testing.T) {
	t.Parallel()
	s := &scene{site: newSite(t, lab.FRR, 2, "bfd: {enabled: false}", "gracefulRestartTime: 1m")}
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

	// A node whose proxy lacks a Service draws no traffic for the pool.
	s.n2.proxy.Signal(syscall.SIGSTOP)
	_, late := s.expose("late")
	s.setPods("late", s.n1.pod(ready))
	s.leaf.WaitVia(poolCIDR, "n1")
	s.fabric.Client.WaitAnswers(url(late, 80), "n1")
	s.n2.proxy.Signal(syscall.SIGCONT)
	s.leaf.WaitVia(poolCIDR, "n1", "n2")
	if changes := hostRoutes(); len(changes) > 1 {
		s.t.Errorf("a covered Service had a host route: %v", changes)
	}

	s.Apply(advertise("services", "services: {}"))
	s.leaf.WaitVia(poolCIDR)
	s.leaf.WaitVia(s.web, "n1", "n2")
	wantNoneLost(s.t, load.Finish())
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
func (n *node) rewriteWithoutConntrack(addr string) {
	n.Nft(fmt.Sprintf(`table ip stateless {
		chain inbound { type filter hook prerouting priority -300; ip daddr %[1]s tcp dport 80 notrack ip daddr set %[2]s tcp dport set %[3]d; }
		chain outbound {
			type route hook output priority -300;
			ip daddr %[4]s tcp dport 443 notrack ip daddr set %[2]s tcp dport set %[5]d;
			ip saddr %[2]s tcp sport %[5]d notrack ip saddr set %[4]s tcp sport set 443;
			ip saddr %[2]s ip daddr != %[2]s tcp sport %[3]d notrack ip saddr set %[1]s tcp sport set 80;
		}
	}`, addr, n.Addr, podPort, apiserver.ServiceIP, daemonPort))
}

func TestAProxyOfAnotherKindIsNoticed(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.FRR, 1, "bfd: {enabled: false}")
	n := s.nodes[0]
	n.startProxy()
	n.startAgent()
	_, web := s.expose("web")
	s.setPods("web", n.pod(ready))
	s.leaf.WaitVia(web, "n1")

	n.proxy.Kill()
	n.Nft("flush ruleset")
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

// wantNoneLost allows only what any change of ECMP paths does: to reset a connection that is open at that moment.
func wantNoneLost(t testing.TB, report lab.Report) {
	t.Helper()
	if lost := report.Lost(); len(report) == 0 || len(lost) > 0 {
		t.Errorf("of %d requests: %v", len(report), lost.Err())
	}
}
