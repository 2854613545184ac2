package hostnet

import (
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"
	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/spec"
)

// test/ovs runs the userspace datapath. These links are as the kernel's datapath shows them.
func TestPeersFollowANICIntoItsBridge(t *testing.T) {
	var all []netlink.Link
	var links []decide.Link
	add := func(name, kind string, mac byte, addrs ...netip.Prefix) {
		index := len(all) + 1
		all = append(all, &netlink.GenericLink{LinkType: kind, LinkAttrs: netlink.LinkAttrs{Index: index, HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, mac}}})
		links = append(links, decide.Link{Name: name, Index: index, Up: true, Addrs: addrs})
	}
	linkLocal := netip.MustParsePrefix("fe80::2/64")
	add("ens1", "device", 1, linkLocal)
	add("ens1.100", "vlan", 1)
	add("ens2", "device", 2)
	add("br-ex", "openvswitch", 1, linkLocal)
	host := decide.Host{Links: foldBridgePorts(links, all)}

	for _, c := range []struct {
		peer spec.Peer
		want string
	}{
		{spec.Peer{Interface: "ens1.100"}, "[br-ex]"},
		{spec.Peer{Interface: "ens1"}, "[ens1]"},
		{spec.Peer{Interface: "*"}, "[ens1 ens2 br-ex]"},
		{spec.Peer{Address: netip.MustParseAddr("fe80::1%ens1.100")}, "[br-ex]"},
	} {
		c.peer.Nodes = labels.Everything()
		var got []string
		for _, s := range decide.Sessions([]spec.Peer{c.peer}, nil, decide.Node{}, host) {
			got = append(got, s.Link.Name)
			if s.Remote.IsValid() && s.Remote.Zone() != s.Link.Name {
				t.Errorf("the session on %s dials %s", s.Link.Name, s.Remote)
			}
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s%s has sessions on %v, want %s", c.peer.Interface, c.peer.Address.Zone(), got, c.want)
		}
	}
}
