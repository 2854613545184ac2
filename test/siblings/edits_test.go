package siblings_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

// waitWorking waits until, for each switch, every agent has had a lasting session with a peer that has the text.
func (s *site) waitWorking(text string) {
	s.t.Helper()
	s.waitWorkingPeers(len(s.n1.Rack.Leaves), text)
}

func (s *site) waitWorkingPeers(count int, text string) {
	s.t.Helper()
	for _, server := range s.servers {
		s.Until(server.Name+" has working peers with "+text, func() bool {
			stored, _ := os.ReadFile(filepath.Join(server.StateDir(), statedir.PeersFile))
			return strings.Count(string(stored), text) == count
		})
	}
}

func TestEditsToPeersGoThroughTheSiblingsInTurn(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Router: lab.BIRD}, 1, 1, 1)
	s.join(s.servers...)
	s.waitWorking(`"object"`)
	changes := s.Spine.Watch(lab.VIP)
	wantPaths := func(least int, during string) {
		t.Helper()
		if got := changes(); slices.ContainsFunc(got, func(c lab.Change) bool { return len(c.Via) < least }) {
			t.Fatalf("%s left fewer than %d paths: %v", during, least, got)
		}
	}
	edit := func(lines ...string) {
		lab.Reconfigure(s.servers, s.Peers(append(lines, lab.PatientBFD)...)+lab.Advertisement("drainTime: 1s")+lab.SiblingKey())
	}
	uploads := s.Client.StartUploads(10, bothVIPs...)

	edit("holdTime: 30s")
	s.waitWorking(`"holdTime":"30s"`)
	s.waitRoutes()
	wantPaths(2, "a right edit")
	uploads.WantNoneBroken("a right edit")

	edit("holdTime: 30s", "port: 1179")
	s.n1.Agent.WaitProblem(reason.RolledBack)
	s.n2.Agent.WaitProblem(reason.EditHeld)
	s.n3.Agent.WaitProblem(reason.EditHeld)
	s.waitRoutes()
	wantPaths(2, "a wrong edit")
	uploads.WantNoneBroken("a wrong edit")

	t.Log("a peer that is taken from all nodes stays on the last")
	edit("holdTime: 30s")
	for _, server := range s.servers {
		server.Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool { return len(status.Problems) == 0 })
		server.Agent.WaitSiblings(2)
	}
	edit("holdTime: 30s", "nodeSelector: {matchLabels: {rack: none}}")
	s.n3.Agent.WaitProblem(reason.EditHeld)
	s.Spine.WaitVia(lab.VIP, "n3")
	routeHeld := s.Spine.Hold(lab.VIP)
	if !testing.Short() {
		s.n3.Backend.WaitProbes(60)
	}
	routeHeld()
	wantPaths(1, "a narrower selector")

	t.Log("a drain insists")
	s.cli(s.n3, "drain", "--force")
	s.n3.Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool { return len(status.Sessions) == 0 })
	s.cli(s.n3, "undrain")
	defer s.Spine.Hold(lab.VIP)()
	if !testing.Short() {
		s.n3.Backend.WaitProbes(60)
	}
	s.n3.Agent.WaitVIP(lab.VIP, v1alpha1.VIPWithdrawn, reason.NoPeer)
}

// A leaf whose only node resets its session has no route, and the spine must have turned away by then.
func TestEditLosesNoRequestWithOneNodeInARack(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Options{Racks: 2, DownwardDefault: true}, 1, 2)
	s.join(s.servers...)
	s.waitWorking(`"object"`)
	leaf, spine, noneLost := s.n1.Rack.Leaf.Watch(lab.VIP), s.Spine.Watch(lab.VIP), s.loads(s.Client)
	lab.Reconfigure(s.servers, s.Peers(lab.PatientBFD, "holdTime: 30s")+lab.Advertisement("drainTime: 1s")+lab.SiblingKey())
	s.waitWorking(`"holdTime":"30s"`)
	noneLost("an edit")
	away := slices.IndexFunc(spine(), func(c lab.Change) bool { return !slices.Contains(c.Via, "leaf1") })
	if away < 0 || len(leaf()) < 2 || leaf()[1].At.Before(spine()[away].At) {
		t.Errorf("the leaf went %v, and the spine %v", leaf(), spine())
	}
}

// Each change is made on one switch at a time, and on the nodes before or between.
func TestChangeOnTwoSwitchesLosesNoRequest(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for several trials")
	}
	t.Parallel()
	type change struct {
		// onSwitch is the command for FRR, and working is how an agent stores the new version.
		onSwitch, working string
		onNodes           *strings.Replacer
	}
	password := change{"password second", base64.StdEncoding.EncodeToString([]byte("second")), strings.NewReplacer(`"first"`, `"second"`)}
	asn := change{"remote-as 65111", `"localASN":65111`, strings.NewReplacer("65101", "65111")}
	for name, c := range map[string]struct {
		change
		// switchesFirst is how many switches are changed before the nodes are.
		switchesFirst int
	}{
		"password, a switch first": {password, 1},
		"password, nodes first":    {password, 0},
		"AS, a switch first":       {asn, 1},
		"AS, nodes first":          {asn, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, lab.Options{DualToR: true, Password: "first"}, 1, 1, 1)
			for _, leaf := range s.Leaves() {
				leaf.Enter("router bgp", "neighbor ANYVIP remote-as 65101")
			}
			s.config = s.Peers(lab.PatientBFD, "passwordSecretRef: {name: bgp, key: password}") +
				lab.Secret("bgp", "password", "first") + lab.Advertisement() + lab.SiblingKey()
			s.join(s.servers...)
			s.waitWorking(`"object"`)
			uploads, noneLost := s.Client.StartUploads(10, bothVIPs...), s.loads(s.Client)

			for i, leaf := range s.Leaves() {
				if i == c.switchesFirst {
					lab.Reconfigure(s.servers, c.onNodes.Replace(s.config))
				}
				if i >= c.switchesFirst {
					s.waitStopped(leaf.Name)
					leaf.WaitVia(lab.VIP, "n1", "n2", "n3")
				}
				s.waitSpineLearns(s.Leaves()[1-i], true)
				// A switch resets all its sessions for such a change, and would drop what the spine sends it meanwhile.
				useBoth := s.preferLeaf(1 - i)
				before := leaf.Connections()
				leaf.Enter("router bgp", "neighbor ANYVIP "+c.onSwitch)
				if i < c.switchesFirst {
					s.waitSpineLearns(leaf, false)
				} else {
					s.Until(leaf.Name+" has new sessions", func() bool {
						now := leaf.Connections()
						return len(now) == len(before) && !slices.ContainsFunc(now, func(c string) bool { return slices.Contains(before, c) })
					})
					leaf.WaitVia(lab.VIP, "n1", "n2", "n3")
					s.waitSpineLearns(leaf, true)
				}
				useBoth()
			}
			s.waitRoutes()
			s.waitWorking(c.working)
			noneLost(name)
			uploads.WantNoneBroken(name)
		})
	}
}

// The nodes have one version of such a peer for both switches, so each resets both sessions in its turn, and then goes back to the old password on one.
func TestPasswordOfOnePeerForTwoSwitchesLosesNoRequest(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for several trials")
	}
	t.Parallel()
	s := newSite(t, lab.Options{DualToR: true, Password: "first"}, 1, 1, 1)
	first, second := s.Leaves()[0], s.Leaves()[1]
	for _, server := range s.servers {
		server.IP("route replace default nexthop via %s nexthop via %s", first.Addr, second.Addr)
	}
	config := func(password string) string {
		return lab.Manifest("BGPPeer", "gateways", "defaultGateway: true", "localASN: 65101", lab.PatientBFD, "passwordSecretRef: {name: bgp, key: password}") +
			lab.Secret("bgp", "password", password) + lab.Advertisement() + lab.SiblingKey()
	}
	s.config = config("first")
	s.join(s.servers...)
	s.waitWorkingPeers(1, `"object"`)
	uploads, noneLost := s.Client.StartUploads(10, bothVIPs...), s.loads(s.Client)

	useBoth := s.preferLeaf(1)
	first.Enter("router bgp", "neighbor ANYVIP password second")
	s.waitSpineLearns(first, false)
	useBoth()
	lab.Reconfigure(s.servers, config("second"))
	first.WaitVia(lab.VIP, "n1", "n2", "n3")
	s.waitWorkingPeers(1, base64.StdEncoding.EncodeToString([]byte("second")))
	s.waitRoutes()

	useBoth = s.preferLeaf(0)
	second.Enter("router bgp", "neighbor ANYVIP password second")
	s.waitSpineLearns(second, false)
	useBoth()
	s.waitRoutes()
	noneLost("a new password")
	uploads.WantNoneBroken("a new password")
}

// preferLeaf makes the spine send the VIPs to one leaf alone, until undo is called.
func (s *site) preferLeaf(i int) (undo func()) {
	s.t.Helper()
	weigh := func(no string) {
		s.Spine.Enter("router bgp",
			"address-family ipv4 unicast", fmt.Sprintf("%sneighbor 10.0.%d.2 weight 100", no, i+1), "exit-address-family",
			"address-family ipv6 unicast", fmt.Sprintf("%sneighbor 2001:db8:0:%d::2 weight 100", no, i+1))
	}
	weigh("")
	s.Spine.WaitVia(lab.VIP, s.Leaves()[i].Name)
	s.Spine.WaitVia(lab.VIP6, s.Leaves()[i].Name)
	return func() { weigh("no ") }
}

// waitSpineLearns waits until the spine has paths to both VIPs from the leaf, or to neither.
func (s *site) waitSpineLearns(leaf *lab.Switch, want bool) {
	s.t.Helper()
	for _, vip := range []string{lab.VIP, lab.VIP6} {
		s.Until(fmt.Sprintf("it is %v that the spine has %s from %s", want, vip, leaf.Name), func() bool {
			return slices.ContainsFunc(s.Spine.Paths(vip), func(p lab.Path) bool { return p.From == leaf.Name }) == want
		})
	}
}

// waitStopped waits until the edit to a peer has been undone on one node, and is held back on the others.
func (s *site) waitStopped(peer string) {
	s.t.Helper()
	for _, server := range s.servers {
		server.Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool {
			return slices.ContainsFunc(status.Problems, func(p v1alpha1.Problem) bool { return p.Name == peer })
		})
	}
}
