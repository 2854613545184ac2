package upgrade

import (
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

const (
	recordPath = `{.status.conditions[?(@.type=="anyvip.dev/Grant")].message}`
	// releasedStatusPath has all that the released manager writes into the Services' status.
	releasedStatusPath = `{range .items[*]}{.metadata.name} {.status.loadBalancer} {.status.conditions[?(@.type=="anyvip.dev/Allocated")]}{"\n"}{end}`
)

func TestServicesKeepTheirAddressesInEitherOrderOfUpgrade(t *testing.T) {
	t.Parallel()
	t.Run("manager first", func(t *testing.T) {
		t.Parallel()
		c, agent, check := allocateWithTheRelease(t)
		c.upgradeManager()
		c.upgradeAgent(agent)
		c.waitEditIsReported()
		check()
	})
	t.Run("agent first", func(t *testing.T) {
		t.Parallel()
		c, agent, check := allocateWithTheRelease(t)
		c.upgradeAgent(agent)
		c.upgradeManager()
		c.waitEditIsReported()
		c.rollManagerBackAndForth()
		check()
	})
}

// allocateWithTheRelease has the released programs serve a Service in each state that a grant can have.
// The function that it returns fails the test if a route has changed since.
func allocateWithTheRelease(t *testing.T) (c *cluster, agent *lab.Agent, check func()) {
	c = newCluster(t, lab.Options{})
	pool := func(name, cidr string) string {
		return lab.Manifest("AddressPool", name, "cidrs: ["+cidr+"]", "autoAssign: false")
	}
	c.api.Apply(pool("blue", "10.200.65.0/24") + pool("moved", "10.200.66.0/24"))
	// A manager that allocated anew would give "high" the lower address that "also-gone" leaves free.
	c.expose("gone", "", "Allocated: 10.200.64.0")
	c.expose("plain", "", "Allocated: 10.200.64.1")
	c.expose("also-gone", "", "Allocated: 10.200.64.2")
	c.expose("high", "", "Allocated: 10.200.64.3")
	c.kubectl("delete", "service", "gone", "also-gone")
	c.expose("named", "anyvip.dev/pool: blue", "Allocated: 10.200.65.0 from AddressPool blue")
	c.expose("waiting", "anyvip.dev/pool: missing", "NoPool: ")
	// A manager that forgot the pool of "kept" would move it into the pool's new network.
	c.expose("kept", "anyvip.dev/pool: moved", "Allocated: 10.200.66.0 from AddressPool moved")
	c.api.Apply(pool("moved", "10.200.67.0/24"))
	c.waitAllocated("kept", "AddressNotAllowed: 10.200.66.0 from AddressPool moved; ")

	agent = c.startAgent(released)
	check = c.keepServed(lab.VIP, "10.200.64.1", "10.200.65.0", "10.200.66.0")
	c.api.Install("config/default")
	return c, agent, check
}

func (c *cluster) upgradeAgent(old *lab.Agent) {
	c.handOver("the agent is upgraded", func() *lab.Agent { return c.startAgent(today) })
	c.stop(old)
}

// upgradeManager checks that today's manager adds its records, and changes nothing else that users see.
func (c *cluster) upgradeManager() {
	c.t.Log("the manager is upgraded")
	c.stopManager()
	c.kubectl("delete", "events", "--all", "--wait=false")
	before := c.kubectl("get", "services", "-o", "jsonpath="+releasedStatusPath)
	c.runManager(today)
	for service, record := range map[string]string{
		"plain":   `{"addresses":["10.200.64.1"],"origins":{"10.200.64.1":"default"},"allocatedDigest"`,
		"named":   `{"addresses":["10.200.65.0"],"pool":"blue","origins":{"10.200.65.0":"blue"},"allocatedDigest"`,
		"kept":    `{"addresses":["10.200.66.0"],"pool":"moved","fault":{"reason":"AddressNotAllowed"`,
		"high":    `{"addresses":["10.200.64.3"]`,
		"waiting": `{"fault":{"reason":"NoPool"`,
	} {
		waitField(c.t, c.api, "service/"+service, recordPath, record)
	}
	if after := c.kubectl("get", "services", "-o", "jsonpath="+releasedStatusPath); after != before {
		c.t.Errorf("the Services' status changed from\n%sto\n%s", before, after)
	}

	// The running agent, of either version, reads what today's manager gives a new Service.
	c.expose("new", "", "Allocated: 10.200.64.2")
	c.waitServed("10.200.64.2")
	// That Service's Event comes after any that the records have caused.
	var subjects []string
	c.fabric.Until("the new Service has an Event", func() bool {
		subjects = strings.Fields(c.kubectl("get", "events", "--field-selector=involvedObject.kind=Service,reportingComponent=anyvip-manager",
			"-o", "jsonpath={.items[*].involvedObject.name}"))
		return slices.Contains(subjects, "new")
	})
	if len(subjects) > 1 {
		c.t.Errorf("there are Events on %q, but only the new Service should have one", subjects)
	}
}

// waitEditIsReported shows that today's programs go on with the resources, and the node's report, of the released ones.
func (c *cluster) waitEditIsReported() {
	c.kubectl("patch", "vipadvertisement/api", "--type=merge", "-p", `{"spec": {"drainTime": "2s"}}`)
	waitField(c.t, c.api, "vipadvertisement/api", `{range .status.conditions[?(@.type=="Ready")]}{.observedGeneration} {.status}{end}`, "2 True")
}

// rollManagerBackAndForth has the released manager move a Service, which leaves that Service's record stale.
func (c *cluster) rollManagerBackAndForth() {
	c.t.Log("the manager is rolled back")
	c.runManager(released)
	c.kubectl("annotate", "service", "new", "anyvip.dev/pool=blue")
	c.waitAllocated("new", "Allocated: 10.200.65.1 from AddressPool blue")
	waitField(c.t, c.api, "service/new", recordPath, `{"addresses":["10.200.64.2"]`)
	c.leaf.WaitVia("10.200.64.2")
	check := c.keepServed("10.200.65.1")

	c.runManager(today)
	waitField(c.t, c.api, "service/new", recordPath, `{"addresses":["10.200.65.1"],"pool":"blue"`)
	check()
}
