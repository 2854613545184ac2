package siblings

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/hostnet/passing"
	"anyvip.dev/anyvip/internal/rawsock"
)

const (
	// bufferSize holds a message to or from each sibling, several times over.
	bufferSize = 2 << 20
	// writeTimeout bounds the wait for room in a socket's buffer.
	writeTimeout = 10 * time.Millisecond
)

// sockets is the transport on a real host.
type sockets struct {
	// Returning probes have a socket of their own, so that no flood of messages can displace them.
	messages, probes *net.UDPConn
	keys             []string // Those that messages admits.
}

func listen(address netip.AddrPort, setUp func(fd int) error) (*net.UDPConn, error) {
	config := net.ListenConfig{Control: rawsock.Control(setUp)}
	conn, err := config.ListenPacket(context.Background(), "udp", net.UDPAddrFromAddrPort(address).String())
	udp, _ := conn.(*net.UDPConn)
	return udp, err
}

func (s *sockets) open() error {
	share := func(fd int) error {
		// The default buffers do, if larger ones are refused.
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, bufferSize)
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, bufferSize)
		// The tunnel's address may not be on the host yet.
		return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1), unix.SetsockoptInt(fd, unix.IPPROTO_IP, unix.IP_FREEBIND, 1))
	}
	messages, err := listen(messagePort(netip.Addr{}), share)
	if err != nil {
		return fmt.Errorf("open UDP port %d: %w", v1alpha1.SiblingMessagePort, errors.Unwrap(err))
	}
	probes, err := listen(messagePort(passing.TunnelAddress), share)
	if err != nil {
		messages.Close()
		return err
	}
	*s = sockets{messages: messages, probes: probes}
	return nil
}

func (s *sockets) close() {
	if s.messages != nil {
		s.messages.Close()
		s.probes.Close()
	}
	*s = sockets{}
}

// admitOnly has the kernel drop the datagrams that do not begin with the tag of one of the keys.
func (s *sockets) admitOnly(keys []string) error {
	if slices.Equal(keys, s.keys) {
		return nil
	}
	s.keys = keys
	const udpHeader, wholeDatagram = 8, 1 << 16
	program := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: udpHeader}}
	for _, secret := range keys {
		program = append(program,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: binary.BigEndian.Uint32(deriveKey(secret).tag[:]), Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: wholeDatagram})
	}
	program = append(program, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K})
	return rawsock.Do(s.messages, func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
	})
}

func (s *sockets) send(to netip.AddrPort, datagram []byte) {
	if s.messages != nil {
		write(s.messages, to, datagram)
	}
}

// write passes over errors: a datagram that cannot be sent is one more that is lost.
func write(conn *net.UDPConn, to netip.AddrPort, datagram []byte) {
	_ = conn.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, _ = conn.WriteToUDPAddrPort(datagram, to)
}

func (*sockets) sendThrough(link decide.Link, to netip.Addr, datagram []byte) {
	// Without a source address of its own, an IPv6 datagram would have the VIP's.
	var source netip.Addr
	if i := slices.IndexFunc(link.Addrs, func(p netip.Prefix) bool { return p.Addr().Is4() == to.Is4() && p.Addr().IsGlobalUnicast() }); i >= 0 {
		source = link.Addrs[i].Addr()
	}
	conn, err := listen(netip.AddrPortFrom(source, 0), func(fd int) error { return syscall.BindToDevice(fd, link.Name) })
	if err == nil {
		write(conn, messagePort(to), datagram)
		conn.Close()
	}
}
