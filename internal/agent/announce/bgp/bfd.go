package bgp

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

	"github.com/osrg/gobgp/v4/pkg/packet/bfd"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/rawsock"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	bfdPort         = 3784 // RFC 5881
	bfdMultihopPort = 4784 // RFC 5883
	// handOverGrace is the least time that a peer is asked to wait for a successor's BFD.
	handOverGrace = 3 * time.Second
)

// bfdSession runs BFD with one peer, in one goroutine that the socket's deadline wakes.
type bfdSession struct {
	local    netip.Addr
	multihop bool
	in, out  *net.UDPConn
	report   func(v1alpha1.BFDState)
	done     chan struct{}

	mu sync.Mutex
	bfdState
	sendAt, expireAt time.Time
	// failure is armed by a packet that shows the session up, so that a failure
	// from before the BGP session that watches it does not end that session.
	failure chan struct{}
	armed   bool
}

func startBFD(local netip.Addr, p decide.Session, report func(v1alpha1.BFDState)) (*bfdSession, error) {
	b := &bfdSession{local: local, multihop: p.Peer.Multihop, report: report, done: make(chan struct{})}
	b.bfdState = bfdState{timers: p.Peer.BFD, state: bfd.StateDown, discriminator: 1 + rand.Uint32N(math.MaxUint32)}
	if err := b.openSockets(p.Remote); err != nil {
		return nil, withoutPorts(err)
	}
	// Listen first: if the peer is still up with a predecessor, saying Down would end that.
	b.sendAt = time.Now().Add(slowInterval)
	go b.run()
	return b, nil
}

func (b *bfdSession) openSockets(remote netip.Addr) (err error) {
	port := uint16(bfdPort)
	if b.multihop {
		port = bfdMultihopPort
	}
	udp := func(from, to uint16, setup func(fd int) error) (*net.UDPConn, error) {
		d := net.Dialer{LocalAddr: net.UDPAddrFromAddrPort(netip.AddrPortFrom(b.local, from)), Control: rawsock.Control(setup)}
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
	// A session keeps one source port from 49152 up, so a successor must come to the same one.
	first := crc32.ChecksumIEEE(remote.AsSlice())
	for i := range uint32(64) {
		b.out, err = udp(uint16(49152+(first+i)%16384), port, func(fd int) error { return markControlTraffic(fd, remote) })
		if !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	if err != nil {
		b.in.Close()
	}
	return err
}

// watch applies timers, and returns a channel that is closed at the next failure.
func (b *bfdSession) watch(timers spec.BFD) <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.setTimers(timers)
	b.failure, b.armed = make(chan struct{}), false
	return b.failure
}

func (b *bfdSession) run() {
	defer close(b.done)
	buf, oob := make([]byte, 64), make([]byte, 64)
	for wake := b.sendAt; ; {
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
		var p bfd.BFDHeader
		if err == nil && (b.multihop || oneHop(oob[:oobn])) && p.UnmarshalBinary(buf[:n]) == nil {
			wake = b.step(&p)
		} else {
			wake = b.step(nil)
		}
	}
}

func (b *bfdSession) overdue() bool { return !b.expireAt.IsZero() && !time.Now().Before(b.expireAt) }

// oneHop reports whether a packet's TTL shows that no router passed it on.
func oneHop(oob []byte) bool {
	_, data, _, err := unix.ParseOneSocketControlMessage(oob)
	return err == nil && len(data) >= 4 && binary.NativeEndian.Uint32(data) == 255
}

// step handles a packet, if any, and the timers. It returns when they are next due.
func (b *bfdSession) step(p *bfd.BFDHeader) time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	now, before, interval := time.Now(), b.state, b.sendInterval()
	var accepted, failed bool
	if p != nil {
		accepted, failed = b.receive(*p)
	}
	if accepted {
		b.expireAt = now.Add(b.detectionTime())
		b.armed = b.armed || b.state == bfd.StateUp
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
		b.report(map[bool]v1alpha1.BFDState{true: v1alpha1.BFDUp, false: v1alpha1.BFDDown}[b.state == bfd.StateUp])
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

func (b *bfdSession) send(p bfd.BFDHeader) {
	data, err := p.MarshalBinary()
	if err != nil {
		return
	}
	// An ICMP error for one packet fails the next write. Any other loss is for the peer to notice.
	if _, err := b.out.Write(data); errors.Is(err, syscall.ECONNREFUSED) {
		_, _ = b.out.Write(data)
	}
}

// close ends the session. For a hand-over it stays up, with a multiplier that
// makes the peer wait for the successor: some switches take even AdminDown for a failure.
func (b *bfdSession) close(handOver bool, wait time.Duration) {
	b.in.Close()
	<-b.done
	p := b.packet(false)
	if handOver {
		p.DetectTimeMultiplier = uint8(min(max(wait, handOverGrace)/b.sendInterval()+time.Duration(p.DetectTimeMultiplier), math.MaxUint8))
	} else {
		p.State, p.Diagnostic = bfd.StateAdminDown, bfd.DiagnosticAdministrativelyDown
	}
	if b.heard {
		b.send(p)
	}
	b.out.Close()
	b.report(v1alpha1.BFDDown)
}
