package layer2_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/test/lab"
)

// contender is one way to keep NearVIP on one of three nodes.
type contender struct {
	name string
	// advertInterval is keepalived's, and is empty for anyvip.
	advertInterval string
}

var contenders = []contender{
	{name: "anyvip"},
	{name: "keepalived", advertInterval: "1"},
	{name: "keepalived, tuned", advertInterval: "0.1"},
}

// check is keepalived's script for the backend.
const check = "/usr/bin/curl --silent --fail --noproxy 127.0.0.1 http://127.0.0.1/readyz"

// start returns the owner once clients are served, and its process.
func (c contender) start(s *lab.Segment) (*lab.Server, *lab.Process) {
	if c.advertInterval == "" {
		lab.Announce(s.Servers, lab.NearAdvertisement()+lab.SiblingKey())
		s.Client.WaitAnswers(lab.NearURL, "n1", "n2", "n3")
		owner := s.WaitOwner(lab.NearVIP, s.Servers...)
		return owner, owner.Agent.Process
	}
	var processes []*lab.Process
	for _, server := range s.Servers {
		processes = append(processes, server.StartKeepalived(lab.NearVIP+"/32", c.advertInterval, check))
	}
	s.Client.WaitAnswers(lab.NearURL, "n1")
	return s.Servers[0], processes[0]
}

// BenchmarkLayer2 strikes the node that has the VIP, in a fresh lab for each trial.
func BenchmarkLayer2(b *testing.B) {
	const trials, connections = 5, 12
	lab.Binary(b, "anyvip-agent")
	var names []string
	for _, c := range contenders {
		names = append(names, c.name)
	}
	for _, fault := range []struct {
		name   string
		inject func(*lab.Segment, *lab.Server, *lab.Process)
	}{
		{"dies", func(s *lab.Segment, owner *lab.Server, _ *lab.Process) { s.Unplug(owner.Host) }},
		{"loses its backend", func(_ *lab.Segment, owner *lab.Server, _ *lab.Process) { owner.Backend.Kill() }},
		{"stops", func(_ *lab.Segment, _ *lab.Server, p *lab.Process) { p.Signal(syscall.SIGTERM) }},
	} {
		b.Run(fault.name, func(b *testing.B) {
			lab.Compare(b, "Layer 2: outage when the owner "+fault.name, names, func(_ lab.T, i int) string {
				var outages []time.Duration
				broken := 0
				for range trials {
					if !lab.Run(func(t lab.T) {
						s := lab.NewSegment(t, 3)
						owner, process := contenders[i].start(s)
						uploads := s.Client.StartUploads(connections, sockets[0])
						load := s.Client.StartLoad(lab.NearURL, lab.Measuring)
						time.Sleep(time.Second + rand.N(time.Second))
						outages = append(outages, load.Trial(func() { fault.inject(s, owner, process) }))
						if fault.name == "stops" {
							process.Wait()
						}
						for _, errs := range uploads.Broken() {
							broken += len(errs)
						}
					}) {
						b.Fail()
						return "failed"
					}
				}
				return fmt.Sprintf("%s; %2d of %d open connections broke", lab.Summary(outages), broken, trials*connections)
			})
		})
	}
}

// BenchmarkManyOwned has three nodes own addresses that are scattered over a /20, and lets one of them die.
func BenchmarkManyOwned(b *testing.B) {
	for _, count := range []int{10, 1000} {
		s := lab.NewSegment(b, 3)
		for i, host := range []*lab.Host{s.Servers[0].Host, s.Servers[1].Host, s.Servers[2].Host, s.Neighbour.Host} {
			host.IP("address add 10.9.0.%d/20 dev eth0", i+1)
		}
		var addresses []string
		for _, n := range rand.New(rand.NewPCG(1, 0)).Perm(15 * 250)[:count] {
			addresses = append(addresses, fmt.Sprintf("10.9.%d.%d", 1+n/250, 1+n%250))
		}
		config := lab.SiblingKey()
		for some := range slices.Chunk(addresses, 50) {
			config += lab.Manifest("VIPAdvertisement", "vip-"+some[0], "addresses: ["+strings.Join(some, ", ")+"]", `healthChecks: [{http: {url: "http://localhost/readyz"}}]`)
		}
		start := time.Now()
		lab.Announce(s.Servers, config)
		owners := s.Servers[0].Agent.WaitStatus(func(status v1alpha1.NodeStatus) bool {
			return len(status.VIPs) == count && !slices.ContainsFunc(status.VIPs, func(v v1alpha1.VIPStatus) bool { return v.Owner == "" })
		}).VIPs
		started := time.Since(start)
		time.Sleep(5 * time.Second) // The announcements end.
		idle := s.Servers[0].Agent.CostOver(10 * time.Second)

		owned := map[string][]string{}
		for _, v := range owners {
			owned[v.Owner] = append(owned[v.Owner], v.Address)
		}
		victim := slices.MaxFunc(s.Servers, func(x, y *lab.Server) int { return len(owned[x.Name]) - len(owned[y.Name]) })
		var loads []*lab.Load
		for _, address := range owned[victim.Name][:3] {
			loads = append(loads, s.Neighbour.StartLoad("http://"+address+"/", lab.Measuring))
		}
		time.Sleep(time.Second)
		s.Unplug(victim.Host)
		died := time.Now()
		time.Sleep(4 * time.Second)
		var outage time.Duration
		for _, load := range loads {
			outage = max(outage, load.Stop().Outage(died))
		}
		b.Logf("%4d addresses: all owned after %v; idle, %v; the owner of %d dies, and the outage is %v",
			count, started.Round(time.Millisecond), idle, len(owned[victim.Name]), outage.Round(time.Millisecond))
		for _, server := range s.Servers {
			server.Agent.Kill()
		}
	}
}
