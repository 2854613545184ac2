package decide

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

// newAggregatingNode announces the pool 10.200.0.0/18 by the advertisement "pool".
func newAggregatingNode(more ...spec.Advertisement) *serviceNode {
	n := newServiceNode(append(more,
		spec.Advertisement{Name: "pool", Nodes: labels.Everything(), Services: labels.Everything(), Pools: []string{"p"}, Aggregate: true})...)
	cidr := netip.MustParsePrefix("10.200.0.0/18")
	n.pools = &[]spec.Pool{{Name: "p", CIDRs: []netip.Prefix{cidr}, Ranges: []netipx.IPRange{netipx.RangeOfPrefix(cidr)}}}
	return n
}

func clusterService(name string, addr netip.Addr) service.Changes {
	svc := &service.Service{NamespacedName: types.NamespacedName{Name: name}, Addresses: []netip.Addr{addr}}
	return service.Changes{Services: one(name, svc), Slices: one(name, readyOn(name, "other"))}
}

// wantRoutes lets some time pass, and compares the prefixes that an announcer would send, each with its step.
func (n *serviceNode) wantRoutes(t *testing.T, after time.Duration, want string) {
	t.Helper()
	n.Now = n.Now.Add(after)
	n.apply(service.Changes{})
	var routes []string
	for _, prefix := range slices.SortedFunc(n.Announcements.Intents.Prefixes(), netip.Prefix.Compare) {
		if intent := n.Announcements.Intents.Get(prefix)[0]; !intent.Covered {
			routes = append(routes, fmt.Sprint(prefix, ":", intent.Step))
		}
	}
	if got := fmt.Sprint(routes); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestTenThousandServicesTakeOneRoute(t *testing.T) {
	n := newAggregatingNode()
	for i, addr := 0, serviceAddress; i < 10_000; i, addr = i+1, addr.Next() {
		n.Inputs.Services = ServiceNews{Changes: clusterService(fmt.Sprint(i), addr), Pools: n.pools}
		n.Decide(n.Inputs)
	}
	n.wantRoutes(t, 0, "[10.200.0.0/18:0]")
	if got := fmt.Sprint(n.offered(), len(n.Network.Guard.Addresses), n.Network.Guard.Networks); got != "[{pool 0 0}] 10000 [10.200.0.0/18]" {
		t.Errorf("a covered address must still count as served and be guarded: %s", got)
	}

	n.Now = n.Now.Add(rememberAfter + knownWithin)
	n.apply(service.Changes{})
	next := newAggregatingNode()
	next.Decider = New(Start{Now: next.Now, HasAPI: true, Memory: Memory{Peers: &PeerMemory{}, Routes: n.Memory.Routes}})
	if d := next.Decide(next.Inputs); d.Announcements.Intents.Get(netip.MustParsePrefix("10.200.0.0/18")) == nil {
		t.Error("the next agent drops the aggregate while it has no word from the API")
	}
}

func TestAnAggregateYieldsWhileTheProxyLacksAService(t *testing.T) {
	n := newAggregatingNode()
	n.stuck = serviceAddress
	n.apply(clusterService("web", serviceAddress))
	n.wantRoutes(t, reportHeldAfter-1, "[]")
	n.wantRoutes(t, 2*relistInterval, "[10.200.0.0/18:1]")
	n.wantRoutes(t, announce.StepTime, "[10.200.0.0/18:2]")
	n.stuck = netip.Addr{}
	n.wantRoutes(t, 0, "[10.200.0.0/18:0 10.200.1.1/32:0]")
	n.wantRoutes(t, interimFor, "[10.200.0.0/18:0]")
}

func TestANewServiceHasAnInterimRouteUnlessSiblingsPassItsTraffic(t *testing.T) {
	const alone, withHostRoute = "[10.200.0.0/18:0]", "[10.200.0.0/18:0 10.200.1.1/32:0]"
	netfilter := netip.MustParseAddrPort("10.96.0.1:443")
	for name, c := range map[string]struct {
		tunnel TunnelState
		canary netip.AddrPort
		udp    bool
		want   string
	}{
		"passed":        {TunnelUp, netfilter, false, alone},
		"UDP":           {TunnelUp, netfilter, true, withHostRoute},
		"no tunnel":     {TunnelDown, netfilter, false, withHostRoute},
		"another proxy": {TunnelUp, netip.AddrPort{}, false, withHostRoute},
	} {
		t.Run(name, func(t *testing.T) {
			n := newAggregatingNode()
			n.Siblings, n.canary = &Siblings{Nodes: []Sibling{{Tunnel: c.tunnel}}}, c.canary
			n.wantRoutes(t, 0, alone)
			changes := clusterService("web", serviceAddress)
			changes.Services[types.NamespacedName{Name: "web"}].BeyondTCP = c.udp
			n.apply(changes)
			n.wantRoutes(t, interimFor-1, c.want)
			n.wantRoutes(t, 1, alone)
		})
	}
}

func TestABurstOfServicesTakesFewInterimRoutes(t *testing.T) {
	n := newAggregatingNode()
	n.apply(service.Changes{})
	for i, addr := 0, serviceAddress; i < 2*maxInterimRoutes; i, addr = i+1, addr.Next() {
		n.apply(clusterService(fmt.Sprint(i), addr))
	}
	routes := 0
	for prefix := range n.Announcements.Intents.Prefixes() {
		if !n.Announcements.Intents.Get(prefix)[0].Covered {
			routes++
		}
	}
	if routes != 1+maxInterimRoutes {
		t.Errorf("there are %d routes", routes)
	}
}

func TestAnAggregateYieldsOnlyIfTheNodeAloneHasLostTheAPI(t *testing.T) {
	n := newAggregatingNode()
	n.apply(service.Changes{})
	n.outdated = true
	n.wantRoutes(t, 0, "[10.200.0.0/18:0]")
	n.wantRoutes(t, time.Hour, "[10.200.0.0/18:0]")
	n.Siblings = &Siblings{Nodes: []Sibling{{Tunnel: TunnelUp}}, Groups: map[Group]GroupView{ServicesGroup: {Takers: []int{0}}}}
	n.wantRoutes(t, 0, "[10.200.0.0/18:0]")
	n.wantRoutes(t, cutOffAfter, "[10.200.0.0/18:1]")
	n.outdated = false
	n.wantRoutes(t, 0, "[10.200.0.0/18:0]")
}

func TestAnAggregateAndHostRoutesOverlapWhenTheyChangePlaces(t *testing.T) {
	n := newAggregatingNode()
	aggregate := func(on bool) {
		n.Config = new(*n.Config)
		n.Config.Advertisements = slices.Clone(n.Config.Advertisements)
		n.Config.Advertisements[0].Aggregate = on
	}
	n.apply(clusterService("web", serviceAddress))
	n.wantRoutes(t, overlap, "[10.200.0.0/18:0]")
	aggregate(false)
	n.wantRoutes(t, 0, "[10.200.0.0/18:0 10.200.1.1/32:0]")
	n.wantRoutes(t, overlap, "[10.200.1.1/32:0]")
	aggregate(true)
	n.wantRoutes(t, 0, "[10.200.0.0/18:0 10.200.1.1/32:0]")
	n.wantRoutes(t, overlap, "[10.200.0.0/18:0]")
}

func TestAnAggregateLeavesOutWhatTheProxyCannotDeliver(t *testing.T) {
	n := newAggregatingNode(spec.Advertisement{Name: "elsewhere", Nodes: labels.Nothing(), Addresses: []netip.Addr{netip.MustParseAddr("10.200.0.1")}})
	n.Host = &Host{Links: []Link{{Addrs: []netip.Prefix{netip.MustParsePrefix("10.200.32.9/19")}}}}
	n.apply(service.Changes{})
	covered := service.AddressSet(slices.Collect(n.Announcements.Intents.Prefixes()), nil)
	if got := fmt.Sprint(covered.Ranges()); got != "[10.200.0.2-10.200.31.255]" {
		t.Errorf("the routes cover %s", got)
	}
}
