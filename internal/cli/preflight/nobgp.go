package preflight

import (
	"context"
	"net/netip"
	"slices"

	"anyvip.dev/anyvip/internal/agent/announce/powervs"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// This file judges the addresses that need no peer: those in the host's own subnets, and those of a PowerVS workspace.

func needsOwner(v decide.VIP, host decide.Host) bool {
	return v.PowerVS != nil || host.IsNeighbour(v.Address)
}

// worksWithoutPeers reports whether the config has addresses, and the host can do its part for them with no session.
func worksWithoutPeers(config spec.Config, node decide.Node, host decide.Host, vips []decide.VIP) bool {
	for _, v := range vips {
		if v.Excluded.OK() && !needsOwner(v, host) {
			return false
		}
	}
	isNear := func(pool spec.Pool) bool {
		return slices.ContainsFunc(pool.CIDRs, func(cidr netip.Prefix) bool { return host.IsNeighbour(cidr.Addr()) })
	}
	hasNearPool := slices.ContainsFunc(config.Pools, isNear)
	for _, set := range decide.RouteSets(config.Advertisements, node) {
		if set.Excluded.OK() && (set.Services == nil || !hasNearPool) {
			return false
		}
	}
	return hasNearPool || slices.ContainsFunc(vips, func(v decide.VIP) bool { return needsOwner(v, host) })
}

func judgeWorkspace(ctx context.Context, v decide.VIP, host decide.Host, secrets spec.Secrets) (Result, reason.Why) {
	if host.IsNeighbour(v.Address) {
		return Error, reason.Because(reason.AddressConflict, "%v is in a subnet of this host, and a PowerVS route must lead outside the workspace's subnets", v.Address)
	}
	why := powervs.Inspect(ctx, *v.PowerVS, secrets, v.Address)
	if !why.OK() {
		return Error, why
	}
	return OK, reason.Why{Message: "the key can read the workspace's routes, and none is in the way"}
}
