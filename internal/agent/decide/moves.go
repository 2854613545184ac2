package decide

import (
	"maps"
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide/vip"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// moves has the VIPs that an edit has replaced by others, each with its successors. They stay until those can be reached.
type moves map[netip.Addr][]netip.Addr

// keep returns the VIPs of the last plan that are to stay, although the next plan lacks them.
func (m moves) keep(last, next []VIP) (kept []VIP) {
	wanted, advertisements := map[netip.Addr]bool{}, map[string]*spec.Advertisement{}
	for _, v := range next {
		wanted[v.Address] = true
		if v.Excluded.OK() || v.Excluded.Reason == reason.AddressConflict {
			advertisements[v.Name] = v.Advertisement
		}
	}
	before := maps.Clone(m)
	clear(m)
	for _, old := range last {
		adv := advertisements[old.Name]
		if wanted[old.Address] || adv == nil || !old.Excluded.OK() {
			continue
		}
		awaited, wasKept := before[old.Address]
		if !wasKept && !slices.Contains(old.Addresses, old.Address) {
			continue // It has been let go.
		}
		for _, addr := range adv.Addresses {
			isNew := !slices.Contains(old.Addresses, addr) || slices.Contains(awaited, addr)
			if isNew && addr.Is4() == old.Address.Is4() {
				m[old.Address] = append(m[old.Address], addr)
			}
		}
		if m[old.Address] != nil {
			kept = append(kept, VIP{Address: old.Address, Advertisement: adv})
		}
	}
	return kept
}

// followMoves lets go of the VIPs whose successors can be reached, and names those that stay for a fault.
func (d *Decider) followMoves(verdicts []Verdict, in Inputs) (problems []v1alpha1.Problem) {
	for _, old := range slices.SortedFunc(maps.Keys(d.moves), netip.Addr.Compare) {
		var waitsFor *Verdict
		for i, v := range verdicts {
			if slices.Contains(d.moves[old], v.Destination()) && !d.isReachable(v, in) {
				waitsFor = &verdicts[i]
			}
		}
		switch {
		case waitsFor == nil:
			delete(d.moves, old)
			d.planAgain()
		case reason.IsFault(waitsFor.Why.Reason) || waitsFor.Ownership != nil && reason.IsFault(waitsFor.Ownership.Why.Reason):
			why := reason.Because(reason.AddressKept, "%v stays announced until %s, which replaces it, can be reached", old, waitsFor.Address)
			problems = append(problems, v1alpha1.Problem{Reason: why.Reason, Message: why.Message})
		}
	}
	return problems
}

// isReachable reports whether clients reach a static VIP: here or, if this node does not announce it, at a sibling.
func (d *Decider) isReachable(v Verdict, in Inputs) bool {
	switch {
	case v.State != v1alpha1.VIPAnnounced:
		return v.Served != nil && in.Siblings.Groups[GroupOf(v.Destination())].Announcers != nil && d.vips[v.Destination()].checks.Health > vip.Pending
	case v.Ownership != nil:
		return v.Ownership.Why.OK() && v.Why.OK()
	}
	return v.Why.OK() && d.connected(in.Announced)
}
