package hostnet

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"strconv"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/rawsock"
)

// Translates reports whether the host's netfilter or IPVS rules take in TCP, or UDP,
// for an address and port. It sends a packet that neither a router nor a socket
// will accept, with a TTL of 1 and a wrong checksum, and asks conntrack what
// became of it. An error means that it cannot tell, as when a rule drops the packet.
func Translates(to netip.AddrPort, udp bool) (bool, error) {
	if routes, err := netlink.RouteGet(to.Addr().AsSlice()); err != nil {
		return false, err
	} else if len(routes) > 0 && routes[0].Type == unix.RTN_LOCAL {
		return true, nil // IPVS puts each address that it serves on a link
	}
	port, proto := probePort(), unix.IPPROTO_TCP
	if udp {
		proto = unix.IPPROTO_UDP
	}
	conn, err := dialOneHop(netip.Addr{}, to.Addr(), proto)
	if err != nil {
		return false, err
	}
	defer conn.Close()
	if _, err := conn.Write(probeHeader(port, to.Port(), proto)); err != nil {
		return false, err
	}
	from := address(conn.LocalAddr().(*net.IPAddr).IP)
	return wasTranslated(netip.AddrPortFrom(from, port), to, proto)
}

// probePort is above Linux's ephemeral range. Each probe needs a new one, since conntrack remembers.
func probePort() uint16 { return uint16(61000 + rand.N(4500)) }

// probeHeader is an empty UDP packet or a TCP SYN, with a wrong checksum.
func probeHeader(from, to uint16, proto int) []byte {
	header := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, from), to)
	if proto == unix.IPPROTO_UDP {
		return append(header, 0, 8, 0xba, 0xad)
	}
	const offset, syn = 5 << 4, 2
	return append(header, 0, 0, 0, 0, 0, 0, 0, 0, offset, syn, 1, 0, 0xba, 0xad, 0, 0)
}

// dialOneHop opens a raw socket whose packets have a TTL of 1. The kernel chooses the source if from is invalid.
func dialOneHop(from, to netip.Addr, proto int) (*net.IPConn, error) {
	network, level, ttl := "ip6:", unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS
	if to.Is4() {
		network, level, ttl = "ip4:", unix.IPPROTO_IP, unix.IP_TTL
	}
	conn, err := net.DialIP(network+strconv.Itoa(proto), &net.IPAddr{IP: from.AsSlice(), Zone: from.Zone()}, &net.IPAddr{IP: to.AsSlice(), Zone: to.Zone()})
	if err != nil {
		return nil, err
	}
	if err := rawsock.Do(conn, func(fd int) error { return unix.SetsockoptInt(fd, level, ttl, 1) }); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// statusDNAT is the kernel's IPS_DST_NAT.
const statusDNAT = 1 << 5

// conntrackRequest starts a request about the flow whose first packet had these addresses.
func conntrackRequest(operation int, from, to netip.AddrPort, proto int) *nl.NetlinkRequest {
	family, source, destination := unix.AF_INET6, nl.CTA_IP_V6_SRC, nl.CTA_IP_V6_DST
	if to.Addr().Is4() {
		family, source, destination = unix.AF_INET, nl.CTA_IP_V4_SRC, nl.CTA_IP_V4_DST
	}
	tuple := nl.NewRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_ORIG, nil)
	ip := tuple.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_IP, nil)
	ip.AddRtAttr(source, from.Addr().AsSlice())
	ip.AddRtAttr(destination, to.Addr().AsSlice())
	ports := tuple.AddRtAttr(unix.NLA_F_NESTED|nl.CTA_TUPLE_PROTO, nil)
	ports.AddRtAttr(nl.CTA_PROTO_NUM, []byte{byte(proto)})
	ports.AddRtAttr(nl.CTA_PROTO_SRC_PORT, nl.BEUint16Attr(from.Port()))
	ports.AddRtAttr(nl.CTA_PROTO_DST_PORT, nl.BEUint16Attr(to.Port()))

	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|operation, unix.NLM_F_ACK)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: uint8(family), Version: nl.NFNETLINK_V0})
	request.AddData(tuple)
	return request
}

// IsUntracked reports whether conntrack is known to have no entry for a TCP connection that the host has opened.
func IsUntracked(from, to netip.AddrPort) bool {
	from = netip.AddrPortFrom(from.Addr().Unmap(), from.Port())
	_, err := conntrackRequest(nl.IPCTNL_MSG_CT_GET, from, to, unix.IPPROTO_TCP).Execute(unix.NETLINK_NETFILTER, 0)
	return errors.Is(err, unix.ENOENT)
}

func wasTranslated(from, to netip.AddrPort, proto int) (bool, error) {
	replies, err := conntrackRequest(nl.IPCTNL_MSG_CT_GET, from, to, proto).Execute(unix.NETLINK_NETFILTER, 0)
	if errors.Is(err, unix.ENOENT) {
		return false, nil // with no NAT rules, nothing is tracked
	} else if err != nil || len(replies) == 0 {
		return false, err
	}
	attrs, err := nl.ParseRouteAttrAsMap(replies[0][nl.SizeofNfgenmsg:])
	status := attrs[nl.CTA_STATUS].Value
	return len(status) == 4 && binary.BigEndian.Uint32(status)&statusDNAT != 0, err
}
