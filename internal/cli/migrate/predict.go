package migrate

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/ipam"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

// Change is what a move does to a Service's addresses.
type Change string

// The changes.
const (
	Kept    Change = "Kept"
	Changed Change = "Changed"
	// New is for a Service that had no address. Unless it asks for this one, it may get another.
	New       Change = "New"
	NoAddress Change = "NoAddress"
	// NotMoved is for a Service that stays with its controller.
	NotMoved Change = "NotMoved"
)

// Outcome is what a move does to one Service.
type Outcome struct {
	Service  string       `json:"service"`
	Before   []netip.Addr `json:"before,omitempty"`
	After    []netip.Addr `json:"after,omitempty"`
	Change   Change       `json:"change"`
	Warnings []string     `json:"warnings,omitempty"`
}

// takesOver reports whether a Service is for one of the products, or for anyvip already. MetalLB's class has no fixed name.
func takesOver(svc *corev1.Service) bool {
	class := ptr.Deref(svc.Spec.LoadBalancerClass, "")
	known := []string{"", v1alpha1.LoadBalancerClass, "kube-vip.io/kube-vip-class", "io.cilium/bgp-control-plane"}
	return svc.Spec.Type == corev1.ServiceTypeLoadBalancer && (slices.Contains(known, class) || strings.Contains(class, "metallb"))
}

// services returns the Services in order of name. Those from files get the defaults that the API server would give them.
func (t *translation) services() []corev1.Service {
	all := typed[corev1.Service](t, "", "Service")
	for i := range all {
		svc := &all[i]
		svc.Namespace = cmp.Or(svc.Namespace, metav1.NamespaceDefault)
		for j := range svc.Spec.Ports {
			svc.Spec.Ports[j].Protocol = cmp.Or(svc.Spec.Ports[j].Protocol, corev1.ProtocolTCP)
		}
		if svc.Spec.IPFamilies == nil {
			svc.Spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
			if ptr.Deref(svc.Spec.IPFamilyPolicy, corev1.IPFamilyPolicySingleStack) != corev1.IPFamilyPolicySingleStack {
				svc.Spec.IPFamilies = append(svc.Spec.IPFamilies, corev1.IPv6Protocol)
			}
		}
	}
	slices.SortFunc(all, func(a, b corev1.Service) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// withExisting adds anyvip's resources that exist already, less those that applying the plan would replace.
func withExisting[T any](t *translation, kind string, planned []T) []T {
	all := slices.Clone(planned)
	for _, obj := range typed[T](t, v1alpha1.GroupVersion.Group, kind) {
		if name := any(&obj).(metav1.Object).GetName(); freeName(name, planned) == name {
			all = append(all, obj)
		} else {
			t.note(kind+"/"+name, "anyvip has one of this name already, which applying these resources would change")
		}
	}
	return all
}

// predict runs the manager's own allocator.
func (t *translation) predict() {
	var cluster ipam.Cluster
	cluster.Advertisements.Items = withExisting(t, v1alpha1.KindVIPAdvertisement, t.Advertisements)
	cluster.Peers.Items = withExisting(t, v1alpha1.KindBGPPeer, t.Peers)
	cluster.States.Items = typed[v1alpha1.BGPNodeState](t, v1alpha1.GroupVersion.Group, v1alpha1.KindBGPNodeState)
	cluster.Nodes.Items = typed[corev1.Node](t, "", "Node")
	cluster.ServiceCIDRs.Items = typed[networkingv1.ServiceCIDR](t, networkingv1.GroupName, "ServiceCIDR")
	poolObjects := withExisting(t, v1alpha1.KindAddressPool, t.Pools)
	for i := range t.Pools {
		poolObjects[i].CreationTimestamp = metav1.Now() // Where two pools overlap, the older stands.
	}
	pools, refused := ipam.AdmitPools(poolObjects)
	for _, name := range slices.Sorted(maps.Keys(refused)) {
		t.note(v1alpha1.KindAddressPool+"/"+name, "%s", refused[name].Message)
	}
	var advertisements []spec.Advertisement
	for i := range cluster.Advertisements.Items {
		adv, _ := spec.ParseAdvertisement(&cluster.Advertisements.Items[i]) // They have been validated.
		advertisements = append(advertisements, adv)
	}

	services := t.services()
	ledger := ipam.NewLedger(t.classes(services), t.namespaceLabels())
	ledger.Environment = ipam.NewEnvironment(pools, &cluster)
	for i := range services {
		ledger.Observe(&services[i])
	}
	for i := range services {
		if svc := &services[i]; svc.Spec.Type == corev1.ServiceTypeLoadBalancer {
			t.Services = append(t.Services, outcome(ledger, svc, advertisements))
		}
	}
}

// classes says which Services the manager must serve, and gives its flags for that.
func (t *translation) classes(services []corev1.Service) (classes ipam.Classes) {
	classes.Default = !slices.ContainsFunc(services, func(svc corev1.Service) bool { return takesOver(&svc) }) // With none to go by, that is the usual.
	for _, svc := range services {
		switch class := ptr.Deref(svc.Spec.LoadBalancerClass, ""); {
		case !takesOver(&svc) || class == v1alpha1.LoadBalancerClass:
		case class == "":
			classes.Default = true
		case !slices.Contains(classes.Others, class):
			classes.Others = append(classes.Others, class)
			t.ManagerFlags = append(t.ManagerFlags, "--load-balancer-class="+class)
		}
	}
	if classes.Default {
		t.ManagerFlags = append(t.ManagerFlags, "--default-load-balancer")
	}
	return classes
}

// namespaceLabels gives a namespace that is not among the objects only the label that every namespace has.
func (t *translation) namespaceLabels() func(name string) labels.Set {
	known := map[string]labels.Set{}
	for _, namespace := range typed[corev1.Namespace](t, "", "Namespace") {
		known[namespace.Name] = namespace.Labels
	}
	return func(name string) labels.Set {
		return labels.Merge(known[name], labels.Set{corev1.LabelMetadataName: name})
	}
}

// featureAnnotations begin the annotations that ask for something which anyvip does not do.
var featureAnnotations = []string{
	"kube-vip.io/ignore", "kube-vip.io/egress", "kube-vip.io/forwardUPNP", "kube-vip.io/ddns", "kube-vip.io/loadbalancerHostname",
	"lbipam.cilium.io/sharing-permit-different-pods",
}

func outcome(ledger *ipam.Ledger, svc *corev1.Service, advertisements []spec.Advertisement) Outcome {
	name := client.ObjectKeyFromObject(svc)
	o := Outcome{Service: name.String(), Before: service.Ingress(svc)}
	if !ledger.Serves(svc) {
		o.After, o.Change = o.Before, NotMoved
		o.Warnings = []string{"its class is " + ptr.Deref(svc.Spec.LoadBalancerClass, "") + "; --load-balancer-class would move it"}
		return o
	}
	grant := ledger.Decide(name)
	o.After = grant.Addresses
	lost := slices.DeleteFunc(slices.Clone(o.Before), func(addr netip.Addr) bool { return slices.Contains(o.After, addr) })
	switch {
	case len(lost) > 0:
		o.Change = Changed
	case len(o.After) == 0:
		o.Change = NoAddress
	case len(o.Before) == 0:
		o.Change = New
	default:
		o.Change = Kept
	}

	for _, addr := range lost {
		o.Warnings = append(o.Warnings, cmp.Or(ledger.WhyTaken(addr, true).Message, "it has, or asks for, another address than "+addr.String()))
	}
	if !grant.Fault.OK() {
		o.Warnings = append(o.Warnings, string(grant.Fault.Reason)+": "+grant.Fault.Message)
	}
	moved := svc.DeepCopy()
	grant.Write(moved)
	s, scope := service.Read(moved), service.NewScope(advertisements, ledger.Pools)
	for _, addr := range o.After {
		if !slices.ContainsFunc(advertisements, func(adv spec.Advertisement) bool { return scope.Selects(&adv, s, addr) }) {
			o.Warnings = append(o.Warnings, "no advertisement announces "+addr.String())
		}
	}
	for _, key := range slices.Sorted(maps.Keys(svc.Annotations)) {
		if slices.ContainsFunc(featureAnnotations, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			o.Warnings = append(o.Warnings, key+" has no effect")
		}
	}
	if slices.Contains(svc.Finalizers, cloudFinalizer) {
		o.Warnings = append(o.Warnings, "remove the finalizer "+cloudFinalizer+" afterwards, or the Service cannot be deleted")
	}
	return o
}

// cloudFinalizer is added and removed by a cloud provider, such as kube-vip's.
const cloudFinalizer = "service.kubernetes.io/load-balancer-cleanup"
