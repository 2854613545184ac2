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
	// Ports above Linux's ephemeral range. Each try needs a new one, since conntrack remembers.
	port := uint16(61000 + rand.N(4500))
	header := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, port), to.Port())
	proto := unix.IPPROTO_TCP
	if udp {
		proto, header = unix.IPPROTO_UDP, append(header, 0, 8, 0xba, 0xad)
	} else {
		const offset, syn = 5 << 4, 2
		header = append(header, 0, 0, 0, 0, 0, 0, 0, 0, offset, syn, 1, 0, 0xba, 0xad, 0, 0)
	}
	from, err := sendOneHop(to.Addr(), proto, header)
	if err != nil {
		return false, err
	}
	return wasTranslated(netip.AddrPortFrom(from, port), to, proto)
}

func sendOneHop(to netip.Addr, proto int, payload []byte) (from netip.Addr, err error) {
	network, level, ttl := "ip6:", unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS
	if to.Is4() {
		network, level, ttl = "ip4:", unix.IPPROTO_IP, unix.IP_TTL
	}
	conn, err := net.DialIP(network+strconv.Itoa(proto), nil, &net.IPAddr{IP: to.AsSlice()})
	if err != nil {
		return from, err
	}
	defer conn.Close()
	if err := rawsock.Do(conn, func(fd int) error { return unix.SetsockoptInt(fd, level, ttl, 1) }); err != nil {
		return from, err
	}
	_, err = conn.Write(payload)
	return address(conn.LocalAddr().(*net.IPAddr).IP), err
}

// statusDNAT is the kernel's IPS_DST_NAT.
const statusDNAT = 1 << 5

func wasTranslated(from, to netip.AddrPort, proto int) (bool, error) {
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

	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|nl.IPCTNL_MSG_CT_GET, unix.NLM_F_ACK)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: uint8(family), Version: nl.NFNETLINK_V0})
	request.AddData(tuple)
	replies, err := request.Execute(unix.NETLINK_NETFILTER, 0)
	if errors.Is(err, unix.ENOENT) {
		return false, nil // with no NAT rules, nothing is tracked
	} else if err != nil || len(replies) == 0 {
		return false, err
	}
	attrs, err := nl.ParseRouteAttrAsMap(replies[0][nl.SizeofNfgenmsg:])
	status := attrs[nl.CTA_STATUS].Value
	return len(status) == 4 && binary.BigEndian.Uint32(status)&statusDNAT != 0, err
}
