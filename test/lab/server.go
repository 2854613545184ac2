package lab

import (
	"fmt"
	"testing"
)

// The VIPs' URLs on a Server.
const (
	URL  = "http://" + VIP + "/"
	URL6 = "http://[" + VIP6 + "]/"
)

// PatientBFD is a line for a BGPPeer, with timers that a loaded machine does not trip.
const PatientBFD = "bfd: {interval: 500ms}"

// Server is a node with a Backend on port 80 and, once started, an agent.
type Server struct {
	*Node
	Rack    *Rack
	Backend *Backend
	Agent   *Agent
}

// AddServers adds n1, n2 and so on, each to the rack with the given number, counting from 1.
func (f *Fabric) AddServers(racks ...int) (servers []*Server) {
	f.t.Helper()
	for i, r := range racks {
		rack := f.Racks[r-1]
		add := rack.AddNode
		if f.options.Unnumbered {
			add = rack.addUnnumberedNode
		}
		node := add(fmt.Sprint("n", i+1))
		servers = append(servers, &Server{Node: node, Rack: rack, Backend: node.Serve(80)})
	}
	return servers
}

// Announce starts an agent on each server.
func Announce(servers []*Server, manifests string, flags ...string) {
	for _, s := range servers {
		s.lab.t.Helper()
		s.Agent = s.StartAgent(manifests, flags...)
	}
}

// Reconfigure replaces the file of each server's agent.
func Reconfigure(servers []*Server, manifests string) {
	for _, s := range servers {
		s.lab.t.Helper()
		s.Configure(manifests)
	}
}

// Secret returns the YAML document of a Secret with one key.
func Secret(name, key, value string) string {
	return fmt.Sprintf("---\napiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {%s: %q}\n", name, key, value)
}

// Advertisement returns the VIPAdvertisement "api" for VIP and VIP6, which checks a Server's backend
// with a timeout that a loaded machine does not trip. Each of spec is a further line.
func Advertisement(spec ...string) string {
	return Manifest("VIPAdvertisement", "api", append([]string{
		fmt.Sprintf("addresses: [%s, %q]", VIP, VIP6),
		`healthChecks: [{http: {url: "http://localhost/readyz"}, timeout: 2s}]`,
	}, spec...)...)
}

// CheckedVIP returns a VIPAdvertisement that shares its probes of a port with no other, and does not drain.
func CheckedVIP(name, address string, port int) string {
	return Manifest("VIPAdvertisement", name, "addresses: ["+address+"]", "drainTime: 0",
		fmt.Sprintf(`healthChecks: [{http: {url: "http://localhost:%d/readyz?%s"}}]`, port, address))
}

// EachRouter runs a test in parallel for each Router.
func EachRouter(t *testing.T, test func(*testing.T, Router)) {
	t.Parallel()
	for _, router := range Routers {
		t.Run(string(router), func(t *testing.T) {
			t.Parallel()
			test(t, router)
		})
	}
}
