package apiserver

import (
	"context"
	"fmt"
	"io"
	"net"

	"anyvip.dev/anyvip/test/lab"
)

// Relay makes the server appear on a port of a lab host, as on a control-plane node.
type Relay struct {
	// Address reaches the server from the host itself; see Identity.At.
	Address string

	host   *lab.Host
	port   int
	target string
	close  func()
}

// Relay listens on all the host's addresses until the test ends.
func (s *Server) Relay(host *lab.Host, port int) *Relay {
	r := &Relay{Address: fmt.Sprint("127.0.0.1:", port), host: host, port: port, target: s.Address}
	r.Open()
	s.t.Cleanup(r.Close)
	return r
}

// Close ends all connections and refuses new ones.
func (r *Relay) Close() { r.close() }

// Open listens again after Close.
func (r *Relay) Open() {
	listener := r.host.Listen(fmt.Sprint(":", r.port))
	ctx, cancel := context.WithCancel(context.Background())
	r.close = func() {
		cancel()
		listener.Close()
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go r.carry(ctx, near)
		}
	}()
}

func (r *Relay) carry(ctx context.Context, near net.Conn) {
	defer near.Close()
	far, err := net.Dial("tcp", r.target)
	if err != nil {
		return
	}
	defer far.Close()
	ctx, ended := context.WithCancel(ctx)
	defer ended()
	for from, to := range map[net.Conn]net.Conn{near: far, far: near} {
		go func() {
			_, _ = io.Copy(to, from)
			ended()
		}()
	}
	<-ctx.Done()
}
