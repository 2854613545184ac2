package hostnet

import (
	"testing"
	"time"
)

func TestListingsArePacedByTheSizeOfTheTable(t *testing.T) {
	const events = 3000 // That is five a second, for ten minutes.
	for name, c := range map[string]struct {
		routes int
		urgent bool
		want   int
	}{
		"a small table":                {150, false, events},
		"a large table":                {100_000, false, 7},
		"a very large table":           {1_000_000, false, 5},
		"changes of the default route": {100_000, true, events},
	} {
		var cache routeCache
		listings := 0
		list := func() (routeListing, error) {
			listings++
			return routeListing{read: c.routes}, nil
		}
		for i := range events {
			if err := cache.refresh(time.Unix(1e9, 0).Add(time.Duration(i)*200*time.Millisecond), c.urgent, list); err != nil {
				t.Fatal(err)
			}
		}
		if listings != c.want {
			t.Errorf("%s: %d listings, want %d", name, listings, c.want)
		}
	}
}
