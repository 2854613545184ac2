package layer2

import (
	"maps"
	"net/netip"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
)

const (
	// watchInterval is how often each watched host is asked about one of its addresses.
	watchInterval = 100 * time.Millisecond
	// auditInterval is how often one of the node's own addresses is probed, to find a host that has quietly taken it too.
	auditInterval = 2 * time.Second
)

// wire sends the messages of ARP or NDP on one link, without waiting. Any may be lost.
type wire interface {
	// ask asks a host for an address, or all hosts if that is zero.
	ask(addr, source netip.Addr, host decide.MAC)
	// probe asks all hosts, in the form that says that the sender wants the address.
	probe(addr netip.Addr)
	// announce tells all hosts that the address is at this node.
	announce(addr netip.Addr)
	answer(question message)
}

// message is what another host has sent about an address.
type message struct {
	from decide.MAC
	// source is the sender's own address, and is unspecified in a probe.
	source netip.Addr
	// asks is the address that it looks for, and has the one that it says is its own. Either may be invalid.
	asks, has netip.Addr
	// solicited is true of an answer to this node.
	solicited bool
}

// segment has the claims of one IP family on one link. It has no sockets and no clock.
type segment struct {
	wire      wire
	addresses map[netip.Addr]*address
	// asked has, for each watched host, the address that it was last asked about.
	asked map[decide.MAC]*address
	// owners has the own addresses of the watched siblings that have missed a question.
	owners           map[netip.Addr]*ownerKernel
	watchAt, auditAt time.Time
}

// ownerKernel is the state of asking a sibling's kernel for its own address.
type ownerKernel struct {
	unanswered int
	askedAt    time.Time
}

func newSegment(w wire) *segment {
	return &segment{wire: w, addresses: map[netip.Addr]*address{}, owners: map[netip.Addr]*ownerKernel{}}
}

func (s *segment) set(now time.Time, claims map[netip.Addr]decide.Claim) {
	for addr := range s.addresses {
		if _, ok := claims[addr]; !ok {
			delete(s.addresses, addr)
		}
	}
	for addr, claim := range claims {
		if s.addresses[addr] == nil {
			s.addresses[addr] = &address{Addr: addr, wire: s.wire}
		}
		s.addresses[addr].set(now, claim)
	}
}

// receive reports whether a message has changed an address's state or timer.
func (s *segment) receive(now time.Time, m message) (changed bool) {
	if kernel := s.owners[m.has]; kernel != nil {
		kernel.unanswered = 0
	}
	if a := s.addresses[m.has]; a != nil {
		changed = a.phase != watching || a.holder != m.from
		a.heardAnswer(now, m.from, m.solicited)
	}
	switch a := s.addresses[m.asks]; {
	case a == nil || m.asks == m.has:
	case a.phase == answering:
		s.wire.answer(m)
	case m.source.IsUnspecified():
		a.heardProbe(now, m.from)
	}
	return changed
}

// advance sends what is due, and returns when to call it again.
func (s *segment) advance(now time.Time) time.Time {
	if !now.Before(s.watchAt) {
		s.watch(now)
	}
	if !now.Before(s.auditAt) {
		s.audit(now)
	}
	next := s.auditAt
	sooner := func(t time.Time) {
		if !t.IsZero() && t.Before(next) {
			next = t
		}
	}
	for _, a := range s.addresses {
		if !a.due.IsZero() && !now.Before(a.due) {
			a.step(now, s.kernelAnswers(now, a))
		}
		sooner(a.due)
		if a.phase == watching {
			sooner(s.watchAt)
		}
	}
	return next
}

// kernelAnswers reports whether the kernel of a watched owner has answered lately, and asks it again.
func (s *segment) kernelAnswers(now time.Time, a *address) bool {
	own := a.claim.Owner
	if !own.IsValid() || a.sent == 0 {
		return false
	}
	if s.owners[own] == nil {
		s.owners[own] = &ownerKernel{}
	}
	kernel := s.owners[own]
	if now.Sub(kernel.askedAt) >= retryInterval {
		s.wire.ask(own, a.claim.Link.Source(own), a.holder)
		kernel.unanswered, kernel.askedAt = kernel.unanswered+1, now
	}
	return kernel.unanswered < missLimit
}

// watch asks each host about one of its addresses, in turn. If one has not answered, it is asked about them all.
func (s *segment) watch(now time.Time) {
	missed := map[decide.MAC]bool{}
	for host, a := range s.asked {
		missed[host] = s.addresses[a.Addr] == a && a.phase == watching && a.sent == 1
	}
	next := map[decide.MAC]*address{}
	for _, a := range s.addresses {
		switch {
		case a.phase != watching || !a.due.IsZero():
		case missed[a.holder]:
			a.sent, a.due = 1, now
		case next[a.holder] == nil || a.checkedAt.Before(next[a.holder].checkedAt):
			next[a.holder] = a
		}
	}
	for _, a := range next {
		a.ask(a.holder)
		a.sent, a.checkedAt = max(a.sent, 1), now
	}
	s.asked, s.watchAt = next, now.Add(watchInterval)
}

func (s *segment) audit(now time.Time) {
	var oldest *address
	for _, a := range s.addresses {
		if a.phase == answering && (oldest == nil || a.checkedAt.Before(oldest.checkedAt)) {
			oldest = a
		}
	}
	maps.DeleteFunc(s.owners, func(_ netip.Addr, k *ownerKernel) bool { return now.Sub(k.askedAt) > time.Minute })
	if oldest != nil {
		s.wire.probe(oldest.Addr)
		oldest.checkedAt = now
	}
	s.auditAt = now.Add(auditInterval)
}
