package siblings

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
)

const (
	// searchTime is how long siblings get to answer before their connections count as nobody's.
	searchTime = time.Second
	// Rounds of greetings begin firstRound apart, and slow down to aloneRound while the node has
	// no sibling, and to lastRound once it has.
	firstRound = 50 * time.Millisecond
	aloneRound = 2 * time.Second
	lastRound  = 30 * time.Second
	// One round greets this many VIPs, and this many seeds.
	vipsPerRound  = 4
	seedsPerRound = 256
	// greetingsPerVIP each have another source port, so that ECMP takes them to different nodes.
	greetingsPerVIP = 3
	// reportAfter is how long a search must stay fruitless to be reported.
	reportAfter = 5 * time.Second
	// answersPerSecond bounds what recorded messages and gossip can make a node send.
	answersPerSecond = 200
)

// search is the state of looking for siblings.
type search struct {
	began, ends, roundAt, pause time.Duration
	rounds                      int
	searching, overdue          bool
	// greeted has the addresses that gossip has named, and when they may be greeted again.
	greeted map[netip.Addr]time.Duration
	// challenged has the nodes whose greetings arrive, and that have not answered.
	challenged map[decide.NodeID]*challenged
	answers    *rate.Limiter
}

type challenged struct {
	name        string
	address     netip.Addr
	first, last time.Duration
	stamp       stamp
}

func newSearch() search {
	return search{
		greeted:    map[netip.Addr]time.Duration{},
		challenged: map[decide.NodeID]*challenged{},
		answers:    rate.NewLimiter(answersPerSecond, 2*maxSiblings),
	}
}

func messagePort(addr netip.Addr) netip.AddrPort {
	return netip.AddrPortFrom(addr, v1alpha1.SiblingMessagePort)
}

// mustSearchAgain reports whether a change may have given the node new siblings, or a way to them.
func mustSearchAgain(old, own decide.Membership) bool {
	for group := range own.Roles {
		if _, had := old.Roles[group]; !had {
			return true
		}
	}
	sameWayOut := func(a, b decide.Link) bool { return a.Index == b.Index && a.Up == b.Up && a.Reach == b.Reach }
	return !slices.Equal(old.Keys, own.Keys) || !slices.Equal(old.Addresses, own.Addresses) || !slices.Equal(old.Seeds, own.Seeds) ||
		!slices.EqualFunc(old.Uplinks, own.Uplinks, sameWayOut) || len(old.Segments) != len(own.Segments)
}

func (r *roster) beginSearch() {
	r.began, r.pause = r.now, firstRound
	r.roundAt = min(r.roundAt, r.now+firstRound)
	if !r.searching {
		r.roundAt = r.now
	}
	r.overdue = false
	r.searchFor(searchTime)
}

// searchFor keeps the node from taking any connection for nobody's, for at least so long.
func (r *roster) searchFor(d time.Duration) {
	r.ends = max(r.ends, r.now+d)
	r.searching, r.changed = true, true
}

// advanceSearch sends the greetings that are due, and returns when to call it again.
func (r *roster) advanceSearch() time.Duration {
	searching, overdue := r.now < r.ends, r.now >= r.began+reportAfter
	if searching != r.searching || overdue != r.overdue {
		r.searching, r.overdue, r.changed = searching, overdue, true
	}
	if r.now >= r.roundAt {
		r.greetAll()
		r.roundAt = r.now + r.pause
		r.pause = min(2*r.pause, lastRound)
		if len(r.others(nil, 1)) == 0 {
			r.pause = min(r.pause, aloneRound)
		}
	}
	if searching {
		return min(r.roundAt, r.ends)
	}
	return r.roundAt
}

func (r *roster) greetAll() {
	maps.DeleteFunc(r.greeted, func(_ netip.Addr, until time.Duration) bool { return r.now >= until })
	count := len(r.challenged)
	maps.DeleteFunc(r.challenged, func(_ decide.NodeID, c *challenged) bool { return r.now-c.last > lastRound+maxEchoAge })
	r.changed = r.changed || count > 0 || r.full > 0

	known := r.knownAddresses()
	for _, k := range r.keys {
		greeting := k.seal(r.compose(stamp{}, nil))
		for _, seed := range portion(r.own.Seeds, r.rounds, seedsPerRound) {
			if !known[seed] {
				r.send(messagePort(seed), greeting)
			}
		}
		for _, vip := range portion(r.own.VIPs, r.rounds, vipsPerRound) {
			for _, link := range slices.Repeat(r.own.Uplinks, greetingsPerVIP) {
				r.sendThrough(link, vip, greeting)
			}
		}
		for _, link := range r.own.Segments {
			r.sendThrough(link, allNeighbours(r.own.Addresses[0].Is4()), greeting)
		}
	}
	r.rounds++
}

func allNeighbours(is4 bool) netip.Addr {
	if is4 {
		return netip.AddrFrom4([4]byte{255, 255, 255, 255})
	}
	return netip.IPv6LinkLocalAllNodes()
}

// portion returns the part of a list that one round has. Successive rounds cover it all.
func portion[T any](list []T, round, size int) []T {
	if len(list) == 0 {
		return nil
	}
	portions := (len(list) + size - 1) / size
	start := round % portions * size
	return list[start:min(start+size, len(list))]
}

// knownAddresses are those of this node, and of the siblings that it sends to anyway.
func (r *roster) knownAddresses() map[netip.Addr]bool {
	known := map[netip.Addr]bool{}
	for _, addr := range r.own.Addresses {
		known[addr] = true
	}
	for _, m := range r.members {
		for _, addr := range m.Addresses {
			known[addr] = !m.left
		}
	}
	return known
}

// greetUnknown greets the nodes that a sibling has named.
func (r *roster) greetUnknown(addresses []netip.Addr) {
	if len(addresses) == 0 {
		return
	}
	known := r.knownAddresses()
	for _, addr := range addresses {
		if known[addr] || r.now < r.greeted[addr] || !r.mayAnswer() {
			continue
		}
		r.greeted[addr] = r.now + aloneRound
		for _, k := range r.keys {
			r.send(messagePort(addr), k.seal(r.compose(stamp{}, nil)))
		}
	}
}

func (r *roster) mayAnswer() bool { return r.answers.AllowN(time.Time{}.Add(r.now), 1) }

// challenge answers a message that may be a recording. A live sender echoes the answer's stamp.
// The answer goes to the addresses inside the message, so it cannot be aimed at anybody else.
func (r *roster) challenge(msg message, k *key) {
	c := r.challenged[msg.From]
	if c != nil && c.stamp.Process == msg.Stamp.Process && c.stamp.Clock >= msg.Stamp.Clock || !r.mayAnswer() {
		return
	}
	if c == nil || c.stamp.Process != msg.Stamp.Process {
		c = &challenged{name: msg.Name, address: msg.Addresses[0], first: r.now}
	}
	c.last, c.stamp = r.now, msg.Stamp
	if len(r.challenged) < maxSiblings {
		r.challenged[msg.From] = c
	}
	answer := k.seal(r.compose(msg.Stamp, nil))
	for _, addr := range msg.Addresses {
		r.send(messagePort(addr), answer)
	}
}

// answerTest lets "anyvip preflight" see whether a node's two ports can be reached.
func (r *roster) answerTest(msg message, k *key) {
	if !r.mayAnswer() {
		return
	}
	answer := r.compose(msg.Stamp, nil)
	answer.Roles, answer.Bids = nil, nil
	for _, port := range []uint16{v1alpha1.SiblingMessagePort, v1alpha1.SiblingTunnelPort} {
		r.send(netip.AddrPortFrom(msg.Addresses[0], port), k.seal(answer))
	}
}
