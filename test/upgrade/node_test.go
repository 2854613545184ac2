// Package upgrade runs the released programs beside today's. It shows that they work together, and that
// today's open all that the released ones have stored.
package upgrade

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

// version is one of the two versions of the programs.
type version struct {
	name       string
	binary     func(t lab.T, name string) string
	startAgent func(h *lab.Host, manifests string, flags ...string) *lab.Agent
}

var (
	released = version{"released", lab.ReleasedBinary, (*lab.Host).StartReleasedAgent}
	today    = version{"today's", lab.Binary, (*lab.Host).StartAgent}
)

// patientPeer has the lines of a BGPPeer whose timers a loaded machine does not trip.
var patientPeer = []string{lab.PatientBFD, "gracefulRestartTime: 60s"}

// node is the only node below an FRR switch, so that no other hides a route that it loses.
type node struct {
	*lab.Server
	t      *testing.T
	fabric *lab.Fabric
	leaf   *lab.Switch
}

func newNode(t *testing.T, options lab.Options) *node {
	options.Router = lab.FRR
	fabric := lab.NewFabric(t, options)
	return &node{Server: fabric.AddServers(1)[0], t: t, fabric: fabric, leaf: fabric.Racks[0].Leaf}
}

func url(address string) string { return "http://" + net.JoinHostPort(address, "80") + "/" }

// waitServed waits until the switch routes each address to the node, and a client is answered there.
func (n *node) waitServed(addresses ...string) {
	n.t.Helper()
	for _, address := range addresses {
		n.leaf.WaitVia(address, n.Name)
		n.fabric.Client.WaitAnswers(url(address), n.Name)
	}
}

// keepServed waits until the addresses are served. The function that it returns fails the
// test if the switch has changed a route to them since, or if a client's request has failed.
func (n *node) keepServed(addresses ...string) (check func()) {
	n.t.Helper()
	n.waitServed(addresses...)
	n.leaf.WaitBFD(n.Name)
	var routeChecks []func()
	var loads []*lab.Load
	for _, address := range addresses {
		routeChecks = append(routeChecks, n.leaf.Hold(address))
		loads = append(loads, n.fabric.Client.StartLoad(url(address), lab.LoadOptions{PerSecond: 20, Timeout: lab.Patience}))
	}
	return func() {
		n.t.Helper()
		for i, address := range addresses {
			if err := loads[i].Finish().Err(); err != nil {
				n.t.Errorf("%s: %v", address, err)
			}
			routeChecks[i]()
		}
	}
}

// handOver calls cause, and waits until the agent that it returns has taken over, as the switch sees it.
func (n *node) handOver(what string, cause func() *lab.Agent) *lab.Agent {
	n.t.Helper()
	n.t.Log(what)
	before := n.leaf.Connections()
	successor := cause()
	n.fabric.Until("the successor has the only session", func() bool {
		sockets := n.Run("ss", "-Htnp", "state", "established", "dport", "179")
		now := n.leaf.Connections()
		return strings.Contains(sockets, fmt.Sprintf("pid=%d,", successor.PID())) && len(now) == 1 && !slices.Equal(now, before)
	})
	// The switch keeps the predecessor's routes as stale, until the successor has renewed or dropped each.
	n.fabric.Until("the switch has no stale route", func() bool {
		return len(n.leaf.Established()) > 0 && !strings.Contains(n.leaf.Ask("show bgp all json"), `"stale"`)
	})
	n.leaf.WaitBFD(n.Name)
	n.Backend.WaitProbes(8) // This takes longer than BFD does to time out.
	return successor
}

// stop ends an agent, which must exit cleanly.
func (n *node) stop(agent *lab.Agent) {
	n.t.Helper()
	if code := agent.Stop(); code != 0 {
		n.t.Errorf("the agent exited with %d", code)
	}
}

// waitStored waits until a file of the state folder holds the text.
func (n *node) waitStored(name, text string) {
	n.t.Helper()
	n.fabric.Wait(func() error {
		data, _ := os.ReadFile(filepath.Join(n.StateDir(), name))
		return lab.Expect(strings.Contains(string(data), text), "%s lacks %s: %s", name, text, data)
	})
}
