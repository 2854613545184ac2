package siblings

import (
	"bytes"
	"maps"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/decide/owner"
)

const (
	maxSiblings = 250
	// tick is the grid that timers are rounded to, so that an idle agent wakes seldom.
	tick = 200 * time.Millisecond
	// A node sends each sibling a message every heartbeat, or less often if it would otherwise
	// send more than one in each heartbeatSpacing.
	heartbeat        = time.Second
	heartbeatSpacing = 100 * time.Millisecond
	// repeats is how many times a change is sent again, a tick apart, in case it was lost.
	repeats = 2
	// maxEchoAge is how old a stamp may be, and still prove that a message from a new process is fresh.
	maxEchoAge = 5 * time.Second
	// forgetAfter is how long a sibling is kept that gives no sign of life.
	forgetAfter = 10 * time.Minute
	// gossipSize is how many other siblings a heartbeat names.
	gossipSize = 4
)

// transport sends datagrams, without waiting. Any may be lost.
type transport interface {
	send(to netip.AddrPort, datagram []byte)
	// sendThrough sends to the message port of a VIP, or of all neighbours, by way of a link. It does so even if the node has that VIP.
	sendThrough(link decide.Link, to netip.Addr, datagram []byte)
}

// roster is the protocol: who the siblings are, and what to send to whom. It has no sockets and
// no clock. Times count from the start of the process.
type roster struct {
	transport
	id    decide.NodeID
	now   time.Duration
	stamp stamp // The last that was sent.

	own decide.Membership
	// roles and bids are those of own, packed.
	roles, bids []byte
	keys        []*key

	members map[decide.NodeID]*member
	search
	// full is when a sibling was last turned away for want of room.
	full time.Duration
	// changed is true if view would give something new.
	changed bool
}

// member is a node that has proved that it has the key.
type member struct {
	record
	// packedRoles are all of its roles, and roles those for the groups that this node has too.
	packedRoles []byte
	roles       map[decide.Group]decide.Role
	packedBids  []byte
	bids        map[decide.Group]owner.Bid
	edit        decide.Edit
	// left is true if it shares no group. It is kept for a while, so that its old messages stay old.
	left bool

	key     *key
	stamp   stamp // That of its last message.
	heardAt time.Duration
	heard   bool // Its messages are recent.
	sendAt  time.Duration
	repeats int

	tunnel
}

// record is what the state folder keeps of a sibling.
type record struct {
	ID        decide.NodeID `json:"id"`
	Name      string        `json:"name"`
	Addresses []netip.Addr  `json:"addresses"`
}

func newRoster(id decide.NodeID, process uint64, known []record, t transport) *roster {
	r := &roster{transport: t, id: id, stamp: stamp{Process: process}, members: map[decide.NodeID]*member{}, search: newSearch(), changed: true}
	for _, rec := range known[:min(len(known), maxSiblings)] {
		if len(rec.Addresses) > 0 {
			r.members[rec.ID] = &member{record: rec, tunnel: tunnel{address: rec.Addresses[0]}}
		}
	}
	return r
}

// set replaces what the node says of itself.
func (r *roster) set(own decide.Membership) {
	old := r.own
	r.own = own
	if !slices.Equal(old.Keys, own.Keys) {
		r.keys = nil
		for _, secret := range own.Keys {
			r.keys = append(r.keys, deriveKey(secret))
		}
	}
	if mustSearchAgain(old, own) {
		r.beginSearch()
	}
	roles, bids := packRoles(own.Roles), packBids(own.Bids)
	if bytes.Equal(roles, r.roles) && bytes.Equal(bids, r.bids) && old.Edit == own.Edit && slices.Equal(old.Addresses, own.Addresses) && slices.Equal(old.Keys, own.Keys) {
		return
	}
	r.roles, r.bids, r.changed = roles, bids, true
	for _, m := range r.siblings() {
		// A sibling must hear that the last shared group has gone, and so this comes first.
		r.tell(m, nil)
		m.repeats, m.sendAt = repeats, r.after(tick)
		if m.packedRoles != nil {
			r.setRoles(m, m.packedRoles)
		}
	}
}

func (r *roster) setRoles(m *member, packed []byte) {
	m.packedRoles, m.roles = packed, sharedRoles(packed, r.own.Roles)
	m.left = len(m.roles) == 0
	r.changed = true
}

// siblings returns the members that have not left, in order of ID.
func (r *roster) siblings() []*member {
	all := slices.DeleteFunc(slices.Collect(maps.Values(r.members)), func(m *member) bool { return m.left })
	slices.SortFunc(all, func(a, b *member) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	return all
}

// after returns the time on the grid that is nearest to d from now.
func (r *roster) after(d time.Duration) time.Duration { return (r.now + d).Round(tick) }

func (r *roster) heartbeatInterval() time.Duration {
	return max(heartbeat, time.Duration(len(r.members))*heartbeatSpacing)
}

// compose returns a new message from this node.
func (r *roster) compose(echo stamp, others []netip.Addr) message {
	r.stamp.Clock = max(r.stamp.Clock+1, r.now)
	return message{From: r.id, Stamp: r.stamp, Echo: echo, Name: r.own.Name, Addresses: r.own.Addresses, Roles: r.roles, Bids: r.bids, Edit: r.own.Edit, Others: others}
}

// tell sends a member a message: at all its addresses and with all keys, unless it is known which work.
func (r *roster) tell(m *member, others []netip.Addr) {
	keys, addresses := r.keys, m.Addresses
	if m.heard && slices.ContainsFunc(r.keys, func(k *key) bool { return k.tag == m.key.tag }) {
		keys = []*key{m.key}
	}
	if m.heard && m.state() == decide.TunnelUp && m.silence == 0 {
		addresses = []netip.Addr{m.address}
	}
	for _, k := range keys {
		datagram := k.seal(r.compose(m.stamp, others))
		for _, addr := range addresses {
			r.send(messagePort(addr), datagram)
		}
	}
}

// receive takes in a datagram that has come to the message port.
func (r *roster) receive(datagram []byte, source netip.Addr) {
	msg, k := open(datagram, r.keys)
	if k == nil || msg.From == r.id || len(r.own.Addresses) == 0 {
		return
	}
	m := r.members[msg.From]
	switch {
	case msg.Test:
		r.answerTest(msg, k)
	case m != nil && msg.Stamp.Process == m.stamp.Process:
		if msg.Stamp.Clock > m.stamp.Clock {
			r.accept(m, msg, k, source)
		}
	case len(sharedRoles(msg.Roles, r.own.Roles)) == 0:
		// It is no sibling.
	case msg.Echo.Process != r.stamp.Process, msg.Echo.Clock < r.now-maxEchoAge, m != nil && msg.Echo.Clock < m.heardAt:
		r.challenge(msg, k)
	case m != nil:
		r.accept(m, msg, k, source)
	default:
		r.admit(msg, k, source)
	}
}

// admit adds a member. It takes the place of any that has one of its addresses, as after a reboot.
func (r *roster) admit(msg message, k *key, source netip.Addr) {
	maps.DeleteFunc(r.members, func(_ decide.NodeID, old *member) bool {
		return slices.ContainsFunc(old.Addresses, func(addr netip.Addr) bool { return slices.Contains(msg.Addresses, addr) })
	})
	if len(r.members) >= maxSiblings {
		r.full, r.changed = r.now, true
		return
	}
	m := &member{record: record{ID: msg.From}}
	r.members[m.ID] = m
	r.accept(m, msg, k, source)
}

// accept believes a message that is authentic and new.
func (r *roster) accept(m *member, msg message, k *key, source netip.Addr) {
	isNews := !m.heard || m.left || m.stamp.Process != msg.Stamp.Process
	if isNews || m.Name != msg.Name || !slices.Equal(m.Addresses, msg.Addresses) || !bytes.Equal(m.packedRoles, msg.Roles) {
		m.Name, m.Addresses = msg.Name, msg.Addresses
		r.setRoles(m, msg.Roles)
	}
	if !bytes.Equal(m.packedBids, msg.Bids) {
		m.packedBids, m.bids, r.changed = msg.Bids, unpackBids(msg.Bids), true
	}
	r.changed = r.changed || m.edit != msg.Edit
	m.edit = msg.Edit
	m.key, m.stamp, m.heardAt, m.heard = k, msg.Stamp, r.now, true
	delete(r.challenged, m.ID)
	if m.left {
		m.tunnel = tunnel{address: m.address}
		return
	}
	r.chooseAddress(m, source)
	// The sender needs an answer if it may not have accepted this process yet.
	if isNews || msg.Echo.Process != r.stamp.Process {
		r.tell(m, r.others(m, maxSiblings))
		m.sendAt = r.after(tick)
		m.probeAt = min(m.probeAt, r.now)
	}
	r.greetUnknown(msg.Others)
}

// others returns the addresses of up to n siblings besides m. Go's maps yield them in a random order.
func (r *roster) others(m *member, n int) (addresses []netip.Addr) {
	for _, other := range r.members {
		if other != m && other.heard && !other.left && len(addresses) < n {
			addresses = append(addresses, other.address)
		}
	}
	return addresses
}

// advance sends what is due, and returns when to call it again.
func (r *roster) advance() time.Duration {
	next := r.now + time.Hour
	if len(r.roles) == 0 {
		return next
	}
	interval := r.heartbeatInterval()
	for id, m := range r.members {
		lastSign := max(m.heardAt, m.answeredAt)
		if r.now-lastSign > forgetAfter || m.left && r.now-m.heardAt > 2*maxEchoAge {
			delete(r.members, id)
			r.changed = true
			continue
		}
		if m.left {
			continue
		}
		if r.now >= m.probeAt {
			r.probe(m)
		}
		// A sibling whose tunnel and messages stop together is dead, long before its heartbeats would show it.
		died := m.proven && m.state() == decide.TunnelDown && !m.outlivesTunnel()
		if m.heard && (died || r.now-m.heardAt > 7*interval/2) {
			m.heard, r.changed = false, true
		}
		if r.now >= m.sendAt {
			r.tell(m, r.others(m, gossipSize))
			m.sendAt = r.after(interval)
			if m.repeats > 1 {
				m.repeats--
				m.sendAt = r.after(tick)
			}
		}
		next = min(next, m.probeAt, m.sendAt)
	}
	return min(next, r.advanceSearch())
}

// leave tells the siblings that this node has no more groups.
func (r *roster) leave() {
	own := r.own
	own.Roles, own.Bids = nil, nil
	r.set(own)
}
