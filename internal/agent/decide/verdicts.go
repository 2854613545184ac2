package decide

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// verdicts lists what the plan has, and after that what is on its way out.
func (d *Decider) verdicts(in Inputs) []Verdict {
	verdicts := make([]Verdict, 0, len(d.plan.vips)+len(d.plan.sets))
	unlistedVIPs := maps.Clone(d.vips)
	for _, v := range d.plan.vips {
		if s := d.vips[v.Address]; s.belongsTo(v.Advertisement) {
			verdicts = append(verdicts, d.addressVerdict(s, v.Advertisement, v.Address, in))
			delete(unlistedVIPs, v.Address)
		} else {
			verdicts = append(verdicts, excluded(v.Advertisement, v.Address.String(), v.Excluded))
		}
	}
	for _, addr := range slices.SortedFunc(maps.Keys(unlistedVIPs), netip.Addr.Compare) {
		if s := d.vips[addr]; s.adv != nil {
			verdicts = append(verdicts, d.addressVerdict(s, s.adv, addr, in))
		}
	}

	unlistedSets := maps.Clone(d.sets)
	for _, set := range d.plan.sets {
		if s := d.sets[set.Name]; s != nil {
			verdicts = append(verdicts, d.setVerdicts(set.Advertisement, s, in)...)
			delete(unlistedSets, set.Name)
		} else {
			verdicts = append(verdicts, excluded(set.Advertisement, "", set.Excluded))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unlistedSets)) {
		verdicts = append(verdicts, d.setVerdicts(d.sets[name].adv, d.sets[name], in)...)
	}
	return verdicts
}

func excluded(adv *spec.Advertisement, address string, why reason.Why) Verdict {
	return Verdict{Advertisement: adv, Address: address, State: v1alpha1.VIPWithdrawn, Why: why}
}

// verdict gives the machine's state, unless something else blocks the route.
func (s *served) verdict(adv *spec.Advertisement, address string, is4 bool, blocked reason.Why) Verdict {
	v := Verdict{Advertisement: adv, Served: s.adv, Address: address, IPv4: is4, State: s.State}
	if !blocked.OK() {
		v.State, v.Why = v1alpha1.VIPWithdrawn, blocked
	} else if s.State != v1alpha1.VIPAnnounced {
		v.Why = s.why
	}
	return v
}

func (d *Decider) addressVerdict(s *served, adv *spec.Advertisement, addr netip.Addr, in Inputs) Verdict {
	var blocked reason.Why
	if missing := in.Missing[addr]; missing != nil {
		blocked = reason.Because(reason.HostNetworkError, "%v", missing)
	} else if s.awaitsRules {
		blocked = reason.Because(reason.CheckPending, "the checks pass, and the route waits for the rules that pass packets to siblings")
	}
	v := s.verdict(adv, addr.String(), addr.Is4(), blocked)
	switch {
	case v.State == v1alpha1.VIPAnnounced:
		v.Why = cmp.Or(whyFirewalled(addr, s.adv.Checks, in.Rules.Blocked), d.whyUnrouted(addr, in.Reach))
	case v.State == v1alpha1.VIPLastResort && v.Why == s.unreliable:
		v.Why.Message += "; announced only as a last resort"
	case v.State == v1alpha1.VIPLastResort:
		v.Why.Message += "; announced as a last resort, since no ready server answers on the VIP"
	}
	v.Ownership = d.ownershipOf(addr)
	v.AnnouncingSiblings = len(in.Siblings.Groups[GroupOf(addr)].Announcers)
	if (s.HoldsAddress || d.ownership.drawsTraffic(addr, in.Config.Node.Name)) && !s.healthy(s.checks) {
		v.PassesTo = in.Siblings.Groups[GroupOf(addr)].Takers
	}
	return v
}

// setVerdicts adds to a RouteSet's verdicts what the node knows of how its Services' traffic arrives.
func (d *Decider) setVerdicts(adv *spec.Advertisement, s *served, in Inputs) []Verdict {
	verdicts := d.services.verdicts(adv, s, in.Host)
	if s.adv.PodCIDRs {
		return verdicts
	}
	for i, v := range verdicts {
		if d.services.sole[family{adv.Name, v.IPv4}] == 0 {
			verdicts[i].AnnouncingSiblings = len(in.Siblings.Groups[ServicesGroup].Announcers)
		}
	}
	if s.adv.Services == nil {
		return verdicts
	}
	unrouted := d.unroutedBlocks(adv.Name, in)
	for i, v := range verdicts {
		verdicts[i].Ownership = d.serviceOwnership(adv.Name, v.IPv4)
		if v.State == v1alpha1.VIPAnnounced && verdicts[i].Ownership == nil {
			verdicts[i].Why = cmp.Or(v.Why, d.whyNoneRouted(adv.Name, v.IPv4, unrouted))
		}
	}
	held := slices.Clip(verdicts[0].Held)
	faults := d.unowned(adv.Name)
	maps.Copy(faults, unrouted)
	for _, prefix := range slices.SortedFunc(maps.Keys(faults), netip.Prefix.Compare) {
		address := prefix.String()
		if prefix.IsSingleIP() {
			address = prefix.Addr().String()
		}
		held = append(held, v1alpha1.HeldAddress{Address: address, Reason: faults[prefix].Reason, Message: faults[prefix].Message})
	}
	verdicts[0].Held = held[:min(len(held), v1alpha1.MaxHeld)]
	return verdicts
}

// verdicts has an entry for each network of a RouteSet, or for each IP family of its Services.
func (r *serviceRoutes) verdicts(adv *spec.Advertisement, s *served, host *Host) (verdicts []Verdict) {
	var blocked reason.Why
	if s.State != v1alpha1.VIPWithdrawn {
		blocked = r.blocks(s.adv)
	}
	hostIs4 := host.Primary(true).IsValid()
	if s.adv.Services == nil {
		for _, network := range r.networksOf(s.adv) {
			verdicts = append(verdicts, s.verdict(adv, network.String(), network.Addr().Is4(), blocked))
		}
		if verdicts == nil {
			return []Verdict{s.verdict(adv, "", hostIs4, blocked)}
		}
		return verdicts
	}
	// A family keeps its entry once it has had a route, so that status does not change as Services come and go.
	_, had4 := r.counts[family{adv.Name, true}]
	_, had6 := r.counts[family{adv.Name, false}]
	if had4 || !had6 && hostIs4 {
		verdicts = append(verdicts, s.verdict(adv, v1alpha1.IPv4Services, true, blocked))
	}
	if had6 || verdicts == nil {
		verdicts = append(verdicts, s.verdict(adv, v1alpha1.IPv6Services, false, blocked))
	}
	verdicts[0].Held = r.heldLists[adv.Name]
	return verdicts
}

// blocks says why a RouteSet has no routes, although its checks pass.
func (r *serviceRoutes) blocks(adv *spec.Advertisement) reason.Why {
	switch {
	case !r.known:
		return reason.Because(reason.CheckPending, "the routes are not known yet")
	case !adv.PodCIDRs && !r.proxyReady() && !r.proxy.OK():
		return r.proxy.Why
	case adv.PodCIDRs && r.networksOf(adv) == nil:
		return reason.Because(reason.NoCIDRs, "the Node has neither spec.podCIDRs nor OVN-Kubernetes' node-subnets annotation")
	case adv.ServiceCIDRs && r.networksOf(adv) == nil:
		return reason.Because(reason.NoCIDRs, "the API has given no ServiceCIDR, which Kubernetes has from 1.33")
	}
	return reason.Why{}
}
