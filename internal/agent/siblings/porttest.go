package siblings

import (
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
)

// PortTest is the outcome of TestPorts. Each field names a node whose answer came to that port, if any did.
type PortTest struct{ MessagePort, TunnelPort string }

// TestPorts asks running agents to send to this host's two ports, and waits for both answers or for
// the timeout. It fails if a port is in use. The other nodes do not take this one for a sibling.
func TestPorts(own decide.Membership, timeout time.Duration) (PortTest, error) {
	keys := []*key{deriveKey(own.Keys[0])}
	request := message{
		From: decide.NodeID{2}, Stamp: stamp{Process: 1 + rand.Uint64N(1<<53)},
		Name: own.Name, Addresses: own.Addresses, Test: true,
	}
	// The request leaves from a third port, so that no firewall takes an answer for a reply to it.
	var conns []*net.UDPConn
	for _, port := range []int{v1alpha1.SiblingMessagePort, v1alpha1.SiblingTunnelPort, 0} {
		conn, err := net.ListenUDP("udp", &net.UDPAddr{Port: port})
		if err != nil {
			return PortTest{}, err
		}
		defer conn.Close()
		conns = append(conns, conn)
	}

	var result PortTest
	var waiting sync.WaitGroup
	await := func(conn *net.UDPConn, name *string) {
		_ = conn.SetReadDeadline(time.Now().Add(timeout)) // If this fails, so does the read.
		buffer := make([]byte, 64<<10)
		for *name == "" {
			n, err := conn.Read(buffer)
			if err != nil {
				return
			}
			if answer, k := open(buffer[:n], keys); k != nil && answer.Echo == request.Stamp {
				*name = answer.Name
			}
		}
	}
	waiting.Go(func() { await(conns[0], &result.MessagePort) })
	waiting.Go(func() { await(conns[1], &result.TunnelPort) })
	datagram := keys[0].seal(request)
	for _, to := range slices.Repeat(slices.Concat(portion(own.Seeds, 0, seedsPerRound), portion(own.VIPs, 0, vipsPerRound)), 2) {
		write(conns[2], messagePort(to), datagram)
	}
	waiting.Wait()
	return result, nil
}
