package manifest

import (
	"cmp"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/spec"
)

// maxClusterSize leaves room for other operators' CRDs.
const maxClusterSize = 64 << 20

// ParseCluster is Parse for all that is applied to one cluster, as kustomize prints
// it. It passes over the objects that are no concern of an agent.
func ParseCluster(name string, r io.Reader) (*Objects, error) {
	l := newLoader(maxClusterSize)
	l.wholeCluster = true
	l.read(name, r)
	return l.result()
}

// passOver reports whether to skip one of a cluster's objects, because no agent reads it. It
// still validates HostSets and OSImages, and never skips a misspelt kind of anyvip's.
func (o *object) passOver(kind string, fields map[string]any) bool {
	apiVersion, _ := fields["apiVersion"].(string)
	meta, _ := fields["metadata"].(map[string]any)
	ours := v1alpha1.GroupVersion.String()
	switch {
	case kind == "" || kind == v1alpha1.KindVIPAdvertisement || strings.HasSuffix(kind, "List") && fields["items"] != nil:
		return false
	case kind == "Secret" && apiVersion == "v1":
		namespace := cmp.Or(meta["namespace"], any(v1alpha1.DefaultNamespace))
		return namespace != v1alpha1.DefaultNamespace || fields["sops"] != nil // encrypted
	case !strings.Contains(apiVersion, "anyvip"):
		// Other projects have a BGPPeer too, in groups of their own.
		return strings.Contains(apiVersion, "/") || apiVersion == "v1" && kind != v1alpha1.KindBGPPeer
	case kind == "HostSet":
		o.decode(fields, ours, &v1alpha1.HostSet{})
	case kind == "OSImage":
		o.decode(fields, ours, &v1alpha1.OSImage{})
	case kind != v1alpha1.KindBGPNodeState:
		return false
	}
	return true
}

// Cluster is one cluster's valid configuration.
type Cluster struct {
	Name   string
	Config spec.Config
}

// use is one object's claim on addresses.
type use struct {
	cluster, object string
	prefix          netip.Prefix
	best, worst     int // the ranks of its routes
	checks          []string
	pool            bool
}

// Shared finds the addresses that more than one object has. Where one object's routes
// all rank below the other's, as in a blue/green pair, that is a note and no error.
func Shared(clusters []Cluster) (errs Errors, notes []string) {
	var uses []use
	for _, c := range clusters {
		uses = append(uses, c.uses()...)
	}
	// In this order, a prefix is followed by all that are inside it.
	slices.SortStableFunc(uses, func(a, b use) int { return a.prefix.Compare(b.prefix) })
	var enclosing []use
	for _, u := range uses {
		enclosing = slices.DeleteFunc(enclosing, func(a use) bool { return !a.prefix.Overlaps(u.prefix) })
		if i := slices.IndexFunc(enclosing, u.conflictsWith); i >= 0 {
			errs = append(errs, Error{File: u.cluster, Object: u.object, Cause: u.sharedWith(enclosing[i]) +
				": use another address or, to fail over from one to the other, give one a greater standby"})
			continue
		}
		if i := slices.IndexFunc(enclosing, u.competesWith); i >= 0 {
			notes = append(notes, Error{File: u.cluster, Object: u.object, Cause: u.sharedWith(enclosing[i]) + "; their ranks differ, so one stands by for the other"}.Error())
		}
		enclosing = append(enclosing, u)
	}
	return errs, notes
}

func (c Cluster) uses() (uses []use) {
	var serviceRanks []int
	for _, a := range c.Config.Advertisements {
		if a.Services != nil {
			serviceRanks = append(serviceRanks, a.Standby, a.Rank(""))
		}
		u := use{cluster: c.Name, object: v1alpha1.KindVIPAdvertisement + "/" + a.Name, best: a.Standby, worst: a.Rank("")}
		for _, check := range a.Checks {
			u.checks = append(u.checks, check.Target())
		}
		for _, addr := range a.Addresses {
			u.prefix = netip.PrefixFrom(addr, addr.BitLen())
			uses = append(uses, u)
		}
	}
	for _, p := range c.Config.Pools {
		u := use{cluster: c.Name, object: v1alpha1.KindAddressPool + "/" + p.Name, pool: true}
		if serviceRanks != nil {
			u.best, u.worst = slices.Min(serviceRanks), slices.Max(serviceRanks)
		}
		for _, cidr := range p.CIDRs {
			u.prefix = cidr
			uses = append(uses, u)
		}
	}
	return uses
}

// competesWith reports whether two uses of an address lead to different backends. Within one
// cluster, a pool never competes, since it gives out no static VIP. Nor do two objects with
// the same checks, which announce one backend from different nodes.
func (u use) competesWith(v use) bool {
	return u.cluster != v.cluster || !u.pool && !v.pool && !slices.Equal(u.checks, v.checks)
}

// conflictsWith reports whether two uses compete, and neither always ranks below the other.
func (u use) conflictsWith(v use) bool {
	return u.competesWith(v) && u.best <= v.worst && v.best <= u.worst
}

func (u use) sharedWith(v use) string {
	what := u.prefix.String()
	if u.prefix.IsSingleIP() {
		what = u.prefix.Addr().String()
	}
	return fmt.Sprintf("%s is also used by %s in %s", what, v.object, v.cluster)
}
