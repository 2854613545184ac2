// Package chaos_test holds the agent and the manager to their promises under random
// faults, saturation, long churn and scale.
package chaos_test

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/test/lab"
)

const (
	// ingressVIP is no neighbour of lab.VIP, so that nothing can treat the two as one range.
	ingressVIP = "10.200.37.129"
	// crowd begins the addresses that one fault announces past a switch's prefix limit.
	crowd    = "10.200.200."
	password = "s3cret"
)

var urls = map[string]string{lab.VIP: "https://" + lab.VIP + ":6443/version", ingressVIP: "http://" + ingressVIP + "/"}

// apiAdvertisement is the pair of checks that the manual advises, at the default timers.
func apiAdvertisement(spec ...string) string {
	return lab.Manifest("VIPAdvertisement", "api", append(spec, "addresses: ["+lab.VIP+"]", `healthChecks: [
    {http: {url: "https://localhost:6443/readyz?exclude=etcd&exclude=etcd-readiness"}},
    {http: {url: "https://localhost:6443/readyz"}, interval: 1s, timeout: 5s, failureThreshold: 15}]`)...)
}

func webAdvertisement(name, address string, spec ...string) string {
	return lab.Manifest("VIPAdvertisement", name, append(spec, "addresses: ["+address+"]", `healthChecks: [{http: {url: "http://localhost/readyz"}}]`)...)
}

// world is three control-plane nodes in two racks with two switches each. The API
// VIP comes from files and the ingress VIP from the API. The peers and their password are in both,
// and the nodes are siblings.
type world struct {
	*lab.Fabric
	t          testing.TB
	etcd       *lab.Etcd
	masters    []*master
	manager    *lab.Process
	files      string
	kubeconfig string
	monitors   []*lab.Process // of each leaf's routes
	// excess has, for each time that was judged, by how much it was over its limit.
	excess []time.Duration
}

type master struct {
	*lab.Server
	api  *lab.APIServer
	disk lab.Disk
}

// newWorld gives the advertisements the further lines in spec.
func newWorld(t testing.TB, spec ...string) *world {
	f := lab.NewFabric(t, lab.Options{Racks: 2, DualToR: true, FeedNodes: true, Password: password})
	w := &world{Fabric: f, t: t, etcd: f.Client.StartEtcd()}
	w.kubeconfig = f.Kubeconfig("https://"+lab.VIP+":6443", "admin", "system:masters")
	for _, leaf := range f.Leaves() {
		w.monitors = append(w.monitors, leaf.Host.Start("ip", "-o", "-4", "monitor", "route"))
	}
	nodes := "{apiVersion: v1, kind: Namespace, metadata: {name: anyvip-system}}\n"
	servers := f.AddServers(1, 1, 2)
	w.files = w.peers() + secret + apiAdvertisement(spec...) + lab.SiblingKey(servers...)
	for i, s := range servers {
		// etcd has a network of its own, so that losing an uplink is one fault and not two.
		f.Link(s.Host, "etcd", f.Client.Host, s.Name)
		f.Client.IP("route add 192.168.0.%d dev %s", i+1, s.Name)
		s.IP("route del default\naddress add 192.168.0.%d/32 dev etcd\nroute add %v dev etcd", i+1, f.Client.Addr)
		m := &master{Server: s, api: s.StartAPIServer(w.etcd), disk: s.MountStateDir()}
		w.masters = append(w.masters, m)
		w.startAgent(m)
		m.api.WaitReady()
		nodes += fmt.Sprintf("---\n{apiVersion: v1, kind: Node, metadata: {name: %s}}\n", s.Name)
	}
	api := w.masters[0].api
	api.Kubectl("", "create", "-f", filepath.Join(lab.Root(t), "config", "crd", "bases"))
	api.Kubectl("", "wait", "--for=condition=Established", "crd", "--all")
	api.Kubectl(nodes+secret+w.peers()+webAdvertisement("ingress", ingressVIP, spec...), "apply", "-f", "-")
	w.startManager()
	w.waitWhole()
	return w
}

var secret = strings.Replace(lab.Secret("bgp", "password", password), "name: bgp", "name: bgp, namespace: anyvip-system", 1)

// peers has the default timers, BFD's included, unless spec says otherwise.
func (w *world) peers(spec ...string) string {
	return w.Peers(append(spec, "acceptDefaultRoute: true", "passwordSecretRef: {name: bgp, key: password}")...)
}

// editPeers applies the peers, and waits until each has had a lasting session in that version on all its masters.
func (w *world) editPeers(m *master, holdTime string) {
	m.api.Kubectl(w.peers("holdTime: "+holdTime), "apply", "-f", "-")
	for _, m := range w.masters {
		w.Until(m.Name+" has taken the edit", func() bool {
			stored, _ := os.ReadFile(filepath.Join(m.StateDir(), statedir.PeersFile))
			return strings.Count(string(stored), `"holdTime":"`+holdTime) == len(m.Rack.Leaves)
		})
	}
}

// anyvip runs the command on a master, against that master's own API server.
func (w *world) anyvip(m *master, args ...string) (output string, code int) {
	return m.CLI(append(args, "--kubeconfig", w.kubeconfig, "--server", m.api.URL)...)
}

func (w *world) startAgent(m *master) { m.Agent = m.StartAgent(w.files, "--kubeconfig", w.kubeconfig) }

func (w *world) startManager() {
	w.manager = w.Client.Start(lab.Binary(w.t, "anyvip-manager"), "--kubeconfig", w.kubeconfig, "--agent-image", "localhost/anyvip:dev",
		"--metrics-address", "127.0.0.1:9179")
}

// routed names the masters that any leaf's kernel sends the VIP to, once for each such leaf.
func (w *world) routed(vip string) (names []string) {
	for _, leaf := range w.Leaves() {
		for _, name := range leaf.Via(vip) {
			if slices.ContainsFunc(w.masters, func(m *master) bool { return m.Name == name }) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return names
}

// waitWhole waits until every master serves both VIPs over both uplinks, with BFD.
func (w *world) waitWhole() {
	w.t.Helper()
	for vip, url := range urls {
		w.Wait(func() error {
			if got := w.routed(vip); len(got) != 2*len(w.masters) {
				return fmt.Errorf("%s is routed to %v", vip, got)
			}
			return nil
		})
		w.Client.WaitAnswers(url, "n1", "n2", "n3")
	}
	for i, leaf := range w.Leaves() {
		leaf.WaitBFD([][]string{{"n1", "n2"}, {"n3"}}[i/2]...)
	}
}

// fromNode matches a route whose next hop is a node.
var fromNode = regexp.MustCompile(`(?m)^(\S+) .*via 10\.[12]\.[01]\.1[1-9] `)

// strayRoutes lists the prefixes, other than the VIPs, that a leaf has ever routed to a node.
func (w *world) strayRoutes() (strays []string) {
	for _, monitor := range w.monitors {
		seen := fromNode.FindAllStringSubmatch(monitor.Log(), -1)
		if seen == nil {
			w.t.Fatalf("a leaf's monitor has seen no route to a node: %s", monitor.Log())
		}
		for _, m := range seen {
			if urls[m[1]] == "" && m[1] != "Deleted" && !strings.HasPrefix(m[1], crowd) {
				strays = append(strays, m[1])
			}
		}
	}
	return strays
}

// stopAndCheckClean stops the agents, which must leave only their default route.
func (w *world) stopAndCheckClean() {
	for _, m := range w.masters {
		m.Agent.Signal(sigterm)
	}
	for _, m := range w.masters {
		if code := m.Agent.Wait(); code != 0 {
			w.t.Errorf("%s's agent exited with %d", m.Name, code)
		}
		left := m.IP("address show\nroute show table local") + m.Run("sysctl", "-a", "-r", `eth[01]\.arp_(ignore|announce)`)
		if regexp.MustCompile(`anyvip0|10\.200\.|proto 179|= [1-9]`).MatchString(left) {
			w.t.Errorf("left on %s:\n%s", m.Name, left)
		}
	}
	for _, leaf := range w.Leaves() {
		w.Wait(func() error {
			for prefix := range leaf.Routes() {
				if netip.MustParsePrefix("10.200.0.0/16").Contains(prefix.Addr()) {
					return fmt.Errorf("%s still routes %v", leaf.Name, prefix)
				}
			}
			return nil
		})
	}
}
