package hostset

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	bmo "github.com/metal3-io/baremetal-operator/apis/metal3.io/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/hostfiles"
	"anyvip.dev/anyvip/internal/metal3/firstboot"
	"anyvip.dev/anyvip/internal/metal3/inventory"
)

// Plan is the next step for each host that has one. Steps do not depend on each other.
type Plan struct {
	Steps []Step

	set   *v1alpha1.HostSet
	hosts []inventory.Host
	// want is 0 once the set is deleted.
	want int
	// stuck says, by host name, why a claimed host cannot be provisioned.
	stuck map[string]error
	// missing is how many hosts could not be found. refusals counts, by cause, the hosts that could not be claimed.
	missing  int
	refusals map[string]int
	// overLimit is how many failed hosts could not be replaced.
	overLimit int
}

// NewPlan plans for one set. hosts are those of all namespaces, and must be
// current if the steps are to be taken. With no template, the set only shrinks.
func NewPlan(set *v1alpha1.HostSet, t *Template, hosts []inventory.Host) *Plan {
	p := &Plan{set: set, hosts: hosts, stuck: map[string]error{}, refusals: map[string]int{}}
	if set.DeletionTimestamp == nil {
		p.want = int(set.Spec.Replicas)
	}
	members := p.members()
	members = p.dropFailed(members)
	members = p.shrink(members)
	if t == nil {
		return p
	}
	var inUse []netip.Addr
	for _, h := range hosts {
		inUse = append(inUse, addressesOf(h)...)
	}
	addresses := firstboot.NewAllocator(t.networks, inUse)
	for _, h := range members {
		if phase(h) == v1alpha1.HostClaimed {
			p.stuck[h.Name] = p.provision(t, addresses, h)
		}
	}
	p.grow(t, addresses, members)
	return p
}

// phase returns the phase of a host that a set owns.
func phase(h inventory.Host) v1alpha1.HostPhase {
	switch {
	case metav1.HasAnnotation(h.ObjectMeta, v1alpha1.ReleasingAnnotation) || h.DeletionTimestamp != nil:
		return v1alpha1.HostReleasing
	case h.Spec.Image == nil && h.Spec.CustomDeploy == nil:
		return v1alpha1.HostClaimed
	case h.Status.Provisioning.State == bmo.StateProvisioned:
		return v1alpha1.HostProvisioned
	case failedToProvision(h):
		return v1alpha1.HostFailed
	}
	return v1alpha1.HostProvisioning
}

// members returns the hosts that count as replicas, and gives back those that are wiped.
func (p *Plan) members() []inventory.Host {
	var members []inventory.Host
	for _, h := range p.hosts {
		switch {
		case !owns(p.set, h):
		case phase(h) != v1alpha1.HostReleasing:
			members = append(members, h)
		case h.DeletionTimestamp == nil && (available(h) || h.Spec.ExternallyProvisioned):
			p.Steps = append(p.Steps, giveBack(h))
		}
	}
	return members
}

// dropFailed sets failed hosts aside, up to a limit, so that a bad image cannot use up the pool.
func (p *Plan) dropFailed(members []inventory.Host) []inventory.Host {
	if p.want == 0 {
		return members
	}
	left := ptr.Deref(p.set.Spec.MaxReplacements, 0)
	for _, h := range p.hosts {
		if _, ok := failure(p.set, h); ok {
			left--
		}
	}
	return slices.DeleteFunc(members, func(h inventory.Host) bool {
		if phase(h) != v1alpha1.HostFailed {
			return false
		}
		if left <= 0 {
			p.overLimit++
			return false
		}
		left--
		p.Steps = append(p.Steps, setAside(p.set, h))
		return true
	})
}

// shrink releases the surplus: the hosts that matter least, from the fullest racks.
func (p *Plan) shrink(members []inventory.Host) []inventory.Host {
	if len(members) <= p.want {
		return members
	}
	type ranked struct {
		inventory.Host
		// worth is 0 for a host marked to be removed first, and grows with the host's progress.
		worth int
		// depth is how many hosts of the same rack would be released after this one.
		depth int
	}
	var all []ranked
	for _, h := range members {
		r := ranked{Host: h}
		if !metav1.HasAnnotation(h.ObjectMeta, v1alpha1.RemoveFirstAnnotation) {
			r.worth = 1 + slices.Index([]v1alpha1.HostPhase{v1alpha1.HostFailed, v1alpha1.HostClaimed, v1alpha1.HostProvisioning, v1alpha1.HostProvisioned}, phase(h))
		}
		all = append(all, r)
	}
	bestFirst := func(a, b ranked) int { return cmp.Or(b.worth-a.worth, a.depth-b.depth) }
	slices.SortStableFunc(all, bestFirst)
	inRack := map[string]int{}
	for i := range all {
		rack := rackOf(p.set, all[i].Host)
		all[i].depth = inRack[rack]
		inRack[rack]++
	}
	slices.SortStableFunc(all, bestFirst)

	members = nil
	for i, r := range all {
		if i < p.want {
			members = append(members, r.Host)
		} else {
			p.Steps = append(p.Steps, release(r.Host))
		}
	}
	return members
}

// provision configures a claimed host. One whose image an administrator removed
// waits until it is wiped, and then keeps its addresses.
func (p *Plan) provision(t *Template, addresses *firstboot.Allocator, h inventory.Host) error {
	if err := t.checkSuitable(h); err != nil {
		return err
	}
	labels := h.WithSwitches(h.Labels)
	layout, err := addresses.Place(h.NICs(), labels, addressesOf(h))
	if err != nil || !available(h) {
		return err
	}
	data, err := t.boot.Render(hostfiles.Host{Name: h.Name, Labels: labels}, layout)
	if err == nil {
		p.Steps = append(p.Steps, provision(h, t.image, data, layout.Addresses()))
	}
	return err
}

// grow claims each missing host from the rack that has the fewest members.
func (p *Plan) grow(t *Template, addresses *firstboot.Allocator, members []inventory.Host) {
	p.missing = p.want - len(members)
	if p.missing == 0 {
		return
	}
	inRack, candidates := map[string]int{}, map[string][]inventory.Host{}
	for _, h := range members {
		inRack[rackOf(p.set, h)]++
	}
	for _, h := range p.hosts {
		if h.Namespace != p.set.Namespace || owns(p.set, h) {
			continue
		}
		if err := cmp.Or(checkFree(h), t.checkSuitable(h)); err != nil {
			p.refusals[err.Error()]++
		} else {
			rack := rackOf(p.set, h)
			candidates[rack] = append(candidates[rack], h)
		}
	}
	racks := slices.Sorted(maps.Keys(candidates))
	for p.missing > 0 && len(racks) > 0 {
		rack := slices.MinFunc(racks, func(a, b string) int { return inRack[a] - inRack[b] })
		h := candidates[rack][0]
		candidates[rack] = candidates[rack][1:]
		if len(candidates[rack]) == 0 {
			racks = slices.DeleteFunc(racks, func(r string) bool { return r == rack })
		}
		// The addresses are not recorded yet, but a host is not worth claiming without them.
		if _, err := addresses.Place(h.NICs(), h.WithSwitches(h.Labels), nil); err != nil {
			p.refusals[err.Error()]++
			continue
		}
		p.Steps = append(p.Steps, claim(p.set, h))
		inRack[rack]++
		p.missing--
	}
}

// Finished reports whether the set is deleted and has given back every host.
func (p *Plan) Finished() bool {
	return p.set.DeletionTimestamp != nil && !slices.ContainsFunc(p.hosts, func(h inventory.Host) bool { return owns(p.set, h) })
}
