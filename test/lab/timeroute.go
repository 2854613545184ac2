package lab

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// RouteTimes are how long it took for UPDATEs to reach a switch, and for its kernel to act
// on them. The difference is the switch's own.
type RouteTimes struct{ sent, applied []time.Duration }

// Print gives them one line.
func (t RouteTimes) Print(what string) {
	fmt.Printf("  %-32s UPDATE: %s; route: %s\n", what, Summary(t.sent), Summary(t.applied))
}

// RouteChange is the coming or going of a route.
type RouteChange uint16

// The changes.
const (
	Added   RouteChange = unix.RTM_NEWROUTE
	Removed RouteChange = unix.RTM_DELROUTE
)

// TimeRoute adds to took how long after act began the leaf changed its route to an IPv4 address.
func (s *Switch) TimeRoute(took *RouteTimes, addr netip.Addr, change RouteChange, act func()) {
	s.lab.t.Helper()
	time.Sleep(100 * time.Millisecond) // for the last trial's work to end
	updates, stop := make(chan netlink.RouteUpdate, 64), make(chan struct{})
	defer close(stop)
	var tap net.PacketConn
	s.lab.must(s.Do(func() (err error) {
		tap, err = net.ListenPacket("ip4:tcp", s.Addr.String())
		return errors.Join(err, netlink.RouteSubscribe(updates, stop))
	}))
	defer tap.Close()
	start, sent := time.Now(), make(chan time.Duration, 1)
	go func() {
		packet := make([]byte, 1<<16)
		for {
			if n, _, err := tap.ReadFrom(packet); err != nil || bytes.Contains(packet[:n], append([]byte{32}, addr.AsSlice()...)) {
				sent <- time.Since(start)
				return
			}
		}
	}()
	act()
	timeout := time.After(Patience)
	for {
		select {
		case u := <-updates:
			if u.Type == uint16(change) && u.Dst != nil && u.Dst.IP.Equal(addr.AsSlice()) {
				took.applied, took.sent = append(took.applied, time.Since(start)), append(took.sent, <-sent)
				return
			}
		case <-timeout:
			s.lab.t.Fatalf("the route to %v did not change", addr)
		}
	}
}
