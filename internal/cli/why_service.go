package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/clusterstatus"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

// serviceExplanation is what why says of a Service.
type serviceExplanation struct {
	Service   string       `json:"service"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
	Policy    string       `json:"externalTrafficPolicy,omitempty"`
	// Faults are those of the Service itself.
	Faults         []reason.Why  `json:"faults,omitempty"`
	Advertisements []explanation `json:"advertisements,omitempty"`
	Advice         advice        `json:"advice,omitempty"`
}

// isService reports whether why's argument is service/NAMESPACE/NAME, or an attempt at it.
func isService(arg string) bool {
	kind, _, found := strings.Cut(arg, "/")
	return found && slices.Contains([]string{"service", "services", "svc"}, kind)
}

func whyService(cmd *cobra.Command, flags *clusterFlags, output *format, arg, node string) error {
	parts := strings.Split(arg, "/")
	if len(parts) != 3 || parts[1] == "" || parts[2] == "" {
		return fmt.Errorf("%s does not name a Service: write service/NAMESPACE/NAME", arg)
	}
	c, err := flags.client(discoveryv1.AddToScheme)
	if err != nil {
		return err
	}
	svc, endpoints, err := readService(cmd.Context(), c, client.ObjectKey{Namespace: parts[1], Name: parts[2]})
	if err != nil {
		return err
	}
	cluster, _, err := flags.overview(cmd)
	if err == nil && node != "" {
		_, err = cluster.Node(node)
	}
	if err != nil {
		return err
	}
	e := explainService(cluster, svc, endpoints, node)
	return output.print(cmd, e, e.print)
}

func readService(ctx context.Context, c client.Client, name client.ObjectKey) (*corev1.Service, []discoveryv1.EndpointSlice, error) {
	svc, list := &corev1.Service{}, &discoveryv1.EndpointSliceList{}
	if err := c.Get(ctx, name, svc); err != nil {
		return nil, nil, fmt.Errorf("in namespace %s: %w", name.Namespace, err)
	}
	err := c.List(ctx, list, client.InNamespace(name.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: name.Name})
	return svc, list.Items, err
}

// explainService joins the agents' reports, which cover all Services at once, with what
// service.Catalog says of this one's endpoints. The agents decide by the same Catalog.
func explainService(c clusterstatus.Cluster, svc *corev1.Service, endpoints []discoveryv1.EndpointSlice, node string) serviceExplanation {
	s := service.Read(svc)
	e := serviceExplanation{Service: s.String(), Addresses: s.Addresses, Policy: string(svc.Spec.ExternalTrafficPolicy), Advice: advice{}}
	e.fault(service.Granted(svc).Fault)
	if len(s.Addresses) == 0 {
		if e.Faults == nil {
			e.fault(whyUnallocated(svc))
		}
		return e
	}
	if !s.Labels.Has(v1alpha1.ServiceLabel) {
		e.fault(reason.Because(reason.NotLabelled, "the Service lacks the label %s, so agents do not see it", v1alpha1.ServiceLabel))
		return e
	}
	seen := service.Changes{
		Services: map[types.NamespacedName]*service.Service{s.NamespacedName: s},
		Slices:   map[types.NamespacedName]*service.Slice{},
	}
	for i := range endpoints {
		if _, ok := endpoints[i].Labels[v1alpha1.ServiceLabel]; ok {
			seen.Slices[client.ObjectKeyFromObject(&endpoints[i])] = service.ReadSlice(&endpoints[i])
		} else {
			e.fault(reason.Because(reason.NotLabelled, "EndpointSlice %s lacks the label %s, so agents do not see it", endpoints[i].Name, v1alpha1.ServiceLabel))
		}
	}
	catalog := service.NewCatalog()
	catalog.Apply(time.Now(), seen, map[netip.Addr]bool{})
	for _, o := range c.Advertisements {
		selections := map[netip.Addr]service.Selection{}
		for _, addr := range s.Addresses {
			selections[addr] = catalog.Select(addr, serviceSelector(o))
		}
		if selections[s.Addresses[0]] != nil {
			x := explainServiceRoutes(c, o, s, selections, node)
			for _, entry := range x.Nodes {
				if entry.Reason != reason.NotSelected {
					e.Advice.add(entry.Reason)
				}
			}
			for _, cause := range x.Causes {
				e.Advice.add(cause.Reason)
			}
			e.Advertisements = append(e.Advertisements, x)
		}
	}
	if e.Advertisements == nil {
		e.fault(reason.Because(reason.NoAdvertisement, "no VIPAdvertisement has a services selector that matches the Service's labels"))
	}
	return e
}

func whyUnallocated(svc *corev1.Service) reason.Why {
	switch class := ptr.Deref(svc.Spec.LoadBalancerClass, ""); {
	case svc.Spec.Type != corev1.ServiceTypeLoadBalancer:
		return reason.Because(reason.OtherClass, "its type is %s", svc.Spec.Type)
	case class == "":
		return reason.Because(reason.OtherClass, "it has no loadBalancerClass, and no manager with --default-load-balancer has seen it")
	case class != v1alpha1.LoadBalancerClass:
		return reason.Because(reason.OtherClass, "its loadBalancerClass is %s", class)
	}
	return reason.Because(reason.AwaitingManager, "the manager has not looked at the Service yet")
}

// serviceSelector is nil unless o is an advertisement of Services. If only files define it,
// its selector is unknown, and it is taken to select all.
func serviceSelector(o clusterstatus.Object) labels.Selector {
	if obj, ok := o.Resource.(*v1alpha1.VIPAdvertisement); ok {
		adv, _ := spec.ParseAdvertisement(obj) // The nodes report any error.
		return adv.Services
	}
	if slices.Contains(o.Addresses, v1alpha1.IPv4Services) || slices.Contains(o.Addresses, v1alpha1.IPv6Services) {
		return labels.Everything()
	}
	return nil
}

func explainServiceRoutes(c clusterstatus.Cluster, o clusterstatus.Object, s *service.Service, selections map[netip.Addr]service.Selection, only string) explanation {
	byNode := map[string][]clusterstatus.Entry{}
	for _, entry := range o.Entries {
		byNode[entry.Node] = append(byNode[entry.Node], entry)
	}
	x, announcing, selected := explanation{Advertisement: o.Name}, map[string]bool{}, map[string]bool{}
	for _, addr := range s.Addresses {
		for _, n := range c.Nodes {
			if byNode[n.Name] == nil {
				continue
			}
			entry := serviceEntry(byNode[n.Name], addr)
			if entry.Reason != reason.NotSelected {
				selected[n.Name] = true
			}
			if entry.Peers != nil {
				verdict := selections[addr].On(n.Name)
				if why := cmp.Or(verdict.Why, heldOn(n, o.Name, addr)); !why.OK() {
					entry.State, entry.Reason, entry.Message, entry.Peers = string(v1alpha1.VIPWithdrawn), why.Reason, why.Message, nil
					if why.Reason == reason.Progressing {
						entry.State = clusterstatus.StateUnknown
					}
				} else if s.Local && entry.Up() {
					entry.Message = fmt.Sprintf("announced to %s; ready endpoints here: %d", strings.Join(entry.Peers, " and "), verdict.LocalEndpoints)
				}
			}
			if entry.Up() {
				announcing[n.Name] = true
			}
			if only == "" || only == n.Name {
				x.Nodes = append(x.Nodes, entry)
			}
		}
	}
	x.Summary = fmt.Sprintf("%d/%d nodes announcing", len(announcing), len(selected))
	x.findCauses(o, c.Peers)
	return x
}

// serviceEntry picks a node's entry for addr's family. Until it has had such a route, it has only another.
func serviceEntry(entries []clusterstatus.Entry, addr netip.Addr) clusterstatus.Entry {
	family := v1alpha1.IPv6Services
	if addr.Is4() {
		family = v1alpha1.IPv4Services
	}
	entry := entries[max(0, slices.IndexFunc(entries, func(e clusterstatus.Entry) bool { return e.Address == family }))]
	entry.Address = addr.String()
	return entry
}

func heldOn(n clusterstatus.Node, advertisement string, addr netip.Addr) (why reason.Why) {
	for _, v := range n.Report.VIPs {
		if v.Advertisement != advertisement {
			continue
		}
		for _, h := range v.Held {
			if h.Address == addr.String() {
				return reason.Why{Reason: h.Reason, Message: h.Message}
			}
		}
		if len(v.Held) == v1alpha1.MaxHeld {
			why = reason.Because(reason.Progressing, "the node holds back more addresses than it lists; the first because %s", v.Held[0].Message)
		}
	}
	return why
}

func (e *serviceExplanation) fault(why reason.Why) {
	if !why.OK() {
		e.Faults = append(e.Faults, why)
		e.Advice.add(why.Reason)
	}
}

func (e serviceExplanation) print(w io.Writer) {
	if len(e.Addresses) == 0 {
		fmt.Fprintf(w, "Service %s has no address from anyvip\n", e.Service)
	} else {
		fmt.Fprintf(w, "Service %s has %s, with externalTrafficPolicy %s\n", e.Service, strings.Trim(fmt.Sprint(e.Addresses), "[]"), e.Policy)
	}
	for _, f := range e.Faults {
		fmt.Fprintln(w, because(f.Reason, f.Message))
	}
	for _, x := range e.Advertisements {
		fmt.Fprintln(w)
		x.print(w)
	}
	e.Advice.print(w)
}
