package bgp

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// These tests walk the state machine and the error cases of RFC 4271, with a peer whose bytes are written out by hand.

const marker = "ffffffffffffffffffffffffffffffff"

func unhex(text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return data
}

func frame(kind int, body string) string {
	return fmt.Sprintf("%s%04x%02x%s", marker, wire.BGP_HEADER_LENGTH+len(unhex(body)), kind, body)
}

// sized puts a length of one byte before some bytes.
func sized(text string) string { return fmt.Sprintf("%02x%s", len(unhex(text)), text) }

// openHead is version 4, AS 65001, a hold time of 90 s and the router ID 10.1.0.1.
const openHead = "04 fde9 005a 0a010001"

func openWith(capabilities string) string { return frame(1, openHead+sized("02"+sized(capabilities))) }

var (
	plainOpen = frame(1, openHead+"00")
	keepalive = frame(4, "")
	endOfRIB4 = frame(2, "0000 0000")
	endOfRIB6 = frame(2, "0000 0006 800f03 0002 01")
	default4  = frame(2, "0000 0012 400101 00 400204 0201fde9 400304 0a010001 00")
	default6  = frame(2, "0000 0024 400101 00 400204 0201fde9 800e16 0002 01 10 20010db8000000000000000000000001 00 00")
)

func (p *fakePeer) write(messages ...string) {
	p.t.Helper()
	if _, err := p.tcp.Write(unhex(strings.Join(messages, ""))); err != nil {
		p.t.Fatal(err)
	}
}

// wantNotification skips KEEPALIVEs, and wants the connection to be closed after the NOTIFICATION.
func (p *fakePeer) wantNotification(want string) {
	p.t.Helper()
	m, err := p.receive()
	for _, skip := m.(*wire.BGPKeepAlive); skip; _, skip = m.(*wire.BGPKeepAlive) {
		m, err = p.receive()
	}
	n, ok := m.(*wire.BGPNotification)
	if !ok || !bytes.Equal(append([]byte{n.ErrorCode, n.ErrorSubcode}, n.Data...), unhex(want)) {
		p.t.Fatalf("got %+v, %v; want the NOTIFICATION %s", m, err, want)
	}
	if m, err := p.receive(); err == nil {
		p.t.Errorf("after the NOTIFICATION: got %+v", m)
	}
}

func (p *fakePeer) state() decide.SessionState { return p.speaker.Announced().Of(p.target.Session) }

func (p *fakePeer) awaitEstablished(want bool) {
	p.t.Helper()
	p.await(fmt.Sprint("established: ", want), func(s decide.SessionState) bool { return s.Established == want })
}

// sync returns once the Speaker has read all that was written, as its answer to a ROUTE-REFRESH shows.
func (p *fakePeer) sync() {
	p.t.Helper()
	p.write(frame(5, "0001 00 01"))
	next[*wire.BGPUpdate](p)
}

// reach takes a new connection to Established, with one route.
func (p *fakePeer) reach(open string) {
	p.t.Helper()
	p.set(routes{host4(1): static()})
	p.answer()
	p.write(open, keepalive)
	next[*wire.BGPKeepAlive](p)
	p.awaitEstablished(true)
	p.capabilities = p.state().Capabilities
	next[*wire.BGPUpdate](p)
}

func TestErrorsInEachState(t *testing.T) {
	// What takes the Speaker from OpenSent to each state.
	states := map[string]string{"OpenSent": "", "OpenConfirm": plainOpen, "Established": plainOpen + keepalive}
	for _, c := range []struct{ state, name, send, want string }{
		{"", "bad marker", "00" + keepalive[2:], "0101"},
		{"", "length below 19", marker + "0012 04", "0102 0012"},
		{"", "length above 4096", marker + "1001 02", "0102 1001"},
		{"", "long KEEPALIVE", frame(4, "00"), "0102 0014"},
		{"", "short OPEN", frame(1, openHead), "0102 001c"},
		{"", "short UPDATE", frame(2, "0000 00"), "0102 0016"},
		{"", "unknown type", frame(9, ""), "0103 09"},
		{"OpenSent", "version 3", frame(1, "03 fde9 005a 0a010001 00"), "0201 0004"},
		{"OpenSent", "another AS", frame(1, "04 fdea 005a 0a010001 00"), "0202"},
		{"OpenSent", "another 4-byte AS", openWith("4104 0001fde9"), "0202"},
		{"OpenSent", "AS 0", frame(1, "04 0000 005a 0a010001 00"), "0202"},
		{"OpenSent", "router ID 0", frame(1, "04 fde9 005a 00000000 00"), "0203"},
		{"OpenSent", "hold time 1", frame(1, "04 fde9 0001 0a010001 00"), "0206"},
		{"OpenSent", "hold time 2", frame(1, "04 fde9 0002 0a010001 00"), "0206"},
		{"OpenSent", "parameters past the end", frame(1, openHead+"05 0200"), "0200"},
		{"OpenSent", "bytes after the parameters", frame(1, openHead+"00 0200"), "0200"},
		{"OpenSent", "capability past the end", openWith("0104 0001"), "0200"},
		{"OpenSent", "KEEPALIVE", keepalive, "0501 04"},
		{"OpenSent", "UPDATE", endOfRIB4, "0501 02"},
		{"OpenConfirm", "OPEN", plainOpen, "0502 01"},
		{"OpenConfirm", "UPDATE", endOfRIB4, "0502 02"},
		{"Established", "OPEN", plainOpen, "0503 01"},
	} {
		for state, before := range states {
			if c.state != "" && c.state != state {
				continue
			}
			t.Run(state+"/"+c.name, func(t *testing.T) {
				t.Parallel()
				p := newPeer(t, func(s *decide.Session) { s.Peer.PeerASN = 65001 })
				p.answer()
				p.write(before, c.send)
				p.wantNotification(c.want)
				p.reach(plainOpen)
			})
		}
	}
	for state, before := range states {
		t.Run(state+"/hold timer", func(t *testing.T) {
			t.Parallel()
			p := newPeer(t, func(s *decide.Session) { s.Peer.HoldTime = 3 * time.Second })
			p.answer()
			p.write(before)
			p.wantNotification("0400")
			p.await("the reason", func(s decide.SessionState) bool { return s.Why.Reason == reason.HoldTimeExpired })
		})
		for name, last := range map[string]string{"NOTIFICATION": frame(3, "0604"), "close": "", "half a message": marker} {
			t.Run(state+"/"+name, func(t *testing.T) {
				t.Parallel()
				p := newPeer(t, nil)
				p.answer()
				p.write(before, last)
				_ = p.tcp.CloseWrite()
				for m, err := p.receive(); err == nil; m, err = p.receive() {
					if _, ok := m.(*wire.BGPKeepAlive); !ok {
						t.Errorf("answered with %+v", m)
					}
				}
				p.reach(plainOpen)
			})
		}
	}
}

func TestOwnRouterIDIsRefusedOnlyOverIBGP(t *testing.T) {
	id := netip.MustParseAddr("10.1.0.1")
	newPeer(t, func(s *decide.Session) { s.Peer.RouterID = id }).reach(plainOpen)
	p := newPeer(t, func(s *decide.Session) { s.Peer.RouterID, s.Peer.LocalASN, s.Peer.PeerASN = id, 65001, 65001 })
	if got := p.answer().ID; got != id {
		t.Errorf("our router ID is %v", got)
	}
	p.write(plainOpen)
	p.wantNotification("0203")
}

func TestEveryLegalOpenIsAccepted(t *testing.T) {
	const ipv6Unicast = "0104 00020001"
	for name, open := range map[string]string{
		"unknown capability":       openWith("c803 010203" + ipv6Unicast),
		"empty capabilities":       frame(1, openHead+sized("0200 02"+sized(ipv6Unicast))),
		"one parameter for each":   frame(1, openHead+sized("02"+sized("0200")+"02"+sized(ipv6Unicast))),
		"repeated capability":      openWith(ipv6Unicast + ipv6Unicast),
		"unknown family":           openWith("0104 40040047" + ipv6Unicast),
		"reserved byte set":        openWith("0104 0002ff01"),
		"empty FQDN":               openWith("4900" + ipv6Unicast),
		"FQDN with no domain":      openWith("4903 026162" + ipv6Unicast),
		"software version as text": openWith("4b03 465252" + ipv6Unicast),
		"empty ADD-PATH":           openWith("4500" + ipv6Unicast),
		"empty restart":            openWith("4000" + ipv6Unicast),
		"empty long-lived restart": openWith("4700" + ipv6Unicast),
		"empty extended next hop":  openWith("0500" + ipv6Unicast),
		"unknown parameter":        frame(1, openHead+sized("0101 00 02"+sized(ipv6Unicast))),
		"RFC 9072 lengths":         frame(1, openHead+"ff ff 010a 02 0107 c8ff"+strings.Repeat("00", 255)+ipv6Unicast),
		"hold time 0":              frame(1, "04 fde9 0000 0a010001"+sized("02"+sized(ipv6Unicast))),
		"multicast router ID":      frame(1, "04 fde9 005a e0000001"+sized("02"+sized(ipv6Unicast))),
	} {
		t.Run(name, func(t *testing.T) {
			p := newPeer(t, nil)
			p.answer()
			for _, b := range unhex(open + keepalive) { // TCP may split a message anywhere.
				p.write(fmt.Sprintf("%02x", b))
			}
			p.awaitEstablished(true)
			if got := p.state().Capabilities; got != (decide.Capabilities{ASN: 65001, IPv6: true}) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestPeerThatRefusesCapabilitiesGetsNone(t *testing.T) {
	p := newPeer(t, nil)
	p.answer()
	p.write(frame(3, "0204"))
	if open := p.answer(); len(open.OptParams) > 0 {
		t.Fatalf("got %+v", open)
	}
	p.establish()
	p.awaitEstablished(true)
}

func TestKeepalivesFollowTheShorterHoldTime(t *testing.T) {
	t.Parallel()
	p := newPeer(t, nil) // It would send one in an hour.
	p.reach(frame(1, "04 fde9 0006 0a010001 00"))
	for range 2 {
		p.write(keepalive)
		next[*wire.BGPKeepAlive](p)
	}
}

func TestKeepaliveTimeChangesWithNoReset(t *testing.T) {
	t.Parallel()
	p := connect(t)
	p.target.Peer.KeepaliveTime = 10 * time.Millisecond
	p.set(nil)
	for range 3 {
		next[*wire.BGPKeepAlive](p)
	}
}

func TestStoppingSendsACease(t *testing.T) {
	for want, stop := range map[string]func(*fakePeer){
		"0602": func(p *fakePeer) { p.speaker.Close() },
		"0603": func(p *fakePeer) { p.speaker.Set(decide.Announcements{}) },
		"0606": func(p *fakePeer) { p.target.Peer.RouterID = netip.MustParseAddr("10.9.9.9"); p.set(nil) },
	} {
		p := connect(t)
		p.awaitEstablished(true)
		stop(p)
		p.wantNotification(want)
	}
}

func TestMEDChangesInFlight(t *testing.T) {
	p := newPeer(t, nil)
	p.reach(plainOpen)
	for _, med := range []spec.MED{{Value: 0, Set: true}, {Value: 7, Set: true}, {}} {
		p.target.Peer.MED = med
		p.set(nil)
		var got spec.MED
		for _, attr := range next[*wire.BGPUpdate](p).PathAttributes {
			if a, ok := attr.(*wire.PathAttributeMultiExitDisc); ok {
				got = spec.MED{Value: a.Value, Set: true}
			}
		}
		if got != med {
			t.Errorf("got %+v, want %+v", got, med)
		}
	}
}

func TestUpdatesChangeOnlyTheDefaultRoutes(t *testing.T) {
	p := newPeer(t, nil)
	p.reach(plainOpen)
	for _, c := range []struct {
		name, update string
		has4, has6   bool
	}{
		{"IPv4", default4, true, false},
		{"IPv6", default6, true, true},
		{"withdrawals past the end", frame(2, "0009 00 0000"), true, true},
		{"attributes past the end", frame(2, "0001 00 0009 40"), true, true},
		{"a prefix that holds zeros", frame(2, "0004 180a0000 0000"), true, true},
		{"another family's default", frame(2, "0000 0007 800f04 0001 80 00"), true, true},
		{"IPv4 withdrawn", frame(2, "0003 080a 00 0000"), false, true},
		{"IPv6 withdrawn, with a long length", frame(2, "0000 0008 900f0004 0002 01 00"), false, false},
		{"no next hop", frame(2, "0000 0004 400101 00 00"), false, false},
		{"after an unknown attribute", frame(2, "0000 000c c0ee02 0102 400304 0a010001 00"), true, false},
	} {
		p.write(c.update)
		p.sync()
		if s := p.state(); !s.Established || s.Gateway4.IsValid() != c.has4 || s.Gateway6.IsValid() != c.has6 {
			t.Errorf("%s: %+v", c.name, s)
		}
	}
	update := unhex(default6)[wire.BGP_HEADER_LENGTH:]
	if n := testing.AllocsPerRun(100, func() { scanUpdate(update) }); n >= 1 {
		t.Errorf("reading an UPDATE makes %v allocations", n)
	}
}

func TestGracefulRestartHelper(t *testing.T) {
	// Both families, for an hour, with the forwarding state kept or lost.
	kept, lost := openWith("400a 0e10 00010180 00020180"), openWith("400a 0e10 00010100 00020180")
	start := func(t *testing.T, open string, ours time.Duration) *fakePeer {
		t.Parallel()
		p := newPeer(t, func(s *decide.Session) { s.Peer.GracefulRestartTime = ours })
		p.reach(open)
		p.write(default4, default6)
		p.sync()
		return p
	}
	want := func(p *fakePeer, has4, has6 bool) {
		p.t.Helper()
		if s := p.state(); s.Gateway4.IsValid() != has4 || s.Gateway6.IsValid() != has6 {
			p.t.Fatalf("got %+v", s)
		}
	}
	crash := func(p *fakePeer) {
		p.tcp.Close()
		p.awaitEstablished(false)
	}
	t.Run("until End-of-RIB", func(t *testing.T) {
		p := start(t, kept, time.Second)
		crash(p)
		want(p, true, true)
		p.reach(kept)
		want(p, true, true)
		p.write(default4, endOfRIB4)
		p.sync()
		want(p, true, true)
		p.write(endOfRIB6)
		p.sync()
		want(p, true, false)
	})
	t.Run("forwarding state lost", func(t *testing.T) {
		p := start(t, kept, time.Second)
		crash(p)
		p.reach(lost)
		want(p, false, true)
	})
	t.Run("back with no capability", func(t *testing.T) {
		p := start(t, kept, time.Second)
		crash(p)
		p.reach(plainOpen)
		want(p, false, false)
	})
	t.Run("two restarts in a row", func(t *testing.T) {
		p := start(t, kept, time.Second)
		crash(p)
		p.reach(kept)
		p.write(default6)
		p.sync()
		crash(p)
		want(p, false, true)
	})
	t.Run("restart time ends", func(t *testing.T) {
		p := start(t, openWith("4006 0001 00010180"), time.Second)
		crash(p)
		p.await("the route's end", func(s decide.SessionState) bool { return !s.Gateway4.IsValid() })
	})
	t.Run("family not listed", func(t *testing.T) {
		p := start(t, openWith("4006 0e10 00010100"), time.Second)
		crash(p)
		want(p, true, false)
	})
	t.Run("NOTIFICATION", func(t *testing.T) {
		p := start(t, kept, time.Second)
		p.write(frame(3, "0604"))
		p.awaitEstablished(false)
		want(p, false, false)
	})
	t.Run("not offered by us", func(t *testing.T) {
		p := start(t, kept, 0)
		crash(p)
		want(p, false, false)
	})
}

func TestCeaseIsShownAndDampsTheNextAttempt(t *testing.T) {
	t.Parallel()
	p := newPeer(t, nil)
	p.reach(plainOpen)
	sent := time.Now()
	p.write(frame(3, "0602"+sized(hex.EncodeToString([]byte("rack move\x1b[2J")))))
	p.answer()
	if waited := time.Since(sent); waited < firstDampedRetry {
		t.Errorf("dialled again after %v", waited)
	}
	if why := p.state().Why; why.Reason != reason.PeerRejected || !strings.Contains(why.Message, `"rack move\x1b[2J"`) {
		t.Errorf("got %+v", why)
	}
	for _, data := range []string{"", "05 6162", "02 c328"} {
		if text := (notification{6, 2, unhex(data)}).shutdownMessage(); text != "" {
			t.Errorf("%s gives %q", data, text)
		}
	}
}

func TestRetries(t *testing.T) {
	ceased := func(subcode uint8) *fault { return notificationFault(cease(subcode), 1) }
	closed, refused := asFault(io.EOF), because(reason.PeerRefused, "refused")
	shutdown, limit := ceased(wire.BGP_ERROR_SUB_ADMINISTRATIVE_SHUTDOWN), ceased(wire.BGP_ERROR_SUB_MAXIMUM_NUMBER_OF_PREFIXES_REACHED)
	reset := ceased(wire.BGP_ERROR_SUB_ADMINISTRATIVE_RESET)
	var r retries
	for i, step := range []struct {
		fault  *fault
		lasted time.Duration
		pause  time.Duration
		shown  *fault
	}{
		{closed, 0, firstRetry, closed},
		{shutdown, time.Hour, 2 * time.Second, shutdown},
		{closed, 0, 4 * time.Second, shutdown},
		{ceased(wire.BGP_ERROR_SUB_CONNECTION_REJECTED), 0, 8 * time.Second, shutdown},
		{closed, 0, 16 * time.Second, shutdown},
		{closed, 0, 16 * time.Second, shutdown},
		{refused, 0, time.Second, refused},
		{reset, time.Hour, firstRetry, reset},
		{limit, 2 * time.Second, 2 * time.Second, limit},
		{limit, 2 * time.Second, 4 * time.Second, limit},
		{closed, time.Hour, firstRetry, closed},
	} {
		if pause, why := r.failed(step.fault, step.lasted); pause != step.pause || why != step.shown.Why {
			t.Errorf("step %d: %v, %+v", i, pause, why)
		}
	}
}

// newDiallingPeer starts a passive Speaker, and returns a function that dials it from an address.
func newDiallingPeer(t *testing.T, restartTime time.Duration) (*fakePeer, func(from string) *net.TCPConn) {
	local := netip.MustParseAddr("127.0.0.2") // The peer's listener holds the same port on 127.0.0.1.
	p := newPeer(t, func(s *decide.Session) {
		s.Local, s.Peer.Passive, s.Peer.GracefulRestartTime = local, true, restartTime
	})
	p.await("the listener", func(s decide.SessionState) bool { return s.Why.Reason == reason.AwaitingPeer })
	return p, func(from string) *net.TCPConn {
		tcp, err := net.DialTCP("tcp", &net.TCPAddr{IP: net.ParseIP(from)}, net.TCPAddrFromAddrPort(netip.AddrPortFrom(local, p.target.Peer.Port)))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { tcp.Close() })
		return tcp
	}
}

func TestPassiveSessionRefusesStrangersAndCollisions(t *testing.T) {
	t.Parallel()
	p, dial := newDiallingPeer(t, 0)
	if n, err := dial("127.0.0.3").Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("a stranger read %d bytes, %v", n, err)
	}
	p.attach(dial("127.0.0.1"))
	p.establish()
	p.awaitEstablished(true)

	tcp := dial("127.0.0.1")
	second := &fakePeer{t: t, conn: newConn(tcp, decide.Session{})}
	second.wantNotification("0607")
	p.set(routes{host4(1): static()})
	next[*wire.BGPUpdate](p)
}

func TestPassiveSessionTakesANewConnectionForARestart(t *testing.T) {
	t.Parallel()
	p, dial := newDiallingPeer(t, time.Second)
	p.attach(dial("127.0.0.1"))
	p.write(openWith("4006 0e10 00010180"), keepalive, default4)
	next[*wire.BGPKeepAlive](p)
	p.await("the default route", func(s decide.SessionState) bool { return s.Gateway4.IsValid() })

	old := *p
	p.attach(dial("127.0.0.1"))
	if m, err := old.receive(); !errors.Is(err, io.EOF) {
		t.Errorf("the old connection must close with no NOTIFICATION: got %+v, %v", m, err)
	}
	if !p.state().Gateway4.IsValid() {
		t.Error("the default route is gone")
	}
	p.establish()
	p.awaitEstablished(true)
}
