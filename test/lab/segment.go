package lab

import (
	"fmt"
	"net"
	"slices"
	"strings"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Addresses in a Segment's subnet that no host has, for tests to announce. So is the rest of 10.1.0.128/25.
const (
	NearVIP  = "10.1.0.200"
	NearVIP6 = "2001:db8:1::200"
	NearURL  = "http://" + NearVIP + "/"
	NearURL6 = "http://[" + NearVIP6 + "]/"
)

// Segment is a network with no BGP: one subnet, laid out as a Fabric's first rack, below a plain router.
type Segment struct {
	*Lab
	// Router also has the bridge that joins the subnet's hosts.
	Router *Switch
	// Client is behind the router, and Neighbour is in the subnet.
	Client, Neighbour *Node
	Servers           []*Server
}

// NewSegment makes a lab with a Segment that has so many servers.
func NewSegment(t T, servers int) *Segment {
	t.Helper()
	f := &Fabric{Lab: New(t)}
	f.Racks = []*Rack{f.newRack(1)}
	router := f.Racks[0].Leaf
	// The bridge snoops on multicast groups, as most switches do.
	router.IP("link set rack type bridge mcast_snooping 1 mcast_querier 1 mcast_query_response_interval 1")
	router.addBridge("outside", outside)
	s := &Segment{Lab: f.Lab, Router: router, Client: f.addClient(router)}
	s.Servers = f.AddServers(slices.Repeat([]int{1}, servers)...)
	s.Neighbour = f.Racks[0].AddNode("neighbour")
	return s
}

// NearAdvertisement is Advertisement for NearVIP and NearVIP6.
func NearAdvertisement(spec ...string) string {
	return strings.NewReplacer(VIP, NearVIP, VIP6, NearVIP6).Replace(Advertisement(spec...))
}

// Unplug silently drops all frames to and from a host. Its link stays up.
func (s *Segment) Unplug(h *Host) {
	s.t.Helper()
	s.Router.IP("link set dev %s nomaster", h.Name)
}

// Replug undoes Unplug.
func (s *Segment) Replug(h *Host) {
	s.t.Helper()
	s.Router.IP("link set dev %s master rack", h.Name)
}

// MAC returns the Ethernet address of the node's first uplink.
func (n *Node) MAC() string {
	n.lab.t.Helper()
	var link *net.Interface
	n.lab.must(n.Do(func() (err error) {
		link, err = net.InterfaceByName("eth0")
		return err
	}))
	return link.HardwareAddr.String()
}

// WaitOwner waits until the servers' agents all announce an address and name the same one of them
// as its owner, and until the router sends the address's traffic there.
func (s *Segment) WaitOwner(address string, servers ...*Server) (owner *Server) {
	s.t.Helper()
	s.Wait(func() error {
		var names []string
		for _, server := range servers {
			names = append(names, server.Agent.WaitVIP(address, v1alpha1.VIPAnnounced, "").Owner)
		}
		i := slices.IndexFunc(servers, func(server *Server) bool { return server.Name == names[0] })
		if i < 0 || len(slices.Compact(slices.Clone(names))) > 1 {
			return fmt.Errorf("the nodes name %v as the owner of %s", names, address)
		}
		owner = servers[i]
		// The router has an entry only if it has had traffic for the address.
		entry := s.Router.IP("neighbour show to %s", address)
		return Expect(!strings.Contains(entry, "lladdr") || strings.Contains(entry, owner.MAC()), "%s owns %s, and the router has %s", owner.Name, address, entry)
	})
	return owner
}
