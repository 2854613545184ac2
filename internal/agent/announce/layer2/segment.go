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

// A host counts as silent after it has left so many questions in a row unanswered. Questions are
// counted, and not time, so that a pause of this process does not count against the host.
const (
	// deadLimit is for a sibling whose kernel does not answer for its own address either.
	deadLimit = 4
	// waryLimit takes its place for waryTime after any answer has come late, as on a busy node or network.
	waryLimit = 14
	waryTime  = time.Minute
	// busyLimit is for one whose kernel does. Its agent may only be busy, and meanwhile the kernel
	// serves the neighbours that know the way.
	busyLimit = 40
	// strangerLimit is for any other host.
	strangerLimit = 8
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
	// owners has the own addresses of the watched siblings that have missed a question.
	owners                      map[netip.Addr]*ownerKernel
	watchAt, auditAt, waryUntil time.Time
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
		if a.phase == watching && a.sent > 1 && m.solicited {
			s.waryUntil = now.Add(waryTime)
		}
		changed = true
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
		if a.phase == watching && a.isDue(now) && s.isSilent(now, a) {
			s.giveUpOn(now, a)
		}
	}
	for _, a := range s.addresses {
		if a.isDue(now) {
			a.step(now)
		}
		sooner(a.due)
		if a.phase == watching {
			sooner(s.watchAt)
		}
	}
	return next
}

// isSilent reports whether an address has had all its questions. For a sibling, it also asks that one's kernel.
func (s *segment) isSilent(now time.Time, a *address) bool {
	own := a.claim.Owner
	if !own.IsValid() || a.sent == 0 {
		return a.sent >= strangerLimit
	}
	if s.owners[own] == nil {
		s.owners[own] = &ownerKernel{}
	}
	kernel := s.owners[own]
	if now.Sub(kernel.askedAt) >= retryInterval {
		s.wire.ask(own, a.claim.Link.Source(own), a.holder)
		kernel.unanswered, kernel.askedAt = kernel.unanswered+1, now
	}
	limit := deadLimit
	if now.Before(s.waryUntil) {
		limit = waryLimit
	}
	return a.sent >= busyLimit || min(a.sent, kernel.unanswered) >= limit
}

// giveUpOn gives up on all the addresses of the host that has fallen silent on one.
func (s *segment) giveUpOn(now time.Time, one *address) {
	host := one.holder
	for _, a := range s.addresses {
		if a == one || a.phase == watching && a.holder == host && host != (decide.MAC{}) {
			a.giveUp(now)
		}
	}
}

// watch asks each host about one of its addresses, in turn, unless it has yet to answer about another.
func (s *segment) watch(now time.Time) {
	next := map[decide.MAC]*address{}
	for _, a := range s.addresses {
		other := next[a.holder]
		if a.phase == watching && (other == nil || !a.due.IsZero() || other.due.IsZero() && a.checkedAt.Before(other.checkedAt)) {
			next[a.holder] = a
		}
	}
	for _, a := range next {
		if a.due.IsZero() {
			a.due, a.checkedAt = now, now
		}
	}
	s.watchAt = now.Add(watchInterval)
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
