package passing

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"anyvip.dev/anyvip/internal/agent/decide"
)

// hopsPerSecond bounds the packets that asking may cost, whatever arrives from outside.
const hopsPerSecond = 50_000

// hook is where a chain meets packets.
type hook struct {
	kind     nftables.ChainType
	at       *nftables.ChainHook
	priority nftables.ChainPriority
}

var hooks = map[string]hook{
	// This is after connection tracking, and before any NAT or firewall.
	"arriving": {nftables.ChainTypeFilter, nftables.ChainHookPrerouting, -190},
	// This is after destination NAT.
	"translated":      {nftables.ChainTypeFilter, nftables.ChainHookPrerouting, -90},
	"before_firewall": {nftables.ChainTypeFilter, nftables.ChainHookPrerouting, firewalldPriority - 1},
	"after_firewall":  {nftables.ChainTypeFilter, nftables.ChainHookPrerouting, firewalldPriority + 1},
	// This is after the host's firewall, so that a connection which that refuses is not passed around it.
	"admitted": {nftables.ChainTypeFilter, nftables.ChainHookInput, 90},
	// This is after source NAT, which gives a Service's replies its address.
	"leaving":     {nftables.ChainTypeFilter, nftables.ChainHookPostrouting, 110},
	"own_clients": {nftables.ChainTypeNAT, nftables.ChainHookOutput, -90},
	"own_sources": {nftables.ChainTypeNAT, nftables.ChainHookPostrouting, 90},
}

// writeRules gives all the rules of one IP family. See the package comment for the terms.
func (t *table) writeRules(l *layout) {
	t.fromClients(l)
	t.newConnections(l)
	t.fromSiblings(l)
	t.asking(l)
	t.offering(l)
	t.sharing(l)
	t.passReversePathFilter(l)

	// A passed packet must fit in the tunnel, so clients are told to send smaller ones.
	t.rule("leaving", isTCP, flagsAre(syn|ack), t.source(), in(vips), lowerMSS(l.mtu-t.headers()))

	// The node's own clients cannot get a reply from an address that the node has itself, so they
	// are sent to the sibling's own address. Over IPv6 they would also have the VIP as their source.
	t.rule("own_clients", isTCP, leased, t.destination(), lookUp(redirects), t.translateDestination())
	t.rule("own_sources", t.source(), in(static), wasTranslated, masquerade)
}

// fromClients sorts the packets that a switch has sent.
func (t *table) fromClients(l *layout) {
	t.rule("arriving", cameBy(l.tunnel), goTo("tunnel"))
	t.rule("arriving", isTracked, accept) // This is nearly every packet.
	t.rule("arriving", t.destination(), notIn(vips), accept)
	t.rule("arriving", inputLink, notIn(inbound), accept)
	t.rule("arriving", t.isTooBig(), goTo("existing"))
	t.rule("arriving", isNotTCP, accept)
	t.rule("arriving", isTCP, flagsAre(syn), goTo("opening"))
	t.rule("arriving", isTCP, t.connection(), in(owners), count(delivered), t.mark(deliver), t.connection(), lookUp(owners), pass(l.tunnel))
	t.rule("arriving", goTo("existing"))
	t.ifOwn("existing", accept, goTo("ask"))
}

// ifOwn writes a chain that tells whether the node has a packet's connection. Either conntrack or
// a socket is proof enough: the first may have been flushed, and a translated connection has no socket.
func (t *table) ifOwn(chain string, own, foreign step) {
	t.rule(chain, isTracked, own)
	t.rule(chain, isNotTCP, foreign)
	t.rule(chain, socketIsWildcard(true), foreign)
	t.rule(chain, hasFullSocket, goTo(chain+"_socket"))
	// An earlier connection on the same ports leaves a socket in TIME-WAIT, which the packet does not fit.
	t.rule(chain, isInvalid, foreign)
	t.rule(chain, hasSocket, goTo(chain+"_socket"))
	t.rule(chain, foreign)

	// The socket may be a listener that is bound to the VIP. It is if any client would find one.
	t.rule(chain+"_socket", t.flipSource())
	t.rule(chain+"_socket", socketIsWildcard(false), t.flipSource(), foreign)
	t.rule(chain+"_socket", t.flipSource(), own)
}

// newConnections decides who gets a SYN.
func (t *table) newConnections(l *layout) {
	t.rule("opening", isRouteTest, reset)
	t.rule("opening", isTCP, t.forget())
	t.rule("opening", t.destination(), in(serving), goTo("taking"))
	t.rule("opening", t.destination(), in(static), isLocal(true), goTo("not_serving"))
	t.rule("opening", goTo("offer"))
	// A connection that would reach a listener here meets the host's firewall first. A backend
	// with no listener may be behind NAT, as with a pod's hostPort, and would then be out of reach.
	t.ifListening("not_serving", accept, goTo("offer"))

	// If the node has let go of a VIP, a packet that nobody wants would go back to the switch.
	t.rule("translated", t.destination(), in(static), inputLink, in(inbound), isLocal(false), isTCP, reset)
	for _, hook := range []string{"translated", "admitted"} {
		t.rule(hook, isTCP, flagsAre(syn), t.destination(), in(static), inputLink, in(inbound), goTo(hook+"_new"))
		t.rule(hook+"_new", wasTranslated, accept)
		t.rule(hook+"_new", cameBy(l.tunnel), t.isRefusal(), accept) // No sibling wanted it.
	}
	t.rule("translated_new", hasSocket, t.notePort(knocked, knockTime))
	t.rule("admitted_new", hasSocket, t.notePort(admitted, admitTime))
	// An old connection's socket in TIME-WAIT hides the listener. After this hook, the kernel has
	// tied the packet to that socket for good.
	t.rule("translated_new", hasFullSocket, accept)
	t.rule("translated_new", hasSocket, goTo("port_reused"))
	t.ifListening("port_reused", accept, goTo("decline"))

	t.rule("admitted_new", cameBy(l.tunnel), hasSocket, accept)
	t.rule("admitted_new", t.destination(), in(serving), hasSocket, goTo("share"))
	t.rule("admitted_new", goTo("decline"))
	t.rule("decline", cameBy(l.tunnel), goTo("refuse"))
	t.rule("decline", goTo("offer"))
}

// ifListening ends a chain with a test of whether anything listens on a SYN's port.
func (t *table) ifListening(chain string, yes, no step) {
	// With its own source, the packet might find an old connection's socket and not the listener.
	t.rule(chain, t.flipSource())
	t.rule(chain, hasSocket, t.flipSource(), yes)
	t.rule(chain, t.flipSource(), no)
}

// fromSiblings sorts the packets that come through the tunnel. It lets in nothing but packets
// for VIPs and returning probes, and only from a sender that knows this node's ID.
func (t *table) fromSiblings(l *layout) {
	t.rule("tunnel", isNotForThisHost, drop)
	t.rule("tunnel", t.isRefusal(), goTo("refused"))
	t.rule("tunnel", t.isKind(mine), isTCP, sender, t.dispatch(l.siblings, func(i int) string { return siblingChain(l.siblings[i]) }))
	t.rule("tunnel", t.isKind(mine), drop)
	t.rule("tunnel", t.destination(), notIn(vips), goTo("refuse"))
	t.rule("tunnel", t.isTooBig(), goTo("asked"))
	t.rule("tunnel", isNotTCP, drop)
	t.rule("tunnel", isTCP, flagsAre(syn), goTo("offered"))
	t.rule("tunnel", t.isKind(deliver), accept)
	t.rule("tunnel", goTo("asked"))

	t.rule("offered", t.destination(), notIn(willing), goTo("refuse"))
	t.rule("offered", isTCP, t.forget())
	t.rule("offered", accept)

	t.ifOwn("asked", goTo("claim"), goTo("refuse"))
	t.rule("claim", isTCP, t.mark(mine), sender, t.hopOf(l.siblings), copyTo(l.tunnel))
	t.rule("claim", t.restoreAsk(), accept)

	t.rule("refuse", t.isKind(ask), t.mark(askRefused), sender, t.hopOf(l.siblings), pass(l.tunnel))
	t.rule("refuse", t.isKind(offer), t.mark(offerRefused), sender, t.hopOf(l.siblings), pass(l.tunnel))
	t.rule("refuse", drop)

	// A sibling's chain records it as the owner of a connection, and sends it a packet.
	for _, id := range l.siblings {
		chain, hop := siblingChain(id), nextHop(id, t.is4)
		t.rule(chain, cameBy(l.tunnel), t.isKind(mine), isTCP, t.remember(hop, claimTime))
		t.rule(chain, cameBy(l.tunnel), t.isKind(mine), drop)
		t.rule(chain, isTCP, flagsAre(syn), t.forget(), t.remember(hop, offerTime))
		t.rule(chain, constant(hop), pass(l.tunnel))
	}
}

func siblingChain(id decide.NodeID) string { return "sibling_" + nextHop(id, true).String() }

// asking sends a packet to each sibling in turn, until one takes it.
func (t *table) asking(l *layout) {
	t.rule("ask", notLeased, goTo("unclaimed"))
	if len(l.reachable) > 0 {
		// Each sibling costs two hops. A client that is over the limit sends its packet again.
		t.rule("ask", overLimit(hopsPerSecond/uint64(2*len(l.reachable))), goTo("over_limit"))
		t.rule("ask", count(asked), t.mark(ask), goTo(siblingChain(l.reachable[0])))
		t.rule("over_limit", isTCP, flagsAre(syn), goTo("unclaimed"))
		t.rule("over_limit", count(overTheLimit), drop)
	} else {
		t.rule("ask", goTo("unclaimed"))
	}

	if t.is4 {
		t.rule("refused", t.isReturningProbe(), accept)
	}
	t.rule("refused", t.destination(), notIn(vips), drop)
	t.rule("refused", t.isTooBig(), goTo("ask_next"))
	t.rule("refused", isNotTCP, drop)
	t.rule("refused", t.isKind(offerRefused), goTo("ask"))
	t.rule("refused", goTo("ask_next"))
	if last := len(l.reachable) - 1; last >= 0 {
		t.rule("ask_next", sender, equals(l.reachable[last][:]), goTo("unclaimed"))
		t.rule("ask_next", t.mark(ask), sender, t.dispatch(l.reachable[:last], func(i int) string { return siblingChain(l.reachable[i+1]) }))
	}
	t.rule("ask_next", drop)

	t.rule("unclaimed", isTCP, flagsAre(syn), t.forget(), accept)
	if l.unsure {
		t.rule("unclaimed", leased, drop) // A sibling that could not be asked may have the connection.
	}
	t.rule("unclaimed", count(unclaimed), accept)
}

// offering sends a new connection to one of the siblings that say they take them.
func (t *table) offering(l *layout) {
	t.rule("offer", notLeased, accept)
	t.sortBy("offer", l.offers, t.offerTo)
	if l.serviceTakers != "" {
		t.rule("offer", t.destination(), notIn(static), goTo("offer_services"))
		t.offerTo("offer_services", l.serviceTakers.ids())
	}
	t.rule("offer", goTo("ask"))
}

func (t *table) offerTo(chain string, takers []decide.NodeID) {
	t.offerShares(chain, takers, len(takers))
}

// offerShares gives each of the takers one of so many shares of the new connections.
func (t *table) offerShares(chain string, takers []decide.NodeID, shares int) {
	var keys [][]byte
	for i := range takers {
		keys = append(keys, native(uint32(i)))
	}
	chainOf := func(i int) string { return siblingChain(takers[i]) }
	t.rule(chain, count(offered), t.mark(offer), t.shareOf(shares), t.branch(nftables.TypeMark, keys, chainOf))
}

// sharing spreads the new connections of the addresses whose traffic all comes to one node. Those
// that would reach a listener here meet the host's firewall first.
func (t *table) sharing(l *layout) {
	if len(l.shares) == 0 {
		t.rule("taking", accept)
	} else {
		t.rule("taking", t.destination(), notIn(static), goTo("share"))
		t.ifListening("taking", accept, goTo("share"))
	}
	t.rule("share", notLeased, accept)
	t.sortBy("share", l.shares, func(chain string, sharers []decide.NodeID) {
		own := len(sharers)
		t.rule(chain, t.shareOf(own+1), equals(native(uint32(own))), accept)
		t.offerShares(chain, sharers, own+1)
	})
}

// sortBy leads from a chain to one for each list of siblings, by a packet's destination. It has write fill those.
func (t *table) sortBy(from string, lists map[idList][]netip.Addr, write func(chain string, siblings []decide.NodeID)) {
	for i, list := range slices.Sorted(maps.Keys(lists)) {
		chain, addresses := fmt.Sprint(from, "_", i), slices.DeleteFunc(slices.Clone(lists[list]), t.otherFamily)
		for some := range slices.Chunk(addresses, elementsPerMessage) {
			t.rule(from, t.destination(), t.oneOf(some), goTo(chain))
		}
		if len(addresses) > 0 {
			write(chain, list.ids())
		}
	}
}

func (t *table) otherFamily(addr netip.Addr) bool { return addr.Is4() != t.is4 }

var (
	accept = step{&expr.Verdict{Kind: expr.VerdictAccept}}
	drop   = step{&expr.Verdict{Kind: expr.VerdictDrop}}
)

func goTo(chain string) step { return step{&expr.Verdict{Kind: expr.VerdictGoto, Chain: chain}} }
