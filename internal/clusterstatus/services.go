package clusterstatus

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

// ServiceReports is what the nodes say of Services. Each reports on all of them at once, so that its
// report stays small. The state of one Service follows from that and from its endpoints.
// Two ServiceReports that are deeply equal give every Service the same state.
type ServiceReports struct {
	scope          service.Scope
	advertisements []advertisementReports
}

type advertisementReports struct {
	spec.Advertisement
	nodes []nodeReport
}

// nodeReport is what one node says of one advertisement.
type nodeReport struct {
	// entries has one for each IP family.
	entries []Entry
	held    []v1alpha1.HeldAddress
	limits  peerLimits
}

// ServiceReports gathers the reports on the advertisements of Services.
func (c Cluster) ServiceReports() *ServiceReports {
	held := map[[2]string][]v1alpha1.HeldAddress{} // by advertisement and node
	limits := map[string]peerLimits{}              // by node
	for _, n := range c.Nodes {
		limits[n.Name] = readLimits(n.Report.Sessions)
		for _, v := range n.Report.VIPs {
			if len(v.Held) > 0 {
				held[[2]string{v.Advertisement, n.Name}] = v.Held
			}
		}
	}
	reports := &ServiceReports{}
	var specs []spec.Advertisement
	for _, o := range c.Advertisements {
		a := advertisementReports{Advertisement: o.serviceSpec()}
		if a.Services == nil {
			continue
		}
		for i, e := range o.Entries {
			if i == 0 || e.Node != o.Entries[i-1].Node {
				a.nodes = append(a.nodes, nodeReport{held: held[[2]string{o.Name, e.Node}], limits: limits[e.Node]})
			}
			last := &a.nodes[len(a.nodes)-1]
			last.entries = append(last.entries, e)
		}
		reports.advertisements, specs = append(reports.advertisements, a), append(specs, a.Advertisement)
	}
	reports.scope = service.NewScope(specs, nil)
	return reports
}

// serviceSpec says which Services o selects. If only files define it, that is unknown, and it is taken to select all.
func (o Object) serviceSpec() spec.Advertisement {
	if obj, ok := o.Resource.(*v1alpha1.VIPAdvertisement); ok {
		adv, _ := spec.ParseAdvertisement(obj) // The nodes report any error.
		return adv
	}
	if slices.Contains(o.Addresses, v1alpha1.IPv4Services) || slices.Contains(o.Addresses, v1alpha1.IPv6Services) {
		return spec.Advertisement{Name: o.Name, Services: labels.Everything()}
	}
	return spec.Advertisement{}
}

// ServiceRoutes has, for each advertisement that selects a Service, an entry for each of its addresses on each node.
type ServiceRoutes map[string][]Entry

// Routes joins the reports with what service.Catalog says of a Service's endpoints. The agents decide by the same Catalog.
func (r *ServiceReports) Routes(s *service.Service, endpoints []discoveryv1.EndpointSlice) ServiceRoutes {
	seen := service.Changes{
		Services: map[types.NamespacedName]*service.Service{s.NamespacedName: s},
		Slices:   map[types.NamespacedName]*service.Slice{},
	}
	for i := range endpoints {
		seen.Slices[types.NamespacedName{Name: endpoints[i].Name}] = service.ReadSlice(&endpoints[i])
	}
	catalog := service.NewCatalog()
	catalog.Apply(time.Time{}, seen, map[netip.Addr]bool{})
	routes := ServiceRoutes{}
	for _, a := range r.advertisements {
		for _, addr := range s.Addresses {
			selection := catalog.Select(addr, &a.Advertisement, r.scope)
			if selection == nil {
				continue
			}
			entries := slices.Grow(routes[a.Name], len(a.nodes))
			for _, n := range a.nodes {
				entries = append(entries, n.entry(addr, selection))
			}
			routes[a.Name] = entries
		}
	}
	return routes
}

// entry gives the node's state for one address. Until it has had a route of that IP family, it reports only on the other.
func (n nodeReport) entry(addr netip.Addr, selection service.Selection) Entry {
	family := v1alpha1.IPv6Services
	if addr.Is4() {
		family = v1alpha1.IPv4Services
	}
	entry := n.entries[max(0, slices.IndexFunc(n.entries, func(e Entry) bool { return e.Address == family }))]
	entry.Address = addr.String()
	if entry.Peers == nil && (entry.Subnets == nil || entry.State == string(v1alpha1.VIPWithdrawn)) {
		return entry
	}
	verdict := selection.On(entry.Node)
	var whyNoRoom reason.Why
	entry.Peers, whyNoRoom = n.limits.withRoomFor(addr, entry.Peers)
	uncarried := entry.whyUncarried(addr)
	if !uncarried.OK() {
		uncarried = cmp.Or(whyNoRoom, uncarried)
	}
	if why := cmp.Or(verdict.Why, uncarried, n.whyHeld(addr)); !why.OK() {
		entry.State, entry.Reason, entry.Message, entry.Peers = string(v1alpha1.VIPWithdrawn), why.Reason, why.Message, nil
		if why.Reason == reason.Progressing {
			entry.State = StateUnknown
		}
	} else if verdict.LocalEndpoints > 0 && entry.Up() {
		entry.Message = fmt.Sprintf("announced to %s; ready endpoints here: %d", cmp.Or(strings.Join(entry.Peers, " and "), "the subnet"), verdict.LocalEndpoints)
	}
	return entry
}

// whyUncarried says why a node that has only layer 2 cannot announce an address.
func (e Entry) whyUncarried(addr netip.Addr) reason.Why {
	near := slices.ContainsFunc(e.Subnets, func(subnet string) bool {
		prefix, _ := netip.ParsePrefix(subnet) // An invalid prefix contains nothing.
		return prefix.Contains(addr)
	})
	if near || e.Peers != nil {
		return reason.Why{}
	}
	return reason.Because(reason.NoPeer, "%v is in none of the node's subnets (%s), and no BGP session carries it", addr, strings.Join(e.Subnets, ", "))
}

func (n nodeReport) whyHeld(addr netip.Addr) reason.Why {
	address := addr.String()
	for _, h := range n.held {
		block, _ := netip.ParsePrefix(h.Address) // It is invalid, and contains nothing, if the entry is one address.
		if h.Address == address || block.Contains(addr) {
			return reason.Why{Reason: h.Reason, Message: h.Message}
		}
	}
	if len(n.held) == v1alpha1.MaxHeld {
		return reason.Because(reason.Progressing, "the node holds back more addresses than it lists; the first because %s", n.held[0].Message)
	}
	return reason.Why{}
}

// WhyNoAdvertisement is the fault of an address that no advertisement selects.
var WhyNoAdvertisement = reason.Because(reason.NoAdvertisement, "no VIPAdvertisement selects both the Service's labels and the pool of its address")

// Announced says whether a Service is announced, and from how many nodes. Of two addresses, the one with fewer nodes counts.
func (routes ServiceRoutes) Announced(addrs []netip.Addr) (fewest int, condition Condition) {
	for i, addr := range addrs {
		if nodes, c := routes.announced(addr.String()); i == 0 || nodes < fewest {
			fewest, condition = nodes, c
		}
	}
	return fewest, condition
}

func (routes ServiceRoutes) announced(address string) (int, Condition) {
	if len(routes) == 0 {
		return 0, Condition{metav1.ConditionFalse, WhyNoAdvertisement.Reason, WhyNoAdvertisement.Message}
	}
	announcing := map[string]bool{}
	var selected, excluded []Entry
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		for _, e := range routes[name] {
			switch {
			case e.Address != address || e.Reason == reason.NotSelected:
			case e.Up():
				announcing[e.Node] = true
			case e.Reason == reason.NodeExcluded:
				excluded = append(excluded, e)
			default:
				selected = append(selected, e)
			}
		}
	}
	switch {
	case len(announcing) == 1:
		return 1, Condition{metav1.ConditionTrue, reason.Announced, "announced from 1 node"}
	case len(announcing) > 1:
		return len(announcing), Condition{metav1.ConditionTrue, reason.Announced, fmt.Sprintf("announced from %d nodes", len(announcing))}
	case selected == nil && excluded == nil:
		return 0, Condition{metav1.ConditionFalse, reason.NoNodes, "no VIPAdvertisement for " + address + " selects a node"}
	case selected == nil:
		selected = excluded
	}
	commonest := GroupByReason(selected)[0]
	condition := Condition{metav1.ConditionFalse, commonest.reason(), clip("no node announces " + address + ": " + commonest.Message)}
	if reason.Lookup(condition.Reason).Class == reason.Transient {
		condition.Status = metav1.ConditionUnknown
	}
	return 0, condition
}
