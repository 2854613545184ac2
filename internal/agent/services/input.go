// Package services announces what is a route and no address of the node: Services,
// and the networks of pods and ClusterIPs. It works in a goroutine of its own, one
// change at a time, so that no number of Services can delay a static VIP.
package services

import (
	"net/netip"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce/bgp"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
)

// Input is what the agent has decided. It must not be changed once set.
type Input struct {
	Sources []Source
	Outlets []Outlet
	// Taken are the addresses that no Service may have, and what each is.
	Taken map[netip.Addr]string
	// NodeIP is where the service proxy answers on a healthCheckNodePort.
	NodeIP netip.Addr
	// ClusterIPsRouted is true if any node may announce the Service networks.
	ClusterIPsRouted bool
	// Undecided is true while more sources or lanes may follow a predecessor's.
	Undecided bool
}

// Source is an advertisement that concerns this node. It has one of Services,
// ServiceCIDRs and Networks, unless the node's pod networks are unknown.
type Source struct {
	Name         string
	Weight       int
	Services     labels.Selector
	ServiceCIDRs bool
	Networks     []netip.Prefix
}

// Outlet is a session.
type Outlet struct {
	Feed *bgp.Feed
	// Lanes are in order of preference: a route takes the first that it can.
	Lanes []Lane
}

// Lane lets one family of a source's routes out.
type Lane struct {
	Source string
	IPv4   bool
	// Paths has their path at each Stage.
	Paths [Stages]*decide.Path
}

// Stage is how far a route is on its way out.
type Stage int

// The stages.
const (
	Normal Stage = iota
	// Eased has the path that decide.Session.Eased gives.
	Eased
	// Least has the lowest preference.
	Least
	Stages
)

func sameOutlets(a, b []Outlet) bool {
	return slices.EqualFunc(a, b, func(a, b Outlet) bool { return a.Feed == b.Feed && reflect.DeepEqual(a.Lanes, b.Lanes) })
}

// Report is what a Worker has to say. Its size does not depend on the number of
// Services, and it does not change as they come and go.
type Report struct {
	// Known is true once the routes are.
	Known bool
	// Proxy says why Services and their networks are not announced, or if Stale, why
	// they are at the lowest preference.
	Proxy   reason.Why
	Stale   bool
	Sources map[string]SourceReport
	// Err is a failure to set the host's guard routes.
	Err error
}

// SourceReport describes one source.
type SourceReport struct {
	Networks []netip.Prefix
	// IPv4 and IPv6 are true once the source has had a Service's route of that family.
	IPv4, IPv6 bool
	Held       []v1alpha1.HeldAddress
}

// offer is a source's wish for a route.
type offer struct {
	Advertisement string `json:"advertisement"`
	Weight        int    `json:"weight,omitempty"`
	Stage         Stage  `json:"-"`
}

func find(offers []offer, source string) (offer, bool) {
	if i := slices.IndexFunc(offers, func(o offer) bool { return o.Advertisement == source }); i >= 0 {
		return offers[i], true
	}
	return offer{}, false
}
