package decide

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// RouteSet is an advertisement of Services or networks, as it concerns this node.
type RouteSet struct {
	*spec.Advertisement
	// Excluded says why this node must not announce it.
	Excluded reason.Why
}

// RouteSets lists the advertisements that have no static addresses.
func RouteSets(advs []spec.Advertisement, node Node) (sets []RouteSet) {
	for i, excluded := range exclusions(advs, node) {
		adv := &advs[i]
		if len(adv.Addresses) > 0 {
			continue
		}
		set := RouteSet{adv, excluded}
		if set.Excluded.OK() && adv.Services != nil && !adv.IncludeExcludedNodes && node.Labels.Has(corev1.LabelNodeExcludeBalancers) {
			set.Excluded = reason.Because(reason.NodeExcluded, "the node has the label %s", corev1.LabelNodeExcludeBalancers)
		}
		sets = append(sets, set)
	}
	return sets
}

// NotForServices says what each address is that no Service may have, whichever nodes announce it.
func NotForServices(advs []spec.Advertisement, host Host, sessions []Session) map[netip.Addr]string {
	uses := inUse(host, sessions)
	for _, adv := range advs {
		for _, addr := range adv.Addresses {
			uses[addr] = "a static VIP of VIPAdvertisement " + adv.Name
		}
	}
	return uses
}
