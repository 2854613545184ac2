package bfd

import (
	"slices"
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bfd"

	"anyvip.dev/anyvip/internal/spec"
)

func newState(discriminator uint32) *machine {
	return &machine{timers: spec.BFD{Interval: 150 * time.Millisecond, Multiplier: 3}, state: wire.StateDown, discriminator: discriminator}
}

// talk exchanges packets until both sides have said all they have to, and reports whether either saw a failure.
func talk(a, b *machine) (failed bool) {
	for range 6 {
		p := a.packet(false)
		accepted, f := b.receive(p)
		if accepted && p.Poll {
			a.receive(b.packet(true))
		}
		failed, a, b = failed || f, b, a
	}
	return failed
}

func upPair(t *testing.T) (node, peer *machine) {
	t.Helper()
	node, peer = newState(1), newState(2)
	if node.sendInterval() != slowInterval {
		t.Fatalf("sends every %v while down", node.sendInterval())
	}
	if talk(node, peer) || node.state != wire.StateUp || peer.state != wire.StateUp || node.polling || node.detectionTime() != 450*time.Millisecond {
		t.Fatalf("did not come up: %+v, %+v", node, peer)
	}
	return node, peer
}

func TestBFDFailures(t *testing.T) {
	if newState(1).expire() {
		t.Error("a session that never came up failed")
	}
	node, peer := upPair(t)
	if !peer.expire() {
		t.Error("silence was no failure")
	}
	if _, failed := node.receive(peer.packet(false)); !failed {
		t.Error("the peer's Down was no failure")
	}
	node, peer = upPair(t)
	peer.state = wire.StateAdminDown
	if _, failed := node.receive(peer.packet(false)); failed || node.state != wire.StateDown {
		t.Errorf("AdminDown: failed %v, state %v", failed, node.state)
	}
}

func TestBFDSuccessorResumesUnnoticed(t *testing.T) {
	_, peer := upPair(t)
	successor := newState(77)
	if talk(peer, successor) || successor.state != wire.StateUp || peer.state != wire.StateUp {
		t.Errorf("%+v, %+v", successor, peer)
	}
	stray := peer.packet(false)
	stray.YourDiscriminator = 78
	if accepted, _ := successor.receive(stray); accepted {
		t.Error("took another session's packet")
	}
}

func TestBFDSlowsDownOnlyOnceThePeerKnows(t *testing.T) {
	node, peer := upPair(t)
	node.setTimers(spec.BFD{Interval: 2 * time.Second, Multiplier: 3})
	if got := node.sendInterval(); got != 150*time.Millisecond {
		t.Errorf("before the poll ends: %v", got)
	}
	if talk(node, peer) || node.sendInterval() != 2*time.Second || peer.detectionTime() != 6*time.Second {
		t.Errorf("%+v, %+v", node, peer)
	}
}

// FuzzBFDInput wants no run of packets to leave a session unable to send, or sending without pause.
func FuzzBFDInput(f *testing.F) {
	peer := newState(2)
	down := peer.packet(false)
	talk(newState(1), peer)
	up := peer.packet(false)
	first, _ := down.MarshalBinary()
	second, _ := up.MarshalBinary()
	f.Add(append(first, second...))
	f.Fuzz(func(t *testing.T, data []byte) {
		node := newState(1)
		for packet := range slices.Chunk(data, len(first)) {
			var p wire.BFDHeader
			if p.UnmarshalBinary(packet) != nil {
				continue
			}
			accepted, _ := node.receive(p)
			reply := node.packet(false)
			if _, err := reply.MarshalBinary(); err != nil || reply.MyDiscriminator == 0 ||
				node.sendInterval() < node.timers.Interval || accepted && node.detectionTime() < node.timers.Interval {
				t.Fatalf("after %+v: %+v, %v", p, node, err)
			}
		}
	})
}
