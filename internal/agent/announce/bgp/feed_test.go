package bgp

import (
	"testing"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bgp"

	"anyvip.dev/anyvip/internal/agent/decide"
)

func TestFeedSendsChangesAndHoldsEndOfRIB(t *testing.T) {
	p, feed := connect(t, dualStack()...), NewFeed()
	const many = 3 * feedChunk
	table, path := decide.Table{}, path4()
	for i := range many {
		table[host4(i)] = path
	}
	feed.Change(table)
	p.target.Feed, p.target.Partial = feed, false
	p.set(nil)
	receiveAll := func() {
		t.Helper()
		for got := 0; got < many; {
			u := next[*wire.BGPUpdate](p)
			if got += len(u.NLRI); len(u.NLRI) == 0 {
				t.Fatalf("after %d routes: got %+v", got, u)
			}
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
	feed.Change(decide.Table{host4(1): path4(), host4(2): nil})
	only(true, 2)
	feed.Complete()
	for range 2 {
		if end, _ := next[*wire.BGPUpdate](p).IsEndOfRib(); !end {
			t.Fatal("want End-of-RIB")
		}
	}

	// The session's own route goes first, and the feed's is back once it has gone.
	p.set(decide.Table{host4(1): path.Weighted(2)})
	own := only(false, 1)
	feed.Change(decide.Table{host4(1): nil})
	feed.Change(decide.Table{host4(1): path, host4(2): path})
	only(false, 2)
	p.set(nil)
	if fed := only(false, 1); len(fed.PathAttributes) != len(own.PathAttributes)-1 {
		t.Fatalf("got %+v after %+v", fed, own)
	}
	p.say(wire.NewBGPRouteRefreshMessage(wire.AFI_IP, 0, wire.SAFI_UNICAST))
	receiveAll()
}
