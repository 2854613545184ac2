// Package passing has the kernel pass packets between siblings, with nftables rules and a VXLAN link.
// No packet goes through the agent, so passing goes on while the agent is away.
//
// A node that gets a packet of a connection it does not have *asks* its siblings, one after
// another: it sends the packet to the first, which either takes it and says "mine", or sends it back
// *refused*. The node remembers who said "mine", and *delivers* later packets there directly. If all
// refuse, its own kernel answers the packet, with a reset. A new connection is *offered* to one
// healthy sibling, and only if that one refuses are they all asked.
//
// Only the node that first got a packet ever sends it on, and only along its own list. A packet
// therefore cannot loop, and siblings need not agree on who they are.
package passing

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/rawip"
)

// kind says what a packet in the tunnel is for. It is carried in the packet's TTL or hop limit.
// Agents of different versions meet here, so the values are fixed.
type kind byte

const (
	ask          kind = 0x40
	offer        kind = 0x44
	deliver      kind = 0x48
	mine         kind = 0x4c
	askRefused   kind = 0x50
	offerRefused kind = 0x54

	// kindMask leaves out the lowest bits, since the kernel lowers the TTL as it sends a packet on.
	kindMask = 0xfc
	// refusedBit is set in both kinds of refusal.
	refusedBit = 0x10
)

func (k kind) ttl() byte { return byte(k) | 2 }

const vni = 179

// A SYN with this port and sequence number is a sibling's test of the route to a VIP. The rules answer
// it with a reset, also for a Service, whose unused ports are otherwise silent. The port is traceroute's.
const (
	TestPort     = 33434
	TestSequence = 0x616e7976
)

// TunnelAddress is on every node's tunnel. Probes return to it, and the kernel's reverse-path
// filter lets nothing in through a link with no address.
var TunnelAddress = netip.MustParseAddr("169.254.179.1")

// nextHops4 is reserved, so the host has no neighbour of its own in it.
var nextHops4 = netip.MustParsePrefix("240.0.0.0/5")

// nextHop is the address by which a rule names a sibling.
func nextHop(id decide.NodeID, is4 bool) netip.Addr {
	if is4 {
		return netip.AddrFrom4([4]byte{nextHops4.Addr().As4()[0] | id[2]&7, id[3], id[4], id[5]})
	}
	return netip.AddrFrom16([16]byte(slices.Concat([]byte{0xfe, 0x80, 0, 0, 0, 0, 0, 0, 0, 0}, id[:])))
}

// Probe returns a datagram for a sibling's tunnel port. It asks about a UDP packet to
// TunnelAddress. The sibling's kernel refuses that, and so the payload comes back to the message port.
func Probe(from, to decide.NodeID, payload []byte) []byte {
	source := netip.AddrPortFrom(nextHop(to, true), v1alpha1.SiblingMessagePort)
	packet := rawip.UDP(source, netip.AddrPortFrom(TunnelAddress, v1alpha1.SiblingMessagePort), ask.ttl(), payload)
	vxlan := binary.BigEndian.AppendUint32([]byte{0x08, 0, 0, 0}, vni<<8)
	return slices.Concat(vxlan, to[:], from[:], []byte{0x08, 0x00}, packet)
}
