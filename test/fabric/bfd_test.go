package fabric_test

import (
	"fmt"
	"net"
	"net/netip"
	"testing"
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bfd"
	"golang.org/x/net/ipv4"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

// scriptedBFD plays a switch's BFD on one port.
type scriptedBFD struct {
	t       *testing.T
	in, out *net.UDPConn
	node    netip.AddrPort
	theirs  uint32
}

func newScriptedBFD(t *testing.T, leaf *lab.Switch, node netip.Addr, port uint16) *scriptedBFD {
	b := &scriptedBFD{t: t, node: netip.AddrPortFrom(node, port)}
	for conn, port := range map[**net.UDPConn]uint16{&b.in: port, &b.out: 49999} {
		lab.Must(t, leaf.Do(func() (err error) {
			*conn, err = net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.AddrPortFrom(leaf.Addr, port)))
			return err
		}))
		t.Cleanup(func() { (*conn).Close() })
	}
	return b
}

// send pads each packet, and has a detection time that no test outlasts.
func (b *scriptedBFD) send(ttl int, state wire.StateType, poll bool) {
	b.t.Helper()
	data, err := (&wire.BFDHeader{
		Version: 1, State: state, Poll: poll, DetectTimeMultiplier: 255, MyDiscriminator: 7, YourDiscriminator: b.theirs,
		DesiredMinTxInterval: 1e6, RequiredMinRxInterval: 1e5,
	}).MarshalBinary()
	lab.Must(b.t, err)
	lab.Must(b.t, ipv4.NewConn(b.out).SetTTL(ttl))
	_, err = b.out.WriteToUDPAddrPort(append(data, 0, 0), b.node)
	lab.Must(b.t, err)
}

// await returns the node's first packet that fits.
func (b *scriptedBFD) await(fits func(wire.BFDHeader) bool) (p wire.BFDHeader) {
	b.t.Helper()
	lab.Must(b.t, b.in.SetReadDeadline(time.Now().Add(lab.Patience)))
	for data := make([]byte, 64); ; {
		n, from, err := b.in.ReadFromUDPAddrPort(data)
		lab.Must(b.t, err)
		lab.Must(b.t, p.UnmarshalBinary(data[:n]))
		if from.Port() < 49152 || !p.ControlPlaneIndependent {
			b.t.Fatalf("from %v came %+v", from, p)
		}
		if b.theirs = p.MyDiscriminator; fits(p) {
			return p
		}
	}
}

func inState(state wire.StateType) func(wire.BFDHeader) bool {
	return func(p wire.BFDHeader) bool { return p.State == state }
}

// The switch is in strict mode: it runs no BGP until BFD is up. Its BFD waits to be spoken to where it can.
func TestScriptedBFDPeerInStrictMode(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		multihop bool
		port     uint16
	}{{false, 3784}, {false, 4784}, {true, 3784}, {true, 4784}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			f := lab.NewFabric(t, lab.Options{Router: lab.BIRD, NoBFD: true})
			leaf, n1 := f.Spine, f.AddServers(1)[0]
			leaf.Stop()
			b := newScriptedBFD(t, leaf, n1.Addr, c.port)
			agent := n1.StartAgent(f.Peers(fmt.Sprint("multihop: ", c.multihop)) + lab.Advertisement())
			agent.WaitStatus(func(s v1alpha1.NodeStatus) bool { return len(s.Sessions) > 0 && s.Sessions[0].Reason == "PeerRefused" })
			if c.multihop || c.port == 3784 {
				b.await(inState(wire.StateDown))
			}
			b.send(255, wire.StateDown, false)
			b.await(inState(wire.StateInit))
			b.send(255, wire.StateUp, false)
			b.await(inState(wire.StateUp))
			leaf.Start()
			leaf.WaitVia(lab.VIP, "n1")

			undisturbed := leaf.HoldSessions()
			if !c.multihop || c.port == 3784 {
				b.send(254, wire.StateDown, false) // It has been routed, so it does not count.
			}
			b.send(255, wire.StateUp, true)
			if p := b.await(func(p wire.BFDHeader) bool { return p.Final }); p.State != wire.StateUp {
				t.Errorf("answered a poll with %+v", p)
			}
			undisturbed()

			before := leaf.Connections()
			b.send(255, wire.StateDown, false)
			f.Until("the BGP session has ended", func() bool { return fmt.Sprint(leaf.Connections()) != fmt.Sprint(before) })
			agent.Stop()
			b.await(inState(wire.StateAdminDown))
		})
	}
}
