package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"go4.org/netipx"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// poolEntries turns networks and ranges into a pool's. Unlike anyvip, the other
// products allow host bits in a network, and some allow entries to overlap.
func (t *translation) poolEntries(object any, texts []string) (entries []string) {
	var taken netipx.IPSetBuilder
	for _, text := range texts {
		text = strings.Join(strings.Fields(text), "")
		r, _ := netipx.ParseIPRange(text)
		if prefix, err := netip.ParsePrefix(text); err == nil {
			r = netipx.RangeOfPrefix(prefix.Masked())
		}
		if !r.IsValid() {
			t.errs = append(t.errs, fmt.Errorf("%v: %q is neither a network nor a range of addresses", object, text))
			continue
		}
		var fresh netipx.IPSetBuilder
		before, _ := taken.IPSet() // Only an invalid range gives an error.
		fresh.AddRange(r)
		fresh.RemoveSet(before)
		taken.AddRange(r)
		set, _ := fresh.IPSet()
		for _, part := range set.Ranges() {
			if prefix, ok := part.Prefix(); ok {
				entries = append(entries, prefix.String())
			} else {
				entries = append(entries, part.String())
			}
		}
	}
	return entries
}

// oneOf selects by a label that has one of the values.
func oneOf(key string, values []string) *metav1.LabelSelector {
	values = slices.Compact(slices.Sorted(slices.Values(values)))
	if len(values) == 1 {
		return &metav1.LabelSelector{MatchLabels: map[string]string{key: values[0]}}
	}
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: metav1.LabelSelectorOpIn, Values: values}}}
}

// requirements lists all that a selector demands.
func requirements(s metav1.LabelSelector) (all []metav1.LabelSelectorRequirement) {
	for _, key := range slices.Sorted(maps.Keys(s.MatchLabels)) {
		all = append(all, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{s.MatchLabels[key]}})
	}
	return append(all, s.MatchExpressions...)
}

// anyOf returns as few selectors as it can that together match what any of the given ones does.
// To MetalLB an empty list matches everything, as a nil selector does to anyvip.
func anyOf(selectors []metav1.LabelSelector) (fewest []*metav1.LabelSelector) {
	values := map[string][]string{}
	for _, s := range selectors {
		switch r := requirements(s); {
		case len(r) == 0:
			return []*metav1.LabelSelector{nil}
		case len(r) == 1 && r[0].Operator == metav1.LabelSelectorOpIn:
			values[r[0].Key] = append(values[r[0].Key], r[0].Values...)
		default:
			fewest = append(fewest, &s)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		fewest = append(fewest, oneOf(key, values[key]))
	}
	if fewest == nil {
		return []*metav1.LabelSelector{nil}
	}
	return fewest
}

// listOf makes a list of a selector that may be left out.
func listOf(s *metav1.LabelSelector) []metav1.LabelSelector {
	return []metav1.LabelSelector{*cmp.Or(s, &metav1.LabelSelector{})}
}

// matches takes a nil selector to match everything, and an invalid one to match nothing.
func matches(s *metav1.LabelSelector, set labels.Set) bool {
	selector, err := metav1.LabelSelectorAsSelector(&listOf(s)[0])
	return err == nil && selector.Matches(set)
}

// setTimers carries over a hold time, and a keepalive time that anyvip allows with it. Zero stands for none.
func (t *translation) setTimers(object any, s *v1alpha1.BGPPeerSpec, hold, keepalive time.Duration) {
	if hold > 0 {
		s.HoldTime = v1alpha1.Duration(hold.String())
	}
	if keepalive > 0 && 2*keepalive <= hold {
		s.KeepaliveTime = v1alpha1.Duration(keepalive.String())
	} else {
		t.unexpressed(object, keepalive > 0, "a keepalive time without a hold time of at least twice its length")
	}
}

// setRouterID carries over a router ID. MetalLB too gives it to every node that the peer selects.
func (t *translation) setRouterID(object any, s *v1alpha1.BGPPeerSpec, id string) {
	s.RouterID = id
	if id != "" {
		t.note(object, "nodes of one AS must not share a routerID: remove it unless the peer selects one node")
	}
}

// bfd has one interval for both directions, so it takes the longer.
func bfd(receiveMilliseconds, transmitMilliseconds, multiplier int32) *v1alpha1.BFD {
	return &v1alpha1.BFD{Interval: v1alpha1.Duration(fmt.Sprint(max(receiveMilliseconds, transmitMilliseconds), "ms")), Multiplier: &multiplier}
}

// sourceSubnet picks exactly one source address.
func sourceSubnet(address string) string {
	if addr, err := netip.ParseAddr(address); err == nil {
		return netip.PrefixFrom(addr, addr.BitLen()).String()
	}
	return address
}

// noteIBGP warns of a difference: the other products reach an iBGP peer through routers without being told to.
func (t *translation) noteIBGP(object any, s v1alpha1.BGPPeerSpec) {
	if s.PeerASN != nil && *s.PeerASN == s.LocalASN && s.Address != "" && !s.Multihop {
		t.note(object, "if the iBGP peer %s is not on the nodes' own links, add multihop: true", s.Address)
	}
}

const bgpPort = 179
