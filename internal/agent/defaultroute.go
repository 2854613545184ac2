package agent

import (
	"slices"
	"time"

	"anyvip.dev/anyvip/internal/agent/hostnet"
)

// defaultRoute is the kernel's default route of one family, by way of the peers
// with acceptDefaultRoute. It is left in place when the agent stops, since the
// node may need it to get a new agent.
type defaultRoute struct {
	hostnet.DefaultRoute
	inherited []hostnet.Hop // a predecessor's, until their sessions have had their say
	have      []hostnet.Hop
	err       error
}

func inheritDefault(is4 bool) defaultRoute {
	d := defaultRoute{DefaultRoute: hostnet.DefaultRoute{IPv4: is4}}
	d.inherited, _ = d.Hops() // Set reports the same errors, if the route is wanted
	d.have = d.inherited
	return d
}

func (e *engine) followDefault(d *defaultRoute, now time.Time, starting, hostChanged bool) {
	var want []hostnet.Hop
	for _, s := range e.sessions {
		status := e.sessionStatus(s)
		gateway := status.Gateway6
		if d.IPv4 {
			gateway = status.Gateway4
		}
		if s.Peer.AcceptDefaultRoute && gateway.IsValid() {
			hop := hostnet.Hop{Gateway: gateway, Link: s.Link.Index}
			want = append(want, hop)
			d.inherited = slices.DeleteFunc(slices.Clone(d.inherited), func(h hostnet.Hop) bool { return h == hop })
		}
	}
	for _, hop := range d.inherited {
		// The kernel refuses the whole route if one of its links is down.
		if link, ok := e.host.Link(hop.Link); starting && ok && link.Up {
			want = append(want, hop)
		}
	}
	if !slices.Equal(want, d.have) || d.err != nil || hostChanged && len(want) > 0 {
		d.have, d.err = want, d.Set(want)
	}
	if d.err != nil {
		e.wakeAt(now.Add(hostRetry))
	}
}
