package day0

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/test/lab"
)

const (
	appsURL   = "http://" + ingressVIP + "/"
	ironicURL = "http://" + lab.VIP + ":6385/v1"
	maxGap    = 500 * time.Millisecond
)

// openShift is an OpenShift install under way. Its etcd runs outside the racks.
type openShift struct {
	*lab.Fabric
	t         *testing.T
	registry  *registry
	ignition  map[string]string // by pool
	etcd      *lab.Etcd
	bootstrap *machine
	ironic    *lab.Backend
	masters   []*machine
	api       map[*machine]*lab.APIServer
	// stopConfigs ends the machine-config server of a machine.
	stopConfigs map[*machine]func()
}

func newOpenShift(t *testing.T, racks int) *openShift {
	c := &openShift{Fabric: lab.NewFabric(t, lab.Options{Racks: racks}), t: t, api: map[*machine]*lab.APIServer{}, stopConfigs: map[*machine]func(){}}
	c.registry, c.etcd = startRegistry(t, c.Fabric), c.Client.StartEtcd()
	return c
}

// TestOpenShift plays an installer-provisioned install from the files that render wrote.
func TestOpenShift(t *testing.T) {
	t.Parallel()
	c := newOpenShift(t, 3)
	play(t, []step{
		{"anyvip renders the installer's folder", c.render},
		{"bootstrap serves the VIP before it has an API", c.bootBootstrap},
		{"bootstrap's API takes the day-2 manifests", c.createManifests},
		{"masters join and draw no traffic", c.bootMasters},
		{"bootstrap keeps the VIP for Ironic while its API is away", c.stallBootstrapAPI},
		{"bootstrap's API stops", c.handOver},
		{"bootstrap is powered off", c.destroyBootstrap},
		{"routers arrive, and a worker in a new rack comes and goes", c.addWorkers},
		{"all nodes lose power while the registry is down", c.powerCut},
	})
}

// step is one stage of an install.
type step struct {
	name string
	run  func()
}

func play(t *testing.T, steps []step) {
	for _, step := range steps {
		start := time.Now()
		step.run()
		t.Logf("%s: %.1fs", step.name, time.Since(start).Seconds())
	}
}

func (c *openShift) render() {
	i := newInstaller(c.t, c.registry.image)
	i.createManifests()
	i.mustRender()
	i.createIgnitionConfigs(pullSecret(c.Fabric))
	c.t.Log(i.mustRender())
	c.ignition = map[string]string{"bootstrap": i.bootstrap()}
	for _, pool := range []string{"master", "worker"} {
		c.ignition[pool] = poolIgnition(c.t, i.bootstrap(), pool)
	}
}

// serveConfigs stands in for the machine-config server.
func (c *openShift) serveConfigs(m *machine) {
	listener := m.Listen(":22623")
	c.stopConfigs[m] = func() { listener.Close() }
	serve(c.t, listener, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, c.ignition[path.Base(r.URL.Path)])
	})
}

// provision boots a new machine from the config that it gets on the API VIP.
func (c *openShift) provision(rack int, name, pool string) *machine {
	m := newMachine(c.t, c.Fabric, rack, name)
	c.bootFromVIP(m, pool)
	return m
}

// bootFromVIP boots a machine that is off and has an empty disk.
func (c *openShift) bootFromVIP(m *machine, pool string) {
	m.Reconnect()
	var config []byte
	c.Wait(func() error {
		response, err := m.Client(5 * time.Second).Get("http://" + lab.VIP + ":22623/config/" + pool)
		if err == nil {
			defer response.Body.Close()
			config, err = io.ReadAll(response.Body)
		}
		return err
	})
	m.CutOff()
	m.ignite(string(config))
}

func (c *openShift) bootBootstrap() {
	c.bootstrap = newMachine(c.t, c.Fabric, 0, "bootstrap")
	c.serveConfigs(c.bootstrap)
	c.ironic = c.bootstrap.Serve(6385)
	// A registry that is out of reach at first only delays the agent.
	c.registry.down.Store(true)
	c.bootstrap.ignite(c.ignition["bootstrap"])
	c.Until("the pull has failed", func() bool { return strings.Contains(c.bootstrap.init.Log(), "cannot pull") })
	c.registry.down.Store(false)
	c.bootstrap.waitAgent()
	c.Client.WaitAnswers(ironicURL, "bootstrap")
	c.Client.WaitAnswers("http://["+lab.VIP6+"]:6385/v1", "bootstrap")
}

func (c *openShift) createManifests() {
	api := c.bootstrap.StartAPIServer(c.etcd, "--shutdown-delay-duration=1m")
	c.api[c.bootstrap] = api
	api.WaitReady()
	c.Client.WaitAnswers(apiURL, "bootstrap")

	files := unpack(c.t, c.ignition["bootstrap"])
	var operator, resources []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if text := files[name]; strings.Contains(name, "_day2_") && strings.HasPrefix(text, "apiVersion: anyvip.dev/") {
			resources = append(resources, text)
		} else if strings.Contains(name, "_day2_") {
			operator = append(operator, text)
		}
	}
	api.Kubectl(strings.Join(operator, "---\n"), "create", "-f", "-")
	api.Kubectl("", "wait", "--for=condition=Established", "crd", "--all", "--timeout=1m")
	api.Kubectl(strings.Join(resources, "---\n"), "create", "-f", "-")
}

func (c *openShift) bootMasters() {
	count := 3
	if testing.Short() {
		count = 2
	}
	ironic := c.Client.StartLoad(ironicURL, lab.LoadOptions{PerSecond: 10})
	for i := range count {
		c.masters = append(c.masters, c.provision(i%2, fmt.Sprint("master", i), "master"))
	}
	for i, m := range c.masters {
		m.waitAgent()
		c.Racks[i%2].Leaf.WaitBFD(m.Name)
		if m.HasAddress(lab.VIP) {
			c.t.Errorf("%s holds the VIP before it has an API", m.Name)
		}
		m.WaitAnswers(ironicURL, "bootstrap")
		c.api[m] = m.StartAPIServer(c.etcd)
	}
	for _, m := range c.masters {
		c.serveConfigs(m)
		c.waitVIP(m, lab.VIP, v1alpha1.VIPAnnounced, "")
	}
	for _, leaf := range c.Leaves() {
		c.Until(leaf.Name+" prefers bootstrap", func() bool { return slices.Equal(leaf.Via(lab.VIP), c.towardsBootstrap(leaf)) })
	}
	c.Client.WaitAnswers(apiURL, "bootstrap")
	lab.Must(c.t, ironic.Stop().Err())
}

func (c *openShift) towardsBootstrap(leaf *lab.Switch) []string {
	if leaf == c.Racks[0].Leaf {
		return []string{"bootstrap"}
	}
	return []string{c.Spine.Name}
}

// waitVIP asks the CLI that the machine got from the image.
func (c *openShift) waitVIP(m *machine, address string, state v1alpha1.VIPState, reason v1alpha1.Reason) {
	c.t.Helper()
	m.waitStatus(fmt.Sprint(address, " ", state, " ", reason), func(s v1alpha1.NodeStatus) bool {
		return slices.ContainsFunc(s.VIPs, func(v v1alpha1.VIPStatus) bool {
			return v.Address == address && v.State == state && v.Reason == reason
		})
	})
}

func (c *openShift) stallBootstrapAPI() {
	ironic := c.Client.StartLoad(ironicURL, lab.LoadOptions{PerSecond: 10})
	waitChecks := func(passing bool) {
		c.bootstrap.waitStatus(fmt.Sprint("checks passing: ", passing), func(s v1alpha1.NodeStatus) bool {
			return slices.ContainsFunc(s.VIPs, func(v v1alpha1.VIPStatus) bool {
				return v.Address == lab.VIP && len(v.Checks) > 0 && v.Checks[0].Passing == passing
			})
		})
	}
	c.api[c.bootstrap].Signal(syscall.SIGSTOP)
	waitChecks(false)
	waitRequests(c.Lab, ironic, 20)
	c.api[c.bootstrap].Signal(syscall.SIGCONT)
	waitChecks(true)
	lab.Must(c.t, ironic.Stop().Err())
}

// waitRequests lets a load make n more requests.
func waitRequests(l *lab.Lab, load *lab.Load, n int) {
	n += len(load.Report())
	l.Until("the client has made its requests", func() bool { return len(load.Report()) >= n })
}

// failingFor is the time from the first failed request to the last.
func failingFor(r lab.Report) time.Duration {
	if failures := r.Failures(); len(failures) > 0 {
		return r.Outage(failures[0].Start)
	}
	return 0
}

// waitMasters waits until the client reaches all masters, and no one else.
func (c *openShift) waitMasters() {
	var names []string
	for _, m := range c.masters {
		names = append(names, m.Name)
	}
	c.Client.WaitAnswers(apiURL, names...)
}

func (c *openShift) handOver() {
	if c.ironic != nil {
		c.ironic.Kill()
	}
	load := c.Client.StartLoad(apiURL, lab.LoadOptions{PerSecond: 20})
	waitRequests(c.Lab, load, 10)
	c.api[c.bootstrap].Signal(syscall.SIGTERM)
	c.waitMasters()
	c.api[c.bootstrap].Kill()
	c.waitVIP(c.bootstrap, lab.VIP, v1alpha1.VIPWithdrawn, reason.BootstrapDone)
	// Its last steps call the API on the VIP, and hang if they reach the machine itself.
	c.Wait(func() error {
		_, err := c.bootstrap.Get(apiURL)
		return err
	})
	report := load.Stop()
	if report.Answers()["bootstrap"] == 0 || failingFor(report) > maxGap {
		c.t.Errorf("answers %v, with a gap of %v: %v", report.Answers(), failingFor(report), report.Err())
	}
}

func (c *openShift) destroyBootstrap() {
	load := c.Client.StartLoad(apiURL, lab.LoadOptions{PerSecond: 20})
	c.bootstrap.powerOff()
	c.Until("the leaf has lost bootstrap", func() bool { return !slices.Contains(c.Racks[0].Leaf.Established(), "bootstrap") })
	waitRequests(c.Lab, load, 10)
	lab.Must(c.t, load.Stop().Err())
}

func (c *openShift) addWorkers() {
	// As on a compact cluster, a master runs the default router. Another runs a different shard.
	startRouter(c.masters[0], "default")
	startRouter(c.masters[1], "internal")
	worker := c.provision(2, "worker0", "worker")
	worker.waitAgent()
	c.waitVIP(worker, ingressVIP, v1alpha1.VIPWithdrawn, reason.BackendRefused)
	c.waitVIP(c.masters[1], ingressVIP, v1alpha1.VIPWithdrawn, reason.WrongBackend)
	startRouter(worker, "default")
	c.Client.WaitAnswers(appsURL, "master0", "worker0")

	// The DaemonSet's agent takes over, and learns that the MachineSet has removed the Node.
	api := c.api[c.masters[0]]
	api.Kubectl("{apiVersion: v1, kind: Node, metadata: {name: worker0, labels: {node-role.kubernetes.io/worker: ''}}}", "create", "-f", "-")
	pod := worker.Start(lab.Binary(c.t, "anyvip-agent"), "--node-name=worker0",
		"--config", filepath.Join(worker.disk, "etc/anyvip"), "--state-dir", filepath.Join(worker.disk, "var/lib/anyvip"),
		"--kubeconfig", c.Kubeconfig("https://"+lab.VIP+":6443", "agent", "system:masters"))
	worker.waitStatus("the API's objects announced", func(s v1alpha1.NodeStatus) bool {
		return slices.ContainsFunc(s.VIPs, func(v v1alpha1.VIPStatus) bool { return v.Generation > 0 && v.State == v1alpha1.VIPAnnounced })
	})
	c.updateMachineConfig(worker)

	load := c.Client.StartLoad(appsURL, lab.LoadOptions{PerSecond: 20})
	api.Kubectl("", "delete", "node", "worker0")
	c.waitVIP(worker, ingressVIP, v1alpha1.VIPWithdrawn, reason.NodeDrained)
	// Its pod goes too, and the day-0 agent must not bring the VIP back.
	pod.Stop()
	c.waitVIP(worker, ingressVIP, v1alpha1.VIPWithdrawn, reason.NodeDrained)
	worker.powerOff()
	waitRequests(c.Lab, load, 20)
	if report := load.Stop(); failingFor(report) > maxGap {
		c.t.Errorf("removing the worker: %v", report.Err())
	}
	c.Client.WaitAnswers(appsURL, "master0")
}

// updateMachineConfig follows the manual's steps for day 2, on a worker whose DaemonSet's agent speaks.
func (c *openShift) updateMachineConfig(worker *machine) {
	api := c.api[c.masters[0]]
	api.Kubectl(lab.Manifest("BGPPeer", "new-rack", "address: 10.9.0.1", "localASN: 65101"), "create", "-f", "-")
	printed := c.Client.Run(lab.Binary(c.t, "anyvip"), "render", "machineconfigs", "--image", c.registry.image,
		"--kubeconfig", c.Kubeconfig(api.URL, "admin", "system:masters"))

	// This is what the Machine Config Operator does under the manual's node disruption policy.
	routes := c.Racks[2].Leaf.Hold(ingressVIP)
	files := unpack(c.t, toJSON(c.t, machineConfigOf(c.t, "worker", strings.Split(printed, "\n---\n")...)))
	wantText(c.t, files[hostfiles.ConfigPath], "name: new-rack")
	worker.WriteFile("disk"+hostfiles.ConfigPath, files[hostfiles.ConfigPath])
	worker.run("systemctl", "daemon-reload")
	worker.run("systemctl", "restart", hostfiles.UnitName)
	worker.waitAgent()
	routes()
}

func (c *openShift) powerCut() {
	c.registry.down.Store(true)
	for _, m := range c.masters {
		m.run("podman", "rmi", "--all") // as a kubelet's image collection would
		m.powerOff(c.api[m].Process)
	}
	c.Spine.WaitVia(lab.VIP)
	// One master was also due to move to an image that it now cannot get.
	replaceIn(c.t, filepath.Join(c.masters[1].disk, "etc/systemd/system/anyvip-agent.service"), "anyvip:v1", "anyvip:v2")
	for _, m := range c.masters {
		m.powerOn()
		c.api[m].Start()
	}
	c.waitMasters()
	if log := c.masters[0].init.Log(); strings.Contains(log, "cannot pull") {
		c.t.Errorf("a master that has its agent asked the registry:\n%s", log)
	}
}
