package hostnet

import (
	"slices"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
)

// lingerTime covers a network manager's reload, and IPv6's duplicate detection after it.
const lingerTime = 3 * time.Second

// lingering hides a short absence of an address or a gateway from a link that stays up.
// systemd-networkd removes and restores them whenever it reloads a link, which a BGP
// session survives if it is left alone. A loss that lasts is for BFD to notice first.
type lingering struct {
	// until has, by link index, when a link's loss is to be believed.
	until map[int]time.Time
}

// apply puts the last reading of each such link into host. It returns when to read again, or zero.
func (l *lingering) apply(now time.Time, last, host *decide.Host) (again time.Time) {
	lastLinks := map[int]decide.Link{}
	for _, link := range last.Links {
		lastLinks[link.Index] = link
	}
	until := map[int]time.Time{}
	for i, link := range host.Links {
		old := lastLinks[link.Index]
		lost := lacksAny(link.Addrs, old.Addrs) || lacksAny(link.Gateways, old.Gateways)
		if !lost || !link.Up || !old.Up {
			continue
		}
		end, known := l.until[link.Index]
		if !known {
			end = now.Add(lingerTime)
		}
		if now.Before(end) {
			host.Links[i], until[link.Index] = old, end
			if again.IsZero() || end.Before(again) {
				again = end
			}
		}
	}
	l.until = until
	return again
}

func lacksAny[T comparable](have, had []T) bool {
	return !slices.Equal(have, had) && slices.ContainsFunc(had, func(item T) bool { return !slices.Contains(have, item) })
}
