package fabric_test

import (
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// In these tests the checks pass and the sessions are up, and yet clients cannot reach a VIP. Status must say so.

var bothVIPs = []string{lab.VIP, lab.VIP6}

func waitBoth(s *lab.Server, state v1alpha1.VIPState, why v1alpha1.Reason) {
	for _, vip := range bothVIPs {
		s.Agent.WaitVIP(vip, state, why)
	}
}

// The other rack serves the VIP, which must not hide the filter. A standby's route is not meant to be used.
func TestFilteredRouteIsReported(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Racks: 2})
	servers := f.AddServers(1, 2, 2, 1)
	filtered, standby := servers[0], servers[3]
	f.Racks[0].Leaf.Refuse(bothVIPs...)
	for _, s := range servers {
		s.Nft("table inet strict { chain in { type filter hook input priority 0; tcp dport 33434 drop; icmp type echo-request drop; icmpv6 type echo-request drop; }; }")
	}
	lab.Announce(servers[:3], f.Peers(lab.PatientBFD)+lab.Advertisement())
	standby.Agent = standby.StartAgent(f.Peers(lab.PatientBFD) + lab.Advertisement("standby: 1"))
	waitBoth(filtered, v1alpha1.VIPAnnounced, reason.NotRouted)
	lab.Must(t, lab.Expect(!strings.Contains(filtered.Agent.Log(), "state=Announced\n"), "the filtered route was once shown as good"))
	for _, s := range servers[1:] {
		waitBoth(s, v1alpha1.VIPAnnounced, "")
	}

	f.Racks[0].Leaf.Refuse()
	waitBoth(filtered, v1alpha1.VIPAnnounced, "")
	if !testing.Short() {
		f.Racks[0].Leaf.Refuse(bothVIPs...)
		waitBoth(filtered, v1alpha1.VIPAnnounced, reason.NotRouted)
	}
	lab.Must(t, lab.Expect(!strings.Contains(standby.Agent.Log(), string(reason.NotRouted)), "the standby has raised an alarm"))
}

func TestOneOfTwoSwitchesFiltersTheRoute(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{DualToR: true})
	n1 := f.AddServers(1)[0]
	f.Racks[0].Leaves[1].Refuse(lab.VIP)
	n1.Agent = n1.StartAgent(f.Peers(lab.PatientBFD) + lab.Advertisement())
	problem := n1.Agent.WaitProblem(reason.NotRouted)
	lab.Must(t, lab.Expect(strings.Contains(problem.Message, "eth1"), "the problem does not name the link: %s", problem.Message))
	waitBoth(n1, v1alpha1.VIPAnnounced, "")
}

func TestMovedVIPStaysUntilTheNewOneIsReachable(t *testing.T) {
	t.Parallel()
	const typo, moved = "10.200.9.9", "10.200.0.77"
	f := lab.NewFabric(t, lab.Options{})
	servers := f.AddServers(1, 1)
	config := func(vip string) string {
		return f.Peers(lab.PatientBFD) + strings.Replace(lab.Advertisement("drainTime: 1s"), lab.VIP, vip, 1) + lab.SiblingKey(servers...)
	}
	f.Spine.Refuse(typo, moved)
	lab.Announce(servers, config(lab.VIP))
	f.Client.WaitAnswers(lab.URL, "n1", "n2")
	changes := f.Spine.Watch(lab.VIP)
	for _, vip := range []string{typo, moved} {
		lab.Reconfigure(servers, config(vip))
		for _, s := range servers {
			s.Agent.WaitVIP(vip, v1alpha1.VIPAnnounced, reason.NotRouted)
			s.Agent.WaitProblem(reason.AddressKept)
		}
	}
	lab.Must(t, lab.Expect(len(changes()) == 1, "the old address's route has changed: %v", changes()))
	f.Client.WaitAnswers(lab.URL, "n1", "n2")

	f.Spine.Refuse()
	f.Client.WaitAnswers("http://"+moved+"/", "n1", "n2")
	f.Spine.WaitVia(lab.VIP)
	f.Spine.WaitVia(typo)
	servers[0].Agent.WaitStatus(func(s v1alpha1.NodeStatus) bool { return len(s.VIPs) == 2 && s.Problems == nil })
}

// n1's backend is bound as k3s binds it with --bind-address. The nodes have no key, so no sibling hides that.
func TestBackendThatDoesNotListenOnTheVIP(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{})
	servers := f.AddServers(1, 1)
	n1 := servers[0]
	n1.Backend.Kill()
	bound := []*lab.Backend{n1.ServeOn("127.0.0.1:80"), n1.ServeOn(n1.Addr.String() + ":80")}
	config := f.Peers(lab.PatientBFD) + lab.Advertisement()
	lab.Announce(servers[1:], config)
	f.Spine.WaitVia(lab.VIP, "n2")
	load := f.Client.StartLoad(lab.URL, lab.LoadOptions{})
	lab.Announce(servers[:1], config)
	waitBoth(n1, v1alpha1.VIPLastResort, reason.NotListening)
	f.Until("the switch has both paths", func() bool { return len(f.Spine.Paths(lab.VIP)) == 2 })
	lab.Must(t, load.Finish().Err())

	for _, backend := range slices.Backward(bound) {
		backend.Kill()
	}
	n1.Backend.Restore()
	f.Client.WaitAnswers(lab.URL, "n1", "n2")
}

func TestFirewallThatStopsClientsIsNamed(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{})
	n1 := f.AddServers(1)[0]
	n1.Serve(22)
	n1.Nft("table inet firewall { chain in { type filter hook input priority 10; iif != lo tcp dport { 22, 80 } reject with tcp reset; }; }")
	n1.Agent = n1.StartAgent(f.Peers(lab.PatientBFD) + lab.Advertisement() + lab.SiblingKey())
	for _, url := range []string{lab.URL, lab.URL6, "http://" + lab.VIP + ":22/"} {
		f.Client.StartLoad(url, lab.LoadOptions{PerSecond: 2})
	}
	for _, vip := range bothVIPs {
		status := n1.Agent.WaitVIP(vip, v1alpha1.VIPAnnounced, reason.ClientsBlocked)
		lab.Must(t, lab.Expect(strings.HasSuffix(status.Message, "port 80"), "status names the wrong port: %s", status.Message))
	}
	// Port 22 stays closed on purpose.
	n1.Nft("insert rule inet firewall in tcp dport 80 accept")
	waitBoth(n1, v1alpha1.VIPAnnounced, "")
}
