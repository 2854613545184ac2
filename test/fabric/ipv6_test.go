package fabric_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"anyvip.dev/anyvip/test/lab"
)

func TestEitherFamilyOverEitherSession(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f := lab.NewFabric(t, lab.Options{Router: router})
		leaf, servers := f.Spine, f.AddServers(1, 1)
		over6, _ := overIPv6(leaf)
		servers[0].StartAgent(f.Peers(lab.PatientBFD) + lab.Advertisement())
		servers[1].StartAgent(over6 + lab.Advertisement())
		answers(f.Client, "n1", "n2")
		for i, s := range servers {
			if got4, got6 := leaf.Paths(lab.VIP)[i].NextHop, leaf.Paths(lab.VIP6)[i].NextHop; got4 != s.Addr || got6 != s.Addr6 {
				t.Errorf("the next hops of %s are %v and %v", s.Name, got4, got6)
			}
		}
	})
}

func TestLinkLocalPeer(t *testing.T) {
	lab.EachRouter(t, func(t *testing.T, router lab.Router) {
		f, _ := build(t, lab.Options{Router: router, Unnumbered: true}, unnumbered, false, "")
		n1 := f.AddServers(1)[0]
		address := regexp.MustCompile(`fe80::[0-9a-f:]+`).FindString(f.Spine.IP("address show dev n1"))
		n1.StartAgent(lab.Manifest("BGPPeer", "tor", fmt.Sprintf("address: %q", address+"%eth0"), "localASN: 65100", "acceptDefaultRoute: true") + lab.Advertisement())
		answers(f.Client, "n1")
	})
}

func TestIPv6OnlyNodesHaveRouterIDs(t *testing.T) {
	t.Parallel()
	f := lab.NewFabric(t, lab.Options{Router: lab.BIRD, IBGP: true, NoBFD: true})
	leaf, servers := f.Spine, f.AddServers(1, 1, 1)
	for _, s := range servers {
		s.Run("ip", "-4", "address", "flush", "dev", "eth0")
	}
	peers, _ := overIPv6(leaf)
	routerIDs := func() []string {
		lab.Announce(servers, peers+lab.Advertisement())
		f.Until("all have sessions", func() bool { return len(leaf.Established()) == 3 })
		f.Client.WaitAnswers(lab.URL6, "n1", "n2", "n3")
		return slices.Sorted(slices.Values(regexp.MustCompile(`Neighbor ID: +\S+`).FindAllString(leaf.Ask("show protocols all"), -1)))
	}
	first := routerIDs()
	if len(slices.Compact(slices.Clone(first))) != 3 || strings.Contains(fmt.Sprint(first), " 0.0.0.0") {
		t.Errorf("router IDs: %q", first)
	}
	for _, s := range servers {
		s.Agent.Kill()
		s.Run("rm", "-r", s.StateDir())
	}
	f.Until("the sessions end", func() bool { return leaf.Established() == nil })
	if second := routerIDs(); !slices.Equal(first, second) {
		t.Errorf("router IDs changed from %q to %q", first, second)
	}
}
