package hostnet

import (
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/rawip"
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
			n, _, err := tap.ReadFrom(packet)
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
func openTap(from, to netip.Addr) (*rawip.Socket, error) {
	sourceOffset := 12
	if from.Is6() {
		sourceOffset = 8
	}
	// The two addresses follow each other in both headers. The filter compares them word by word.
	addresses := append(from.AsSlice(), to.AsSlice()...)
	var filter []bpf.Instruction
	for i := 0; i < len(addresses); i += 4 {
		word := bpf.LoadAbsolute{Off: uint32(sourceOffset + i), Size: 4}
		filter = append(filter, rawip.Require(word, binary.BigEndian.Uint32(addresses[i:]))...)
	}
	return rawip.Listen(0, rawip.EtherType(from.Is4()), append(filter, bpf.RetConstant{Val: tapLength}))
}

// openingPort returns the destination port of an IP packet of the given protocol. Of TCP, only a SYN counts.
func openingPort(data []byte, protocol int) (port uint16, ok bool) {
	const tcpFlags, syn, ack = 13, 0x02, 0x10
	packet := rawip.Parse(data)
	payload := packet.Payload
	if int(packet.Protocol) != protocol || len(payload) < 4 {
		return 0, false
	}
	opens := protocol != unix.IPPROTO_TCP || len(payload) > tcpFlags && payload[tcpFlags]&(syn|ack) == syn
	return binary.BigEndian.Uint16(payload[2:]), opens
}
