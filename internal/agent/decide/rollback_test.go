package decide

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// editRack plays sibling nodes below switches that each accept one AS. A node hears of
// its siblings one step late, and a session takes three steps to open.
type editRack struct {
	t     *testing.T
	now   time.Time
	nodes []*editNode
	// switches has the AS that each switch accepts, and peers has the switches of each peer.
	switches []uint32
	peers    map[string][]int
	// unrouted has the groups that have at some time had no route.
	unrouted map[Group]bool
}

type editNode struct {
	rollback
	name     string
	groups   []Group
	drained  bool
	config   *Config
	sessions map[int]editSession // by switch
}

type editSession struct {
	peer string
	asn  uint32
	upAt time.Time
}

const editStep = 100 * time.Millisecond

// newEditRack returns once all nodes announce group 1 from AS 1.
func newEditRack(t *testing.T, nodes int, peers map[string][]int) *editRack {
	r := &editRack{t: t, now: time.Unix(1e9, 0), switches: []uint32{1, 1}, peers: peers}
	for i := range nodes {
		r.nodes = append(r.nodes, &editNode{name: fmt.Sprintf("n%02d", i), groups: []Group{1}})
	}
	r.edit(v1alpha1.BGPPeerSpec{LocalASN: 1})
	r.run(time.Minute)
	r.unrouted = map[Group]bool{}
	return r
}

var (
	oneSwitch      = map[string][]int{"a": {0}}
	peerEachSwitch = map[string][]int{"a": {0}, "b": {1}}
	peerOfBoth     = map[string][]int{"a": {0, 1}}
)

func (r *editRack) edit(peerSpec v1alpha1.BGPPeerSpec) {
	peerSpec.Address = "10.1.0.1"
	for _, n := range r.nodes {
		n.config = &Config{Node: Node{Name: n.name, Labels: map[string]string{"name": n.name}}}
		for name := range r.peers {
			obj := v1alpha1.BGPPeer{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: peerSpec}
			peer, errs := spec.ParsePeer(&obj)
			if errs != nil {
				r.t.Fatal(errs)
			}
			n.config.Peers, n.config.PeerObjects = append(n.config.Peers, peer), append(n.config.PeerObjects, obj)
		}
		n.setLatest(r.now, n.config)
	}
}

func (r *editRack) restart(n *editNode) {
	var memory PeerMemory
	saved, err := json.Marshal(n.PeerMemory)
	if err != nil || json.Unmarshal(saved, &memory) != nil {
		r.t.Fatalf("cannot store %s: %v", saved, err)
	}
	n.rollback, n.sessions = newRollback(memory), nil
	n.setLatest(r.now, n.config)
}

// routes reports whether the node announces through any peer but the given one.
func (r *editRack) routes(n *editNode, except string) bool {
	for _, s := range n.sessions {
		if s.peer != except && !r.now.Before(s.upAt) {
			return !n.drained
		}
	}
	return false
}

func (r *editRack) connect(n *editNode) (statuses []v1alpha1.SessionStatus) {
	sessions := map[int]editSession{}
	for _, peer := range n.inForce(n.config.Config).Peers {
		if !peer.Nodes.Matches(n.config.Node.Labels) {
			continue
		}
		for _, i := range r.peers[peer.Name] {
			s, status := n.sessions[i], v1alpha1.SessionStatus{Peer: peer.Name, State: v1alpha1.SessionDown}
			if s.asn != peer.LocalASN || s.asn != r.switches[i] {
				s = editSession{peer.Name, peer.LocalASN, r.now.Add(3 * editStep)}
			}
			if !r.now.Before(s.upAt) {
				status.State, status.Since.Time = v1alpha1.SessionEstablished, s.upAt
			}
			sessions[i], statuses = s, append(statuses, status)
		}
	}
	n.sessions = sessions
	return statuses
}

func (r *editRack) situation(n *editNode) situation {
	view := &Siblings{Groups: map[Group]GroupView{}}
	for _, other := range r.nodes {
		if other == n {
			continue
		}
		for _, group := range other.groups {
			g := view.Groups[group]
			if r.routes(other, "") {
				g.Announcers = append(g.Announcers, len(view.Nodes))
			}
			view.Groups[group] = g
		}
		view.Nodes = append(view.Nodes, Sibling{Heard: true, Edit: other.edit, Status: v1alpha1.SiblingStatus{Name: other.name}})
	}
	return situation{n.name, view, func() bool { return n.drained }, func(peer *peerVersion) (duties []duty) {
		for _, group := range n.groups {
			if !r.routes(n, peer.parsed.Name) {
				duties = append(duties, duty{group: group, announced: true})
			}
		}
		return duties
	}}
}

func (r *editRack) run(d time.Duration) {
	for end := r.now.Add(d); r.now.Before(end); r.now = r.now.Add(editStep) {
		var situations []situation
		for _, n := range r.nodes {
			situations = append(situations, r.situation(n))
		}
		routed := map[Group]bool{}
		for i, n := range r.nodes {
			c := &clock{now: r.now}
			n.observe(c, r.connect(n))
			n.takeTurn(c, situations[i])
			n.remember()
			for _, group := range n.groups {
				routed[group] = routed[group] || r.routes(n, "")
			}
		}
		for group, ok := range routed {
			if !ok && r.unrouted != nil {
				r.unrouted[group] = true
			}
		}
	}
}

// want runs for a while, and then checks a node's AS with the first switch, and its problems. An AS of 0 stands for no peer.
func (r *editRack) want(after time.Duration, node int, asn uint32, problems ...v1alpha1.Reason) {
	r.t.Helper()
	r.run(after)
	n := r.nodes[node]
	var got []v1alpha1.Reason
	for _, p := range n.problems() {
		got = append(got, p.Reason)
	}
	if n.sessions[0].asn != asn || !slices.Equal(got, problems) {
		r.t.Fatalf("%s has AS %d and the problems %v; want AS %d and %v", n.name, n.sessions[0].asn, n.problems(), asn, problems)
	}
}

func (r *editRack) wantAlwaysRouted() {
	r.t.Helper()
	if len(r.unrouted) > 0 {
		r.t.Fatalf("these groups have had no route: %v", r.unrouted)
	}
}

func withASN(asn int64) v1alpha1.BGPPeerSpec { return v1alpha1.BGPPeerSpec{LocalASN: asn} }

func onlyOn(node string) v1alpha1.BGPPeerSpec {
	return v1alpha1.BGPPeerSpec{LocalASN: 1, NodeSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"name": node}}}
}

func TestRollback(t *testing.T) {
	r := newEditRack(t, 1, oneSwitch)
	r.edit(withASN(2))
	r.want(firstTrial, 0, 2)
	r.want(2*time.Second, 0, 1, reason.RolledBack)
	r.want(time.Hour, 0, 1, reason.RolledBack)

	// A successor starts with the version that works.
	r.restart(r.nodes[0])
	r.want(time.Second, 0, 1, reason.RolledBack)
	r.want(time.Minute, 0, 1, reason.RolledBack)

	// This is the switch's side of a planned change.
	r.switches[0] = 2
	r.want(time.Second, 0, 2)
	r.want(time.Minute, 0, 2)

	// Correcting a typo clears the report at once.
	r.edit(withASN(3))
	r.want(time.Minute, 0, 2, reason.RolledBack)
	r.edit(withASN(2))
	r.want(0, 0, 2)

	// A drain gives the edit one more trial.
	r.edit(withASN(3))
	r.want(time.Minute, 0, 2, reason.RolledBack)
	r.nodes[0].drained = true
	r.want(2*time.Second, 0, 3)
	for range 10 {
		r.want(firstTrial+time.Second, 0, 2, reason.RolledBack)
	}

	// A deleted peer does not come back, and a new one has nothing to go back to.
	r.peers = nil
	r.edit(withASN(3))
	r.want(time.Second, 0, 0)
	r.peers = oneSwitch
	r.edit(withASN(9))
	r.want(time.Minute, 0, 9)
}

func TestRightEditWhileTheSwitchIsDownIsNotUndone(t *testing.T) {
	for down := time.Second; down < 30*time.Second; down += time.Second {
		r := newEditRack(t, 1, oneSwitch)
		r.switches[0] = 0
		r.run(time.Second)
		r.edit(v1alpha1.BGPPeerSpec{LocalASN: 1, HoldTime: "30s"})
		r.want(down, 0, 1)
		r.switches[0] = 1
		r.want(time.Minute, 0, 1)
		if got := r.nodes[0].Working[0].Object.Spec.HoldTime; got != "30s" {
			t.Fatalf("after %v with no switch, the holdTime is %q", down, got)
		}
	}
}

// With eleven nodes two take their turns at once, and those two may be all that a VIP has.
func TestTurnsAtOnceLeaveEachVIPANode(t *testing.T) {
	for second := 1; second < 11; second++ {
		r := newEditRack(t, 11, oneSwitch)
		r.nodes[0].groups, r.nodes[second].groups = []Group{1, 2}, []Group{1, 2}
		r.edit(withASN(2))
		r.want(time.Minute, 0, 1, reason.RolledBack)
		r.want(0, second, 1, reason.EditHeld)
		r.edit(onlyOn("none"))
		r.want(time.Minute, 0, 0)
		r.want(0, second, 1, reason.EditHeld)
		r.wantAlwaysRouted()
	}
}

func TestNarrowerSelector(t *testing.T) {
	r := newEditRack(t, 3, oneSwitch)
	r.edit(onlyOn("n01"))
	r.want(time.Minute, 0, 0)
	r.want(0, 1, 1)
	r.want(0, 2, 0)

	r.edit(onlyOn("none"))
	r.want(time.Minute, 1, 1, reason.EditHeld)
	r.wantAlwaysRouted()
	r.restart(r.nodes[1])
	r.want(time.Minute, 1, 1, reason.EditHeld)

	// A drain insists, for good.
	r.nodes[1].drained = true
	r.want(2*time.Second, 1, 0)
	r.nodes[1].drained = false
	r.restart(r.nodes[1])
	r.want(time.Minute, 1, 0)
}

func TestRenumberingTwoSwitchesInAnyOrder(t *testing.T) {
	racks := map[string]func() *editRack{
		"one node, a peer for each switch":    func() *editRack { return newEditRack(t, 1, peerEachSwitch) },
		"three nodes, a peer for each switch": func() *editRack { return newEditRack(t, 3, peerEachSwitch) },
		"three nodes, one peer for both":      func() *editRack { return newEditRack(t, 3, peerOfBoth) },
	}
	for name, newRack := range racks {
		for _, order := range []string{"e01", "e10", "0e1", "1e0"} {
			t.Run(name+"/"+order, func(t *testing.T) {
				r := newRack()
				r.t = t
				for _, step := range order {
					if step == 'e' {
						r.edit(withASN(2))
					} else {
						r.switches[step-'0'] = 2
					}
					r.run(time.Minute)
				}
				for i := range r.nodes {
					r.want(0, i, 2)
				}
				r.wantAlwaysRouted()
			})
		}
	}
}
