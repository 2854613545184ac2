package layer2_test

import (
	"strings"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

func TestAnotherHostKeepsItsAddress(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	stranger := s.Neighbour
	stranger.Serve(80)
	const addresses = "address %[1]s %[2]s/24 dev eth0\naddress %[1]s %[3]s/64 dev eth0"
	stranger.IP(addresses, "add", lab.NearVIP, lab.NearVIP6)
	s.start()
	wantLeftAlone := func() {
		t.Helper()
		for i, vip := range vips {
			var messages string
			for _, server := range s.Servers {
				messages += server.Agent.WaitVIP(vip, v1alpha1.VIPWithdrawn, reason.ForeignHost).Message
			}
			lab.Must(t, lab.Expect(strings.Contains(messages, stranger.MAC()), "no node names the host %s: %s", stranger.MAC(), messages))
			// A host that takes an address in silence has yet to set its neighbours right.
			s.Router.IP("neighbour flush to %s", vip)
			s.Client.WaitAnswers(urls[i], stranger.Name)
		}
	}
	wantLeftAlone()
	// The nodes too still reach the host, which may be their DNS server.
	for _, url := range urls {
		s.Servers[0].WaitAnswers(url, stranger.Name)
	}

	stranger.IP(addresses, "del", lab.NearVIP, lab.NearVIP6)
	s.waitAnswers(s.Servers...)

	stranger.IP(addresses, "add", lab.NearVIP, lab.NearVIP6)
	wantLeftAlone()
}

func TestMoveFromKeepalived(t *testing.T) {
	t.Parallel()
	for name, length := range map[string]string{"a single address": "/32", "an address with its subnet": "/24"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			n1, n2 := s.Servers[0], s.Servers[1]
			master, backup := n1.StartKeepalived(lab.NearVIP+length, "1"), n2.StartKeepalived(lab.NearVIP+length, "1")
			s.Until("n1 alone has the address", func() bool { return n1.HasAddress(lab.NearVIP) && !n2.HasAddress(lab.NearVIP) })
			s.Client.WaitAnswers(lab.NearURL, "n1")
			uploads, load := s.Client.StartUploads(8, sockets[0]), s.Client.StartLoad(lab.NearURL, lab.LoadOptions{})

			s.start()
			s.Until("a node says that something else has the address", func() bool {
				for _, server := range s.Servers {
					if strings.Contains(s.cli(server, "status"), string(reason.ForeignHost)) {
						return true
					}
				}
				return false
			})
			backup.Stop()
			master.Stop()
			s.waitAnswers(s.Servers...)
			uploads.WantNoneBroken("the move")
			lab.Must(t, load.Finish().Err())
		})
	}
}

// The kernel must not give the VIP away in its own ARP requests, whatever the host's settings.
func TestOnlyTheOwnerSpeaksForTheAddress(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	for _, server := range s.Servers {
		server.Sysctl("net.ipv4.conf.all.rp_filter=1", "net.ipv4.conf.eth0.arp_announce=1")
	}
	s.start()
	s.waitAnswers(s.Servers...)
	s.Neighbour.Nft(`table arp watch { chain in { type filter hook input priority 0;
		arp operation request arp saddr ip ` + lab.NearVIP + ` arp daddr ip != ` + lab.NearVIP + ` counter; }; }`)
	for _, server := range s.Servers {
		server.IP("neighbour flush dev eth0")
	}
	s.waitAnswers(s.Servers...)
	counted := s.Neighbour.Run("nft", "list", "table", "arp", "watch")
	lab.Must(t, lab.Expect(strings.Contains(counted, "packets 0 "), "a node has asked from the VIP:\n%s", counted))

	s.Servers[0].Agent.Stop()
	setting := s.Servers[0].Run("cat", "/proc/sys/net/ipv4/conf/eth0/arp_announce")
	lab.Must(t, lab.Expect(setting == "1\n", "the agent has left arp_announce at %s", setting))
}
