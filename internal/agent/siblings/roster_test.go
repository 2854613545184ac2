package siblings

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
)

const (
	testKey = "the key of these nodes"
	// probeHeaders is the size of a probe, less its payload.
	probeHeaders = 8 + 14 + 20 + 8
)

var (
	vip   = netip.MustParseAddr("10.200.0.1")
	group = decide.GroupOf(vip)
)

// network joins rosters with no sockets, in simulated time. It plays their kernels too.
type network struct {
	now    time.Duration
	random *rand.Rand
	loss   float64
	nodes  []*node
	queue  []datagram
	// recording has every message that was ever sent.
	recording []datagram
}

type datagram struct {
	from *node
	to   netip.AddrPort
	data []byte
}

type node struct {
	*roster
	*network
	address        netip.Addr
	started, due   time.Duration
	agentDown      bool
	kernelDown     bool
	tunnelFiltered bool
}

func newNetwork(seed uint64, nodes int) *network {
	n := &network{random: rand.New(rand.NewPCG(seed, 0))}
	for range nodes {
		n.add(testKey)
	}
	return n
}

func (n *network) add(key string) *node {
	i := len(n.nodes) + 1
	x := &node{network: n, address: netip.AddrFrom4([4]byte{10, 1, byte(i >> 8), byte(i)})}
	n.nodes = append(n.nodes, x)
	x.start(decide.NodeID{2, 0, 0, 0, byte(i >> 8), byte(i)}, key, nil)
	return x
}

func (x *node) start(id decide.NodeID, key string, known []record) {
	x.roster, x.started, x.agentDown = newRoster(id, 1+x.random.Uint64N(1<<53), known, x), x.network.now, false
	x.step(func() {
		x.set(decide.Membership{
			Name: x.address.String(), Keys: []string{key}, Addresses: []netip.Addr{x.address},
			Roles: map[decide.Group]decide.Role{group: {Announces: true, Takes: true}}, VIPs: []netip.Addr{vip}, Uplinks: []decide.Link{{}},
		})
	})
}

func (x *node) setRole(role decide.Role) {
	own := x.own
	own.Roles = map[decide.Group]decide.Role{group: role}
	x.step(func() { x.set(own) })
}

// step does what Mesh.step does.
func (x *node) step(event func()) {
	x.roster.now = x.network.now - x.started
	if event != nil {
		event()
		if !x.changed {
			return
		}
	}
	x.due, x.changed = x.started+x.advance(), false
}

func (x *node) send(to netip.AddrPort, data []byte) {
	x.queue = append(x.queue, datagram{x, to, data})
	if to.Port() == v1alpha1.SiblingMessagePort {
		x.recording = append(x.recording, datagram{x, to, data})
	}
}

func (x *node) sendThrough(_ decide.Link, _ netip.Addr, data []byte) {
	x.send(messagePort(x.nodes[x.random.IntN(len(x.nodes))].address), data)
}

func (n *network) deliver(d datagram) {
	i := slices.IndexFunc(n.nodes, func(x *node) bool { return x.address == d.to.Addr() })
	if i < 0 || n.random.Float64() < n.loss {
		return
	}
	switch to := n.nodes[i]; {
	case to.kernelDown:
	case d.to.Port() == v1alpha1.SiblingTunnelPort:
		if to.members[d.from.id] != nil && !d.from.agentDown && !to.tunnelFiltered {
			d.from.step(func() { d.from.probeReturned(d.data[probeHeaders:]) })
		}
	case !to.agentDown:
		to.step(func() { to.receive(d.data, d.from.address) })
	}
}

func (n *network) pass(d time.Duration) {
	for end := n.now + d; n.now < end; n.now += 5 * time.Millisecond {
		queue := n.queue
		n.queue = nil
		for _, d := range queue {
			n.deliver(d)
		}
		for _, x := range n.nodes {
			if !x.agentDown && n.now >= x.due {
				x.step(nil)
			}
		}
	}
}

func (x *node) takers() int { return len(x.view().Groups[group].Takers) }

func TestAllFindEachOtherThroughTheVIPDespiteLoss(t *testing.T) {
	for seed := range uint64(5) {
		n := newNetwork(seed, 12)
		n.loss = 0.2
		n.pass(5 * time.Second)
		n.loss = 0
		n.pass(5 * time.Second)
		for _, x := range n.nodes {
			if x.takers() != 11 || !x.view().Why.OK() {
				t.Fatalf("seed %d: %v knows %+v", seed, x.address, x.view())
			}
		}
	}
}

func TestIdleTrafficOfOneNodeHardlyGrowsWithItsSiblings(t *testing.T) {
	n := newNetwork(1, 40)
	n.pass(5 * time.Second)
	n.recording = nil
	n.pass(10 * time.Second)
	if perSecond := len(n.recording) / len(n.nodes) / 10; perSecond > 15 || n.nodes[0].takers() != 39 {
		t.Errorf("a node sends %d messages a second, and has %d takers", perSecond, n.nodes[0].takers())
	}
}

func TestNodeWithAnotherKeyIsNeverAnswered(t *testing.T) {
	n := newNetwork(1, 2)
	stranger := n.add("some other long key")
	n.pass(10 * time.Second)
	answered := slices.ContainsFunc(n.recording, func(d datagram) bool {
		msg, _ := open(d.data, n.nodes[0].keys)
		return d.to.Addr() == stranger.address && msg.Echo != stamp{}
	})
	if answered || len(stranger.members) > 0 || n.nodes[0].takers() != 1 {
		t.Errorf("answered is %v; it knows %d, and the others %d", answered, len(stranger.members), n.nodes[0].takers())
	}
}

func TestRecordedMessagesChangeNothing(t *testing.T) {
	for name, change := range map[string]func(a, b *node){
		"the sender falls sick": func(_, b *node) { b.setRole(decide.Role{}) },
		"the sender leaves":     func(_, b *node) { b.step(b.leave) },
		"the sender dies":       func(_, b *node) { b.agentDown, b.kernelDown = true, true },
		"the sender restarts sick": func(_, b *node) {
			b.start(b.id, testKey, b.records())
			b.setRole(decide.Role{})
		},
		"the receiver restarts after the sender has died": func(a, b *node) {
			b.agentDown, b.kernelDown = true, true
			a.start(a.id, testKey, a.records())
		},
	} {
		for _, wait := range []time.Duration{2 * time.Second, time.Hour / 4} {
			n := newNetwork(1, 2)
			a, b := n.nodes[0], n.nodes[1]
			n.pass(3 * time.Second)
			if a.view().Groups[group].Announcers == nil {
				t.Fatal("they have not met")
			}
			recording := n.recording
			change(a, b)
			n.pass(wait)
			before := a.view()
			for _, d := range recording {
				a.step(func() { a.receive(d.data, netip.MustParseAddr("192.0.2.66")) })
			}
			if after := a.view(); after.Groups[group].Announcers != nil || !reflect.DeepEqual(before, after) {
				t.Errorf("%s, and %v pass: %+v became %+v", name, wait, before, after)
			}
			for _, d := range n.queue {
				if d.to.Addr() != a.address && d.to.Addr() != b.address {
					t.Errorf("%s: an answer went to %v", name, d.to)
				}
			}
		}
	}
}

func TestTunnelStates(t *testing.T) {
	n := newNetwork(1, 2)
	a, b := n.nodes[0], n.nodes[1]
	want := func(after time.Duration, state decide.TunnelState, why v1alpha1.Reason) {
		t.Helper()
		n.pass(after)
		if got := a.view().Nodes[0]; got.Tunnel != state || got.Status.Reason != why {
			t.Fatalf("at %v: %+v", n.now, got)
		}
	}
	want(time.Second, decide.TunnelUp, "")

	// A stall of this node's own agent counts against nobody.
	a.agentDown = true
	n.pass(time.Minute)
	a.agentDown = false
	for range 100 {
		n.pass(10 * time.Millisecond)
		if state := a.view().Nodes[0].Tunnel; state != decide.TunnelUp {
			t.Fatalf("after a stall, the state is %v", state)
		}
	}

	b.agentDown = true
	want(time.Minute, decide.TunnelUp, reason.SiblingAgentSilent)
	b.agentDown = false
	want(2*time.Second, decide.TunnelUp, "")
	b.tunnelFiltered = true
	want(10*time.Second, decide.TunnelUnsure, reason.SiblingTunnelFiltered)
	want(livingDownAfter, decide.TunnelDown, reason.SiblingTunnelFiltered)
	b.tunnelFiltered = false
	want(2*time.Second, decide.TunnelUp, "")
	b.agentDown, b.kernelDown = true, true
	want(unsureAfter+2*tick, decide.TunnelUnsure, "")
	want(downAfter-unsureAfter, decide.TunnelDown, reason.SiblingUnreachable)
	n.pass(forgetAfter)
	if nodes := a.view().Nodes; nodes != nil {
		t.Errorf("it still has %+v", nodes)
	}
}

// FuzzMessage gives a roster whatever a node that has the key could send, and whatever any other could.
func FuzzMessage(f *testing.F) {
	n := newNetwork(1, 2)
	n.pass(time.Second)
	for _, d := range n.recording[len(n.recording)-4:] {
		msg, _ := open(d.data, n.nodes[0].keys)
		data, _ := json.Marshal(msg)
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		n := newNetwork(1, 2)
		n.pass(100 * time.Millisecond)
		a := n.nodes[0]
		before := fmt.Sprint(a.view())
		a.receive(data, vip)
		a.receive(slices.Concat(a.keys[0].tag[:], data), vip)
		a.probeReturned(data)
		if after := fmt.Sprint(a.view()); after != before {
			t.Errorf("without the key, %s became %s", before, after)
		}
		a.step(func() { a.receive(a.keys[0].aead.Seal(slices.Clone(a.keys[0].tag[:]), nil, data, nil), vip) })
		n.pass(tick)
		for _, sibling := range a.view().Nodes {
			if !sibling.Address.IsGlobalUnicast() || sibling.ID == a.id {
				t.Errorf("got %+v", sibling)
			}
		}
	})
}
