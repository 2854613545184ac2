package decide

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/internal/agent/announce"
)

// An aggregate draws a new Service's traffic to every node, also to one whose proxy has no rule for it yet.
// Such a node passes TCP to a sibling that has. For other traffic, each node that has the rule gives the
// address an interim host route, until the other nodes have the rule too or have lowered their aggregates.
const (
	interimFor = reportHeldAfter + 2*relistInterval + 2*announce.StepTime
	// maxInterimRoutes keeps a burst of new Services from passing the prefix limit of a switch that expects few routes.
	maxInterimRoutes = 50
	// cutOffAfter is longer than nodes can differ in noticing that the API has failed for all of them.
	cutOffAfter = 30 * time.Second
)

// followSiblings notes what the siblings can do about the Services that this node, or one of them, lacks.
func (r *serviceRoutes) followSiblings(in Inputs) {
	unreachable := slices.ContainsFunc(in.Siblings.Nodes, func(s Sibling) bool { return s.Tunnel != TunnelUp })
	r.passesTCP = len(in.Siblings.Nodes) > 0 && !unreachable && in.Rules.Err == nil && r.proxy.Canary.IsValid()

	// A sibling takes Services' connections only while it follows the API.
	if in.Services.Outdated && in.Siblings.Groups[ServicesGroup].Takers != nil {
		r.cutOffAt = cmp.Or(r.cutOffAt, r.now)
	} else {
		r.cutOffAt = time.Time{}
	}
}

// isCutOff reports whether the node has long been unable to learn of new Services, while a sibling can.
func (r *serviceRoutes) isCutOff() bool {
	return !r.cutOffAt.IsZero() && r.reached(r.cutOffAt.Add(cutOffAfter))
}

// startInterimRoute is for an address that the proxy has just begun to forward.
func (r *serviceRoutes) startInterimRoute(addr netip.Addr, offers []Offer) {
	drawn := slices.ContainsFunc(offers, func(o Offer) bool { return o.Covered && len(r.aggregates[o.Advertisement].announced) > 0 })
	passed := r.passesTCP && r.catalog.HasOnlyTCP(addr)
	if drawn && !passed && len(r.interim) < maxInterimRoutes {
		r.interim[addr] = r.now.Add(interimFor)
		r.wakeAt(r.interim[addr])
	}
}

func (r *serviceRoutes) endInterimRoutes() {
	for addr, until := range r.interim {
		if r.reached(until) {
			delete(r.interim, addr)
			r.dirty[addr] = true
		}
	}
}
