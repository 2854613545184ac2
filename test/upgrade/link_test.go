package upgrade

import (
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

// The released agent keeps the VIPs on a link named anyvip0, and lists its ARP settings in that link's alias.
func TestEitherVersionClearsWhatTheOtherLeftOnTheHost(t *testing.T) {
	t.Parallel()
	for _, last := range []version{today, released} {
		t.Run(last.name, func(t *testing.T) {
			t.Parallel()
			n := newNode(t, lab.Options{})
			host := func() string {
				return n.Run("ip", "-brief", "address", "show", "scope", "global") + n.Run("ip", "-brief", "link", "show", "type", "bridge") +
					n.Run("sh", "-c", "grep . /proc/sys/net/ipv4/conf/eth0/arp_*")
			}
			before := host()
			config := n.fabric.Peers(patientPeer...) + lab.Advertisement("drainTime: 0s")
			agent := released.startAgent(n.Host, config)
			check := n.keepServed(lab.VIP, lab.VIP6)
			for _, v := range []version{today, last} {
				predecessor := agent
				agent = n.handOver(v.name+" agent takes over", func() *lab.Agent { return v.startAgent(n.Host, config) })
				n.stop(predecessor)
				if holder := n.Run("ip", "-oneline", "address", "show", "to", lab.VIP); strings.Count(holder, "\n") != 1 || !strings.Contains(holder, " lo-anyvip ") {
					t.Errorf("the VIP is on:\n%s", holder)
				}
			}
			check()
			n.stop(agent)
			if after := host(); after != before {
				t.Errorf("before:\n%s\nafter:\n%s", before, after)
			}
		})
	}
}
