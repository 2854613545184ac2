package bfd

import (
	"errors"
	"hash/crc32"
	"net"
	"net/netip"
	"syscall"

	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/rawsock"
)

// port is one of BFD's two destination ports, with the socket that receives on it.
type port struct {
	number uint16
	in     *net.UDPConn
}

func (b *Session) openSockets() error {
	usual, other := uint16(SingleHopPort), uint16(MultihopPort)
	if b.path.Multihop {
		usual, other = other, usual
	}
	if err := b.listen(usual); err != nil {
		return err
	}
	_ = b.listen(other) // If another program holds it, the session still works with most peers.
	if err := b.openOutput(); err != nil {
		b.closePorts()
		return err
	}
	return nil
}

// listen ties a socket to this pair of addresses. It then shares the port with other
// sessions and speakers, and gets this peer's packets only.
func (b *Session) listen(number uint16) error {
	level, option := unix.IPPROTO_IP, unix.IP_RECVTTL
	if b.path.Remote.Is6() {
		level, option = unix.IPPROTO_IPV6, unix.IPV6_RECVHOPLIMIT
	}
	dialer := net.Dialer{LocalAddr: net.UDPAddrFromAddrPort(netip.AddrPortFrom(b.path.Local, number))}
	dialer.Control = rawsock.Control(func(fd int) error {
		return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.SetsockoptInt(fd, level, option, 1))
	})
	conn, err := dialer.Dial("udp", netip.AddrPortFrom(b.path.Remote, 0).String())
	if err == nil {
		b.ports = append(b.ports, port{number, conn.(*net.UDPConn)})
	}
	return err
}

// openOutput binds the source port. A session keeps one from 49152 up, so the next agent must come to the same one.
func (b *Session) openOutput() (err error) {
	first := crc32.ChecksumIEEE(b.path.Remote.AsSlice())
	for i := range uint32(64) {
		b.out, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(b.path.Local, uint16(49152+(first+i)%16384))))
		if !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	if err != nil {
		return err
	}
	err = rawsock.Do(b.out, func(fd int) error { return rawsock.MarkControlTraffic(fd, b.path.Remote) })
	if err != nil {
		b.out.Close()
	}
	return err
}

func (b *Session) closePorts() {
	for _, p := range b.ports {
		p.in.Close()
	}
}
