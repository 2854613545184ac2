package siblings

import (
	"bytes"
	"crypto/rand"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/hostnet/passing"
)

const (
	// A node probes each sibling's tunnel every tick, or less often if it would otherwise send
	// more than one probe in each probeSpacing.
	probeSpacing = 25 * time.Millisecond
	// siblingsPerPace is how many siblings add one more of each of the times below.
	siblingsPerPace = 16
	// firstRetry is the pace for a new sibling, whose kernel learns of this node within moments.
	firstRetry = 10 * time.Millisecond
	// unsureAfter is how long probes go unanswered before a sibling gets no more packets.
	unsureAfter = 2 * tick
	// downAfter is how long before its connections are reset. It is enough for a node with two
	// uplinks to notice the loss of one, and for its siblings to find its other address.
	downAfter = 6 * tick
	// newDownAfter is that time for a sibling that has just been heard from, since a busy kernel
	// may take seconds to apply the rules for it.
	newDownAfter = 5 * time.Second
	// livingDownAfter is that time for a sibling whose tunnel has worked, and whose messages still
	// arrive. A firewall that reloads lets those through for a while, and stops the tunnel.
	livingDownAfter = 30 * time.Second
)

// tunnel is the state of probing one sibling. A probe goes through the tunnel, and the sibling's
// kernel sends it back, so it tests the rules on both nodes and needs no agent on the other.
type tunnel struct {
	address netip.Addr
	// token is in the probes since the last answer, and is empty if there are none.
	token string
	// silence adds up the waits that ended with no answer. Unlike the time since the last answer,
	// it does not grow while this process is stalled.
	silence, wait       time.Duration
	probeAt, answeredAt time.Duration
	probeInterval       time.Duration
	proven              bool
}

func (m *member) state() decide.TunnelState {
	patience := downAfter
	switch {
	case m.outlivesTunnel():
		patience = livingDownAfter
	case m.heard && !m.proven:
		patience = newDownAfter
	}
	switch {
	case m.silence >= patience:
		return decide.TunnelDown
	case m.silence >= unsureAfter || !m.proven:
		return decide.TunnelUnsure
	}
	return decide.TunnelUp
}

// outlivesTunnel reports whether messages have kept coming for a while since the last probe came back.
func (m *member) outlivesTunnel() bool {
	return m.proven && m.heard && m.heardAt >= m.answeredAt+m.probeInterval+2*tick
}

// tunnelAddresses are the member's addresses in the IP family of this node's tunnel.
func (r *roster) tunnelAddresses(m *member) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(m.Addresses), func(addr netip.Addr) bool { return addr.Is4() != r.own.Addresses[0].Is4() })
}

// chooseAddress turns to the address that a message came from, unless the tunnel works as it is.
func (r *roster) chooseAddress(m *member, source netip.Addr) {
	usable, before := r.tunnelAddresses(m), m.address
	switch {
	case m.silence > 0 && slices.Contains(usable, source):
		m.address = source
	case slices.Contains(usable, m.address):
	case len(usable) > 0:
		m.address = usable[0]
	default:
		m.address = m.Addresses[0]
	}
	r.changed = r.changed || m.address != before
}

func (r *roster) probe(m *member) {
	before, why := m.state(), m.why()
	if m.token == "" {
		m.token = rand.Text()
	} else {
		m.silence = min(m.silence+m.wait, livingDownAfter)
	}
	r.changed = r.changed || m.state() != before || m.why() != why
	for _, addr := range r.tunnelAddresses(m) {
		if addr == m.address || m.silence > 0 {
			payload := slices.Concat(m.ID[:], []byte(m.token), addr.AsSlice())
			r.send(netip.AddrPortFrom(addr, v1alpha1.SiblingTunnelPort), passing.Probe(r.id, m.ID, payload))
		}
	}
	// Among many siblings all waits are longer, or else a busy moment would bring on a storm of probes.
	pace := time.Duration(1 + len(r.members)/siblingsPerPace)
	switch {
	case m.state() == decide.TunnelDown:
		m.wait = r.heartbeatInterval()
		m.probeAt = r.after(m.wait)
	case m.proven:
		m.wait, m.probeAt = tick, r.after(pace*tick)
	default:
		m.wait = min(max(m.silence/2, pace*firstRetry), tick)
		m.probeAt = r.now + pace*m.wait
	}
	// The sibling may be sending its answers to an address of this node that no longer works.
	if m.proven && m.silence > 0 && m.state() != decide.TunnelDown {
		m.sendAt = r.now
	}
}

// probeReturned takes in the payload of a probe that has come back.
func (r *roster) probeReturned(payload []byte) {
	if len(payload) < len(decide.NodeID{}) {
		return
	}
	m := r.members[decide.NodeID(payload)]
	if m == nil || m.token == "" {
		return
	}
	rest, ok := bytes.CutPrefix(payload[len(m.ID):], []byte(m.token))
	addr, _ := netip.AddrFromSlice(rest)
	if !ok || !slices.Contains(m.Addresses, addr) {
		return
	}
	if m.state() != decide.TunnelUp {
		r.searchFor(tick) // A packet that is being asked about now may miss this sibling.
	}
	r.changed = r.changed || addr != m.address
	interval := max(tick, time.Duration(len(r.members))*probeSpacing)
	m.tunnel = tunnel{address: addr, proven: true, answeredAt: r.now, probeInterval: interval, probeAt: r.after(interval)}
}
