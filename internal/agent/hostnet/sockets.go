package hostnet

import (
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
)

// The structures of linux/inet_diag.h. The netlink library can neither filter
// sockets in the kernel nor destroy IPv6 ones.
type (
	socketID struct {
		SourcePort, DestinationPort [2]byte
		Source, Destination         [16]byte
		Interface                   uint32
		Cookie                      [2]uint32
	}
	socketRequest struct {
		Family, Protocol, Ext, _ uint8
		States                   uint32
		ID                       socketID
	}
	socket struct {
		Family, State, Timer, Retransmits uint8
		ID                                socketID
		Expires, RQueue, WQueue, UID      uint32
		Inode                             uint32
	}
)

// The kernel's states of a TCP socket.
const (
	stateEstablished = 1
	stateListen      = 10
)

func (r socketRequest) Len() int { return binary.Size(r) }

func (r socketRequest) Serialize() []byte {
	b, _ := binary.Append(nil, binary.NativeEndian, r) // fails only for types of no fixed size
	return b
}

func (s socket) address(raw [16]byte) netip.Addr {
	if s.Family == unix.AF_INET {
		return netip.AddrFrom4([4]byte(raw[:]))
	}
	return netip.AddrFrom16(raw).Unmap()
}

// sockets lists the TCP sockets in a state with id's ports, where those are
// not 0, that pass keep. A kernel without sock_diag shows none.
func sockets(state uint8, id socketID, keep func(socket) bool) []socket {
	var found []socket
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		req := nl.NewNetlinkRequest(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP)
		req.AddData(socketRequest{Family: family, Protocol: unix.IPPROTO_TCP, States: 1 << state, ID: id})
		_ = req.ExecuteIter(unix.NETLINK_INET_DIAG, nl.SOCK_DIAG_BY_FAMILY, func(msg []byte) bool {
			var s socket
			if _, err := binary.Decode(msg, binary.NativeEndian, &s); err == nil && keep(s) {
				found = append(found, s)
			}
			return true
		})
	}
	return found
}

// clientsOf lists this host's own connections to the addresses.
func clientsOf(addrs map[netip.Addr]bool) []socket {
	if len(addrs) == 0 {
		return nil
	}
	return sockets(stateEstablished, socketID{}, func(s socket) bool { return addrs[s.address(s.ID.Destination)] })
}

// Listeners lists the host's TCP listeners.
func (*Network) Listeners() decide.Listeners {
	listeners := decide.Listeners{}
	for _, s := range listeningSockets() {
		port := binary.BigEndian.Uint16(s.ID.SourcePort[:])
		listeners[port] = append(listeners[port], s.address(s.ID.Source))
	}
	return listeners
}

func listeningSockets() []socket {
	return sockets(stateListen, socketID{}, func(socket) bool { return true })
}

// ListenAddresses returns the addresses to which TCP listeners are bound.
func ListenAddresses() map[netip.Addr]bool {
	addresses := map[netip.Addr]bool{}
	for _, s := range listeningSockets() {
		addresses[s.address(s.ID.Source)] = true
	}
	return addresses
}

// abort fails connections whose server is out of reach because a VIP came or
// went. An idle one, such as the kubelet's watch, would otherwise hang until it
// next sends, which is also what happens on a kernel that cannot do this.
func abort(sockets []socket) {
	for _, s := range sockets {
		req := nl.NewNetlinkRequest(nl.SOCK_DESTROY, unix.NLM_F_ACK)
		req.AddData(socketRequest{Family: s.Family, Protocol: unix.IPPROTO_TCP, ID: s.ID})
		_, _ = req.Execute(unix.NETLINK_INET_DIAG, 0)
	}
}

// Rival names the program that has a BGP connection between local, which may be
// invalid for any, and remote, in either direction. It returns "" if none has.
func Rival(local netip.Addr, remote netip.AddrPort) string {
	if remote.Addr().IsLoopback() {
		return ""
	}
	var port [2]byte
	binary.BigEndian.PutUint16(port[:], remote.Port())
	for _, id := range []socketID{{DestinationPort: port}, {SourcePort: [2]byte{0, 179}}} {
		for _, s := range sockets(stateEstablished, id, func(s socket) bool {
			return s.address(s.ID.Destination) == remote.Addr().WithZone("") &&
				(!local.IsValid() || s.address(s.ID.Source) == local.WithZone(""))
		}) {
			return ownerOf(s)
		}
	}
	return ""
}

func ownerOf(s socket) string {
	fds, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is valid
	want := fmt.Sprintf("socket:[%d]", s.Inode)
	for _, fd := range fds {
		if target, _ := os.Readlink(fd); target == want {
			if name, err := os.ReadFile(filepath.Join(filepath.Dir(filepath.Dir(fd)), "comm")); err == nil {
				return strings.TrimSpace(string(name))
			}
		}
	}
	// A pod sees no other pod's processes.
	return "another BGP speaker (such as Calico's BIRD, frr-k8s or MetalLB)"
}
