// Package bgp announces routes to switches and watches the path with BFD.
//
// GoBGP supplies both wire formats. The sessions are this package's own, because
// a speaker that only dials out and only announces needs no routing table: what
// a peer sends is dropped as it is read, apart from a default route, so it can
// be neither passed on nor piled up. A session also connects at once, and knows
// exactly why it is down.
package bgp

import (
	"net/netip"
	"sync"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
)

// Target is a session and all that it should carry.
type Target struct {
	decide.Session
	Routes decide.Table
	// Feed has further routes, and stays the same while the session does. Routes go first.
	Feed *Feed
	// Partial holds back End-of-RIB, so that a peer keeps a predecessor's routes
	// until we know which of them still stand.
	Partial bool
}

// Status describes a session.
type Status struct {
	Established bool
	// Why says why the session is down or, if it is established, what it lacks.
	Why   reason.Why
	Since time.Time
	BFD   v1alpha1.BFDState
	Offer
	// Local is the session's own address.
	Local netip.Addr
	// Gateway4 and Gateway6 are the next hops of the default routes that the peer sent.
	Gateway4, Gateway6 netip.Addr
}

// Offer is what a peer's OPEN said.
type Offer struct {
	ASN             uint32
	IPv4, IPv6      bool
	GracefulRestart bool // and we offered it too
	ExtendedNextHop bool // IPv4 routes may have an IPv6 next hop
	fourByteASN     bool
}

// Cannot says why the established session cannot carry a path in one IP family, if it cannot.
func (s Status) Cannot(is4 bool, path *decide.Path) reason.Why {
	switch {
	case is4 && !s.IPv4:
		return reason.Why{Reason: reason.FamilyMissing, Message: "the peer has not enabled IPv4 unicast for this session"}
	case !is4 && !s.IPv6:
		return reason.Why{Reason: reason.FamilyMissing, Message: "the peer has not enabled IPv6 unicast for this session"}
	case is4 && !path.NextHop.IsValid() && s.Local.Is6() && !s.ExtendedNextHop:
		return reason.Why{Reason: reason.NoNextHop, Message: "the link has no IPv4 address, and the peer has not enabled extended next hops (RFC 8950)"}
	}
	return reason.Why{}
}

// Options are a Speaker's surroundings.
type Options struct {
	// Node tells apart the router IDs of nodes that have no IPv4 address.
	Node string
	// Rival names another program on this host that has this session, or returns "".
	Rival func(local netip.Addr, remote netip.AddrPort) string
	// Changed is called, from any goroutine, when Status or Delivered may have changed.
	Changed func()
}

// Speaker keeps a set of sessions. Its methods are for one goroutine.
type Speaker struct {
	options  Options
	sessions map[decide.SessionID]*session
	running  sync.WaitGroup
	ended    time.Time // when a session with this node last ended
}

// NewSpeaker returns a Speaker with no sessions.
func NewSpeaker(options Options) *Speaker {
	return &Speaker{options: options, sessions: map[decide.SessionID]*session{}}
}

// Set makes targets the whole desired state, without waiting. Sessions are reset
// only for changes that BGP cannot make in flight. The tables must not be
// changed afterwards.
func (sp *Speaker) Set(targets []Target) {
	next := make(map[decide.SessionID]*session, len(targets))
	for _, t := range targets {
		next[t.ID()] = sp.sessions[t.ID()]
	}
	for id, s := range sp.sessions {
		if next[id] == nil {
			s.stop(errRemoved)
			sp.ended = time.Now()
		}
	}
	for _, t := range targets {
		if next[t.ID()] == nil {
			s, notBefore := newSession(sp.options, t), sp.ended.Add(cleanUpTime)
			sp.running.Go(func() { s.run(notBefore) })
			next[t.ID()] = s
		}
		next[t.ID()].set(t)
	}
	sp.sessions = next
}

// Resume tells the Speaker that another has just had this node's sessions.
func (sp *Speaker) Resume() { sp.ended = time.Now() }

// Status describes one of the sessions last set.
func (sp *Speaker) Status(id decide.SessionID) Status {
	s := sp.sessions[id]
	if s == nil {
		return connecting()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.status
}

// Delivered reports whether every established peer has received all that was last set, Feeds apart.
func (sp *Speaker) Delivered() bool {
	for _, s := range sp.sessions {
		s.mu.Lock()
		behind := s.status.Established && s.delivered != s.version
		s.mu.Unlock()
		if behind {
			return false
		}
	}
	return true
}

// Close ends all sessions, and with them the routes.
func (sp *Speaker) Close() { sp.end(errShutdown) }

// HandOver ends all sessions so that a successor can resume them: peers with
// graceful restart keep the routes, and their BFD sees no failure. Others first
// get a second to move the traffic.
func (sp *Speaker) HandOver() { sp.end(errHandOver) }

func (sp *Speaker) end(cause error) {
	for _, s := range sp.sessions {
		s.stop(cause)
	}
	clear(sp.sessions)
	sp.running.Wait()
}
