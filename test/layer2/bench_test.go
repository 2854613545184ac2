package layer2_test

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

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
