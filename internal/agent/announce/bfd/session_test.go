package bfd

import (
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

// BFD often comes up just before the BGP session that watches it.
func TestSilenceJustAfterTheWatchBegins(t *testing.T) {
	out, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close()
	self := out.LocalAddr().(*net.UDPAddr).AddrPort()
	for _, peerStartsAfresh := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			b := &Session{path: Path{Remote: netip.MustParseAddr("127.0.0.1")}, out: out, ports: []port{{number: self.Port()}}, report: func(Change) {}}
			b.machine = *inState(t, up)
			b.step(new(fromPeer(up)))
			failure := b.Watch()
			time.Sleep(b.detectionTime())
			b.step(nil)
			if peerStartsAfresh {
				b.step(new(fromPeer(down)))
			}
			time.Sleep(newSessionGrace)
			b.step(nil)
			failed := false
			select {
			case <-failure:
				failed = true
			default:
			}
			if failed == peerStartsAfresh {
				t.Errorf("the peer starts afresh: %v; the watch has failed: %v", peerStartsAfresh, failed)
			}
		})
	}
}
