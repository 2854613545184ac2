// Package owner chooses the one node that draws an address's traffic, where the network
// cannot send it to several. It is pure, and needs no API, lease or majority.
//
// Each node tells its siblings its Bid, and all apply the same rules to what they hear. A node
// that takes the address numbers its term of ownership above any that it has heard of. Where two
// nodes own the address, as when a partition heals, the one with the earlier term gives way.
package owner

import (
	"cmp"
	"hash/fnv"
	"net/netip"
	"time"
)

const (
	// isolatedTerm is that of a node which seems to be cut off. It gives way to any other.
	isolatedTerm = 1
	// patience is how long an owner may fail to draw the traffic before a sibling tries.
	patience = 10 * time.Second
	// doubtTime is how long a node is Doubted.
	doubtTime = 10 * time.Second
)

// Fitness says how good an owner a node would be. Greater is better.
type Fitness uint8

const (
	// Unfit nodes never take the address.
	Unfit Fitness = iota
	// Reluctant nodes are draining, or are a last resort.
	Reluctant
	// Doubted nodes are healthy, and have just failed as the owner.
	Doubted
	// Fit nodes are healthy.
	Fit
)

// Stage is how far an owner has got with drawing the traffic.
type Stage uint8

const (
	// Waiting is the stage until the first attempt has ended.
	Waiting Stage = iota
	// Delivered means that the network sends the traffic to the owner.
	Delivered
	// Taken means that something other than a sibling has the address.
	Taken
	// Failed means that the owner has met an error.
	Failed
)

// Bid is what a node says about one address.
type Bid struct {
	Fitness Fitness
	// Rank is how far below normal the node ranks, by standby and preferredNodes.
	Rank uint8
	// Term is 0 unless the node owns the address.
	Term  uint32
	Stage Stage
}

// Bidder is a node with its Bid.
type Bidder struct {
	Name string
	Bid
}

// Input is all that the choice depends on.
type Input struct {
	// Name, Fitness, Rank and Stage are the node's own.
	Name    string
	Fitness Fitness
	Rank    uint8
	Stage   Stage
	// Rivals are the siblings that bid for the address, and are heard from.
	Rivals []Bidder
	// Isolated is true if the node has several siblings, and hears none.
	Isolated bool
	// OwnerSilent is true if the sibling that owns the address has stopped answering for it.
	OwnerSilent bool
}

// Seat is one node's part in choosing the owner of one address.
type Seat struct {
	Address netip.Addr
	// Bid is what to tell the siblings. An agent may set its Term to carry on from the previous one.
	Bid Bid
	// Other is the sibling that owns the address, or has owned it until now. Its Term is 0 if there is none.
	Other Bidder
	// Next is true if this node would take the address, were the owner to fall silent.
	Next bool

	latestTerm   uint32
	failingSince time.Time
	doubtedUntil time.Time
}

// Owns reports whether this node is the owner.
func (s *Seat) Owns() bool { return s.Bid.Term > 0 }

// Advance takes or gives up the address. It returns when to call it again if nothing changes, or the zero time.
func (s *Seat) Advance(now time.Time, in Input) (wake time.Time) {
	s.Other = Bidder{}
	s.latestTerm = max(s.latestTerm, s.Bid.Term)
	for _, rival := range in.Rivals {
		s.latestTerm = max(s.latestTerm, rival.Term)
		if rival.Term > 0 && s.outlasts(rival, s.Other) {
			s.Other = rival
		}
	}
	wake = s.judgeFitness(now, in)
	if s.Owns() {
		s.hold(now, in)
	}
	if !s.Owns() {
		s.contend(in)
	}
	if now.Before(s.doubtedUntil) && wake.IsZero() {
		return s.doubtedUntil
	}
	return wake
}

func (s *Seat) judgeFitness(now time.Time, in Input) (wake time.Time) {
	if !s.Owns() || in.Stage != Failed {
		s.failingSince = time.Time{}
	} else {
		s.failingSince = cmp.Or(s.failingSince, now)
		wake = s.failingSince.Add(patience)
		if !now.Before(wake) {
			s.doubtedUntil, wake = now.Add(doubtTime), time.Time{}
		}
	}
	s.Bid.Fitness, s.Bid.Rank, s.Bid.Stage = in.Fitness, in.Rank, in.Stage
	if now.Before(s.doubtedUntil) {
		s.Bid.Fitness = min(in.Fitness, Doubted)
	}
	return wake
}

// hold keeps the address until a sibling has taken it, so that it is never without an owner.
func (s *Seat) hold(now time.Time, in Input) {
	self := Bidder{in.Name, s.Bid}
	hasSuccessor := false
	for _, rival := range in.Rivals {
		hasSuccessor = hasSuccessor || rival.Fitness > Unfit
	}
	switch {
	case s.outlasts(s.Other, self):
		// A sibling that is no better has found this node silent. It must not take the address straight back.
		if s.Other.Term > self.Term && self.Stage == Delivered && merit(s.Other, self) <= 0 {
			s.doubtedUntil = now.Add(doubtTime)
			s.Bid.Fitness = min(s.Bid.Fitness, Doubted)
		}
		s.Bid.Term = 0
	case self.Fitness == Unfit && !hasSuccessor:
		s.Bid.Term = 0
	case in.Isolated:
		s.Bid.Term = isolatedTerm
	}
}

// contend takes the address if no sibling is a better choice. An owner keeps it against its equals.
func (s *Seat) contend(in Input) {
	s.Bid.Stage = Waiting
	self := Bidder{in.Name, s.Bid}
	s.Next = self.Fitness > Unfit
	for _, rival := range in.Rivals {
		if rival.Term == 0 && s.compare(rival, self) > 0 {
			s.Next = false
		}
	}
	if s.Next && (s.Other.Term == 0 || in.OwnerSilent || merit(self, s.Other) > 0) {
		s.Bid.Term = max(s.latestTerm, isolatedTerm) + 1
	}
}

// outlasts reports whether a keeps the address, if both own it.
func (s *Seat) outlasts(a, b Bidder) bool {
	if a.Term != b.Term {
		return a.Term > b.Term
	}
	return s.compare(a, b) > 0
}

// merit is positive if a is the better owner by health or configuration.
func merit(a, b Bidder) int {
	return cmp.Or(cmp.Compare(a.Fitness, b.Fitness), cmp.Compare(b.Rank, a.Rank))
}

// compare orders equals by a hash, so that different addresses go to different nodes.
func (s *Seat) compare(a, b Bidder) int {
	if by := merit(a, b); by != 0 {
		return by
	}
	return cmp.Or(cmp.Compare(s.lot(a.Name), s.lot(b.Name)), cmp.Compare(a.Name, b.Name))
}

// lot is the same in agents of every version.
func (s *Seat) lot(name string) uint32 {
	hash := fnv.New32a()
	hash.Write(append([]byte(name), s.Address.AsSlice()...))
	return hash.Sum32()
}
