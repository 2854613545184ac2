package decide

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

var serviceAddress = netip.MustParseAddr("10.200.1.1")

// serviceNode is the node "me", whose service proxy forwards whatever it is asked about.
type serviceNode struct {
	*Decider
	Inputs
	Desired
	pools *[]spec.Pool
	// stuck is an address that the proxy does not forward.
	stuck netip.Addr
	// canary is valid if the proxy uses netfilter, and outdated is true if the node has lost the API.
	canary   netip.AddrPort
	outdated bool
}

func newServiceNode(more ...spec.Advertisement) *serviceNode {
	now := time.Unix(1e9, 0)
	config := &Config{Node: Node{Name: "me"}, Complete: true}
	config.Advertisements = append(more,
		spec.Advertisement{Name: "all", Nodes: labels.Everything(), Services: labels.Everything()},
		spec.Advertisement{Name: "none", Nodes: labels.Everything(), Services: labels.Nothing()})
	return &serviceNode{
		Decider: New(Start{Now: now, HasAPI: true, Memory: Memory{Peers: &PeerMemory{}, Routes: &RouteMemory{}}}),
		Inputs:  Inputs{Now: now, Config: config, Host: &Host{}, Siblings: &Siblings{}},
	}
}

// decideOnce gives the changes, and the proxy's answer for each awaited address.
func (n *serviceNode) decideOnce(changes service.Changes) {
	changes.Listed = true
	n.Inputs.Services = ServiceNews{Changes: changes, Pools: n.pools, Proxy: ProxyState{Tried: true, Started: true}, Lacks: map[netip.Addr]reason.Why{}}
	n.Inputs.Services.Proxy.Canary, n.Inputs.Services.Outdated = n.canary, n.outdated
	for addr := range n.Desired.Services.Awaited {
		if addr != n.stuck {
			n.Inputs.Services.Lacks[addr] = reason.Why{}
		}
	}
	n.Desired = n.Decide(n.Inputs)
}

func (n *serviceNode) apply(changes service.Changes) {
	n.decideOnce(changes)
	for n.Wake.Equal(n.Now) || len(n.Desired.Services.Awaited) > 0 && !n.stuck.IsValid() {
		n.decideOnce(service.Changes{})
	}
}

// offered gives the advertisement, weight and step of each intent for serviceAddress.
func (n *serviceNode) offered() (offers []string) {
	for _, intent := range n.Announcements.Intents.Get(hostPrefix(serviceAddress)) {
		offers = append(offers, fmt.Sprintf("{%s %d %d}", intent.Advertisement.Name, intent.Weight, intent.Step))
	}
	return offers
}

func one[T any](name string, obj *T) map[types.NamespacedName]*T {
	return map[types.NamespacedName]*T{{Name: name}: obj}
}

func readyOn(name string, nodes ...string) *service.Slice {
	s := &service.Slice{Service: types.NamespacedName{Name: name}, IPv4: true, Serving: true}
	for i, node := range nodes {
		if node == "unready" {
			s.Unready = append(s.Unready, service.Endpoint{Node: unique.Make("me")})
		} else {
			s.Ready = append(s.Ready, service.Endpoint{Address: fmt.Sprint(i), Node: unique.Make(node)})
		}
	}
	return s
}

func TestLocalWeighsAndWaitsForNewEndpoints(t *testing.T) {
	n := newServiceNode()
	web := &service.Service{NamespacedName: types.NamespacedName{Name: "web"}, Addresses: []netip.Addr{serviceAddress}, Local: true}
	n.apply(service.Changes{Services: one("web", web), Slices: one("s", readyOn("web", "other"))})
	for i, step := range []struct {
		after time.Duration
		nodes []string
		want  string
	}{
		{0, []string{"me", "me", "me", "other"}, "[{all 3 0}]"},
		{0, []string{"other"}, "[{all 3 1}]"},
		{announce.StepTime, []string{"other"}, "[]"}, // The other has long been announced.
		{0, []string{"me", "other"}, "[{all 1 0}]"},
		{0, []string{"unready", "other"}, "[]"},
		{0, []string{"me"}, "[{all 1 0}]"},
		{0, nil, "[]"},
		{0, []string{"new"}, "[]"}, // Waiting for another node never begins a route.
		{overlap, []string{"me", "new"}, "[{all 1 0}]"},
		{0, []string{"green"}, "[{all 1 1}]"},
		{overlap - 1, []string{"green", "later"}, "[{all 1 2}]"},
		{1, []string{"green", "later"}, "[]"},
	} {
		n.Now = n.Now.Add(step.after)
		n.apply(service.Changes{Slices: one("s", readyOn("web", step.nodes...))})
		if got := fmt.Sprint(n.offered()); got != step.want {
			t.Fatalf("step %d: got %s, want %s", i, got, step.want)
		}
	}
}

func TestSharedAddressIsOfferedWhileAnyServiceHasAnEndpoint(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	n, services, endpoints := newServiceNode(), map[string]bool{}, map[string]bool{}
	for step := range 2000 {
		name, present := fmt.Sprint(random.IntN(3)), random.IntN(2) == 0
		svc := &service.Service{NamespacedName: types.NamespacedName{Name: name}, Addresses: []netip.Addr{serviceAddress}}
		slice := readyOn(name, "other")
		if !present {
			svc, slice = nil, nil
		}
		if random.IntN(2) == 0 {
			services[name] = present
			n.apply(service.Changes{Services: one(name, svc)})
		} else {
			endpoints[name] = present
			n.apply(service.Changes{Slices: one(name, slice)})
		}
		want := slices.ContainsFunc([]string{"0", "1", "2"}, func(n string) bool { return services[n] && endpoints[n] })
		if got := n.offered() != nil; got != want {
			t.Fatalf("step %d: offered is %v with Services %v and endpoints %v", step, got, services, endpoints)
		}
	}
}

func TestOneDecisionWithdrawsAStaticVIPHoweverManyServicesChange(t *testing.T) {
	static := netip.MustParseAddr("10.200.0.1")
	n := newServiceNode(spec.Advertisement{Name: "api", Nodes: labels.Everything(), Addresses: []netip.Addr{static}})
	changes := service.Changes{Services: map[types.NamespacedName]*service.Service{}, Slices: map[types.NamespacedName]*service.Slice{}}
	const many = 10_000
	for i, addr := 0, serviceAddress; i < many; i, addr = i+1, addr.Next() {
		name := types.NamespacedName{Name: fmt.Sprint(i)}
		changes.Services[name] = &service.Service{NamespacedName: name, Addresses: []netip.Addr{addr}}
		changes.Slices[name] = readyOn(name.Name, "other")
	}
	n.apply(changes)
	before := n.Announcements.Intents
	if n.Announcements.Loading || n.RouteCounts["all"] != many || len(slices.Collect(before.Prefixes())) != many+1 {
		t.Fatalf("loading is %v with %v", n.Announcements.Loading, n.RouteCounts)
	}

	n.LocalDrain = "test"
	n.decideOnce(service.Changes{})
	changed := slices.Collect(n.Announcements.Intents.Differences(&before))
	if !slices.Contains(changed, hostPrefix(static)) || len(changed) > ServicesPerDecision+1 {
		t.Errorf("the first decision changed %d routes", len(changed))
	}
	n.apply(service.Changes{})
	if !n.Announcements.Intents.Empty() {
		t.Error("routes remain")
	}
}
