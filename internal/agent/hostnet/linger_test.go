package hostnet

import (
	"net/netip"
	"testing"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
)

func TestOnlyAShortLossOnALinkThatIsUpIsHidden(t *testing.T) {
	var l lingering
	last, now := &decide.Host{}, time.Unix(1e9, 0)
	for i, step := range []struct {
		after          time.Duration
		up, has, shown bool
		readsAgain     bool
	}{
		{0, true, true, true, false},
		{0, true, false, true, true},
		{lingerTime - 1, true, true, true, false},
		{time.Hour, true, false, true, true},
		{lingerTime - 1, true, false, true, true},
		{1, true, false, false, false},
		{0, true, true, true, false},
		{0, false, false, false, false},
	} {
		now = now.Add(step.after)
		host := &decide.Host{Links: []decide.Link{{Index: 2, Up: step.up}}}
		if step.has {
			host.Links[0].Addrs = []netip.Prefix{netip.MustParsePrefix("10.1.0.11/24")}
		}
		again := l.apply(now, last, host)
		if shown := host.Links[0].Addrs != nil; shown != step.shown || again.IsZero() == step.readsAgain {
			t.Errorf("step %d: %+v, reads again at %v", i, host.Links[0], again)
		}
		last = host
	}
}
