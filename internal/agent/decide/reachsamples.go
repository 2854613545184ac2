package decide

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/internal/reason"
)

const (
	// maxSamples bounds the blocks of Services' addresses whose routes are tested.
	maxSamples = 16
	// resampleAfter gathers changes to the Services, since choosing the samples looks at them all.
	resampleAfter = 2 * time.Second
)

// samples are the Services' addresses whose routes are tested. A switch's filter lists whole
// pools, so one address stands for all in its /24 or /64.
type samples struct {
	byBlock  map[netip.Prefix]netip.Addr
	revision uint64 // That of serviceRoutes when they were chosen.
	chosenAt time.Time
}

func blockOf(addr netip.Addr) netip.Prefix {
	if addr.Is4() {
		return netip.PrefixFrom(addr, 24).Masked()
	}
	return netip.PrefixFrom(addr, 64).Masked()
}

// sampleServices returns the lowest announced address of each of the first few blocks.
func (d *Decider) sampleServices() []netip.Addr {
	s := &d.reach.samples
	if s.revision != d.services.revision && d.clock.reached(s.chosenAt.Add(resampleAfter)) {
		s.revision, s.chosenAt, s.byBlock = d.services.revision, d.clock.now, map[netip.Prefix]netip.Addr{}
		for addr := range d.services.offers {
			block := blockOf(addr)
			if lowest, ok := s.byBlock[block]; !d.services.inSubnets[addr] && (!ok || addr.Less(lowest)) {
				s.byBlock[block] = addr
			}
		}
		blocks := slices.SortedFunc(maps.Keys(s.byBlock), netip.Prefix.Compare)
		for _, block := range blocks[min(len(blocks), maxSamples):] {
			delete(s.byBlock, block)
		}
	}
	return slices.Collect(maps.Values(s.byBlock))
}

// unroutedBlocks lists the blocks of an advertisement's Services that the switches do not route.
func (d *Decider) unroutedBlocks(advertisement string, in Inputs) map[netip.Prefix]reason.Why {
	// Only the rules for siblings answer a test on a Service's address. Without them, silence shows nothing.
	least := Unroutable
	if d.mayHaveSiblings(in) && d.passesServices(in) && in.Rules.Err == nil {
		least = Unanswered
	}
	faults := map[netip.Prefix]reason.Why{}
	for block, addr := range d.reach.byBlock {
		links := d.reach.links[addr]
		routed := slices.ContainsFunc(links, func(link int) bool { return in.Reach.Routes[RouteTarget{link, addr}] < least })
		if links != nil && !routed && d.services.isOffered(addr, advertisement) {
			faults[block] = d.whyNotRoutedOn(links[0], addr)
		}
	}
	return faults
}

// whyNoneRouted is OK unless the unrouted blocks have all of an advertisement's Services of one IP family.
func (d *Decider) whyNoneRouted(advertisement string, is4 bool, unrouted map[netip.Prefix]reason.Why) (why reason.Why) {
	for _, block := range slices.SortedFunc(maps.Keys(d.reach.byBlock), netip.Prefix.Compare) {
		if addr := d.reach.byBlock[block]; addr.Is4() != is4 || !d.services.isOffered(addr, advertisement) {
			continue
		}
		if unrouted[block].OK() {
			return reason.Why{}
		}
		why = cmp.Or(why, unrouted[block])
	}
	return why
}
