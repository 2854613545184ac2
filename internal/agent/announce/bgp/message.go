package bgp

import (
	"bytes"
	"encoding/binary"
	"io"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"anyvip.dev/anyvip/internal/reason"
)

// message is one received BGP message, not yet decoded. Its body is valid until the next read.
//
// GoBGP's decoders refuse a whole message for a part that they do not understand, and build
// every route in an UPDATE. A session reads the few fields that it needs for itself.
type message struct {
	kind uint8
	body []byte
}

// minBodyLength is by message type (RFC 4271, 6.1, and RFC 2918).
var minBodyLength = map[uint8]int{
	wire.BGP_MSG_OPEN:          10,
	wire.BGP_MSG_UPDATE:        4,
	wire.BGP_MSG_NOTIFICATION:  2,
	wire.BGP_MSG_KEEPALIVE:     0,
	wire.BGP_MSG_ROUTE_REFRESH: 4,
}

type messageBuffer [wire.BGP_MAX_MESSAGE_LENGTH]byte

// readMessage reads one message into buffer, and checks its header.
func readMessage(in io.Reader, buffer *messageBuffer) (message, error) {
	raw := buffer[:wire.BGP_HEADER_LENGTH]
	if _, err := io.ReadFull(in, raw); err != nil {
		return message{}, err
	}
	var header wire.BGPHeader
	if err := header.DecodeFromBytes(raw); err != nil {
		return message{}, err
	}
	length := int(header.Len) - wire.BGP_HEADER_LENGTH
	minLength, known := minBodyLength[header.Type]
	switch {
	case !known:
		return message{}, malformed(wire.BGP_ERROR_MESSAGE_HEADER_ERROR, wire.BGP_ERROR_SUB_BAD_MESSAGE_TYPE, []byte{header.Type},
			"it has the unknown type %d", header.Type)
	case length < minLength || int(header.Len) > len(buffer) || header.Type == wire.BGP_MSG_KEEPALIVE && length > 0:
		return message{}, malformed(wire.BGP_ERROR_MESSAGE_HEADER_ERROR, wire.BGP_ERROR_SUB_BAD_MESSAGE_LENGTH, bytes.Clone(raw[16:18]),
			"type %d cannot have %d bytes", header.Type, header.Len)
	}
	body := buffer[:length]
	_, err := io.ReadFull(in, body)
	return message{header.Type, body}, err
}

func malformed(code, subcode uint8, data []byte, format string, args ...any) *fault {
	return &fault{Why: reason.Because(reason.ProtocolError, "bad message: "+format, args...), notify: notification{code, subcode, data}}
}

// fields reads a message from front to back. A read past the end sets short, and gives zero.
type fields struct {
	rest  []byte
	short bool
}

// more reports whether anything is left to read.
func (f *fields) more() bool { return len(f.rest) > 0 }

func (f *fields) take(n int) []byte {
	if n > len(f.rest) {
		f.rest, f.short = nil, true
		return nil
	}
	taken := f.rest[:n]
	f.rest = f.rest[n:]
	return taken
}

// number reads an unsigned integer of up to four bytes.
func (f *fields) number(size int) uint32 {
	var padded [4]byte
	copy(padded[4-size:], f.take(size))
	return binary.BigEndian.Uint32(padded[:])
}

// block reads a length of lengthSize bytes, and then that many bytes.
func (f *fields) block(lengthSize int) fields {
	return fields{rest: f.take(int(f.number(lengthSize)))}
}

// ipFamily indexes what a session keeps for each of the two families that it carries.
type ipFamily int

const (
	ipv4 ipFamily = iota
	ipv6
	// otherFamily is any other, and families the length of an array that has room for it.
	otherFamily
	families
)

func familyOf(afi, safi uint32) ipFamily {
	switch {
	case safi == wire.SAFI_UNICAST && afi == wire.AFI_IP:
		return ipv4
	case safi == wire.SAFI_UNICAST && afi == wire.AFI_IP6:
		return ipv6
	}
	return otherFamily
}

// family reads an AFI and a SAFI.
func (f *fields) family() ipFamily {
	afi := f.number(2)
	return familyOf(afi, f.number(1))
}
