package passing

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
)

// step is part of a rule: a test, an action, or the loading of a value for the next step.
// Each has a form that nft can print, since other programs list the host's whole ruleset.
type step []expr.Any

func steps(all ...step) step { return slices.Concat(all...) }

// A loaded value is in the first register. A connection takes the first three, and so a second value is in the fourth.
const (
	first  = unix.NFT_REG_1
	fourth = unix.NFT_REG_4
)

// TCP's flags.
const (
	syn = 0x02
	rst = 0x04
	ack = 0x10
)

func native(n uint32) []byte { return binaryutil.NativeEndian.PutUint32(n) }

func meta(key expr.MetaKey) step { return step{&expr.Meta{Key: key, Register: first}} }

func load(base expr.PayloadBase, offset, length uint32) step {
	return step{&expr.Payload{DestRegister: first, Base: base, Offset: offset, Len: length}}
}

func compare(op expr.CmpOp, value ...byte) step {
	return step{&expr.Cmp{Op: op, Register: first, Data: value}}
}
func equals(value []byte) step { return compare(expr.CmpOpEq, value...) }

func bitwise(and, xor []byte) step {
	return step{&expr.Bitwise{SourceRegister: first, DestRegister: first, Len: uint32(len(and)), Mask: and, Xor: xor}}
}

func masked(mask ...byte) step { return bitwise(mask, make([]byte, len(mask))) }

func constant(addr netip.Addr) step {
	return step{&expr.Immediate{Register: first, Data: addr.AsSlice()}}
}

func in(set string) step { return step{&expr.Lookup{SourceRegister: first, SetName: set}} }
func notIn(set string) step {
	return step{&expr.Lookup{SourceRegister: first, SetName: set, Invert: true}}
}

// lookUp replaces the loaded value with what a map has for it. The rule ends if it has nothing.
func lookUp(set string) step {
	return step{&expr.Lookup{SourceRegister: first, DestRegister: first, IsDestRegSet: true, SetName: set}}
}

func hasConntrackBit(key expr.CtKey, bits uint32) step {
	return steps(step{&expr.Ct{Key: key, Register: first}}, masked(native(bits)...), compare(expr.CmpOpNeq, 0, 0, 0, 0))
}

// statusDNAT is the kernel's IPS_DST_NAT.
const statusDNAT = 1 << 5

var (
	protocol  = meta(expr.MetaKeyL4PROTO)
	isTCP     = steps(protocol, compare(expr.CmpOpEq, unix.IPPROTO_TCP))
	isNotTCP  = steps(protocol, compare(expr.CmpOpNeq, unix.IPPROTO_TCP))
	leased    = steps(protocol, in(lease))
	notLeased = steps(protocol, notIn(lease))

	inputLink        = meta(expr.MetaKeyIIF)
	isNotForThisHost = steps(meta(expr.MetaKeyPKTTYPE), compare(expr.CmpOpNeq, unix.PACKET_HOST))
	// sender loads the ID of the sibling that sent a packet through the tunnel.
	sender = steps(meta(expr.MetaKeyIIFTYPE), equals(binaryutil.NativeEndian.PutUint16(unix.ARPHRD_ETHER)), load(expr.PayloadBaseLLHeader, 6, 6))

	isTracked     = hasConntrackBit(expr.CtKeySTATE, expr.CtStateBitESTABLISHED|expr.CtStateBitRELATED)
	isInvalid     = hasConntrackBit(expr.CtKeySTATE, expr.CtStateBitINVALID)
	wasTranslated = hasConntrackBit(expr.CtKeySTATUS, statusDNAT)
	// hasSocket asks for a property that every socket has, and accepts any value.
	hasSocket = steps(step{&expr.Socket{Key: expr.SocketKeyTransparent, Register: first}}, compare(expr.CmpOpLte, 1))
	// hasFullSocket fails for a socket that is in its handshake or in TIME-WAIT, which lacks this property.
	hasFullSocket = steps(step{&expr.Socket{Key: expr.SocketKeyWildcard, Register: first}}, compare(expr.CmpOpLte, 1))

	isRouteTest = steps(isTCP,
		load(expr.PayloadBaseTransportHeader, 2, 2), equals(binary.BigEndian.AppendUint16(nil, TestPort)),
		load(expr.PayloadBaseTransportHeader, 4, 4), equals(binary.BigEndian.AppendUint32(nil, TestSequence)))

	reset      = step{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}}
	masquerade = step{&expr.Masq{}}
)

func cameBy(link int) step { return steps(inputLink, equals(native(uint32(link)))) }

// flagsAre tests a TCP packet's flags SYN, ACK and RST.
func flagsAre(flags byte) step {
	return steps(load(expr.PayloadBaseTransportHeader, 13, 1), masked(syn|ack|rst), compare(expr.CmpOpEq, flags))
}

// socketIsWildcard fails either way unless the packet has a full socket.
func socketIsWildcard(wildcard bool) step {
	op := expr.CmpOpEq
	if wildcard {
		op = expr.CmpOpNeq
	}
	return steps(step{&expr.Socket{Key: expr.SocketKeyWildcard, Register: first}}, compare(op, 0))
}

// isLocal tests whether the host has the destination address.
func isLocal(local bool) step {
	op := expr.CmpOpNeq
	if local {
		op = expr.CmpOpEq
	}
	return steps(step{&expr.Fib{Register: first, FlagDADDR: true, ResultADDRTYPE: true}}, compare(op, native(unix.RTN_LOCAL)...))
}

func overLimit(perSecond uint64) step {
	const burst = 5000
	return step{&expr.Limit{Type: expr.LimitTypePkts, Rate: perSecond, Unit: expr.LimitTimeSecond, Over: true, Burst: burst}}
}

func count(counter string) step {
	return step{&expr.Objref{Type: unix.NFT_OBJECT_COUNTER, Name: counter}}
}

// lowerMSS never raises it: the kernel sees to that.
func lowerMSS(size int) step {
	const option = 2
	return step{
		&expr.Immediate{Register: first, Data: binary.BigEndian.AppendUint16(nil, uint16(size))},
		&expr.Exthdr{SourceRegister: first, Op: expr.ExthdrOpTcpopt, Type: option, Offset: 2, Len: 2},
	}
}

// family says where one IP family keeps what the rules need.
type family struct {
	is4                     bool
	id                      nftables.TableFamily
	addressType             nftables.SetDatatype
	sourceAt, destinationAt uint32
	ttlAt                   uint32
	headerSize              int
	icmp                    byte
	tooBig                  []byte // The ICMP type and code.
	checksumType            expr.PayloadCsumType
	checksumAt              uint32
}

var (
	ipv4 = family{
		is4: true, id: nftables.TableFamilyIPv4, addressType: nftables.TypeIPAddr, sourceAt: 12, destinationAt: 16, ttlAt: 8,
		headerSize: 20, icmp: unix.IPPROTO_ICMP, tooBig: []byte{3, 4}, checksumType: expr.CsumTypeInet, checksumAt: 10,
	}
	ipv6 = family{
		id: nftables.TableFamilyIPv6, addressType: nftables.TypeIP6Addr, sourceAt: 8, destinationAt: 24, ttlAt: 7,
		headerSize: 40, icmp: unix.IPPROTO_ICMPV6, tooBig: []byte{2, 0},
	}
)

// headers is the size of the IP and TCP headers, which the MSS does not count.
func (f family) headers() int { return f.headerSize + 20 }

func (f family) source() step {
	return load(expr.PayloadBaseNetworkHeader, f.sourceAt, f.addressType.Bytes)
}

func (f family) destination() step {
	return load(expr.PayloadBaseNetworkHeader, f.destinationAt, f.addressType.Bytes)
}

func (f family) isTooBig() step {
	return steps(protocol, compare(expr.CmpOpEq, f.icmp), load(expr.PayloadBaseTransportHeader, 0, 2), equals(f.tooBig))
}

func (f family) isKind(k kind) step {
	return steps(load(expr.PayloadBaseNetworkHeader, f.ttlAt, 1), masked(kindMask), compare(expr.CmpOpEq, byte(k)))
}

func (f family) isRefusal() step {
	return steps(load(expr.PayloadBaseNetworkHeader, f.ttlAt, 1), masked(refusedBit), compare(expr.CmpOpNeq, 0))
}

func (f family) isReturningProbe() step {
	return steps(f.destination(), equals(TunnelAddress.AsSlice()), protocol, compare(expr.CmpOpEq, unix.IPPROTO_UDP),
		load(expr.PayloadBaseTransportHeader, 2, 2), equals(binary.BigEndian.AppendUint16(nil, v1alpha1.SiblingMessagePort)))
}

// writeHeader stores the loaded value in the IP header.
func (f family) writeHeader(offset, length uint32) *expr.Payload {
	return &expr.Payload{
		OperationType: expr.PayloadWrite, SourceRegister: first, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: length,
		CsumType: f.checksumType, CsumOffset: f.checksumAt,
	}
}

func (f family) setTTL(ttl byte) step {
	return step{&expr.Immediate{Register: first, Data: []byte{ttl}}, f.writeHeader(f.ttlAt, 1)}
}

func (f family) mark(k kind) step { return f.setTTL(k.ttl()) }

// restoreAsk gives a packet the TTL that it arrived with, which a network card's checksum covers.
func (f family) restoreAsk() step { return f.setTTL(ask.ttl() - 1) }

// flipSource makes a packet look like another client's, or if done again, like its own.
func (f family) flipSource() step {
	size := int(f.addressType.Bytes)
	flip := make([]byte, size)
	flip[0] = 0x80
	return steps(f.source(), bitwise(slices.Repeat([]byte{0xff}, size), flip), step{f.writeHeader(f.sourceAt, f.addressType.Bytes)})
}

func (f family) translateDestination() step {
	return step{&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(f.id), RegAddrMin: first}}
}

// connection loads a TCP packet's addresses and ports.
func (f family) connection() step {
	words := f.addressType.Bytes / 4
	field := func(word uint32, base expr.PayloadBase, offset, length uint32) expr.Any {
		return &expr.Payload{DestRegister: unix.NFT_REG32_00 + word, Base: base, Offset: offset, Len: length}
	}
	return step{
		field(0, expr.PayloadBaseNetworkHeader, f.sourceAt, f.addressType.Bytes),
		field(words, expr.PayloadBaseNetworkHeader, f.destinationAt, f.addressType.Bytes),
		field(2*words, expr.PayloadBaseTransportHeader, 0, 2),
		field(2*words+1, expr.PayloadBaseTransportHeader, 2, 2),
	}
}

// opDelete is the kernel's NFT_DYNSET_OP_DELETE.
const opDelete = 2

func (f family) changeOwner(op uint32, hop netip.Addr, timeout time.Duration) step {
	return steps(f.connection(), step{
		&expr.Immediate{Register: fourth, Data: hop.AsSlice()},
		&expr.Dynset{SetName: owners, Operation: op, SrcRegKey: first, SrcRegData: fourth, Timeout: timeout},
	})
}

// remember records a connection's owner, unless one is recorded.
func (f family) remember(hop netip.Addr, timeout time.Duration) step {
	return f.changeOwner(unix.NFT_DYNSET_OP_ADD, hop, timeout)
}

// forget has a next hop only because the kernel demands one.
func (f family) forget() step { return f.changeOwner(opDelete, nextHop(decide.NodeID{}, f.is4), 0) }

// copyTo sends a copy of the packet through the tunnel, to the loaded next hop.
func copyTo(tunnel int) step {
	return step{&expr.Immediate{Register: fourth, Data: native(uint32(tunnel))}, &expr.Dup{RegAddr: first, RegDev: fourth, IsRegDevSet: true}}
}

func pass(tunnel int) step { return steps(copyTo(tunnel), drop) }
