package bgp

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

// setPassword signs the socket's segments to remote with TCP-MD5 (RFC 2385). An empty password
// removes the one that the socket has.
func setPassword(fd int, remote netip.Addr, password string) error {
	var sig unix.TCPMD5Sig
	sig.Keylen = uint16(copy(sig.Key[:], password))
	// Data is a sockaddr past its family: the port, then for IPv6 the flow label, then the address.
	if remote.Is4() {
		sig.Addr.Family = unix.AF_INET
		copy(sig.Addr.Data[2:], remote.AsSlice())
	} else {
		sig.Addr.Family = unix.AF_INET6
		copy(sig.Addr.Data[6:], remote.AsSlice())
	}
	err := unix.SetsockoptTCPMD5Sig(fd, unix.IPPROTO_TCP, unix.TCP_MD5SIG, &sig)
	if password == "" {
		return nil // The socket had none, or the kernel has no TCP-MD5.
	}
	return err
}
