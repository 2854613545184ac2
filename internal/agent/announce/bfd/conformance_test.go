package bfd

import (
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bfd"
)

// These tests walk RFC 5880's state machine. test/fabric has a scripted peer on the wire.

const (
	adminDown = wire.StateAdminDown
	down      = wire.StateDown
	initial   = wire.StateInit
	up        = wire.StateUp
)

func fromPeer(state wire.StateType) wire.BFDHeader {
	return wire.BFDHeader{
		Version: 1, State: state, DetectTimeMultiplier: 5, MyDiscriminator: 2, YourDiscriminator: 1,
		DesiredMinTxInterval: 200_000, RequiredMinRxInterval: 300_000,
	}
}

func inState(t *testing.T, state wire.StateType) *machine {
	t.Helper()
	b := newState(1)
	for _, step := range map[wire.StateType][]wire.StateType{down: {adminDown}, initial: {down}, up: {down, up}}[state] {
		b.receive(fromPeer(step))
	}
	if b.state != state {
		t.Fatalf("reached %v, not %v", b.state, state)
	}
	return b
}

// Section 6.8.6.
func TestEachPacketInEachState(t *testing.T) {
	const signalled = wire.DiagnosticNeighborSignaledSessionDown
	for _, c := range []struct {
		state, packet, want wire.StateType
		diagnostic          wire.DiagnosticType
		failed              bool
	}{
		{state: down, packet: adminDown, want: down},
		{state: down, packet: down, want: initial},
		{state: down, packet: initial, want: up},
		{state: down, packet: up, want: down},
		{state: initial, packet: adminDown, want: down, diagnostic: signalled},
		{state: initial, packet: down, want: initial},
		{state: initial, packet: initial, want: up},
		{state: initial, packet: up, want: up},
		{state: up, packet: adminDown, want: down, diagnostic: signalled},
		{state: up, packet: down, want: down, diagnostic: signalled, failed: true},
		{state: up, packet: initial, want: up},
		{state: up, packet: up, want: up},
	} {
		b := inState(t, c.state)
		accepted, failed := b.receive(fromPeer(c.packet))
		if p := b.packet(false); !accepted || failed != c.failed || p.State != c.want || p.Diagnostic != c.diagnostic || p.YourDiscriminator != 2 {
			t.Errorf("%+v: failed %v, sends %+v", c, failed, p)
		}
	}
}

// Sections 6.8.1 and 6.8.4.
func TestDetectionTimeEndsInEachState(t *testing.T) {
	for _, state := range []wire.StateType{down, initial, up} {
		b := inState(t, state)
		if got := b.detectionTime(); got != time.Second {
			t.Errorf("%v: the detection time is %v", state, got)
		}
		failed := b.expire()
		p := b.packet(false)
		expired := p.Diagnostic == wire.DiagnosticControlDetectionTimeExpired
		if failed != (state == up) || expired != (state != down) || p.State != down || p.YourDiscriminator != 0 || p.DesiredMinTxInterval < 1_000_000 {
			t.Errorf("%v: failed %v, sends %+v", state, failed, p)
		}
	}
}

// Section 6.8.6.
func TestInvalidPacketsChangeNothing(t *testing.T) {
	for name, spoil := range map[string]func(*wire.BFDHeader){
		"version":                  func(p *wire.BFDHeader) { p.Version = 0 },
		"no multiplier":            func(p *wire.BFDHeader) { p.DetectTimeMultiplier = 0 },
		"multipoint":               func(p *wire.BFDHeader) { p.Multipoint = true },
		"no discriminator":         func(p *wire.BFDHeader) { p.MyDiscriminator = 0 },
		"another session":          func(p *wire.BFDHeader) { p.YourDiscriminator = 9 },
		"up with no session":       func(p *wire.BFDHeader) { p.State, p.YourDiscriminator = up, 0 },
		"unexpected authenticator": func(p *wire.BFDHeader) { p.AuthPresent = true },
	} {
		for _, state := range []wire.StateType{down, initial, up} {
			b, p := inState(t, state), fromPeer(down)
			before := *b
			spoil(&p)
			if accepted, _ := b.receive(p); accepted || *b != before {
				t.Errorf("%s in %v: %+v", name, state, b)
			}
		}
	}
}

// Sections 6.5 and 6.8.7.
func TestWhenPacketsAreSent(t *testing.T) {
	b := inState(t, up)
	if p, answer := b.packet(false), b.packet(true); !p.Poll || p.Final || answer.Poll || !answer.Final {
		t.Errorf("on speeding up, sends %+v and answers %+v", p, answer)
	}
	p := fromPeer(up)
	p.Demand = true
	if b.receive(p); !b.sendsPeriodically() {
		t.Error("demand mode has stopped a poll")
	}
	p.Final = true
	if b.receive(p); b.sendsPeriodically() || b.packet(false).Poll {
		t.Error("sends on in demand mode")
	}
	if b.receive(fromPeer(up)); !b.sendsPeriodically() || b.sendInterval() != 300*time.Millisecond {
		t.Errorf("sends every %v", b.sendInterval())
	}
	p = fromPeer(up)
	p.RequiredMinRxInterval = 0
	if b.receive(p); b.sendsPeriodically() {
		t.Error("sends to a peer that wants no packets")
	}
}
