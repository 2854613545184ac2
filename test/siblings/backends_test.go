package siblings_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// pin makes the switch send all of both VIPs' traffic to one server, like one that never converges.
func (s *site) pin(server *lab.Server) {
	s.Spine.IP("route replace %s via %s\nroute replace %s via %s metric 1", lab.VIP, server.Addr, lab.VIP6, server.Addr6)
}

func TestKilledBackendFailsNoRequestHoweverSlowTheSwitch(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1, 1)
	s.config = strings.Replace(s.config, lab.PatientBFD, "bfd: {interval: 10s}\n  holdTime: 5m", 1)
	s.join(s.servers...)
	s.pin(s.n1)
	waitAnswers(s.Client, "n1")

	t.Log("with the agent frozen, and then with a second backend dead that it does not know of")
	s.n1.Agent.Signal(syscall.SIGSTOP)
	s.n1.Backend.Kill()
	noneFailed := s.loads(s.Client)
	waitAnswers(s.Client, "n2", "n3")
	noneFailed("n1's backend's death")
	s.n2.Backend.Kill()
	noneFailed = s.loads(s.Client)
	waitAnswers(s.Client, "n3")

	t.Log("after the address has gone")
	s.n1.Agent.Signal(syscall.SIGCONT)
	s.Until("n1 drops the address", func() bool { return !s.n1.HasAddress(lab.VIP) && !s.n1.HasAddress(lab.VIP6) })
	if !testing.Short() {
		s.n3.Backend.WaitProbes(120)
	}
	waitAnswers(s.Client, "n3")
	noneFailed("n2's backend's death")

	t.Log("a port that nobody listens on is refused, and no packet loops")
	if _, err := s.Client.Get("http://" + lab.VIP + ":81"); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("got %v", err)
	}
}

// The checks are so patient that no route moves.
func TestNodeInDoubtPassesNewConnections(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1, 1)
	s.config = strings.Replace(s.config, "timeout: 2s", "timeout: 1m, failureThreshold: 1000", 1)
	s.join(s.servers...)
	defer s.Spine.Hold(lab.VIP)()
	for _, fault := range []func(){func() { s.n1.Backend.Fail(http.StatusServiceUnavailable) }, s.n1.Backend.Freeze} {
		fault()
		waitAnswers(s.Client, "n2", "n3")
		s.Until("n1's own clients reach a sibling", func() bool {
			client := s.n1.Client(time.Second)
			return !slices.ContainsFunc([]string{lab.URL, lab.URL6}, func(url string) bool {
				response, err := client.Get(url)
				return err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK
			})
		})
		s.n1.Backend.Restore()
		waitAnswers(s.Client, "n1", "n2", "n3")
		waitAnswers(s.n1.Node, "n1")
	}
}

func TestSharedFaultLeavesNoGapAndSettles(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*lab.Backend){
		"unready": func(b *lab.Backend) { b.Unready(http.StatusInternalServerError) },
		"slow":    func(b *lab.Backend) { b.Slow(1200 * time.Millisecond) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, lab.Options{Racks: 2, DownwardDefault: true}, 1, 1, 2)
			s.config = strings.Replace(s.Peers(lab.PatientBFD)+lab.Advertisement()+lab.SiblingKey(), ", timeout: 2s", "", 1)
			s.join(s.servers...)
			uploads, noneFailed := s.Client.StartUploads(6, bothVIPs...), s.loads(s.Client)
			changes := s.Spine.Watch(lab.VIP)
			for _, server := range s.servers {
				fault(server.Backend)
			}
			for _, server := range s.servers {
				server.Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool { return status.VIPs[0].State == v1alpha1.VIPLastResort })
			}
			s.waitRoutes()
			settled := len(changes())
			probes := 12
			if !testing.Short() {
				probes = 480 // Two minutes.
			}
			for range probes / 12 {
				s.n1.Backend.WaitProbes(12)
			}
			uploads.WantNoneBroken("the fault")
			noneFailed("the fault")
			if all := changes(); len(all) > settled || slices.ContainsFunc(all, func(c lab.Change) bool { return c.Via == nil }) {
				t.Errorf("the routes had a gap, or did not settle: %v", all)
			}

			t.Log("the last resorts withdraw once a sibling is healthy")
			s.n3.Backend.Restore()
			s.n1.Rack.Leaf.WaitVia(lab.VIP)
		})
	}
}

func TestLoneNodeTakesAFirewallsRefusalForNoService(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{}, 1, 1)
	s.Spine.IP("route add default via %s", s.Client.Addr)
	s.Client.Nft(`table inet firewall { chain in { type filter hook prerouting priority 0; ip daddr ` + lab.VIP + ` meta l4proto tcp reject with tcp reset; }; }`)
	s.config = s.Peers(lab.PatientBFD) + lab.Advertisement("drainTime: 1s")
	s.n1.Agent = s.n1.StartAgent(s.config)
	s.Spine.WaitVia(lab.VIP, "n1")
	if status := s.n1.Agent.WaitStatus(nil).Siblings; status.Reason != reason.NoSiblingKey || !strings.Contains(status.Message, "anyvip add-key") {
		t.Errorf("with no key, status has %+v", status)
	}

	s.n1.Backend.Unready(http.StatusInternalServerError)
	s.n1.Agent.WaitVIP(lab.VIP, v1alpha1.VIPLastResort, reason.BackendNotReady)
	s.Spine.WaitVia(lab.VIP, "n1")
	defer s.Spine.Hold(lab.VIP)()
	s.n1.Backend.WaitProbes(12)
}
