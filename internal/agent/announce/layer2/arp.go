package layer2

import (
	"net/netip"

	"github.com/mdlayher/arp"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/rawip"
)

var broadcast = decide.MAC{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

// arpPort speaks ARP (RFC 826), with the probes and announcements of RFC 5227.
type arpPort struct {
	*rawip.Socket
	mac decide.MAC
}

func openARP(link int, mac decide.MAC) (port, error) {
	socket, err := rawip.Listen(link, unix.ETH_P_ARP, []bpf.Instruction{bpf.RetConstant{Val: maxMessage}})
	return arpPort{socket, mac}, err
}

func (p arpPort) send(to decide.MAC, operation arp.Operation, source netip.Addr, targetMAC decide.MAC, target netip.Addr) {
	if packet, err := arp.NewPacket(operation, p.mac[:], source, targetMAC[:], target); err == nil {
		data, _ := packet.MarshalBinary() // It never fails.
		p.Send(to, data)
	}
}

func (p arpPort) ask(addr, source netip.Addr, host decide.MAC) {
	if host == (decide.MAC{}) {
		host = broadcast
	}
	p.send(host, arp.OperationRequest, source, decide.MAC{}, addr)
}

func (p arpPort) probe(addr netip.Addr) { p.ask(addr, netip.IPv4Unspecified(), broadcast) }

// announce sends both a request and a reply, since some hosts heed only one of the two.
func (p arpPort) announce(addr netip.Addr) {
	p.ask(addr, addr, broadcast)
	p.send(broadcast, arp.OperationReply, addr, p.mac, addr)
}

func (p arpPort) answer(question message) {
	p.send(question.from, arp.OperationReply, question.asks, question.from, question.source)
}

func (arpPort) listenFor(map[netip.Addr]decide.Claim) error { return nil }

func (p arpPort) parse(data []byte, _ decide.MAC) (m message) {
	var packet arp.Packet
	if packet.UnmarshalBinary(data) != nil || int(packet.HardwareAddrLength) != len(m.from) || !packet.SenderIP.Is4() {
		return message{}
	}
	m = message{from: decide.MAC(packet.SenderHardwareAddr), source: packet.SenderIP, has: packet.SenderIP}
	if packet.Operation == arp.OperationRequest {
		m.asks = packet.TargetIP
	} else {
		m.solicited = decide.MAC(packet.TargetHardwareAddr) == p.mac
	}
	return m
}
