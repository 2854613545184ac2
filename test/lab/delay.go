package lab

import (
	"os"
	"time"

	"github.com/vishvananda/netlink"
)

// DelayBGP holds back each BGP packet from a node to this leaf. Other traffic is not touched. The
// packets pass through a tap device, since not every kernel has netem.
func (s *Switch) DelayBGP(from *Node, delay time.Duration) {
	s.lab.t.Helper()
	tap := &netlink.Tuntap{
		LinkAttrs: netlink.LinkAttrs{Name: "delay"}, Mode: netlink.TUNTAP_MODE_TAP,
		Flags: netlink.TUNTAP_NO_PI, Queues: 1, NonPersist: true,
	}
	s.lab.must(s.Do(func() error { return netlink.LinkAdd(tap) }))
	s.lab.t.Cleanup(func() { _ = tap.Fds[0].Close() })
	go echoLate(tap.Fds[0], delay)

	s.Sysctl("net.ipv6.conf.delay.disable_ipv6=1")
	s.IP(`link set dev delay master rack
		link set dev delay type bridge_slave learning off flood off mcast_flood off bcast_flood off
		link set dev delay up`)
	s.Nft(`table netdev delay { chain in {
		type filter hook ingress device "` + from.Name + `" priority 0; tcp dport 179 fwd to "delay";
	}; }`)
}

// echoLate writes back each frame, in order, until the tap closes.
func echoLate(tap *os.File, delay time.Duration) {
	type frame struct {
		due  time.Time
		data []byte
	}
	frames := make(chan frame, 1024)
	defer close(frames)
	go func() {
		for f := range frames {
			time.Sleep(time.Until(f.due))
			_, _ = tap.Write(f.data) // TCP resends a lost one.
		}
	}()
	for {
		data := make([]byte, 2048)
		n, err := tap.Read(data)
		if err != nil {
			return
		}
		frames <- frame{time.Now().Add(delay), data[:n]}
	}
}
