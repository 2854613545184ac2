// Package bfd watches the path to a switch with Bidirectional Forwarding Detection.
// GoBGP supplies the wire format.
package bfd

import (
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bfd"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
)

// The destination ports of BFD's control packets.
const (
	SingleHopPort = 3784 // RFC 5881
	MultihopPort  = 4784 // RFC 5883
)

// handOverGrace is the least time that a peer is asked to wait for the next agent's BFD.
const handOverGrace = 3 * time.Second

// newSessionGrace is how long a peer that has replaced its session may take to send the first packet.
const newSessionGrace = 2 * slowInterval

// Path is the two ends of a Session.
type Path struct {
	Local, Remote netip.Addr
	Multihop      bool
}

// Change is a Session's new state.
type Change struct {
	State v1alpha1.BFDState
	// ForwardingFailed is true if the session has failed, and the peer's BFD does not depend on its
	// control plane. The failure is then no graceful restart (RFC 5882, 4.3.2).
	ForwardingFailed bool
}

// Session runs BFD with one peer, in one goroutine that the socket's deadline wakes.
type Session struct {
	path   Path
	out    *net.UDPConn
	report func(Change)
	done   chan struct{}
	// ports has the one in use first. Switches differ in which they take for a multihop peer on
	// their own subnet, so a session listens on both, and follows the peer.
	ports []port

	mu sync.Mutex
	machine
	sendAt, expireAt time.Time
	// failure is armed by a packet that shows the session up, so that a failure
	// from before the BGP session that watches it does not end that session.
	failure chan struct{}
	armed   bool
	// silentSince is when the session timed out before it was armed, if nothing has come since.
	silentSince time.Time
	// receivedAt is when a packet last came, valid or not.
	receivedAt time.Time
	// remotePort is the source port of that packet.
	remotePort uint16
	// stoppedPort is the port of the last packet, if the host refused to send it.
	stoppedPort uint16
}

// Start opens a Session, which calls report from its own goroutine when its state changes.
func Start(path Path, timers spec.BFD, report func(Change)) (*Session, error) {
	b := &Session{path: path, report: report, done: make(chan struct{})}
	b.machine = machine{timers: timers, state: wire.StateDown, discriminator: 1 + rand.Uint32N(math.MaxUint32)}
	if err := b.openSockets(); err != nil {
		return nil, err
	}
	// Listen first: if the peer is still up with the previous agent, saying Down would end that.
	b.sendAt = time.Now().Add(slowInterval)
	go b.run()
	return b, nil
}

// SetTimers changes the timers in flight.
func (b *Session) SetTimers(timers spec.BFD) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.setTimers(timers)
}

// Watch returns a channel that is closed at the next failure.
func (b *Session) Watch() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failure, b.armed, b.silentSince = make(chan struct{}), false, time.Time{}
	return b.failure
}

// ReceivedSince reports whether any packet has come from the peer since t.
func (b *Session) ReceivedSince(t time.Time) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.receivedAt.After(t)
}

// Flow is one direction of a session.
type Flow struct{ From, To netip.AddrPort }

// Flows returns both directions of a session that is up, and otherwise none.
func (b *Session) Flows() []Flow {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.state != wire.StateUp {
		return nil
	}
	port := b.ports[0].number
	localPort := b.out.LocalAddr().(*net.UDPAddr).AddrPort().Port()
	return []Flow{
		{netip.AddrPortFrom(b.path.Local, localPort), netip.AddrPortFrom(b.path.Remote, port)},
		{netip.AddrPortFrom(b.path.Remote, b.remotePort), netip.AddrPortFrom(b.path.Local, port)},
	}
}

// StoppedPort returns the port to which the host's firewall does not let the session send, or 0.
func (b *Session) StoppedPort() uint16 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stoppedPort
}

func (b *Session) run() {
	defer close(b.done)
	for wake := b.sendAt; ; {
		p, err := b.read(b.ports[0], wake)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if errors.Is(err, os.ErrDeadlineExceeded) && b.overdue() {
			// If this process was stalled, the peer's packets are waiting: they count.
			p = b.readWaiting(b.ports[0])
		}
		if p == nil && b.expireAt.IsZero() && len(b.ports) > 1 {
			p = b.tryOtherPort()
		}
		wake = b.step(p)
	}
}

// tryOtherPort returns the newest packet that waits on the port which is not in use, and then uses that port.
func (b *Session) tryOtherPort() (newest *wire.BFDHeader) {
	const socketQueue = 1000 // More packets than a socket holds.
	for range socketQueue {
		p := b.readWaiting(b.ports[1])
		if p == nil {
			break
		}
		newest = p
	}
	if newest != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		slices.Reverse(b.ports)
	}
	return newest
}

func (b *Session) readWaiting(from port) *wire.BFDHeader {
	p, _ := b.read(from, time.Now().Add(time.Millisecond)) // An error means that none waits.
	return p
}

// read returns nil for a packet that must be discarded.
func (b *Session) read(from port, deadline time.Time) (*wire.BFDHeader, error) {
	var data, control [64]byte
	_ = from.in.SetReadDeadline(deadline) // fails only once closed, as the read then does
	n, controlLength, _, sender, err := from.in.ReadMsgUDPAddrPort(data[:], control[:])
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	b.receivedAt, b.remotePort = time.Now(), sender.Port()
	b.mu.Unlock()
	mayBeRouted := b.path.Multihop && from.number == MultihopPort
	if !mayBeRouted && !oneHop(control[:controlLength]) {
		return nil, nil
	}
	// The UDP payload may be padded beyond the packet's own length.
	var p wire.BFDHeader
	if p.UnmarshalBinary(data[:min(n, int(data[3]))]) != nil {
		return nil, nil
	}
	return &p, nil
}

func (b *Session) overdue() bool { return !b.expireAt.IsZero() && !time.Now().Before(b.expireAt) }

// oneHop reports whether a packet's TTL shows that no router passed it on.
func oneHop(oob []byte) bool {
	_, data, _, err := unix.ParseOneSocketControlMessage(oob)
	return err == nil && len(data) >= 4 && binary.NativeEndian.Uint32(data) == 255
}

// step handles a packet, if any, and the timers. It returns when they are next due.
func (b *Session) step(p *wire.BFDHeader) time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, before, interval := time.Now(), b.state, b.sendInterval()
	var accepted, failed bool
	if p != nil {
		accepted, failed = b.receive(*p)
	}
	if accepted {
		b.expireAt, b.silentSince = now.Add(b.detectionTime()), time.Time{}
		b.armed = b.armed || b.state == wire.StateUp
		if p.Poll {
			b.send(b.packet(true))
		}
	} else if b.overdue() {
		failed, b.expireAt = b.expire(), time.Time{}
		if failed && !b.armed {
			b.silentSince = now
		}
	}
	// A path may fail just after the watch has begun. Only a lasting silence tells that from a peer that starts afresh.
	staysSilent := !b.silentSince.IsZero() && now.Sub(b.silentSince) >= newSessionGrace
	if (failed && b.armed || staysSilent) && b.failure != nil {
		close(b.failure)
		b.failure = nil
	}
	if b.state != before {
		change := Change{State: v1alpha1.BFDDown, ForwardingFailed: failed && b.remote.ControlPlaneIndependent}
		if b.state == wire.StateUp {
			change.State = v1alpha1.BFDUp
		}
		b.report(change)
	}
	if b.state != before || b.sendInterval() < interval || !now.Before(b.sendAt) {
		if b.sendsPeriodically() {
			b.send(b.packet(false))
		}
		b.sendAt = now.Add(b.sendInterval() * time.Duration(75+rand.N(26)) / 100)
	}
	if !b.expireAt.IsZero() && b.expireAt.Before(b.sendAt) {
		return b.expireAt
	}
	return b.sendAt
}

func (b *Session) send(p wire.BFDHeader) {
	data, err := p.MarshalBinary()
	if err != nil {
		return
	}
	// A multihop peer that waits to be spoken to may be listening on either port.
	to := b.ports[:1]
	if b.path.Multihop && b.expireAt.IsZero() {
		to = b.ports
	}
	b.stoppedPort = 0
	for i, port := range to {
		// Any other loss is for the peer to notice.
		_, err := b.out.WriteToUDPAddrPort(data, netip.AddrPortFrom(b.path.Remote, port.number))
		if i == 0 && errors.Is(err, syscall.EPERM) {
			b.stoppedPort = port.number
		}
	}
}

// Close ends the session, and tells the peer that this is on purpose.
func (b *Session) Close() {
	b.end(func(last *wire.BFDHeader) {
		last.State, last.Diagnostic = wire.StateAdminDown, wire.DiagnosticAdministrativelyDown
	})
}

// HandOver leaves the session up for the next agent. It raises the detection time by at least
// gap, so that the peer does not declare the node dead meanwhile. Some switches take even
// AdminDown for a failure.
func (b *Session) HandOver(gap time.Duration) {
	b.end(func(last *wire.BFDHeader) {
		missed := int(max(gap, handOverGrace) / b.sendInterval())
		last.DetectTimeMultiplier = uint8(min(int(last.DetectTimeMultiplier)+missed, math.MaxUint8))
	})
}

func (b *Session) end(amend func(last *wire.BFDHeader)) {
	b.mu.Lock()
	b.closePorts()
	b.mu.Unlock()
	<-b.done
	last := b.packet(false)
	amend(&last)
	if b.heard {
		b.send(last)
	}
	b.out.Close()
	b.report(Change{State: v1alpha1.BFDDown})
}
