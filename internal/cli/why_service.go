package cli

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/clusterstatus"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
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

// serviceKinds are kubectl's names for a Service.
var serviceKinds = []string{"service", "services", "svc"}

// isService reports whether why's arguments name a Service, or are an attempt at that.
func isService(args []string) bool {
	kind, _, found := strings.Cut(strings.Join(args, "/"), "/")
	return found && slices.Contains(serviceKinds, strings.ToLower(kind))
}

// serviceName reads service/NAMESPACE/NAME, or kubectl's spellings. With those, --namespace is the
// Service's, as it is to kubectl, and no longer says where anyvip is installed.
func serviceName(cmd *cobra.Command, flags *clusterFlags, args []string) (name client.ObjectKey, err error) {
	parts := strings.Split(strings.Join(args, "/"), "/")
	switch {
	case len(parts) > 3 || slices.Contains(parts, ""):
		return name, fmt.Errorf("%s does not name a Service: write service/NAME or service/NAMESPACE/NAME", strings.Join(args, " "))
	case len(parts) == 3:
		return client.ObjectKey{Namespace: parts[1], Name: parts[2]}, nil
	case cmd.Flags().Changed("namespace"):
		name.Namespace, flags.namespace = flags.namespace, v1alpha1.DefaultNamespace
	default:
		name.Namespace, _, err = flags.config().Namespace()
	}
	name.Name = parts[1]
	return name, err
}

// whyService explains the named Service.
func whyService(cmd *cobra.Command, flags *clusterFlags, name client.ObjectKey, node string) (serviceExplanation, error) {
	cluster, c, err := flags.overview(cmd)
	if err != nil {
		return serviceExplanation{}, err
	}
	svc := &corev1.Service{}
	if err := c.Get(cmd.Context(), name, svc); err != nil {
		return serviceExplanation{}, fmt.Errorf("in namespace %s: %w", name.Namespace, err)
	}
	return explainService(cmd.Context(), c, cluster, svc, node)
}

// whyServicesOn explains each Service that has an address, whichever controller gave it.
func whyServicesOn(ctx context.Context, c client.Client, cluster clusterstatus.Cluster, addr netip.Addr, node string) (all []serviceExplanation, err error) {
	var list corev1.ServiceList
	if err := c.List(ctx, &list, client.MatchingFieldsSelector{Selector: service.LoadBalancers}); err != nil {
		return nil, fmt.Errorf("no VIPAdvertisement has the address %v, and the Services cannot be read: %w", addr, err)
	}
	for i := range list.Items {
		if svc := &list.Items[i]; slices.Contains(service.Ingress(svc), addr) {
			e, err := explainService(ctx, c, cluster, svc, node)
			if err != nil {
				return nil, err
			}
			all = append(all, e)
		}
	}
	return all, nil
}

func explainService(ctx context.Context, c client.Client, cluster clusterstatus.Cluster, svc *corev1.Service, node string) (serviceExplanation, error) {
	s := service.Read(svc)
	e := serviceExplanation{Service: s.String(), Addresses: s.Addresses, Policy: string(svc.Spec.ExternalTrafficPolicy), Advice: advice{}}
	if _, err := cluster.Node(node); node != "" && err != nil {
		return e, err
	}
	e.fault(service.Granted(svc).Fault)
	if len(s.Addresses) == 0 {
		if e.Faults == nil {
			e.fault(whyUnallocated(svc))
		}
		return e, nil
	}
	var endpoints discoveryv1.EndpointSliceList
	if err := c.List(ctx, &endpoints, client.InNamespace(svc.Namespace), client.MatchingLabels{discoveryv1.LabelServiceName: svc.Name}); err != nil {
		return e, err
	}
	routes := cluster.ServiceReports().Routes(s, endpoints.Items)
	for _, o := range cluster.Advertisements {
		if entries, selected := routes[o.Name]; selected {
			e.addAdvertisement(o, entries, cluster, node)
		}
	}
	if e.Advertisements == nil {
		e.fault(clusterstatus.WhyNoAdvertisement)
	}
	return e, nil
}

// addAdvertisement shows the entries of one node, or of all.
func (e *serviceExplanation) addAdvertisement(o clusterstatus.Object, entries []clusterstatus.Entry, cluster clusterstatus.Cluster, only string) {
	x, announcing, selected := explanation{Advertisement: o.Name}, map[string]bool{}, map[string]bool{}
	for _, entry := range entries {
		shown := only == "" || only == entry.Node
		if shown {
			x.Nodes = append(x.Nodes, entry)
		}
		if entry.Reason == reason.NotSelected {
			continue
		}
		selected[entry.Node] = true
		if entry.Up() {
			announcing[entry.Node] = true
		}
		if shown {
			e.Advice.add(entry.Reason)
		}
	}
	x.Summary = fmt.Sprintf("%d/%d nodes announcing", len(announcing), len(selected))
	x.findCauses(o, cluster)
	for _, cause := range x.Causes {
		e.Advice.add(cause.Reason)
	}
	e.Advertisements = append(e.Advertisements, x)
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
