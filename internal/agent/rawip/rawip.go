// Package rawip writes IP packets, and sends and receives them on a link, past the host's routes and firewall.
package rawip

import (
	"cmp"
	"encoding/binary"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// The sizes of the headers.
const (
	Header4   = 20
	Header6   = 40
	udpHeader = 8
)

var order = binary.BigEndian

// Packet puts an IP header before a payload.
func Packet(from, to netip.Addr, protocol, ttl byte, payload []byte) []byte {
	if to.Is6() {
		header := order.AppendUint16([]byte{0x60, 0, 0, 0}, uint16(len(payload)))
		return slices.Concat(header, []byte{protocol, ttl}, from.AsSlice(), to.AsSlice(), payload)
	}
	header := order.AppendUint16([]byte{0x45, 0}, uint16(Header4+len(payload)))
	header = slices.Concat(header, []byte{0, 0, 0, 0, ttl, protocol, 0, 0}, from.AsSlice(), to.AsSlice())
	order.PutUint16(header[10:], checksum(header))
	return append(header, payload...)
}

// UDP returns an IP packet with one datagram.
func UDP(from, to netip.AddrPort, ttl byte, payload []byte) []byte {
	const checksumAt = 6
	rest := order.AppendUint16(nil, uint16(udpHeader+len(payload)))
	return transport(from, to, unix.IPPROTO_UDP, ttl, slices.Concat(rest, []byte{0, 0}, payload), checksumAt)
}

// SYN returns an IP packet that opens a TCP connection.
func SYN(from, to netip.AddrPort, ttl byte, sequence uint32) []byte {
	const checksumAt, fiveWords, syn = 16, 0x50, 0x02
	rest := append(order.AppendUint32(nil, sequence), 0, 0, 0, 0, fiveWords, syn, 0xff, 0xff, 0, 0, 0, 0)
	return transport(from, to, unix.IPPROTO_TCP, ttl, rest, checksumAt)
}

// transport puts the two ports before the rest of a UDP or TCP header, and fills in the checksum.
func transport(from, to netip.AddrPort, protocol, ttl byte, rest []byte, checksumAt int) []byte {
	segment := append(order.AppendUint16(order.AppendUint16(nil, from.Port()), to.Port()), rest...)
	pseudoHeader := slices.Concat(from.Addr().AsSlice(), to.Addr().AsSlice(), order.AppendUint16([]byte{0, protocol}, uint16(len(segment))))
	// The other form of zero is used, since to UDP this one stands for no checksum.
	order.PutUint16(segment[checksumAt:], cmp.Or(checksum(append(pseudoHeader, segment...)), 0xffff))
	return Packet(from.Addr(), to.Addr(), protocol, ttl, segment)
}

// checksum is that of RFC 1071.
func checksum(data []byte) uint16 {
	var sum uint32
	for i, b := range data {
		sum += uint32(b) << (8 * (1 - i%2))
	}
	sum = sum>>16 + sum&0xffff
	return ^uint16(sum + sum>>16)
}

// Parsed is an IP packet, or the start of one.
type Parsed struct {
	From, To      netip.Addr
	Protocol, TTL byte
	Payload       []byte
}

// Parse returns the zero Parsed if data is shorter than an IP header. It does not follow IPv6 extension headers.
func Parse(data []byte) Parsed {
	switch {
	case len(data) >= Header6 && data[0]>>4 == 6:
		end := min(len(data), Header6+int(order.Uint16(data[4:])))
		return Parsed{netip.AddrFrom16([16]byte(data[8:])), netip.AddrFrom16([16]byte(data[24:])), data[6], data[7], data[Header6:end]}
	case len(data) >= Header4 && data[0]>>4 == 4:
		start := min(len(data), int(data[0]&0x0f)*4)
		return Parsed{netip.AddrFrom4([4]byte(data[12:])), netip.AddrFrom4([4]byte(data[16:])), data[9], data[8], data[start:]}
	}
	return Parsed{}
}
