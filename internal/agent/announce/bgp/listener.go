package bgp

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"anyvip.dev/anyvip/internal/rawsock"
)

// listeners has the sockets on which passive sessions wait. Sessions with the same address
// and port share one, which hands each connection to the session with its sender.
type listeners struct {
	mu   sync.Mutex
	open map[netip.AddrPort]*listener
}

type listener struct {
	tcp   *net.TCPListener
	peers map[netip.Addr]*inbox
}

// inbox receives one peer's connections.
type inbox struct {
	local       netip.AddrPort
	remote      netip.Addr
	password    string
	connections chan *net.TCPConn
}

// join starts to accept one peer's connections. It replaces an inbox that a stopping session still has.
func (ls *listeners) join(local netip.AddrPort, remote netip.Addr, password string) (*inbox, error) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	sign := func(fd int) error { return setPassword(fd, remote, password) }
	l := ls.open[local]
	if l == nil {
		// The password is set before the socket listens, so that no connection gets in without it.
		config := net.ListenConfig{KeepAlive: -1, Control: rawsock.Control(func(fd int) error {
			return errors.Join(rawsock.MarkControlTraffic(fd, remote), sign(fd))
		})}
		config.SetMultipathTCP(false) // It has no TCP-MD5.
		tcp, err := config.Listen(context.Background(), "tcp", local.String())
		if err != nil {
			return nil, err
		}
		l = &listener{tcp: tcp.(*net.TCPListener), peers: map[netip.Addr]*inbox{}}
		ls.open[local] = l
		go ls.accept(l)
	} else if err := rawsock.Do(l.tcp, sign); err != nil {
		return nil, err
	}
	in := &inbox{local: local, remote: remote, password: password, connections: make(chan *net.TCPConn, 1)}
	l.peers[remote.WithZone("")] = in
	return in, nil
}

// leave undoes join. The socket closes with its last peer.
func (ls *listeners) leave(in *inbox) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	in.discard()
	l, key := ls.open[in.local], in.remote.WithZone("")
	if l == nil || l.peers[key] != in {
		return
	}
	delete(l.peers, key)
	if len(l.peers) == 0 {
		delete(ls.open, in.local)
		l.tcp.Close()
		return
	}
	// A password that stayed would keep out the peer's next session, if that has none.
	_ = rawsock.Do(l.tcp, func(fd int) error { return setPassword(fd, in.remote, "") })
}

func (ls *listeners) accept(l *listener) {
	for {
		tcp, err := l.tcp.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(lastRetry) // The process may be out of descriptors.
			continue
		}
		ls.mu.Lock()
		if in := l.peers[addressOf(tcp.RemoteAddr()).WithZone("")]; in != nil {
			in.discard() // The peer has given up on any earlier connection.
			in.connections <- tcp
		} else {
			tcp.Close()
		}
		ls.mu.Unlock()
	}
}

// discard closes a connection that the session has not taken.
func (in *inbox) discard() {
	select {
	case tcp := <-in.connections:
		tcp.Close()
	default:
	}
}

func addressOf(a net.Addr) netip.Addr { return a.(*net.TCPAddr).AddrPort().Addr().Unmap() }
