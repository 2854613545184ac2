package day0

import (
	"fmt"
	"testing"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

// agentBased is an agent-based install under way. Its bootstrap machine is the rendezvous host.
type agentBased struct {
	*openShift
	platform, image string
	// others are the hosts that become masters first.
	others []*machine
}

// TestAgentBased plays an agent-based install from the image that render patched.
func TestAgentBased(t *testing.T) {
	t.Parallel()
	for platform, image := range map[string]string{"baremetal": isoFile, "none": initrdFile} {
		t.Run(platform, func(t *testing.T) {
			if testing.Short() && platform == "none" {
				t.Skip("differs only in its files; make test-long runs it")
			}
			c := &agentBased{openShift: newOpenShift(t, 2), platform: platform, image: image}
			play(t, []step{
				{"anyvip renders the manifests and patches " + image, c.render},
				{"all hosts boot the image, and none has the VIP", c.bootImage},
				{"bootkube starts on the rendezvous host, which announces", c.startBootkube},
				{"its API takes the day-2 manifests", c.createManifests},
				{"the other hosts reboot into masters, and draw no traffic", c.installOthers},
				{"the rendezvous host's API stops", c.handOver},
				{"the rendezvous host reboots into a master through the VIP", c.installRendezvous},
			})
		})
	}
}

func (c *agentBased) render() {
	i := newAgentInstaller(c.t, c.registry.image, c.platform)
	editConfig(c.t, i.config, patient...)
	i.mustRender()
	i.createImage(c.image, i.consumeInputs(pullSecret(c.Fabric)))
	i.mustRender()
	live := i.ignitionOf(c.image)
	c.ignition = map[string]string{"bootstrap": live, "master": poolIgnition(c.t, live, "master")}
}

func (c *agentBased) bootImage() {
	count := 2
	if testing.Short() {
		count = 1
	}
	c.bootstrap = newMachine(c.t, c.Fabric, 0, "bootstrap")
	for i := range count {
		c.others = append(c.others, newMachine(c.t, c.Fabric, (i+1)%2, fmt.Sprint("master", i)))
	}
	hosts := append([]*machine{c.bootstrap}, c.others...)
	for _, m := range hosts {
		m.ignite(c.ignition["bootstrap"])
	}
	for _, m := range hosts {
		m.waitUnit("UnitFileState", "enabled")
		m.run("systemctl", "is-system-running", "--wait")
		m.waitUnit("ActiveState", "inactive")
		if m.HasAddress(lab.VIP) {
			c.t.Errorf("%s has the VIP while the installer checks its addresses", m.Name)
		}
	}
}

// startBootkube does what the installer does on the rendezvous host, to which bootkube is new.
func (c *agentBased) startBootkube() {
	c.serveConfigs(c.bootstrap)
	c.bootstrap.WriteFile("disk/etc/systemd/system/bootkube.service", "[Service]\nExecStart=/bin/sleep infinity\n")
	c.bootstrap.run("systemctl", "daemon-reload")
	c.bootstrap.run("systemctl", "start", "bootkube.service")
	c.bootstrap.waitAgent()
	c.Racks[0].Leaf.WaitVia(lab.VIP, "bootstrap")
	for _, m := range c.others {
		m.waitUnit("ActiveState", "inactive")
	}
}

// rebootIntoMaster replaces a host's live system with one from the machine-config server on the VIP.
func (c *agentBased) rebootIntoMaster(m *machine) {
	m.run("systemctl", "stop", "anyvip-agent") // as a shutdown does
	m.powerOff()
	m.wipeDisk(c.Fabric)
	c.bootFromVIP(m, "master")
	m.waitAgent()
}

func (c *agentBased) startMasterAPI(m *machine) {
	c.api[m] = m.StartAPIServer(c.etcd)
	c.masters = append(c.masters, m)
	c.waitVIP(m, lab.VIP, v1alpha1.VIPAnnounced, "")
}

func (c *agentBased) installOthers() {
	for _, m := range c.others {
		c.rebootIntoMaster(m)
		c.startMasterAPI(m)
		c.serveConfigs(m)
	}
	c.Client.WaitAnswers(apiURL, "bootstrap")
}

func (c *agentBased) installRendezvous() {
	// Bootkube ends, and takes its machine-config server with it. The agent must outlast it.
	c.bootstrap.run("systemctl", "stop", "bootkube.service")
	c.stopConfigs[c.bootstrap]()
	c.bootstrap.waitAgent()

	load := c.Client.StartLoad(apiURL, lab.LoadOptions{PerSecond: 20})
	c.rebootIntoMaster(c.bootstrap)
	waitRequests(c.Lab, load, 20)
	report := load.Stop()
	lab.Must(c.t, report.Err())
	c.t.Logf("%d requests during the reboot, none failed", len(report))

	c.startMasterAPI(c.bootstrap)
	c.waitMasters()
}
