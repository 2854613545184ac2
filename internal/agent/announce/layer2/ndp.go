package layer2

import (
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/mdlayher/ndp"
	"golang.org/x/net/bpf"
	"golang.org/x/net/ipv6"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/rawip"
)

// onLink is the hop limit of every NDP message, which shows that no router has forwarded it.
const onLink = 255

// ndpPort speaks NDP (RFC 4861), and probes as duplicate address detection does (RFC 4862).
type ndpPort struct {
	*rawip.Socket
	link int
	mac  decide.MAC
	// groups has a socket for each address. It is in the multicast group to which questions about that address go.
	groups map[netip.Addr]*net.UDPConn
}

func openNDP(link int, mac decide.MAC) (port, error) {
	filter := slices.Concat(
		rawip.Require(bpf.LoadAbsolute{Off: 6, Size: 2}, unix.IPPROTO_ICMPV6<<8|onLink),
		[]bpf.Instruction{
			bpf.LoadAbsolute{Off: rawip.Header6, Size: 1},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(ipv6.ICMPTypeNeighborSolicitation), SkipTrue: 1},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(ipv6.ICMPTypeNeighborAdvertisement), SkipFalse: 1},
			bpf.RetConstant{Val: maxMessage},
			bpf.RetConstant{},
		})
	socket, err := rawip.Listen(link, unix.ETH_P_IPV6, filter)
	return ndpPort{socket, link, mac, map[netip.Addr]*net.UDPConn{}}, err
}

// listenFor joins the addresses' groups, without which the network card and the switch keep the questions away.
func (p ndpPort) listenFor(claims map[netip.Addr]decide.Claim) (err error) {
	for addr, member := range p.groups {
		if _, ok := claims[addr]; !ok {
			member.Close()
			delete(p.groups, addr)
		}
	}
	for addr := range claims {
		if p.groups[addr] != nil {
			continue
		}
		member, joinErr := net.ListenMulticastUDP("udp6", &net.Interface{Index: p.link}, &net.UDPAddr{IP: groupOf(addr).AsSlice()})
		if joinErr != nil {
			err = joinErr
			continue
		}
		p.groups[addr] = member
	}
	return err
}

func (p ndpPort) Close() error { return errors.Join(p.listenFor(nil), p.Socket.Close()) }

func groupOf(addr netip.Addr) netip.Addr {
	group, _ := ndp.SolicitedNodeMulticast(addr) // It fails only for IPv4.
	return group
}

// send goes to all of a multicast group if host is zero.
func (p ndpPort) send(host decide.MAC, from, to netip.Addr, m ndp.Message) {
	if host == (decide.MAC{}) {
		host = decide.MAC(append([]byte{0x33, 0x33}, to.AsSlice()[12:]...))
	}
	if !from.IsValid() {
		return
	}
	if data, err := ndp.MarshalMessageChecksum(m, from, to); err == nil {
		p.Send(host, rawip.Packet(from, to, unix.IPPROTO_ICMPV6, onLink, data))
	}
}

func (p ndpPort) option(direction ndp.Direction) []ndp.Option {
	return []ndp.Option{&ndp.LinkLayerAddress{Direction: direction, Addr: p.mac[:]}}
}

// ask goes to the group even if the frame goes to one host (RFC 6085), which may answer for an address that it does not have.
func (p ndpPort) ask(addr, source netip.Addr, host decide.MAC) {
	p.send(host, source, groupOf(addr), &ndp.NeighborSolicitation{TargetAddress: addr, Options: p.option(ndp.Source)})
}

func (p ndpPort) probe(addr netip.Addr) {
	p.send(decide.MAC{}, netip.IPv6Unspecified(), groupOf(addr), &ndp.NeighborSolicitation{TargetAddress: addr})
}

func (p ndpPort) announce(addr netip.Addr) {
	p.answer(message{asks: addr, source: netip.IPv6Unspecified()})
}

func (p ndpPort) answer(question message) {
	host, to, solicited := question.from, question.source, !question.source.IsUnspecified()
	if !solicited {
		host, to = decide.MAC{}, netip.IPv6LinkLocalAllNodes()
	}
	p.send(host, question.asks, to, &ndp.NeighborAdvertisement{
		Solicited: solicited, Override: true, TargetAddress: question.asks, Options: p.option(ndp.Target),
	})
}

func (ndpPort) parse(data []byte, from decide.MAC) message {
	packet := rawip.Parse(data)
	parsed, _ := ndp.ParseMessage(packet.Payload) // It is nil if the message is malformed.
	m := message{from: from, source: packet.From}
	switch parsed := parsed.(type) {
	case *ndp.NeighborSolicitation:
		m.asks = parsed.TargetAddress
	case *ndp.NeighborAdvertisement:
		m.has, m.solicited = parsed.TargetAddress, parsed.Solicited
		// A switch that answers in a host's place names that host here.
		for _, option := range parsed.Options {
			if named, ok := option.(*ndp.LinkLayerAddress); ok {
				copy(m.from[:], named.Addr)
			}
		}
	}
	return m
}
