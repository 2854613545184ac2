package decide

import (
	"cmp"
	"net/netip"
	"path"
	"slices"

	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// Session is one BGP session that a node should have.
type Session struct {
	Peer spec.Peer
	// Remote is invalid while the neighbour is unknown.
	Remote netip.Addr
	// Local is invalid if the kernel is to choose.
	Local    netip.Addr
	Password string
	// Link is zero for a multihop peer, and for a speaker on this node.
	Link Link
	// NextHop4 and NextHop6 are invalid where only the session's own address is at hand.
	NextHop4, NextHop6 netip.Addr
	// Limit is how many routes the peer takes.
	Limit PrefixLimit
	// Step lowers all routes on this session, before an edit resets it.
	Step announce.Step
	// Blocked says why the session must not be opened now.
	Blocked reason.Why
}

// SessionID tells a node's sessions apart.
type SessionID struct {
	Local, Remote netip.Addr
}

// ID is unique among the sessions that are not blocked.
func (s Session) ID() SessionID { return SessionID{s.Local, s.Remote} }

// maxSessions is for one node, which has one or two as a rule.
const maxSessions = 64

// Sessions returns the sessions of the peers that apply to this node, in a stable order.
func Sessions(peers []spec.Peer, secrets spec.Secrets, node Node, host Host) []Session {
	// Where two peers lead to one neighbour, the one that names it wins.
	peers = slices.SortedFunc(slices.Values(peers), func(a, b spec.Peer) int {
		return cmp.Or(cmp.Compare(b.Address.BitLen(), a.Address.BitLen()), cmp.Compare(a.Name, b.Name))
	})
	var all []Session
	owners := map[SessionID]string{}
	for _, p := range peers {
		if !p.Nodes.Matches(node.Labels) {
			continue
		}
		p, nodeErr := p.ForNode(node.value)
		for _, s := range neighbours(p, host) {
			var err error
			s.Password, err = p.Password(secrets)
			switch {
			case !s.Blocked.OK():
			case owners[s.ID()] != "":
				s.Blocked = reason.Because(reason.DuplicatePeer, "BGPPeer %s already has the session with %v", owners[s.ID()], s.Remote)
			case len(owners) == maxSessions:
				s.Blocked = reason.Because(reason.TooManySessions, "the node already has the limit of %d sessions", maxSessions)
			default:
				owners[s.ID()] = p.Name
				if nodeErr != nil {
					s.Blocked = reason.Because(reason.BadNodeValue, "%v", nodeErr)
				} else if err != nil {
					s.Blocked = reason.Because(reason.SecretMissing, "%v", err)
				}
			}
			all = append(all, s)
		}
	}
	return all
}

// UnnumberedLinks returns the links on which a peer and this node find each other by
// router advertisement. A gateway's link is not one: it may be shared with other hosts.
func UnnumberedLinks(sessions []Session) []Link {
	var links []Link
	for _, s := range sessions {
		if (s.Peer.Interface != "" || s.Peer.Address.Zone() != "") && s.Link.Up && s.Local.IsValid() {
			links = append(links, s.Link)
		}
	}
	return links
}

func neighbours(p spec.Peer, host Host) []Session {
	switch {
	case p.Interface != "":
		return unnumbered(p, host)
	case p.DefaultGateway:
		return gateways(p, host)
	case host.Has(p.Address) || p.Address.IsLoopback():
		p.BFD, p.AcceptDefaultRoute = spec.BFD{}, false
		return routed(p, host)
	case p.Multihop:
		return routed(p, host)
	}
	// Of the links that may have the peer, the one that the kernel uses is best, and then any that is up.
	var found []Session
	for _, l := range host.Links {
		s, ok := direct(p, host, l, p.Address)
		switch {
		case !ok:
		case l.Up && host.reaches(s):
			return []Session{s}
		case found == nil || !found[0].Link.Up:
			found = []Session{s}
		}
	}
	return found
}

// direct makes a session with remote, if it is on link l.
func direct(p spec.Peer, host Host, l Link, remote netip.Addr) (Session, bool) {
	s := Session{Peer: p, Remote: remote, Link: l, NextHop4: l.routable(true), NextHop6: l.routable(false)}
	allowed := func(a netip.Prefix) bool {
		return a.Addr().Is4() == remote.Is4() && (!p.SourceSubnet.IsValid() || p.SourceSubnet.Contains(a.Addr()))
	}
	if remote.Zone() != "" {
		if remote.Zone() != l.Name && !slices.Contains(l.Ports, remote.Zone()) {
			return s, false
		}
		s.Remote = remote.WithZone(l.Name)
		s.Local = l.find(func(a netip.Prefix) bool { return allowed(a) && a.Addr().IsLinkLocalUnicast() }).WithZone(l.Name)
	} else {
		s.Local = l.find(func(a netip.Prefix) bool { return allowed(a) && a.Contains(remote) })
		// DHCPv6 and point-to-point addresses do not show the subnet. A route does, if the kernel uses it.
		if !s.Local.IsValid() && slices.ContainsFunc(l.OnLink, func(n netip.Prefix) bool { return n.Contains(remote) }) {
			s.Local = l.find(func(a netip.Prefix) bool {
				return allowed(a) && a.Addr().IsGlobalUnicast() && (!l.Up || host.reaches(Session{Link: l, Local: a.Addr(), Remote: remote}))
			})
		}
		if remote.Is4() {
			s.NextHop4 = s.Local
		} else {
			s.NextHop6 = s.Local
		}
	}
	if !l.Up {
		s.Blocked = linkDown(l)
	}
	return s, s.Local.IsValid() && !l.Loopback
}

func linkDown(l Link) reason.Why {
	return reason.Because(reason.PeerUnreachable, "link %s is down", l.Name)
}

// routed makes the session with a peer that is not on any one link.
func routed(p spec.Peer, host Host) []Session {
	s := Session{Peer: p, Remote: p.Address, NextHop4: host.Primary(true), NextHop6: host.Primary(false)}
	if p.SourceSubnet.IsValid() {
		for _, l := range host.Links {
			s.Local = cmp.Or(s.Local, l.find(func(a netip.Prefix) bool { return p.SourceSubnet.Contains(a.Addr()) }))
		}
		if !s.Local.IsValid() {
			return nil
		}
	}
	switch {
	case p.Address.IsLoopback():
	case p.Address.Is4():
		s.NextHop4 = s.Local
	default:
		s.NextHop6 = s.Local
	}
	return []Session{s}
}

func gateways(p spec.Peer, host Host) []Session {
	var found []Session
	for _, l := range host.Links {
		// One session carries both families, so IPv6 gateways count only on a link with no other.
		for _, is4 := range []bool{true, false} {
			before := len(found)
			for _, gw := range l.Gateways {
				if s, ok := direct(p, host, l, gw); ok && gw.Is4() == is4 {
					found = append(found, s)
				}
			}
			if len(found) > before {
				break
			}
		}
	}
	if found == nil && !p.SourceSubnet.IsValid() {
		return []Session{{Peer: p, Blocked: reason.Because(reason.NoNeighbor, "the node has no default gateway")}}
	}
	return found
}

func unnumbered(p spec.Peer, host Host) []Session {
	var found []Session
	for _, l := range host.Links {
		matches := func(name string) bool {
			match, _ := path.Match(p.Interface, name)
			return match
		}
		if l.Loopback || !matches(l.Name) && !slices.ContainsFunc(l.Ports, matches) {
			continue
		}
		s := Session{Peer: p, Link: l, Remote: l.Router}
		s.Local = l.find(func(a netip.Prefix) bool { return a.Addr().Is6() && a.Addr().IsLinkLocalUnicast() }).WithZone(l.Name)
		switch {
		case !l.Up:
			s.Blocked = linkDown(l)
		case !s.Local.IsValid():
			s.Blocked = reason.Because(reason.NoNeighbor, "link %s has no IPv6 link-local address", l.Name)
		case !s.Remote.IsValid():
			s.Blocked = reason.Because(reason.NoNeighbor, "no IPv6 router advertisement has come on link %s", l.Name)
		}
		found = append(found, s)
	}
	return found
}
