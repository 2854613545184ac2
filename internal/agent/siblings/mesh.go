// Package siblings finds the other nodes that serve this node's VIPs, and tells them how this
// node is. Nothing that a node announces or withdraws waits for a sibling's answer.
package siblings

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/reason"
)

// readsPerSecond bounds the CPU that a flood can take. The kernel drops what is not read.
const readsPerSecond = 2000

// Store is the state folder.
type Store interface {
	Load(name string, v any) error
	Save(name string, v any)
}

// Mesh runs the siblings' protocol on the host's sockets. Its methods are for one goroutine.
type Mesh struct {
	store   Store
	changed func()
	started time.Time
	last    decide.Membership
	wanted  atomic.Pointer[decide.Membership] // It is nil once the roster has it.
	view    atomic.Pointer[decide.Siblings]
	timer   *time.Timer

	mu      sync.Mutex
	roster  *roster
	sockets sockets
	stored  []record
	stopped bool
}

// NewMesh returns a Mesh that calls changed, from any goroutine, when Siblings has news.
func NewMesh(id decide.NodeID, store Store, changed func()) *Mesh {
	m := &Mesh{store: store, changed: changed, started: time.Now()}
	var known statedir.Lenient[record]
	_ = store.Load(statedir.SiblingsFile, &known) // The siblings are found again, and the next save mends the file.
	m.stored = known
	m.roster = newRoster(id, 1+rand.Uint64N(1<<53), known, &m.sockets)
	m.view.Store(&decide.Siblings{})
	m.timer = time.AfterFunc(time.Hour, func() { m.step(nil) })
	return m
}

// Siblings returns a new pointer after each change.
func (m *Mesh) Siblings() *decide.Siblings { return m.view.Load() }

// Set replaces what the node says of itself. If the node has a new VIP, it greets that before it returns.
func (m *Mesh) Set(own decide.Membership) {
	if sameMembership(own, m.last) {
		return
	}
	m.wanted.Store(&own)
	if mustSearchAgain(m.last, own) {
		m.step(nil)
	} else {
		go m.step(nil)
	}
	m.last = own
}

func sameMembership(a, b decide.Membership) bool {
	return maps.Equal(a.Roles, b.Roles) && maps.Equal(a.Bids, b.Bids) && a.Edit == b.Edit && slices.Equal(a.VIPs, b.VIPs) && !mustSearchAgain(a, b)
}

// step passes an event to the roster, or else has it send what is due.
func (m *Mesh) step(event func(*roster)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.stopped {
		return
	}
	r := m.roster
	r.now = time.Since(m.started)
	if event != nil {
		event(r)
		if !r.changed {
			return
		}
	}
	own := m.wanted.Swap(nil)
	if own == nil {
		own = &r.own
	}
	var err error
	if len(own.Roles) > 0 {
		err = m.open(own.Keys)
	}
	if own != &r.own {
		r.set(*own)
	}
	if len(own.Roles) == 0 {
		m.sockets.close()
	}
	m.timer.Reset(r.advance() - r.now)
	if r.changed || err != nil {
		m.publish(err)
	}
}

// open makes sure that the sockets are open, and that they let in the messages of these keys.
func (m *Mesh) open(keys []string) error {
	if m.sockets.messages == nil {
		if err := m.sockets.open(); err != nil {
			return err
		}
		m.roster.beginSearch()
		go m.read(m.sockets.messages, (*roster).receive)
		go m.read(m.sockets.probes, func(r *roster, payload []byte, _ netip.Addr) { r.probeReturned(payload) })
	}
	return m.sockets.admitOnly(keys)
}

func (m *Mesh) read(conn *net.UDPConn, handle func(*roster, []byte, netip.Addr)) {
	limiter := rate.NewLimiter(readsPerSecond, readsPerSecond)
	buffer := make([]byte, 64<<10)
	for {
		n, source, err := conn.ReadFromUDPAddrPort(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		m.step(func(r *roster) { handle(r, buffer[:n], source.Addr().Unmap()) })
		_ = limiter.Wait(context.Background()) // Only a context can fail it.
	}
}

func (m *Mesh) publish(err error) {
	m.roster.changed = false
	view := m.roster.view()
	if err != nil {
		view.Why = reason.Because(reason.PassingFailed, "%v", err)
	}
	if !reflect.DeepEqual(view, m.view.Load()) {
		m.view.Store(view)
		m.changed()
	}
	// The last siblings are kept when the node leaves, since it will need them when it returns.
	if records := m.roster.records(); len(records) > 0 && !reflect.DeepEqual(records, m.stored) {
		m.stored = records
		m.store.Save(statedir.SiblingsFile, records)
	}
}

// HandOver stops in silence. The next agent has the same ID, and carries on.
func (m *Mesh) HandOver() { m.stop(func(*roster) {}) }

// Close tells the siblings that the node has left, and stops.
func (m *Mesh) Close() {
	m.stop((*roster).leave)
	m.view.Store(&decide.Siblings{})
}

func (m *Mesh) stop(last func(*roster)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	last(m.roster)
	m.stopped = true
	m.timer.Stop()
	m.sockets.close()
}
