package bgp

import (
	"net/netip"
	"slices"
	"testing"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"
	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/spec"
)

func ofService() []announce.Intent {
	return []announce.Intent{{Advertisement: &spec.Advertisement{Peers: labels.Everything(), Services: labels.Everything()}}}
}

func manyServices(n int) routes {
	all, intents := routes{}, ofService()
	for i := range n {
		all[host4(i)] = intents
	}
	return all
}

func TestServicesChangeOneByOneAndHoldEndOfRIB(t *testing.T) {
	p := connect(t, dualStack()...)
	const many = 3 * servicesPerRound
	p.set(manyServices(many))
	receiveAll := func() {
		t.Helper()
		for got := 0; got < many; {
			u := next[*wire.BGPUpdate](p)
			if len(u.NLRI) == 0 {
				t.Fatalf("after %d routes: got %+v", got, u)
			}
			got += len(u.NLRI)
		}
	}
	receiveAll()
	only := func(withdrawn bool, n int) *wire.BGPUpdate {
		t.Helper()
		u := next[*wire.BGPUpdate](p)
		all := append(u.NLRI, u.WithdrawnRoutes...)
		if len(all) != 1 || all[0].NLRI.String() != host4(n).String() || withdrawn != (len(u.NLRI) == 0) {
			t.Fatalf("got %+v", u)
		}
		return u
	}
	p.set(routes{host4(1): ofService(), host4(2): nil})
	only(true, 2)
	p.target.Loading = false
	p.set(nil)
	for range 2 {
		if end, _ := next[*wire.BGPUpdate](p).IsEndOfRib(); !end {
			t.Fatal("want End-of-RIB")
		}
	}

	// The first intent that the session can carry counts.
	weighted, elsewhere := static(), static()
	weighted[0].Weight, elsewhere[0].Advertisement.Peers = 2, labels.Nothing()
	p.set(routes{host4(1): slices.Concat(weighted, ofService())})
	first := only(false, 1)
	p.set(routes{host4(2): ofService()})
	only(false, 2)
	p.set(routes{host4(1): slices.Concat(elsewhere, ofService())})
	if second := only(false, 1); len(second.PathAttributes) != len(first.PathAttributes)-1 {
		t.Fatalf("got %+v after %+v", second, first)
	}
	p.say(wire.NewBGPRouteRefreshMessage(wire.AFI_IP, 0, wire.SAFI_UNICAST))
	receiveAll()
}

func TestStaticVIPDoesNotWaitBehindServices(t *testing.T) {
	p := connect(t, dualStack()...)
	const many = 10_000
	p.set(routes{host4(many): static()})
	next[*wire.BGPUpdate](p)
	changes := manyServices(many)
	changes[host4(many)] = nil
	p.set(changes)
	if u := next[*wire.BGPUpdate](p); len(u.WithdrawnRoutes) != 1 {
		t.Fatalf("the withdrawal did not come first: got %d routes", len(u.NLRI))
	}
}

func TestEachRankIsWorseAcrossAnyFabric(t *testing.T) {
	adv := &spec.Advertisement{Peers: labels.Everything(), Communities: []uint32{1<<16 | 2}, LocalPreference: 100}
	for _, peerASN := range []uint32{65001, 65101} {
		s := decide.Session{Remote: netip.MustParseAddr("10.1.0.1")}
		s.Peer.SessionOptions = spec.SessionOptions{LocalASN: 65101, PeerASN: peerASN, PrependASN: 65534}
		for rank := 1; rank <= spec.LeastPreferred; rank++ {
			intent, least := announce.Intent{Advertisement: adv, Rank: rank}, rank == spec.LeastPreferred
			if least {
				intent.Rank, intent.Step = 0, announce.LeastPreferred
			}
			b, w := pathFor(s, nil, announce.Intent{Advertisement: adv, Rank: rank - 1}, host4(1).Addr()), pathFor(s, nil, intent, host4(1).Addr())
			if len(w.asPath) <= len(b.asPath)+4 || slices.Contains(w.communities, 0xffff0000) != least || w.communities[0] != 1<<16|2 {
				t.Errorf("AS %d, rank %d: %+v after %+v", peerASN, rank, w, b)
			}
			if s.Peer.IBGP() && ((w.localPreference < b.localPreference) != least || slices.Contains(w.asPath, 65101)) {
				t.Errorf("iBGP, rank %d: %+v after %+v", rank, w, b)
			}
		}
	}
}
