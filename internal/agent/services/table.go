package services

import (
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/internal/agent/decide"
)

// table holds the offers that the node can honour, and passes them to the sessions.
type table struct {
	offers  map[netip.Prefix][]offer
	counts  map[family]int
	changed []netip.Prefix // since the last flush
}

// family is one IP family of one source.
type family struct {
	source string
	is4    bool
}

func (t *table) set(prefix netip.Prefix, offers []offer) {
	old := t.offers[prefix]
	if slices.Equal(old, offers) {
		return
	}
	for _, o := range old {
		t.counts[family{o.Advertisement, prefix.Addr().Is4()}]--
	}
	for _, o := range offers {
		t.counts[family{o.Advertisement, prefix.Addr().Is4()}]++
	}
	if t.offers[prefix] = offers; len(offers) == 0 {
		delete(t.offers, prefix)
	}
	t.changed = append(t.changed, prefix)
}

func (t *table) touchAll() {
	for prefix := range t.offers {
		t.changed = append(t.changed, prefix)
	}
}

// flush sends the changes. The sources in demoted have the lowest preference.
func (t *table) flush(outlets []Outlet, demoted map[string]bool) {
	type variant struct {
		*decide.Path
		weight int
	}
	shared := map[variant]*decide.Path{}
	for _, out := range outlets {
		routes := make(decide.Table, len(t.changed))
		for _, prefix := range t.changed {
			routes[prefix] = nil
			for _, lane := range out.Lanes {
				o, ok := find(t.offers[prefix], lane.Source)
				if !ok || lane.IPv4 != prefix.Addr().Is4() {
					continue
				}
				if demoted[lane.Source] {
					o.Stage = Least
				}
				v := variant{lane.Paths[o.Stage], o.Weight}
				if shared[v] == nil {
					shared[v] = v.Weighted(v.weight)
				}
				routes[prefix] = shared[v]
				break
			}
		}
		out.Feed.Change(routes)
	}
	t.changed = nil
}
