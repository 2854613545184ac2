package decide

import (
	"cmp"
	"hash/crc32"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce"
	"anyvip.dev/anyvip/internal/agent/decide/owner"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	// passAfterRelease is how long a node still passes a VIP's packets after it has removed
	// the address, for a switch that is slow to converge.
	passAfterRelease = time.Minute
	// resumeTime is how long a new agent counts as having routes while its sessions come up.
	resumeTime = 2 * time.Second
	// rulesWithin bounds how long a route waits for a busy kernel to take the rules.
	rulesWithin = 3 * time.Second
	// returnTime is how long a node that has been cut off may take to reach its siblings again.
	returnTime = 5 * time.Second
	// maxOwnAddresses bounds the addresses at which siblings try to reach a node.
	maxOwnAddresses = 6
)

// NodeID identifies a node to its siblings until it reboots. It is the Ethernet address of its
// tunnel, and only those who have the key learn it.
type NodeID [6]byte

// Group stands for one static VIP, or for all Services. Nodes that share a Group are siblings.
type Group uint32

// ServicesGroup is the Group of all Services.
const ServicesGroup Group = 0

// GroupOf returns the Group of a static VIP. No two IPv4 addresses have the same one.
func GroupOf(addr netip.Addr) Group { return Group(crc32.ChecksumIEEE(addr.AsSlice())) }

// Role is what a node does for a Group.
type Role struct {
	// Announces is true if the node is healthy, and has a route that is not least preferred.
	Announces bool
	// Takes is true if siblings may pass it new connections.
	Takes bool
	Rank  uint8
}

// SiblingConfig is what the files and the API say about siblings.
type SiblingConfig struct {
	spec.Siblings
	// ByAdvertisement has the addresses of a few nodes that serve each advertisement.
	ByAdvertisement map[string][]netip.Addr
	// Missing says why there is no key.
	Missing reason.Why
}

// Membership is what the node tells its siblings, and where it looks for them. With no Keys it does neither.
type Membership struct {
	Name string
	Keys []string
	// Addresses are the node's own. The tunnel has the IP family of the first.
	Addresses []netip.Addr
	Roles     map[Group]Role
	// Bids are for the addresses that need an owner. Each has the Group of its own address.
	Bids map[Group]owner.Bid
	Edit Edit
	// Seeds are the addresses of nodes that may be siblings.
	Seeds []netip.Addr
	// VIPs are greeted through the Uplinks, since whoever answers there is a sibling.
	VIPs    []netip.Addr
	Uplinks []Link
	// Segments are the links on which every neighbour is greeted, since a VIP there may have no owner to answer.
	Segments []Link
}

// Siblings is what a node knows of its siblings.
type Siblings struct {
	// Searched has the groups whose siblings have had time to answer.
	Searched map[Group]bool
	// Nodes are in order of ID.
	Nodes  []Sibling
	Groups map[Group]GroupView
	// Why says what keeps the node from finding siblings.
	Why reason.Why
}

// Sibling is one other node.
type Sibling struct {
	ID NodeID
	// Address is where the tunnel leads, and Addresses are all that the sibling has.
	Address   netip.Addr
	Addresses []netip.Addr
	Tunnel    TunnelState
	// Heard is true if its messages are recent. Edit is from the last, and so are Bids while it is heard.
	Heard  bool
	Bids   map[Group]owner.Bid
	Edit   Edit
	Status v1alpha1.SiblingStatus
}

// TunnelState says whether packets reach a sibling's kernel.
type TunnelState int

const (
	// TunnelUnsure is the state before the first answer, and for a moment after the last.
	// The sibling gets no packets, and no connection that may be its own is reset.
	TunnelUnsure TunnelState = iota
	// TunnelUp carries packets.
	TunnelUp
	// TunnelDown has had no answer for long.
	TunnelDown
)

// GroupView is what the siblings that are heard from do for one Group.
type GroupView struct {
	// Announcers are those that announce it, as indexes into Siblings.Nodes.
	Announcers []int
	// BestRank is the best of their ranks.
	BestRank uint8
	// Takers are those of the best rank that take new connections, likewise.
	Takers []int
}

// Passing is what the kernel should do with packets that a sibling should have.
type Passing struct {
	// Loading is true until all is known. Rules that the previous agent left must stay until then.
	Loading bool
	// Searching is true while the node may have siblings that it does not know yet.
	Searching bool
	// Returning is true while the node seems to be cut off, and just after. A sibling that does not answer may then be well.
	Returning bool
	// Local is one of the node's addresses, and gives the tunnel's IP family. If it is invalid, nothing is passed.
	Local netip.Addr
	// Uplinks are the indexes of the links on which clients' packets arrive.
	Uplinks  []int
	Siblings *Siblings
	// Static has the static VIPs.
	Static map[netip.Addr]Welcome
	// Sharers has the siblings that share an address's new connections with this node, as indexes into Siblings.Nodes.
	Sharers map[netip.Addr][]int
	// Held has those that are on the host.
	Held map[netip.Addr]bool
	// Services is nil if their packets are left alone. The node takes the new connections
	// of those for which TakesService is true.
	Services *Guard
	Intents  announce.Table
}

// Welcome says which of a VIP's new connections a node takes.
type Welcome int

const (
	// TakesNone passes them all on.
	TakesNone Welcome = iota
	// TakesPassed is for a node in doubt. A sibling that passes it a connection may have no better choice.
	TakesPassed
	// TakesAll also takes those that come from a switch or from the node itself.
	TakesAll
)

func (s *served) welcome(addr netip.Addr, in Inputs) Welcome {
	switch {
	case in.Missing[addr] != nil:
		return TakesNone
	case in.Siblings.Groups[GroupOf(addr)].Takers == nil:
		return TakesAll // No sibling is fit, so this node is as good as any.
	case !s.healthy(s.checks):
		return TakesNone
	case s.checks.InDoubt:
		return TakesPassed
	}
	return TakesAll
}

// Rules is what has come of applying a Passing.
type Rules struct {
	// Inherited is true while the previous agent's rules are in place.
	Inherited bool
	// Static is that of the last Passing that was tried, and Err says why that failed.
	Static map[netip.Addr]Welcome
	Err    error
	// Blocked has the VIPs' ports on which the host's firewall stops every client.
	Blocked []netip.AddrPort
}

// awaitsRules reports whether a VIP's route must wait for the rules that pass its packets. Without
// them, the node would reset those of its siblings' connections that the switch moves to it.
func (d *Decider) awaitsRules(addr netip.Addr, s *served, in Inputs) bool {
	_, tried := in.Rules.Static[addr]
	hasRoute := d.own[hostPrefix(addr)] != nil
	if tried || hasRoute || in.Rules.Inherited || !d.mayHaveSiblings(in) || s.State == v1alpha1.VIPWithdrawn {
		s.rulesDue = time.Time{}
		return false
	}
	s.rulesDue = cmp.Or(s.rulesDue, in.Now.Add(rulesWithin))
	return !d.clock.reached(s.rulesDue)
}

func (d *Decider) mayHaveSiblings(in Inputs) bool {
	return len(in.Config.Siblings.Keys) > 0 && len(d.plan.ownAddresses) > 0
}

// TakesService reports whether the node takes new connections to a Service's address.
func (p *Passing) TakesService(addr netip.Addr) bool {
	return slices.ContainsFunc(p.Intents.Get(hostPrefix(addr)), func(i announce.Intent) bool { return i.Step == announce.Normal })
}

// isolated reports whether the node has several siblings and hears none, so that it is probably the one which is cut off.
func (s *Siblings) isolated() bool {
	return len(s.Nodes) > 1 && !slices.ContainsFunc(s.Nodes, func(sibling Sibling) bool { return sibling.Heard })
}

func (s *Siblings) state(group Group) vip.Siblings {
	view, known := s.Groups[group]
	switch {
	case view.Announcers != nil:
		return vip.SiblingAnnounces
	case known:
		return vip.NoSiblingAnnounces
	}
	return vip.NoSiblings
}

// healthy reports whether the backend is fit to serve and the node is not told to leave.
func (s *served) healthy(checks CheckResult) bool {
	return s.HoldsAddress && checks.Health <= vip.Pending && s.leave.OK() && s.unreliable.Reason != reason.NotListening
}

func (d *Decider) membership(in Inputs) Membership {
	config := &in.Config.Siblings
	if !d.mayHaveSiblings(in) {
		return Membership{}
	}
	m := Membership{
		Name: in.Config.Node.Name, Keys: config.Keys, Addresses: d.plan.ownAddresses, Uplinks: d.plan.uplinks,
		Roles: map[Group]Role{}, Seeds: slices.Clone(config.Addresses), Edit: d.rollback.edit, Bids: d.ownership.bids,
	}
	for _, link := range m.Uplinks {
		if _, ok := d.ownership.links[link.Index]; ok {
			m.Segments = append(m.Segments, link)
		}
	}
	connected := d.connected(in.Announced) || !d.clock.reached(d.start.Now.Add(resumeTime))
	join := func(group Group, s *served, routed, mayTake bool) {
		// A bootstrap machine's own API counts here, whatever else it announces the VIP for.
		checks := in.Health.worst(s.adv.Checks)
		role := Role{
			Announces: s.healthy(checks) && routed && s.State != v1alpha1.VIPDraining && s.State != v1alpha1.VIPLastResort,
			Takes:     s.healthy(checks) && !checks.InDoubt && mayTake,
			Rank:      uint8(s.adv.Rank(m.Name)),
		}
		if other, ok := m.Roles[group]; !ok || !other.Takes {
			m.Roles[group] = role
		}
		m.Seeds = append(m.Seeds, config.ByAdvertisement[s.adv.Name]...)
	}
	for _, v := range d.plan.vips {
		// A node whose backend has never been ready, such as a worker with no router, is no sibling.
		if s := d.vips[v.Address]; s.belongsTo(v.Advertisement) && (s.Proven() || s.checks.Health == vip.Pending) {
			routed := connected && d.whyUnrouted(v.Address, in.Reach).Reason != reason.NotRouted
			join(GroupOf(v.Address), s, routed || d.ownership.attached(v.Address), d.mayHold(v.Address))
			if !d.ownership.attached(v.Address) {
				m.VIPs = append(m.VIPs, v.Address)
			}
		}
	}
	// A VIP that has left the configuration has connections until it has drained.
	for addr, s := range d.vips {
		if _, joined := m.Roles[GroupOf(addr)]; !joined && s.HoldsAddress {
			m.Roles[GroupOf(addr)] = Role{}
		}
	}
	for _, adv := range d.services.sets {
		if passes, owned := d.passesServices(in), len(d.services.inSubnets) > 0; adv.Services != nil && (passes || owned) {
			join(ServicesGroup, d.sets[adv.Name], connected || owned, passes && !in.Services.Outdated)
		}
	}
	slices.SortFunc(m.Seeds, netip.Addr.Compare)
	m.Seeds = slices.Compact(m.Seeds)
	return m
}

// passesServices is false if the service proxy is known to take packets before netfilter sees them.
func (d *Decider) passesServices(in Inputs) bool {
	proxy := in.Services.Proxy
	return d.services.servesServices() && (!proxy.Started || proxy.Canary.IsValid())
}

func (d *Decider) passing(in Inputs, m Membership, loading bool) Passing {
	p := Passing{Loading: loading}
	if len(m.Roles) == 0 {
		return p
	}
	for group := range m.Roles {
		p.Searching = p.Searching || !in.Siblings.Searched[group]
	}
	p.Loading = p.Loading || p.Searching
	if !d.connected(in.Announced) && (!d.ownership.anyAttached() || in.Siblings.isolated()) {
		d.connectedAt = time.Time{}
	} else if d.connectedAt.IsZero() {
		d.connectedAt = in.Now
	}
	p.Returning = d.connectedAt.IsZero() || !d.clock.reached(d.connectedAt.Add(returnTime))
	p.Local, p.Siblings, p.Static = m.Addresses[0], in.Siblings, map[netip.Addr]Welcome{}
	p.Held, p.Sharers = d.addresses(), d.ownership.sharers
	for _, link := range m.Uplinks {
		p.Uplinks = append(p.Uplinks, link.Index)
	}
	for addr, s := range d.vips {
		if p.Held[addr] {
			p.Static[addr] = s.welcome(addr, in)
		} else if s.HoldsAddress || !d.clock.reached(s.heldAt.Add(passAfterRelease)) {
			p.Static[addr] = TakesNone
		}
	}
	if d.passesServices(in) {
		p.Services, p.Intents = d.services.guard, d.intents
	}
	return p
}

// whyNotPassing says what the node leaves unpassed because of its configuration or its service proxy.
func (d *Decider) whyNotPassing(in Inputs) reason.Why {
	switch {
	case len(d.vips) == 0 && !d.services.servesServices():
		return reason.Why{}
	case len(in.Config.Siblings.Keys) == 0:
		return in.Config.Siblings.Missing
	case d.services.servesServices() && !d.passesServices(in):
		return reason.Because(reason.ServicesNotPassed, "the service proxy does not use netfilter, so Services' packets are left alone")
	}
	return reason.Why{}
}

// Uplinks returns the links on which the switches send a node its clients' packets. Those
// with the further indexes are among them.
func Uplinks(host *Host, sessions []Session, further ...int) (links []Link) {
	routed := slices.ContainsFunc(sessions, func(s Session) bool { return s.Link.Index == 0 })
	for _, link := range host.Links {
		hasSession := slices.ContainsFunc(sessions, func(s Session) bool { return s.Link.Index == link.Index })
		if hasSession || slices.Contains(further, link.Index) || routed && (link.Reach == ReachDefault || len(link.Gateways) > 0) {
			links = append(links, link)
		}
	}
	return links
}

// OwnAddresses returns the addresses at which siblings may reach a node, IPv4 first. They are
// the Node's and those of the uplinks or, if the uplinks are unnumbered, the host's primary ones.
func OwnAddresses(node Node, host *Host, uplinks []Link) (addresses []netip.Addr) {
	var candidates []netip.Addr
	for _, link := range uplinks {
		candidates = append(candidates, link.routable(true), link.routable(false))
	}
	if !slices.ContainsFunc(candidates, netip.Addr.IsGlobalUnicast) {
		candidates = []netip.Addr{host.Primary(true), host.Primary(false)}
	}
	for _, addr := range append(candidates, node.IP) {
		if addr.IsGlobalUnicast() && host.Has(addr) && !slices.Contains(addresses, addr) {
			addresses = append(addresses, addr)
		}
	}
	addresses = addresses[:min(len(addresses), maxOwnAddresses)]
	slices.SortStableFunc(addresses, func(a, b netip.Addr) int { return a.BitLen() - b.BitLen() })
	return addresses
}
