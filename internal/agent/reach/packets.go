package reach

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"

	"golang.org/x/net/bpf"
	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/hostnet/passing"
	"anyvip.dev/anyvip/internal/agent/rawip"
)

const (
	// nearTTL reaches a switch's own nodes and no further, and farTTL crosses any fabric.
	nearTTL, farTTL = 2, 16
	// snapLength holds an ICMP error with the header that it quotes.
	snapLength = 128
	// icmpHeader comes before the packet that an error quotes.
	icmpHeader = 8
)

// layout says where an IP header has its protocol, and the last four bytes of its addresses.
type layout struct {
	protocol, source, destination bpf.Instruction
	icmp                          byte
	echo                          icmp.Type
	// undeliverable are the ICMP types "destination unreachable" and "time exceeded".
	undeliverable [2]byte
}

func layoutOf(is4 bool) layout {
	at := func(offset uint32, size int) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: size} }
	if is4 {
		return layout{at(9, 1), at(12, 4), at(16, 4), unix.IPPROTO_ICMP, ipv4.ICMPTypeEcho, [2]byte{3, 11}}
	}
	return layout{at(6, 1), at(20, 4), at(36, 4), unix.IPPROTO_ICMPV6, ipv6.ICMPTypeEchoRequest, [2]byte{1, 3}}
}

// probes returns an echo request and some SYNs, which any node answers with a reset. Each has another
// source port, so that ECMP takes one back to this node, which sees it whatever any firewall does.
func probes(addr netip.Addr, test decide.RouteTest, syns int) (packets [][]byte) {
	l, ttl := layoutOf(addr.Is4()), byte(farTTL)
	if test.Near {
		ttl = nearTTL
	}
	for range syns {
		source := netip.AddrPortFrom(test.Source, uint16(49152+rand.N(16384)))
		packets = append(packets, rawip.SYN(source, netip.AddrPortFrom(addr, passing.TestPort), ttl, passing.TestSequence))
	}
	var pseudoHeader []byte
	if addr.Is6() {
		pseudoHeader = icmp.IPv6PseudoHeader(test.Source.AsSlice(), addr.AsSlice())
	}
	echo, _ := (&icmp.Message{Type: l.echo, Body: &icmp.Echo{ID: passing.TestPort}}).Marshal(pseudoHeader) // It is plain data.
	return append(packets, rawip.Packet(test.Source, addr, l.icmp, ttl, echo))
}

// evidenceFilter accepts ICMP, the probes that come back from source, and any packet to or from the addresses.
func evidenceFilter(source netip.Addr, addresses []netip.Addr) []bpf.Instruction {
	l := layoutOf(source.Is4())
	lastWord := func(addr netip.Addr) uint32 {
		bytes := addr.As16()
		return binary.BigEndian.Uint32(bytes[12:])
	}
	acceptIf := func(value uint32) []bpf.Instruction {
		return []bpf.Instruction{bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipFalse: 1}, bpf.RetConstant{Val: snapLength}}
	}
	filter := append([]bpf.Instruction{l.protocol}, acceptIf(uint32(l.icmp))...)
	filter = append(append(filter, l.source), acceptIf(lastWord(source))...)
	for _, field := range []bpf.Instruction{l.source, l.destination} {
		filter = append(filter, field)
		for _, addr := range addresses {
			filter = append(filter, acceptIf(lastWord(addr))...)
		}
	}
	return append(filter, bpf.RetConstant{})
}

// evidence is what one packet shows about the route to an address.
type evidence struct {
	address netip.Addr
	kind    evidenceKind
}

type evidenceKind int

const (
	// clientArrived is a client's packet for the address.
	clientArrived evidenceKind = iota
	// probeArrived is a probe that has come back, or another node's answer to one.
	probeArrived
	// probeRefused is a router's word that it could not deliver a probe.
	probeRefused
)

// weigh reads a packet that has arrived on the link. Probes have the given source.
func weigh(data []byte, source netip.Addr) evidence {
	packet, l := rawip.Parse(data), layoutOf(source.Is4())
	switch {
	case packet.From == source:
		return evidence{packet.To, probeArrived}
	case packet.To != source || len(packet.Payload) < icmpHeader:
		return evidence{packet.To, clientArrived}
	case packet.Protocol == unix.IPPROTO_TCP && binary.BigEndian.Uint16(packet.Payload) == passing.TestPort:
		return evidence{packet.From, probeArrived}
	case packet.Protocol != l.icmp:
		return evidence{}
	}
	quoted := rawip.Parse(packet.Payload[icmpHeader:])
	isError := packet.Payload[0] == l.undeliverable[0] || packet.Payload[0] == l.undeliverable[1]
	if isError && quoted.To != packet.From {
		return evidence{quoted.To, probeRefused}
	}
	return evidence{packet.From, probeArrived}
}
