// Package bfd watches the path to a switch with Bidirectional Forwarding Detection.
// GoBGP supplies the wire format.
package bfd

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bfd"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/rawsock"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	singleHopPort = 3784 // RFC 5881
	multihopPort  = 4784 // RFC 5883
	// handOverGrace is the least time that a peer is asked to wait for the next agent's BFD.
	handOverGrace = 3 * time.Second
)

// Path is the two ends of a Session.
type Path struct {
	Local, Remote netip.Addr
	Multihop      bool
}

// Session runs BFD with one peer, in one goroutine that the socket's deadline wakes.
type Session struct {
	path    Path
	in, out *net.UDPConn
	report  func(v1alpha1.BFDState)
	done    chan struct{}

	mu sync.Mutex
	machine
	sendAt, expireAt time.Time
	// failure is armed by a packet that shows the session up, so that a failure
	// from before the BGP session that watches it does not end that session.
	failure chan struct{}
	armed   bool
}

// Start opens a Session, which calls report from its own goroutine when its state changes.
func Start(path Path, timers spec.BFD, report func(v1alpha1.BFDState)) (*Session, error) {
	b := &Session{path: path, report: report, done: make(chan struct{})}
	b.machine = machine{timers: timers, state: wire.StateDown, discriminator: 1 + rand.Uint32N(math.MaxUint32)}
	if err := b.openSockets(path.Remote); err != nil {
		return nil, err
	}
	// Listen first: if the peer is still up with the previous agent, saying Down would end that.
	b.sendAt = time.Now().Add(slowInterval)
	go b.run()
	return b, nil
}

func (b *Session) openSockets(remote netip.Addr) (err error) {
	port := uint16(singleHopPort)
	if b.path.Multihop {
		port = multihopPort
	}
	udp := func(from, to uint16, setup func(fd int) error) (*net.UDPConn, error) {
		d := net.Dialer{LocalAddr: net.UDPAddrFromAddrPort(netip.AddrPortFrom(b.path.Local, from)), Control: rawsock.Control(setup)}
		c, err := d.Dial("udp", netip.AddrPortFrom(remote, to).String())
		udp, _ := c.(*net.UDPConn)
		return udp, err
	}
	// Tied to this pair of addresses, the socket shares the port with other
	// sessions and speakers, and gets this peer's packets only.
	b.in, err = udp(port, 0, func(fd int) error {
		level, option := unix.IPPROTO_IP, unix.IP_RECVTTL
		if remote.Is6() {
			level, option = unix.IPPROTO_IPV6, unix.IPV6_RECVHOPLIMIT
		}
		return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.SetsockoptInt(fd, level, option, 1))
	})
	if err != nil {
		return err
	}
	// A session keeps one source port from 49152 up, so the next agent must come to the same one.
	first := crc32.ChecksumIEEE(remote.AsSlice())
	for i := range uint32(64) {
		b.out, err = udp(uint16(49152+(first+i)%16384), port, func(fd int) error { return rawsock.MarkControlTraffic(fd, remote) })
		if !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	if err != nil {
		b.in.Close()
	}
	return err
}

// Watch applies timers, and returns a channel that is closed at the next failure.
func (b *Session) Watch(timers spec.BFD) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.setTimers(timers)
	b.failure, b.armed = make(chan struct{}), false
	return b.failure
}

func (b *Session) run() {
	defer close(b.done)
	buf, oob := make([]byte, 64), make([]byte, 64)
	wake := b.sendAt
	for {
		_ = b.in.SetReadDeadline(wake) // fails only once closed, as the read then does
		n, oobn, _, _, err := b.in.ReadMsgUDPAddrPort(buf, oob)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if errors.Is(err, os.ErrDeadlineExceeded) && b.overdue() {
			// If this process was stalled, the peer's packets are waiting: they count.
			_ = b.in.SetReadDeadline(time.Now().Add(time.Millisecond))
			n, oobn, _, _, err = b.in.ReadMsgUDPAddrPort(buf, oob)
		}
		var p wire.BFDHeader
		if err == nil && (b.path.Multihop || oneHop(oob[:oobn])) && p.UnmarshalBinary(buf[:n]) == nil {
			wake = b.step(&p)
		} else {
			wake = b.step(nil)
		}
	}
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
		b.expireAt = now.Add(b.detectionTime())
		b.armed = b.armed || b.state == wire.StateUp
		if p.Poll {
			b.send(b.packet(true))
		}
	} else if b.overdue() {
		failed, b.expireAt = b.expire(), time.Time{}
	}
	if failed && b.armed && b.failure != nil {
		close(b.failure)
		b.failure = nil
	}
	if b.state != before {
		reported := v1alpha1.BFDDown
		if b.state == wire.StateUp {
			reported = v1alpha1.BFDUp
		}
		b.report(reported)
	}
	if b.state != before || b.sendInterval() < interval || !now.Before(b.sendAt) {
		if !b.heard || b.remote.RequiredMinRxInterval > 0 {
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
	// An ICMP error for one packet fails the next write. Any other loss is for the peer to notice.
	if _, err := b.out.Write(data); errors.Is(err, syscall.ECONNREFUSED) {
		_, _ = b.out.Write(data)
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
	b.in.Close()
	<-b.done
	last := b.packet(false)
	amend(&last)
	if b.heard {
		b.send(last)
	}
	b.out.Close()
	b.report(v1alpha1.BFDDown)
}
