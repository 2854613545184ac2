package services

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

	"anyvip.dev/anyvip/internal/agent/kube"
	"anyvip.dev/anyvip/internal/service"
)

var (
	vip     = netip.MustParseAddr("10.200.1.1")
	sources = []Source{{Name: "all", Services: labels.Everything()}, {Name: "none", Services: labels.Nothing()}}
)

func one[T any](name string, obj *T, whole bool) kube.Changes[T] {
	return kube.Changes[T]{Objects: map[types.NamespacedName]*T{{Name: name}: obj}, Whole: whole}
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

func TestLocalWeighsAndBridgesToNewEndpoints(t *testing.T) {
	c, now := newCatalog(), time.Now()
	web := &service.Service{NamespacedName: types.NamespacedName{Name: "web"}, Addresses: []netip.Addr{vip}, Local: true}
	c.apply(now, one("web", web, true), one("s", readyOn("web", "other"), true), map[netip.Addr]bool{})
	var had []offer
	for i, step := range []struct {
		after time.Duration
		nodes []string
		want  string
	}{
		{0, []string{"me", "me", "me", "other"}, "[{all 3 0}]"},
		{0, []string{"other"}, "[{all 3 1}]"},
		{easeTime, []string{"other"}, "[]"}, // the other has long been announced
		{0, []string{"me", "other"}, "[{all 1 0}]"},
		{0, []string{"unready", "other"}, "[]"},
		{0, []string{"me"}, "[{all 1 0}]"},
		{0, nil, "[]"},
		{0, []string{"new"}, "[]"}, // a bridge never begins a route
		{overlap, []string{"me", "new"}, "[{all 1 0}]"},
		{0, []string{"green"}, "[{all 1 1}]"},
		{overlap - 1, []string{"green", "later"}, "[{all 1 2}]"},
		{1, []string{"green", "later"}, "[]"},
	} {
		now = now.Add(step.after)
		c.apply(now, kube.Changes[service.Service]{}, one("s", readyOn("web", step.nodes...), false), map[netip.Addr]bool{})
		if had = c.judge(now, vip, "me", sources, had).offers; fmt.Sprint(had) != step.want {
			t.Fatalf("step %d: got %v, want %s", i, had, step.want)
		}
	}
}

// F21: whatever the order of events, an address is offered while a Service on it has an endpoint.
func TestSharedAddressInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	c, services, endpoints := newCatalog(), map[string]bool{}, map[string]bool{}
	offeredNow := false
	for step := range 2000 {
		name, present, whole := fmt.Sprint(random.IntN(3)), random.IntN(2) == 0, random.IntN(20) == 0
		svc, slice := &service.Service{NamespacedName: types.NamespacedName{Name: name}, Addresses: []netip.Addr{vip}}, readyOn(name, "other")
		if !present {
			svc, slice = nil, nil
		}
		dirty, state := map[netip.Addr]bool{}, endpoints
		if random.IntN(2) == 0 {
			state = services
			c.apply(time.Now(), one(name, svc, whole), kube.Changes[service.Slice]{}, dirty)
		} else {
			c.apply(time.Now(), kube.Changes[service.Service]{}, one(name, slice, whole), dirty)
		}
		if whole {
			clear(state)
		}
		if state[name] = present; dirty[vip] {
			offeredNow = c.judge(time.Now(), vip, "me", sources, nil).offers != nil
		}
		if want := slices.ContainsFunc([]string{"0", "1", "2"}, func(n string) bool { return services[n] && endpoints[n] }); offeredNow != want {
			t.Fatalf("step %d: offered is %v with Services %v and endpoints %v", step, offeredNow, services, endpoints)
		}
	}
}

func TestCoverIsExactAndSmall(t *testing.T) {
	var addrs []netip.Addr
	for a := netip.MustParseAddr("10.0.0.255"); len(addrs) < 260; a = a.Next() {
		addrs = append(addrs, a)
	}
	addrs = append(addrs, netip.MustParseAddr("2001:db8::1"), netip.MustParseAddr("2001:db8::2"), netip.MustParseAddr("2001:db8::3"), netip.MustParseAddr("10.0.2.4"))
	const want = "[10.0.0.255/32 10.0.1.0/24 10.0.2.0/31 10.0.2.2/32 10.0.2.4/32 2001:db8::1/128 2001:db8::2/127]"
	if got := fmt.Sprint(cover(addrs)); got != want {
		t.Errorf("got %s", got)
	}
}
