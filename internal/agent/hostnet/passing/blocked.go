package passing

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// The rules note each VIP and port with a listener before the host's firewall, and again after it.
// One that keeps showing in the first set, and never in the second, is blocked.
const (
	knocked  = "knocked"
	admitted = "admitted"

	maxPorts  = 4096
	knockTime = 5 * time.Second
	admitTime = time.Minute
	// blockedAfter outlasts a single knock, such as a port scan's.
	blockedAfter = knockTime + 3*time.Second
)

// notePort puts a packet's destination and port in a set, or keeps it there.
func (f family) notePort(set string, timeout time.Duration) step {
	return steps(isTCP, step{
		&expr.Payload{DestRegister: unix.NFT_REG32_00, Base: expr.PayloadBaseNetworkHeader, Offset: f.destinationAt, Len: f.addressType.Bytes},
		&expr.Payload{DestRegister: unix.NFT_REG32_00 + f.addressType.Bytes/4, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2},
		&expr.Dynset{SetName: set, Operation: unix.NFT_DYNSET_OP_UPDATE, SrcRegKey: first, Timeout: timeout},
	})
}

// knocks has the ports at which clients have tried in vain.
type knocks map[netip.AddrPort]struct{ first, last time.Time }

// blockedPorts reads the two sets. A blocked port stays so for a minute after the last try, unless a client gets through.
func (k *kernel) blockedPorts(now time.Time) (blocked []netip.AddrPort) {
	tried := k.ports(knocked)
	if len(tried)+len(k.knocks) == 0 {
		return nil
	}
	next := knocks{}
	for port, knock := range k.knocks {
		if knock.last.Sub(knock.first) >= blockedAfter && now.Sub(knock.last) < admitTime {
			next[port] = knock
		}
	}
	for _, port := range tried {
		knock, known := k.knocks[port]
		if !known {
			knock.first = now
		}
		knock.last = now
		next[port] = knock
	}
	for _, port := range k.ports(admitted) {
		delete(next, port)
	}
	k.knocks = next
	for _, port := range slices.SortedFunc(maps.Keys(next), netip.AddrPort.Compare) {
		if next[port].last.Sub(next[port].first) >= blockedAfter {
			blocked = append(blocked, port)
		}
	}
	return blocked
}

func (k *kernel) ports(set string) (ports []netip.AddrPort) {
	if k.layout == nil {
		return nil
	}
	for _, f := range families() {
		elements, _ := k.conn.GetSetElements(newTable(k.conn, f).set(set)) // The next renewal finds out if the table has gone.
		for _, element := range elements {
			if size := int(f.addressType.Bytes); len(element.Key) >= size+2 {
				addr, _ := netip.AddrFromSlice(element.Key[:size])
				ports = append(ports, netip.AddrPortFrom(addr, binary.BigEndian.Uint16(element.Key[size:])))
			}
		}
	}
	return ports
}
