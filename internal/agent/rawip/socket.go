package rawip

import (
	"net"
	"slices"
	"time"

	"github.com/mdlayher/packet"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// writeTimeout bounds the wait for room in a socket's buffer.
const writeTimeout = 10 * time.Millisecond

// Socket carries the frames of one EtherType on one link, less their Ethernet headers.
type Socket struct {
	*packet.Conn
	link int
}

// EtherType returns that of an IP family.
func EtherType(is4 bool) int {
	if is4 {
		return unix.ETH_P_IP
	}
	return unix.ETH_P_IPV6
}

// Listen opens a Socket that receives what filter accepts. Link 0 stands for all links.
func Listen(link, etherType int, filter []bpf.Instruction) (*Socket, error) {
	s := &Socket{link: link}
	program, err := s.assemble(filter)
	if err != nil {
		return nil, err
	}
	s.Conn, err = packet.Listen(&net.Interface{Index: link}, packet.Datagram, etherType, &packet.Config{Filter: program})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// SetFilter replaces the filter.
func (s *Socket) SetFilter(filter []bpf.Instruction) error {
	program, err := s.assemble(filter)
	if err != nil {
		return err
	}
	return s.SetBPF(program)
}

// assemble leaves out the frames for other hosts, and those of a VLAN on the link.
func (s *Socket) assemble(filter []bpf.Instruction) ([]bpf.RawInstruction, error) {
	own := []bpf.Instruction{
		bpf.LoadExtension{Num: bpf.ExtType},
		bpf.JumpIf{Cond: bpf.JumpLessThan, Val: unix.PACKET_OTHERHOST, SkipTrue: 1},
		bpf.RetConstant{},
	}
	if s.link != 0 {
		own = append(own, Require(bpf.LoadExtension{Num: bpf.ExtInterfaceIndex}, uint32(s.link))...)
	}
	return bpf.Assemble(slices.Concat(own, filter))
}

// Require is the part of a filter that refuses a frame unless load gives the value.
func Require(load bpf.Instruction, value uint32) []bpf.Instruction {
	return []bpf.Instruction{load, bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: 1}, bpf.RetConstant{}}
}

// Send passes over errors: a frame that cannot be sent is one more that is lost.
func (s *Socket) Send(to [6]byte, data []byte) {
	_ = s.SetWriteDeadline(time.Now().Add(writeTimeout))
	_, _ = s.WriteTo(data, &packet.Addr{HardwareAddr: to[:]})
}
