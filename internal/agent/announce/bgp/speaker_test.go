package bgp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// These tests see each message on the wire, and play peers that FRR and BIRD will
// not be. The suites under test/ use those two.

type fakePeer struct {
	*conn
	listener *net.TCPListener
	t        *testing.T
	speaker  *Speaker
	target   target
}

type openFirewall struct{}

func (openFirewall) StopsDial(netip.Addr, netip.AddrPort) bool { return false }

func (openFirewall) MarkEstablished(_, _ netip.AddrPort) {}

func (openFirewall) Arrivals(context.Context, int, netip.Addr, netip.Addr, ...uint16) <-chan uint16 {
	return nil
}

// newPeer starts a Speaker in AS 4200000001, which holds back End-of-RIB, for a peer that listens on loopback.
func newPeer(t *testing.T, amend func(*decide.Session)) *fakePeer {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	at := l.Addr().(*net.TCPAddr).AddrPort()
	noRival := func(netip.Addr, netip.AddrPort) string { return "" }
	p := &fakePeer{t: t, listener: l, speaker: NewSpeaker(Options{Changed: func() {}, Rival: noRival, Firewall: openFirewall{}})}
	p.target.Loading = true
	p.target.Session = decide.Session{
		Remote: at.Addr().Unmap(), NextHop4: netip.MustParseAddr("10.1.0.11"), NextHop6: netip.MustParseAddr("fe80::b"),
		Peer: spec.Peer{SessionOptions: spec.SessionOptions{Port: at.Port(), LocalASN: 4200000001, HoldTime: time.Minute, KeepaliveTime: time.Hour}},
	}
	if amend != nil {
		amend(&p.target.Session)
	}
	p.set(nil)
	t.Cleanup(p.speaker.Close)
	return p
}

// answer takes the Speaker's next connection, and returns its OPEN.
func (p *fakePeer) answer() *wire.BGPOpen {
	p.t.Helper()
	_ = p.listener.SetDeadline(time.Now().Add(time.Minute))
	tcp, err := p.listener.AcceptTCP()
	if err != nil {
		p.t.Fatal(err)
	}
	return p.attach(tcp)
}

func (p *fakePeer) attach(tcp *net.TCPConn) *wire.BGPOpen {
	p.t.Helper()
	p.t.Cleanup(func() { tcp.Close() })
	p.conn = &conn{tcp: tcp, in: bufio.NewReader(tcp), holdTime: time.Minute}
	return next[*wire.BGPOpen](p)
}

// establish answers the Speaker's OPEN.
func (p *fakePeer) establish(caps ...wire.ParameterCapabilityInterface) {
	p.t.Helper()
	open, _ := wire.NewBGPOpenMessage(65001, 90, netip.MustParseAddr("10.1.0.1"), nil)
	if caps != nil {
		open.Body.(*wire.BGPOpen).OptParams = []wire.OptionParameterInterface{wire.NewOptionParameterCapability(caps)}
		p.capabilities.FourByteASN = true
	}
	p.say(open, wire.NewBGPKeepAliveMessage())
	next[*wire.BGPKeepAlive](p)
}

func connect(t *testing.T, caps ...wire.ParameterCapabilityInterface) *fakePeer {
	p := newPeer(t, nil)
	p.answer()
	p.establish(caps...)
	return p
}

// receive decodes the Speaker's next message with GoBGP.
func (p *fakePeer) receive() (wire.BGPBody, error) {
	_ = p.tcp.SetReadDeadline(time.Now().Add(time.Minute))
	m, err := readMessage(p.in, &p.buffer)
	if err != nil {
		return nil, err
	}
	header := wire.BGPHeader{Type: m.kind, Len: uint16(wire.BGP_HEADER_LENGTH + len(m.body))}
	decoded, err := wire.ParseBGPBody(&header, slices.Clone(m.body), &wire.MarshallingOption{Use2ByteAS: !p.capabilities.FourByteASN})
	if err != nil {
		return nil, err
	}
	return decoded.Body, nil
}

func dualStack() []wire.ParameterCapabilityInterface {
	return []wire.ParameterCapabilityInterface{
		wire.NewCapMultiProtocol(wire.RF_IPv4_UC), wire.NewCapMultiProtocol(wire.RF_IPv6_UC), wire.NewCapFourOctetASNumber(65001),
	}
}

type routes = map[netip.Prefix][]announce.Intent

// set changes some routes, and leaves the others.
func (p *fakePeer) set(changes routes) {
	p.target.Sessions = []decide.Session{p.target.Session}
	p.target.Intents = p.target.Intents.With(changes)
	p.speaker.Set(p.target.Announcements)
}

func (p *fakePeer) say(messages ...*wire.BGPMessage) {
	p.t.Helper()
	if err := p.send(messages...); err != nil {
		p.t.Fatal(err)
	}
}

func next[T wire.BGPBody](p *fakePeer) T {
	p.t.Helper()
	m, err := p.receive()
	body, ok := m.(T)
	if !ok {
		p.t.Fatalf("got %T, %v; want %T", m, err, body)
	}
	return body
}

func (p *fakePeer) await(what string, ok func(decide.SessionState) bool) {
	p.t.Helper()
	for end := time.Now().Add(time.Minute); !ok(p.speaker.Announced().Of(p.target.Session)); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			p.t.Fatalf("waiting for %s: %+v", what, p.speaker.Announced().Of(p.target.Session))
		}
	}
}

// static returns a new intent of a static VIP, which is equal to any other on the wire.
func static() []announce.Intent {
	return []announce.Intent{{Advertisement: &spec.Advertisement{Peers: labels.Everything()}}}
}

func host4(n int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(n >> 16), byte(n >> 8), byte(n)}), 32)
}

func TestOnlyDifferencesAreSentAndEndOfRIBComesLast(t *testing.T) {
	p := connect(t, dualStack()...)
	p.set(routes{host4(1): static()})
	if u := next[*wire.BGPUpdate](p); len(u.NLRI) != 1 {
		t.Fatalf("got %+v", u)
	}
	p.target.Loading = false
	p.set(routes{host4(1): static(), host4(2): static()})
	if u := next[*wire.BGPUpdate](p); len(u.NLRI) != 1 || u.NLRI[0].NLRI.String() != "10.0.0.2/32" {
		t.Fatalf("got %+v", u)
	}
	for _, want := range []wire.Family{wire.RF_IPv4_UC, wire.RF_IPv6_UC} {
		if end, family := next[*wire.BGPUpdate](p).IsEndOfRib(); !end || family != want {
			t.Fatalf("want End-of-RIB for %v", want)
		}
	}
	p.set(routes{host4(1): nil})
	if u := next[*wire.BGPUpdate](p); len(u.NLRI) != 0 || len(u.WithdrawnRoutes) != 1 || u.WithdrawnRoutes[0].NLRI.String() != "10.0.0.1/32" {
		t.Fatalf("got %+v", u)
	}
	p.say(wire.NewBGPRouteRefreshMessage(wire.AFI_IP, 0, wire.SAFI_UNICAST))
	if u := next[*wire.BGPUpdate](p); len(u.NLRI) != 1 || u.NLRI[0].NLRI.String() != "10.0.0.2/32" {
		t.Fatalf("after a refresh: got %+v", u)
	}
	p.target.HandOverStep = announce.Lengthened
	p.set(nil)
	next[*wire.BGPUpdate](p)
	p.target.HandOverStep = announce.LeastPreferred
	p.set(nil)
	u := next[*wire.BGPUpdate](p)
	p.speaker.HandOver()
	if len(u.NLRI) != 1 || !strings.Contains(fmt.Sprint(u.PathAttributes), "planned-shut") {
		t.Errorf("with no graceful restart, a hand-over must first lower the route: got %+v", u)
	}
	if _, err := p.receive(); !errors.Is(err, io.EOF) {
		t.Errorf("a hand-over must close with no NOTIFICATION: got %v", err)
	}
}

func TestLargestUpdatesFit(t *testing.T) {
	p := connect(t, dualStack()...)
	// The lowest step gives the longest AS path, and one more community.
	largest := []announce.Intent{{Weight: 1, Step: announce.LeastPreferred, Advertisement: &spec.Advertisement{
		Peers: labels.Everything(), Communities: make([]uint32, 32), LargeCommunities: make([][3]uint32, 32),
	}}}
	routes := routes{}
	for i := range 1000 {
		routes[netip.PrefixFrom(netip.AddrFrom16([16]byte{0x20, 1, 14: byte(i >> 8), 15: byte(i)}), 128)] = largest
	}
	p.set(routes)
	for got := 0; got < len(routes); {
		for _, attr := range next[*wire.BGPUpdate](p).PathAttributes {
			if reach, ok := attr.(*wire.PathAttributeMpReachNLRI); ok {
				got += len(reach.Value)
			}
		}
	}
}

func TestPeerWithNoCapabilities(t *testing.T) {
	p := connect(t)
	v6 := netip.MustParsePrefix("2001:db8::1/128")
	p.set(routes{host4(1): static(), v6: static()})
	var got []uint32
	for _, attr := range next[*wire.BGPUpdate](p).PathAttributes {
		switch a := attr.(type) {
		case *wire.PathAttributeAsPath:
			got = append(got, a.Value[0].GetAS()...)
		case *wire.PathAttributeAs4Path:
			got = append(got, a.Value[0].AS...)
		}
	}
	if !slices.Equal(got, []uint32{wire.AS_TRANS, 4200000001}) {
		t.Errorf("AS_PATH and AS4_PATH: %v", got)
	}
	p.await("the missing family", func(s decide.SessionState) bool { return p.target.PeerLacks(s, false).Reason == reason.FamilyMissing })
}

func TestHalfAMillionRoutesAreNotKept(t *testing.T) {
	p := connect(t, dualStack()...)
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	before := heap()
	send := func(prefixes ...netip.Prefix) {
		var nlris []wire.PathNLRI
		for _, prefix := range prefixes {
			nlri, _ := wire.NewIPAddrPrefix(prefix)
			nlris = append(nlris, wire.PathNLRI{NLRI: nlri})
		}
		m, err := p.update(batch{&path{nextHop: p.target.NextHop4, asPath: []uint32{4200000001}}, wire.RF_IPv4_UC}, nlris)
		if err != nil {
			t.Fatal(err)
		}
		p.say(m)
	}
	for i := range 1000 {
		var prefixes []netip.Prefix
		for j := range 500 {
			prefixes = append(prefixes, host4(i*500+j))
		}
		send(prefixes...)
	}
	send(netip.MustParsePrefix("0.0.0.0/0"))
	p.await("the default route", func(s decide.SessionState) bool { return s.Gateway4 == p.target.Remote })
	if grown := heap() - before; grown > 1<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
}

func TestRouterIDsWithoutIPv4(t *testing.T) {
	seen := map[netip.Addr]bool{}
	for i := range 500 {
		local := netip.AddrFrom16([16]byte{0xfe, 0x80, 14: byte(i >> 8), 15: byte(i)})
		id := routerID(local, "localhost")
		if !id.IsGlobalUnicast() || seen[id] || id != routerID(local, "localhost") || id == routerID(local, "other") {
			t.Fatalf("%v gives %v", local, id)
		}
		seen[id] = true
	}
}

// FuzzPeerInput feeds a peer's bytes to all that looks inside its messages.
func FuzzPeerInput(f *testing.F) {
	open, _ := openMessage(decide.Session{Remote: netip.IPv6Loopback(), Peer: spec.Peer{SessionOptions: spec.SessionOptions{GracefulRestartTime: time.Second}}}, netip.MustParseAddr("10.0.0.1"), offer{restarting: true})
	all, _ := wire.NewIPAddrPrefix(netip.MustParsePrefix("::/0"))
	update, _ := new(conn).update(batch{&path{nextHop: netip.MustParseAddr("fe80::1")}, wire.RF_IPv6_UC}, []wire.PathNLRI{{NLRI: all}})
	for _, m := range []*wire.BGPMessage{open, update, wire.NewBGPNotificationMessage(6, 2, nil)} {
		data, _ := m.Serialize()
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var learned defaults
		m, err := readMessage(bytes.NewReader(data), new(messageBuffer))
		switch {
		case err != nil:
		case m.kind == wire.BGP_MSG_OPEN:
			_, err = parseOpen(m.body)
		case m.kind == wire.BGP_MSG_UPDATE:
			learned.learn(scanUpdate(m.body), netip.MustParseAddr("10.1.0.1"))
		case m.kind == wire.BGP_MSG_NOTIFICATION:
			err = notificationFault(notification{m.body[0], m.body[1], m.body[2:]}, 1)
		}
		if err != nil && asFault(err).OK() || learned.gateway[ipv6].Is4() {
			t.Errorf("got %+v, %v", learned, err)
		}
	})
}
