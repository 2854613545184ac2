package services

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/internal/service"
)

const (
	// easeTime lets the switches above turn away before the node's own does.
	easeTime = 500 * time.Millisecond
	// overlap is how long another node may take to announce its first ready endpoint,
	// since it waits for its service proxy.
	overlap = 3 * time.Second
)

// verdict is what the Services on an address ask of this node.
type verdict struct {
	offers []offer
	// service is one of those that the node can serve.
	service *service.Service
	// until, if set, is when the verdict runs out.
	until time.Time
}

// judge weighs the Services on addr, for which the node has made the offers in had.
func (c *catalog) judge(now time.Time, addr netip.Addr, node string, sources []Source, had []offer) (v verdict) {
	for _, source := range sources {
		weight, selected, serves := 0, false, false
		for _, s := range c.byAddress[addr] {
			if source.Services == nil || !source.Services.Matches(s.Labels) {
				continue
			}
			selected = true
			if e := c.endpoints(s, addr); s.Withholds(e, node).OK() {
				v.service, serves = s, true
				if weight = max(weight, source.Weight); s.Local {
					weight = max(weight, max(source.Weight, 1)*e.Ready[node])
				}
			}
		}
		if serves {
			v.offers = append(v.offers, offer{source.Name, weight, Normal})
		} else if o, ok := find(had, source.Name); ok && selected {
			if o.Stage, v.until = c.leave(now, addr, node); !v.until.IsZero() {
				v.offers = append(v.offers, o)
			}
		}
	}
	if v.until.IsZero() {
		delete(c.leftAt, addr)
	}
	return v
}

// leave says how, and until when, a node goes on announcing a Local Service whose
// ready endpoints are all elsewhere now. If the time is zero, it withdraws.
//
// Unless its endpoints have failed, it eases off first. It then stays at the lowest
// preference while all the others are so new that they may not be announced yet, as
// in a rolling update or a change of selector.
func (c *catalog) leave(now time.Time, addr netip.Addr, node string) (Stage, time.Time) {
	others := c.readySince[addr]
	if others == nil {
		return Normal, time.Time{}
	}
	if c.leftAt[addr].IsZero() {
		c.leftAt[addr] = now
	}
	failed := slices.ContainsFunc(c.byAddress[addr], func(s *service.Service) bool { return service.Failed(c.slicesOf[s.NamespacedName], node) })
	if end := c.leftAt[addr].Add(easeTime); now.Before(end) && !failed {
		return Eased, end
	}
	if end := slices.MinFunc(slices.Collect(maps.Values(others)), time.Time.Compare).Add(overlap); now.Before(end) && now.Before(c.leftAt[addr].Add(overlap)) {
		return Least, end
	}
	return Normal, time.Time{}
}
