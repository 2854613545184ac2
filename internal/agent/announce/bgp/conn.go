package bgp

import (
	"bufio"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/rawsock"
	"anyvip.dev/anyvip/internal/reason"
)

// conn carries BGP messages over TCP.
type conn struct {
	tcp           *net.TCPConn
	in            *bufio.Reader
	buffer        messageBuffer
	local, remote netip.Addr
	closed        atomic.Bool
	written       atomic.Uint64 // bytes
	localASN      uint32
	ibgp          bool

	// Set once OPENs have been exchanged.
	capabilities decide.Capabilities
	peerRestart  restartOffer
	holdTime     time.Duration
	// keepaliveLimit is the longest time between KEEPALIVEs that the peer allows. Zero means that it wants none.
	keepaliveLimit time.Duration
}

func newConn(tcp *net.TCPConn, p decide.Session) *conn {
	return &conn{
		tcp: tcp, in: bufio.NewReader(tcp), local: addressOf(tcp.LocalAddr()), remote: p.Remote,
		localASN: p.Peer.LocalASN, ibgp: p.Peer.IBGP(), holdTime: p.Peer.HoldTime,
	}
}

// read returns the next message, waiting at most the hold time unless that is 0. A NOTIFICATION is an error.
func (c *conn) read() (message, error) {
	var deadline time.Time
	if c.holdTime > 0 {
		deadline = time.Now().Add(c.holdTime)
	}
	if err := c.tcp.SetReadDeadline(deadline); err != nil {
		return message{}, err
	}
	m, err := readMessage(c.in, &c.buffer)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return m, &fault{
			Why:    reason.Because(reason.HoldTimeExpired, "the peer sent nothing for %v", c.holdTime),
			notify: notification{code: wire.BGP_ERROR_HOLD_TIMER_EXPIRED},
		}
	case err == nil && m.kind == wire.BGP_MSG_NOTIFICATION:
		return m, notificationFault(notification{m.body[0], m.body[1], slices.Clone(m.body[2:])}, c.localASN)
	}
	return m, err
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
	if n := asFault(cause).notify; n.code != 0 {
		// The connection may be dead already, and is closed either way.
		_ = c.sendWithin(100*time.Millisecond, wire.NewBGPNotificationMessage(n.code, n.subcode, n.data))
	}
	c.tcp.Close()
}
