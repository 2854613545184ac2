package owner

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"
)

// node is a Seat with its surroundings. It hears the nodes on its own side of any partition.
type node struct {
	Seat
	Input
	side int
	// heard has the last bid from each other node, which may be out of date.
	heard map[string]Bid
}

type cluster struct {
	now   time.Time
	nodes []*node
}

func newCluster(size int) *cluster {
	c := &cluster{now: time.Unix(1, 0)}
	for i := range size {
		c.nodes = append(c.nodes, &node{
			Seat:  Seat{Address: netip.MustParseAddr("10.1.0.200")},
			Input: Input{Name: fmt.Sprint("n", i+1), Fitness: Fit, Stage: Delivered},
			heard: map[string]Bid{},
		})
	}
	return c
}

func (c *cluster) tell(from, to *node) {
	delete(to.heard, from.Name)
	if from != to && from.side == to.side {
		to.heard[from.Name] = from.Bid
	}
}

func (c *cluster) advance(n *node) {
	n.Rivals, n.Isolated = nil, len(n.heard) == 0 && len(c.nodes) > 2
	for name, bid := range n.heard {
		n.Rivals = append(n.Rivals, Bidder{name, bid})
	}
	n.Advance(c.now, n.Input)
}

// settle lets all news spread, and names the owners.
func (c *cluster) settle() (owners []string) {
	for range 4 {
		for _, n := range c.nodes {
			for _, other := range c.nodes {
				c.tell(other, n)
			}
			c.advance(n)
		}
	}
	for _, n := range c.nodes {
		if n.Owns() {
			owners = append(owners, n.Name)
		}
	}
	return owners
}

func (c *cluster) want(t *testing.T, when string, owners ...string) {
	t.Helper()
	if got := c.settle(); !slices.Equal(got, owners) {
		t.Fatalf("%s, the owners are %v; want %v", when, got, owners)
	}
}

func TestOwnerChangesOnlyForABetterNode(t *testing.T) {
	c := newCluster(2)
	n1, n2 := c.nodes[0], c.nodes[1]
	c.want(t, "at the start", "n1")
	n1.Fitness = Reluctant
	c.want(t, "as n1 drains", "n2")
	n1.Fitness = Fit
	c.want(t, "after n1 has returned", "n2")
	n2.Rank = 1
	c.want(t, "with n1 preferred", "n1")
	n1.Fitness, n2.Fitness = Reluctant, Reluctant
	c.want(t, "in a shared fault", "n1")
	n1.Fitness, n2.Fitness = Unfit, Unfit
	c.want(t, "with no backend")
}

func TestFailingOwnerLetsASiblingTry(t *testing.T) {
	c := newCluster(2)
	c.nodes[0].Stage = Failed
	c.want(t, "at the first error", "n1")
	c.now = c.now.Add(patience)
	c.want(t, "after lasting errors", "n2")
	c.now = c.now.Add(time.Hour)
	c.want(t, "later", "n2")
}

func TestSilentOwnerDoesNotTakeTheAddressStraightBack(t *testing.T) {
	c := newCluster(2)
	n2 := c.nodes[1]
	n2.Rank = 1
	c.want(t, "at the start", "n1")
	n2.OwnerSilent = true
	c.advance(n2)
	n2.OwnerSilent = false
	c.want(t, "after n1 was found silent", "n2")
	c.now = c.now.Add(doubtTime)
	c.want(t, "later", "n1")
}

func TestNodeThatWasCutOffGivesWay(t *testing.T) {
	c := newCluster(3)
	c.want(t, "at the start", "n1")
	c.nodes[2].side = 1
	c.want(t, "with n3 cut off", "n1", "n3")
	c.nodes[2].side = 0
	c.want(t, "after n3 has returned", "n1")
}

// Whatever has happened, and in whatever order the news has spread, a best node ends as the only owner.
func TestOneOwnerAfterAnyHistory(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := newCluster(2 + random.IntN(4))
		pick := func() *node { return c.nodes[random.IntN(len(c.nodes))] }
		for range 100 {
			n := pick()
			switch random.IntN(8) {
			case 0:
				n.Fitness, n.Rank = []Fitness{Unfit, Reluctant, Fit}[random.IntN(3)], uint8(random.IntN(2))
			case 1:
				n.side = random.IntN(2)
			case 2:
				n.Seat = Seat{Address: n.Address} // It reboots.
			case 3:
				n.OwnerSilent = true
			default:
				c.tell(pick(), n)
			}
			c.advance(n)
			n.OwnerSilent = false
		}
		for _, n := range c.nodes {
			n.side = 0
		}
		c.settle()
		c.now = c.now.Add(doubtTime)
		owners := c.settle()
		best := slices.MaxFunc(c.nodes, func(a, b *node) int { return merit(Bidder{Bid: a.Bid}, Bidder{Bid: b.Bid}) })
		isBestOwner := func(n *node) bool { return n.Owns() && merit(Bidder{Bid: n.Bid}, Bidder{Bid: best.Bid}) == 0 }
		if best.Fitness == Unfit && owners != nil || best.Fitness > Unfit && (len(owners) != 1 || !slices.ContainsFunc(c.nodes, isBestOwner)) {
			t.Fatalf("seed %d: the owners are %v, and the best bid is %+v", seed, owners, best.Bid)
		}
	}
}
