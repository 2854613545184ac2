package bgp

import (
	"net/netip"
	"reflect"
	"slices"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
)

const (
	// prefixesPerUpdate keeps IPv6 host routes and the largest attributes within BGP's 4,096 bytes.
	prefixesPerUpdate = 160
	// servicesPerRound bounds how many Services' routes go out before the sender looks for
	// more urgent changes.
	servicesPerRound = 500
)

// sender tells one connection the difference between what it has and what it should have.
type sender struct {
	*conn
	target target // That of the last round.
	// sent has what the peer has. A nil path was sent, but must be sent again.
	sent map[netip.Prefix]*path
	// urgent and backlog have the prefixes that may differ. Only Services' host routes wait in the backlog.
	urgent, backlog map[netip.Prefix]bool
	endOfRIBSent    bool
	// barred has the prefixes that the peer has no room for. For status, leftOut lists them and overLimit counts them.
	barred    map[netip.Prefix]bool
	leftOut   *decide.LeftOut
	overLimit reason.Why
}

func newSender(c *conn) *sender {
	return &sender{conn: c, sent: map[netip.Prefix]*path{}, urgent: map[netip.Prefix]bool{}, backlog: map[netip.Prefix]bool{}}
}

// queue marks a prefix as one that may differ, given intents that it has or had.
func (s *sender) queue(prefix netip.Prefix, intents ...[]announce.Intent) {
	for _, list := range intents {
		if len(list) > 0 && kindOf(prefix, list) != serviceAddress {
			s.urgent[prefix] = true
			return
		}
	}
	s.backlog[prefix] = true
}

// resend answers a ROUTE-REFRESH.
func (s *sender) resend() {
	for prefix := range s.sent {
		s.sent[prefix] = nil
		s.queue(prefix, s.target.Intents.Get(prefix))
	}
}

// sendRound sends all urgent changes, and some of the backlog. It reports whether more remain.
func (s *sender) sendRound(t target) (more bool, err error) {
	old := s.target
	s.target = t
	for prefix := range t.Intents.Differences(&old.Intents) {
		s.queue(prefix, t.Intents.Get(prefix), old.Intents.Get(prefix))
	}
	if t.HandOverStep != old.HandOverStep || !reflect.DeepEqual(t.Sessions, old.Sessions) {
		for prefix := range t.Intents.Prefixes() {
			s.queue(prefix, t.Intents.Get(prefix))
		}
	}

	s.keepWithinLimit()

	// New maps replace the empty ones, since a map that was once large stays slow to range over.
	due := s.urgent
	s.urgent = map[netip.Prefix]bool{}
	limit := len(due) + servicesPerRound
	for prefix := range s.backlog {
		if len(due) == limit {
			break
		}
		due[prefix] = true
		delete(s.backlog, prefix)
	}
	if len(s.backlog) == 0 {
		s.backlog = map[netip.Prefix]bool{}
	}

	messages, err := s.updates(due)
	if err != nil {
		return false, err
	}
	if !s.endOfRIBSent && !t.Loading && len(s.backlog) == 0 {
		s.endOfRIBSent = true
		if s.capabilities.IPv4 {
			messages = append(messages, wire.NewEndOfRib(wire.RF_IPv4_UC))
		}
		if s.capabilities.IPv6 {
			messages = append(messages, wire.NewEndOfRib(wire.RF_IPv6_UC))
		}
	}
	return len(s.backlog) > 0, s.send(messages...)
}

// batch is a set of routes that fit in the same UPDATEs. A nil path withdraws them.
type batch struct {
	path   *path
	family wire.Family
}

// updates returns the messages that bring some prefixes up to date, withdrawals first.
func (s *sender) updates(prefixes map[netip.Prefix]bool) ([]*wire.BGPMessage, error) {
	batches := map[batch][]wire.PathNLRI{}
	paths := map[pathKey]*path{}
	for prefix := range prefixes {
		want := s.wanted(prefix, paths)
		if s.barred[prefix] {
			want = nil
		}
		have, sent := s.sent[prefix]
		switch {
		case want == nil && sent:
			delete(s.sent, prefix)
		case !want.equal(have):
			s.sent[prefix] = want
		default:
			continue
		}
		b := batch{want, wire.RF_IPv6_UC}
		if prefix.Addr().Is4() {
			b.family = wire.RF_IPv4_UC
		}
		nlri, _ := wire.NewIPAddrPrefix(prefix) // It fails only for an invalid prefix.
		batches[b] = append(batches[b], wire.PathNLRI{NLRI: nlri})
	}

	var withdrawals, announcements []*wire.BGPMessage
	for b, all := range batches {
		for nlris := range slices.Chunk(all, prefixesPerUpdate) {
			message, err := s.update(b, nlris)
			switch {
			case err != nil:
				return nil, err
			case b.path == nil:
				withdrawals = append(withdrawals, message)
			default:
				announcements = append(announcements, message)
			}
		}
	}
	return append(withdrawals, announcements...), nil
}

type pathKey struct {
	announce.Intent
	addr netip.Addr
}

// wanted returns the path of the first of a prefix's intents that the session can carry, or nil.
// It keeps the paths that it builds in paths, so that routes share them.
func (s *sender) wanted(prefix netip.Prefix, paths map[pathKey]*path) *path {
	is4 := prefix.Addr().Is4()
	if !s.target.PeerLacks(decide.SessionState{Capabilities: s.capabilities, Local: s.local}, is4).OK() {
		return nil
	}
	for _, intent := range s.target.Intents.Get(prefix) {
		if intent.Covered {
			continue
		}
		intent.Step = max(intent.Step, s.target.Step)
		if !s.capabilities.GracefulRestart {
			intent.Step = max(intent.Step, s.target.HandOverStep)
		}
		key := pathKey{intent, decide.AnyAddress(is4)}
		// Only the reverse-path filter tells one static VIP from another. Elsewhere they share a path, and so an UPDATE.
		if s.target.Link.FiltersStrictly(is4) && len(intent.Advertisement.Addresses) > 0 {
			key.addr = prefix.Addr()
		}
		if _, built := paths[key]; !built {
			paths[key] = pathFor(s.target.Session, s.target.Sessions, intent, key.addr)
		}
		if paths[key] != nil {
			return paths[key]
		}
	}
	return nil
}
