package decide

import "slices"

// defaultRoute is the kernel's default route of one family, by way of the peers
// with acceptDefaultRoute.
type defaultRoute struct {
	is4 bool
	// inherited are the previous agent's next hops whose sessions have not sent a route yet.
	inherited []Hop
}

func (d *defaultRoute) hops(p *plan, announced Announced, starting bool) (hops []Hop) {
	for _, s := range p.sessions {
		gateway := announced.Of(s).Gateway6
		if d.is4 {
			gateway = announced.Of(s).Gateway4
		}
		if s.Peer.AcceptDefaultRoute && gateway.IsValid() {
			hops = append(hops, Hop{Gateway: gateway, Link: s.Link.Index})
		}
	}
	d.inherited = slices.DeleteFunc(slices.Clone(d.inherited), func(h Hop) bool { return !starting || slices.Contains(hops, h) })
	for _, hop := range d.inherited {
		// The kernel refuses the whole route if one of its links is down.
		if p.host.Link(hop.Link).Up {
			hops = append(hops, hop)
		}
	}
	return hops
}
