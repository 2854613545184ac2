package layer2

import (
	"bytes"
	"net/netip"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
)

const (
	// probeInterval is the time between the probes of an address, of which probeCount must go
	// unanswered before the node answers for it.
	probeInterval = 50 * time.Millisecond
	probeCount    = 3
	// retryInterval is the time after which an unanswered question is asked again.
	retryInterval = 25 * time.Millisecond
	// challengeTime is how long a host that has used the address gets to show that it answers for it.
	challengeTime = 250 * time.Millisecond
)

// announcePauses come between the announcements of an address. The later ones make up for any that are lost.
var announcePauses = []time.Duration{200 * time.Millisecond, time.Second, 2 * time.Second}

// phase is what the node does about an address.
type phase int

const (
	// watching asks the host that answers for the address whether it still does.
	watching phase = iota
	// probing makes sure that no host answers, and that no other node is about to.
	probing
	// answering answers for the address.
	answering
)

// address is the state of one claim. It has no sockets and no clock.
type address struct {
	netip.Addr
	claim decide.Claim
	wire  wire
	phase phase
	// due is when to take the next step, or zero for never.
	due time.Time
	// sent counts the questions, probes or announcements of this phase. An answer clears it while watching.
	sent int
	// holder is the other host that was last heard to have the address, or zero.
	holder decide.MAC
	// silent is true once a watched sibling has stopped answering.
	silent bool
	// checkedAt is when the address last had its turn in the segment's routine.
	checkedAt time.Time
}

// set takes a claim, which may be the same as before.
func (a *address) set(now time.Time, claim decide.Claim) {
	old := a.claim
	a.claim = claim
	if old.Action == decide.Watch && claim.Action == decide.Acquire {
		a.holder = decide.MAC{} // It was a sibling, which has let go.
	}
	switch {
	case claim.Round == old.Round:
	case claim.Action == decide.Watch:
		a.holder = decide.MAC{}
		a.enter(watching, now)
	case a.phase == answering:
		// After a partition the node may be about to lose the address, or to learn of siblings that have connections.
		a.enter(answering, now.Add(challengeTime))
	case claim.Action == decide.TakeOver && old.Action != decide.TakeOver:
		a.enter(answering, now)
	default:
		a.enter(probing, now)
	}
}

func (a *address) enter(p phase, due time.Time) { a.phase, a.due, a.sent, a.silent = p, due, 0, false }

func (a *address) isDue(now time.Time) bool { return !a.due.IsZero() && !now.Before(a.due) }

// giveUp takes the watched host for gone.
func (a *address) giveUp(now time.Time) {
	a.holder = decide.MAC{}
	if a.claim.Action != decide.Watch {
		a.enter(probing, now)
		return
	}
	a.enter(watching, time.Time{})
	a.silent = true
}

// step sends what is due.
func (a *address) step(now time.Time) {
	if a.phase == probing && a.sent == probeCount {
		a.holder = decide.MAC{}
		a.enter(answering, now)
	}
	switch a.phase {
	case watching:
		a.ask(a.holder)
		a.due = now.Add(retryInterval)
	case probing:
		a.due = now.Add(probeInterval)
		a.wire.probe(a.Addr)
		if a.Is6() {
			a.ask(decide.MAC{}) // A program that answers in the kernel's place may not answer a probe, which has no source.
		}
	case answering:
		a.wire.announce(a.Addr)
		a.due = time.Time{}
		if a.sent < len(announcePauses) {
			a.due = now.Add(announcePauses[a.sent])
		}
	}
	a.sent++
}

func (a *address) ask(host decide.MAC) { a.wire.ask(a.Addr, a.claim.Link.Source(a.Addr), host) }

// heardAnswer takes in another host's word that it has the address. It is solicited if it answers this node.
func (a *address) heardAnswer(now time.Time, from decide.MAC, solicited bool) {
	if a.phase == answering && !solicited {
		// The host may only have let the address slip into a packet. If it does not answer, the neighbours are set right.
		a.ask(from)
		a.enter(answering, now.Add(challengeTime))
		return
	}
	a.holder = from
	a.enter(watching, time.Time{})
}

// heardProbe lets the node with the lower MAC address go first, of two that probe at once.
func (a *address) heardProbe(now time.Time, from decide.MAC) {
	if a.phase == probing && bytes.Compare(from[:], a.claim.Link.MAC[:]) < 0 {
		a.enter(probing, now.Add(2*probeInterval))
	}
}

func (a *address) state() decide.ClaimState {
	state := decide.ClaimState{Round: a.claim.Round, Delivered: a.phase == answering, Silent: a.silent}
	if a.claim.Action != decide.Watch && a.phase != answering && a.holder != (decide.MAC{}) {
		state.Why = reason.Because(reason.ForeignHost, "the host with the MAC address %v answers for %v on %s", a.holder, a.Addr, a.claim.Link.Name)
	}
	return state
}
