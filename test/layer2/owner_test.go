package layer2_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func TestOwnerSpreadsConnectionsAndDrainsWithoutLoss(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start()
	s.waitAnswers(s.Servers...)
	owner := s.WaitOwner(lab.NearVIP, s.Servers...)
	table := s.cli(owner, "status")
	lab.Must(t, lab.Expect(strings.Contains(table, "Announced (owner "+owner.Name+")"), "status does not name the owner:\n%s", table))

	uploads, wantNoFailure := s.Client.StartUploads(12, sockets...), s.loads()
	s.cli(owner, "drain")
	for _, vip := range vips {
		s.WaitOwner(vip, s.without(owner)...)
	}
	s.waitAnswers(s.without(owner)...)
	uploads.WantNoneBroken("a drain")

	s.cli(owner, "undrain")
	s.waitAnswers(s.Servers...)
	lab.Must(t, lab.Expect(s.WaitOwner(lab.NearVIP, s.Servers...) != owner, "the address has moved back to %s", owner.Name))
	uploads.WantNoneBroken("the return")
	wantNoFailure("a drain and the return")
}

func TestOwnersBackendIsKilled(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start()
	s.waitAnswers(s.Servers...)
	owner := s.WaitOwner(lab.NearVIP, s.Servers...)
	uploads := s.Neighbour.StartUploads(12, sockets...)
	load := s.Client.StartLoad(lab.NearURL, lab.LoadOptions{PerSecond: 100})

	owner.Backend.Kill()
	killed := time.Now()
	s.WaitOwner(lab.NearVIP, s.without(owner)...)
	owner.Agent.WaitVIP(lab.NearVIP, v1alpha1.VIPWithdrawn, reason.BackendRefused)
	lab.Must(t, load.Finish().Since(killed).Err())
	s.wantBrokenOnly(uploads, owner.Name)
	for _, url := range urls {
		owner.WaitAnswers(url, s.without(owner)[0].Name, s.without(owner)[1].Name)
	}
}

func TestOwnerIsCutOffAndReturns(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start()
	s.waitAnswers(s.Servers...)
	owner := s.WaitOwner(lab.NearVIP, s.Servers...)
	uploads := s.Client.StartUploads(12, sockets...)

	s.Unplug(owner.Host)
	s.waitAnswers(s.without(owner)...)
	successor := s.WaitOwner(lab.NearVIP, s.without(owner)...)
	// Each side of the partition has an owner.
	owner.Agent.WaitSibling(successor.Name, reason.SiblingUnreachable)
	lab.Must(t, lab.Expect(owner.Agent.WaitVIP(lab.NearVIP, v1alpha1.VIPAnnounced, "").Owner == owner.Name, "%s has given up the address", owner.Name))

	s.Replug(owner.Host)
	s.waitSiblings()
	for _, vip := range vips {
		lab.Must(t, lab.Expect(s.WaitOwner(vip, s.Servers...) != owner, "%s has moved to the node that was cut off", vip))
	}
	s.waitAnswers(s.Servers...)
	s.wantBrokenOnly(uploads, owner.Name)
}

func TestOwnersAgentDiesOrHangs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.start()
	s.waitAnswers(s.Servers...)
	uploads, wantNoFailure := s.Client.StartUploads(12, sockets...), s.loads()

	owner := s.WaitOwner(lab.NearVIP, s.Servers...)
	owner.Agent.Kill()
	s.WaitOwner(lab.NearVIP, s.without(owner)...)
	owner.Agent = owner.StartAgent(s.config)
	s.waitSiblings()

	owner = s.WaitOwner(lab.NearVIP6, s.Servers...)
	owner.Agent.Signal(syscall.SIGSTOP)
	s.WaitOwner(lab.NearVIP6, s.without(owner)...)
	owner.Agent.Signal(syscall.SIGCONT)
	s.WaitOwner(lab.NearVIP6, s.Servers...)

	uploads.WantNoneBroken("a crash and a hang of the owner's agent")
	wantNoFailure("a crash and a hang of the owner's agent")
}

func TestPreferredNodeHasAllConnections(t *testing.T) {
	t.Parallel()
	s := newSite(t, "preferredNodes: [n2, n3]", "drainTime: 1s")
	n2, n3 := s.Servers[1], s.Servers[2]
	wantOwner := func(want *lab.Server, among ...*lab.Server) {
		t.Helper()
		s.Until(want.Name+" owns the VIPs", func() bool {
			return s.WaitOwner(lab.NearVIP, among...) == want && s.WaitOwner(lab.NearVIP6, among...) == want
		})
		s.waitAnswers(want)
	}
	s.start()
	wantOwner(n2, s.Servers...)
	wantNoFailure := s.loads()

	n2.Backend.Unready(503)
	wantOwner(n3, s.without(n2)...)
	uploads := s.Client.StartUploads(4, sockets...)
	n2.Backend.Restore()
	wantOwner(n2, s.Servers...)
	uploads.WantNoneBroken("the preferred node's return")
	wantNoFailure("the preferred node's fault and return")
}

func TestSharedFaultLeavesALastResort(t *testing.T) {
	t.Parallel()
	s := newSite(t, "drainTime: 1s")
	s.start()
	s.waitAnswers(s.Servers...)
	wantNoFailure := s.loads()
	for _, server := range s.Servers {
		server.Backend.Unready(503)
	}
	for _, server := range s.Servers {
		server.Agent.WaitVIP(lab.NearVIP, v1alpha1.VIPLastResort, reason.BackendNotReady)
	}
	// The clients must find the address afresh.
	s.Neighbour.IP("neighbour flush dev eth0")
	s.Router.IP("neighbour flush dev rack")
	wantNoFailure("a fault that all nodes share")
}

// Without a key the nodes are strangers to each other, and each waits while another answers.
func TestNodesWithNoKeyHaveOneOwner(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	lab.Announce(s.Servers, lab.NearAdvertisement())
	waitOneAnswers := func(servers []*lab.Server) (owner *lab.Server) {
		t.Helper()
		s.Until("one node answers, and the others say why they do not", func() bool {
			waiting := 0
			for _, server := range servers {
				status := server.Agent.WaitStatus(func(s v1alpha1.NodeStatus) bool { return len(s.VIPs) > 0 }).VIPs[0]
				if status.Reason == reason.ForeignHost {
					waiting++
				} else if status.Owner == server.Name {
					owner = server
				}
			}
			return waiting == len(servers)-1 && owner != nil
		})
		s.Neighbour.WaitAnswers(lab.NearURL, owner.Name)
		return owner
	}
	owner := waitOneAnswers(s.Servers)
	s.Unplug(owner.Host)
	waitOneAnswers(s.without(owner))
	s.Replug(owner.Host)
	waitOneAnswers(s.Servers)
}

func TestOwnersAgentIsReplacedAndThenStopped(t *testing.T) {
	t.Parallel()
	s := newSite(t, "drainTime: 1s")
	s.start()
	s.waitAnswers(s.Servers...)
	owner := s.WaitOwner(lab.NearVIP, s.Servers...)
	uploads, wantNoFailure := s.Client.StartUploads(12, sockets...), s.loads()

	old := owner.Agent
	owner.Agent = owner.StartAgent(s.config)
	s.Until("the old agent hands over", func() bool { return strings.Contains(old.Log(), "handed over") })
	old.Stop()
	s.waitSiblings()
	s.waitAnswers(s.Servers...)
	uploads.WantNoneBroken("a hand-over")

	owner = s.WaitOwner(lab.NearVIP, s.Servers...)
	lab.Must(t, lab.Expect(owner.Agent.Stop() == 0, "the agent has failed to stop"))
	s.waitAnswers(s.without(owner)...)
	s.wantBrokenOnly(uploads, owner.Name)
	wantNoFailure("a hand-over and a stop")
}

// The masters stand by for the bootstrap machine, as in an install of OpenShift.
func TestStandbyWaitsForTheBootstrapMachine(t *testing.T) {
	t.Parallel()
	s := newSite(t, "standby: 1", "drainTime: 1s")
	bootstrap, masters := s.Servers[0], s.Servers[1:]
	lab.Announce(masters, s.config)
	s.waitAnswers(masters...)
	wantNoFailure := s.loads()
	bootstrap.Agent = bootstrap.StartAgent(s.config, "--bootstrap")
	s.waitAnswers(bootstrap)

	bootstrap.Backend.Unready(503)
	s.waitAnswers(masters...)
	bootstrap.Backend.Kill()
	s.WaitOwner(lab.NearVIP, masters...)
	bootstrap.WaitAnswers(lab.NearURL, "n2", "n3")
	wantNoFailure("the bootstrap machine's coming and going")
}
