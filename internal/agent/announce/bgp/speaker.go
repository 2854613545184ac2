// Package bgp announces routes to switches.
//
// GoBGP encodes the messages. The sessions are this package's own, because
// a speaker that only announces needs no routing table: what
// a peer sends is dropped as it is read, apart from a default route, so it can
// be neither passed on nor piled up. A session also connects at once, and knows
// exactly why it is down.
package bgp

import (
	"context"
	"math"
	"net/netip"
	"sync"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
)

// Options are a Speaker's surroundings.
type Options struct {
	// Node tells apart the router IDs of nodes that have no IPv4 address.
	Node string
	// Resumes is true if another Speaker has just had this node's sessions.
	Resumes bool
	// AfterCrash is true if that Speaker did not hand them over.
	AfterCrash bool
	// Rival names another program on this host that has this session, or returns "".
	Rival    func(local netip.Addr, remote netip.AddrPort) string
	Firewall Firewall
	// Changed is called, from any goroutine, when Announced may have changed.
	Changed func()
}

// Firewall is the node's own packet filter.
type Firewall interface {
	// StopsDial reports whether the node drops its own TCP SYN.
	StopsDial(from netip.Addr, to netip.AddrPort) bool
	// MarkEstablished makes a stateful firewall take a UDP flow that it has let through for an established one.
	MarkEstablished(from, to netip.AddrPort)
	// Arrivals sends, until ctx ends, the port of each UDP packet or TCP SYN that reaches the
	// node's links, whether or not the node then drops it.
	Arrivals(ctx context.Context, protocol int, from, to netip.Addr, ports ...uint16) <-chan uint16
}

// Speaker keeps a set of sessions. Its methods are for one goroutine.
type Speaker struct {
	options   Options
	sessions  map[decide.SessionID]*session
	listeners listeners
	running   sync.WaitGroup
	ended     time.Time // When a session with this node last ended.
}

// target is one session, and the announcements that it takes its routes from.
type target struct {
	decide.Session
	decide.Announcements
}

// NewSpeaker returns a Speaker with no sessions.
func NewSpeaker(options Options) *Speaker {
	speaker := &Speaker{options: options, listeners: listeners{open: map[netip.AddrPort]*listener{}}}
	if options.Resumes {
		speaker.ended = time.Now()
	}
	return speaker
}

// Set replaces the sessions and routes, without waiting. Sessions are reset only for
// changes that BGP cannot make in flight.
func (sp *Speaker) Set(announcements decide.Announcements) {
	targets := map[decide.SessionID]target{}
	for _, s := range announcements.Sessions {
		if s.Blocked.OK() {
			targets[s.ID()] = target{s, announcements}
		}
	}
	running := map[decide.SessionID]*session{}
	for id, s := range sp.sessions {
		if t, wanted := targets[id]; wanted {
			s.set(t)
			running[id] = s
		} else {
			s.stop(errRemoved)
			sp.ended = time.Now()
		}
	}
	for id, t := range targets {
		if running[id] == nil {
			s, notBefore := newSession(sp.options, &sp.listeners, t), sp.ended.Add(cleanUpTime)
			sp.running.Go(func() { s.run(notBefore) })
			running[id] = s
		}
	}
	sp.sessions = running
	sp.options.AfterCrash = sp.options.AfterCrash && len(running) == 0 // Later sessions are new to their peers.
}

// Announced describes the sessions last set.
func (sp *Speaker) Announced() decide.Announced {
	announced := decide.Announced{Sessions: map[decide.SessionID]decide.SessionState{}, Delivered: math.MaxUint64}
	for id, s := range sp.sessions {
		s.mu.Lock()
		announced.Sessions[id] = s.describe()
		if s.state.Established {
			announced.Delivered = min(announced.Delivered, s.delivered)
		}
		s.mu.Unlock()
	}
	return announced
}

// Close ends all sessions, and with them the routes.
func (sp *Speaker) Close() { sp.end(errShutdown) }

// HandOver ends all sessions so that the next agent can resume them: peers with
// graceful restart keep the routes, and their BFD sees no failure.
func (sp *Speaker) HandOver() { sp.end(errHandOver) }

func (sp *Speaker) end(cause error) {
	for _, s := range sp.sessions {
		s.stop(cause)
	}
	sp.sessions = nil
	sp.running.Wait()
}
