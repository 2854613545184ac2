package hostnet

import (
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"
)

// Firewall shows what the host's packet filter does, by watching packets and not by reading
// rules, so it works with any firewall. Without CAP_NET_RAW it finds nothing.
type Firewall struct{}

// StopsDial reports whether the host drops its own TCP SYN to an address. The SYN that it
// tries has a TTL of 1 and a wrong checksum, so nothing answers it.
func (Firewall) StopsDial(from netip.Addr, to netip.AddrPort) bool {
	conn, err := dialOneHop(from, to.Addr(), unix.IPPROTO_TCP)
	if err != nil {
		return false
	}
	defer conn.Close()
	_, err = conn.Write(probeHeader(probePort(), to.Port(), unix.IPPROTO_TCP))
	return errors.Is(err, unix.EPERM)
}

// MarkEstablished tells conntrack that a UDP flow has been answered. It does nothing unless the
// host tracks the flow, which it does only once the firewall has let the flow through.
func (Firewall) MarkEstablished(from, to netip.AddrPort) {
	const seenReply, confirmed = 1 << 1, 1 << 3 // IPS_* in linux/netfilter/nf_conntrack_common.h
	request := conntrackRequest(nl.IPCTNL_MSG_CT_NEW, from, to, unix.IPPROTO_UDP)
	request.AddData(nl.NewRtAttr(nl.CTA_STATUS, nl.BEUint32Attr(seenReply|confirmed)))
	_, _ = request.Execute(unix.NETLINK_NETFILTER, 0) // It fails if there is no such flow, or it is marked for good already.
}

// Arrivals watches, until ctx ends, for UDP packets or TCP SYNs from one address to some ports of
// another. It sends the port of each as it comes in on a link, which is before the firewall sees it.
// So a packet that arrives here, and never at its socket, was dropped by the host.
func (Firewall) Arrivals(ctx context.Context, protocol int, from, to netip.Addr, ports ...uint16) <-chan uint16 {
	tap, err := openTap(from, to)
	if err != nil {
		return nil
	}
	context.AfterFunc(ctx, func() { tap.Close() })
	arrivals := make(chan uint16, 1)
	go func() {
		packet := make([]byte, tapLength)
		for {
			n, err := tap.Read(packet)
			if err != nil {
				return
			}
			port, ok := openingPort(packet[:n], protocol)
			if ok && slices.Contains(ports, port) && len(arrivals) == 0 {
				arrivals <- port
			}
		}
	}()
	return arrivals
}

// tapLength holds the longest IPv4 header and a TCP header.
const tapLength = 80

// openTap returns a packet socket that gets the start of each IP packet from one address to another.
func openTap(from, to netip.Addr) (*os.File, error) {
	etherType, sourceOffset := uint16(unix.ETH_P_IP), 12
	if from.Is6() {
		etherType, sourceOffset = unix.ETH_P_IPV6, 8
	}
	// The two addresses follow each other in both headers. The filter compares them word by word.
	addresses := append(from.AsSlice(), to.AsSlice()...)
	var filter []unix.SockFilter
	for i := 0; i < len(addresses); i += 4 {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: uint32(sourceOffset + i)},
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: binary.BigEndian.Uint32(addresses[i:]), Jt: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: 0})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: tapLength})

	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	err = unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
	if err == nil {
		networkOrder := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, etherType))
		err = unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: networkOrder})
	}
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "tap"), nil
}

// openingPort returns the destination port of an IP packet of the given protocol. Of TCP, only a SYN counts.
func openingPort(packet []byte, protocol int) (port uint16, ok bool) {
	const shortestPacket, tcpFlags, syn, ack = 28, 13, 0x02, 0x10
	if len(packet) < shortestPacket {
		return 0, false
	}
	carried, headerLength := packet[9], int(packet[0]&0x0f)*4
	if packet[0]>>4 == 6 {
		carried, headerLength = packet[6], 40
	}
	payload := packet[min(headerLength, len(packet)):]
	if int(carried) != protocol || len(payload) < 4 {
		return 0, false
	}
	opens := protocol != unix.IPPROTO_TCP || len(payload) > tcpFlags && payload[tcpFlags]&(syn|ack) == syn
	return binary.BigEndian.Uint16(payload[2:]), opens
}
