package bgp

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/rawsock"
	"anyvip.dev/anyvip/internal/reason"
)

const (
	// dialTimeout covers one repeated SYN. A fresh dial finds a returning switch sooner than TCP's back-off.
	dialTimeout = 1500 * time.Millisecond
)

// conn carries BGP messages over TCP.
type conn struct {
	tcp           *net.TCPConn
	in            *bufio.Reader
	local, remote netip.Addr
	closed        atomic.Bool
	written       atomic.Uint64 // bytes

	// Set once OPENs have been exchanged.
	capabilities  decide.Capabilities
	localASN      uint32
	ibgp          bool
	holdTime      time.Duration
	keepaliveTime time.Duration
}

func dial(ctx context.Context, p decide.Session) (*conn, error) {
	d := net.Dialer{Timeout: dialTimeout, KeepAlive: -1, Control: rawsock.Control(func(fd int) error {
		return errors.Join(rawsock.MarkControlTraffic(fd, p.Remote), setPassword(fd, p.Remote, p.Password))
	})}
	if p.Local.IsValid() {
		d.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(p.Local, 0))
	}
	c, err := d.DialContext(ctx, "tcp", netip.AddrPortFrom(p.Remote, p.Peer.Port).String())
	if err != nil {
		return nil, dialFault(err, p)
	}
	return &conn{
		tcp:      c.(*net.TCPConn),
		in:       bufio.NewReader(c),
		local:    c.LocalAddr().(*net.TCPAddr).AddrPort().Addr().Unmap(),
		remote:   p.Remote,
		holdTime: p.Peer.HoldTime,
	}, nil
}

// read returns the body of the next message, waiting at most timeout unless that is 0.
func (c *conn) read(timeout time.Duration) (wire.BGPBody, error) {
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	if err := c.tcp.SetReadDeadline(deadline); err != nil {
		return nil, err
	}
	m, err := c.decode()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, &fault{reason.Because(reason.HoldTimeExpired, "the peer sent nothing for %v", timeout), wire.BGP_ERROR_HOLD_TIMER_EXPIRED, 0}
	}
	return m, err
}

func (c *conn) decode() (wire.BGPBody, error) {
	header, body, err := c.readFrame()
	if err != nil {
		return nil, err
	}
	m, err := wire.ParseBGPBody(header, body, &wire.MarshallingOption{Use2ByteAS: !c.capabilities.FourByteASN})
	if err != nil && header.Type == wire.BGP_MSG_UPDATE {
		return &wire.BGPUpdate{}, nil // a route that we would not use is no reason to withdraw ours
	}
	if err != nil {
		return nil, err
	}
	if n, ok := m.Body.(*wire.BGPNotification); ok {
		return nil, notificationFault(n, c.localASN)
	}
	return m.Body, nil
}

func (c *conn) readFrame() (*wire.BGPHeader, []byte, error) {
	var raw [wire.BGP_HEADER_LENGTH]byte
	if _, err := io.ReadFull(c.in, raw[:]); err != nil {
		return nil, nil, err
	}
	var header wire.BGPHeader
	if err := header.DecodeFromBytes(raw[:]); err != nil {
		return nil, nil, err
	}
	body := make([]byte, header.Len-wire.BGP_HEADER_LENGTH)
	_, err := io.ReadFull(c.in, body)
	return &header, body, err
}

// send writes messages in one go.
func (c *conn) send(messages ...*wire.BGPMessage) error {
	return c.sendWithin(max(c.holdTime, 3*time.Second), messages...)
}

func (c *conn) sendWithin(timeout time.Duration, messages ...*wire.BGPMessage) error {
	var out []byte
	for _, m := range messages {
		b, err := m.Serialize()
		if err != nil {
			return err
		}
		out = append(out, b...)
	}
	if err := c.tcp.SetWriteDeadline(time.Now().Add(timeout)); err != nil {
		return err
	}
	n, err := c.tcp.Write(out)
	c.written.Add(uint64(n))
	return err
}

// acknowledged reports whether the peer's TCP has taken the first n bytes written.
func (c *conn) acknowledged(n uint64) bool {
	queued := -1
	err := rawsock.Do(c.tcp, func(fd int) (err error) {
		queued, err = unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		return err
	})
	return err == nil && uint64(queued) <= c.written.Load()-n
}

// close ends the connection, telling the peer the cause if it has a code. With no
// NOTIFICATION, a peer with graceful restart keeps our routes.
func (c *conn) close(cause error) {
	c.closed.Store(true)
	if f := asFault(cause); f.code != 0 {
		// The connection may be dead already, and is closed either way.
		_ = c.sendWithin(100*time.Millisecond, wire.NewBGPNotificationMessage(f.code, f.subcode, nil))
	}
	c.tcp.Close()
}
