// Package ipam gives Services their addresses. It is pure. The Services'
// status is the only record: a Ledger is rebuilt from it after any restart.
package ipam

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/service"
)

// Ledger knows which Service has which address. It is for one goroutine.
//
// An address is taken from the moment Decide gives it, since the write may land
// whatever it returns, and until a later version of the Service shows it unused.
// That is safe if each write is made conditional on the version decided upon.
type Ledger struct {
	Environment
	classes         Classes
	namespaceLabels func(namespace string) labels.Set

	accounts map[types.NamespacedName]*account
	holders  map[netip.Addr][]*account
	// askers has the Services that wish for each address, whichever controller they are for.
	askers  map[netip.Addr][]*account
	sharing map[string][]*account // by sharing key
}

// Classes says which Services anyvip serves, besides those of its own class.
type Classes struct {
	// Default includes the Services that name no class.
	Default bool
	// Others are the classes of load balancers that anyvip has replaced.
	Others []string
}

// account is what the Ledger knows of one Service.
type account struct {
	request
	name    types.NamespacedName
	version string
	// granted is what the Service's status says that anyvip gave it.
	granted service.Grant
	// erased were granted, but something has taken them out of its ingress.
	erased []netip.Addr
	// leaving are the present addresses that the last decision left out.
	leaving []netip.Addr
	// pending were given to this version of the Service, and may be on their way to its status.
	pending []netip.Addr
	// inherited were put in its ingress by another controller, before anyvip served it.
	inherited []netip.Addr
	// foreign are its ClusterIPs and externalIPs, and its ingress if it is not ours to serve.
	foreign []netip.Addr
}

// present returns the addresses in the Service's ingress, if anyvip serves it.
func (a *account) present() []netip.Addr { return slices.Concat(a.granted.Addresses, a.inherited) }
func (a *account) ours() []netip.Addr    { return append(a.present(), a.pending...) }
func (a *account) all() []netip.Addr     { return append(a.ours(), a.foreign...) }
func (a *account) wanted() []netip.Addr  { return slices.Concat(a.named, a.erased) }

// NewLedger returns an empty Ledger, which must Observe every Service before it decides.
func NewLedger(classes Classes, namespaceLabels func(namespace string) labels.Set) *Ledger {
	return &Ledger{
		classes:         classes,
		namespaceLabels: namespaceLabels,
		accounts:        map[types.NamespacedName]*account{},
		holders:         map[netip.Addr][]*account{},
		askers:          map[netip.Addr][]*account{},
		sharing:         map[string][]*account{},
	}
}

// Serves reports whether svc is for anyvip to give an address.
func (l *Ledger) Serves(svc *corev1.Service) bool {
	class := svc.Spec.LoadBalancerClass
	switch {
	case svc.Spec.Type != corev1.ServiceTypeLoadBalancer:
		return false
	case class == nil && l.classes.Default:
		return true
	case class != nil && (*class == v1alpha1.LoadBalancerClass || slices.Contains(l.classes.Others, *class)):
		return true
	}
	// One that has our address keeps it, should anyvip cease to serve its class.
	return len(service.Granted(svc).Addresses) > 0
}

// Observe records svc, unless a later version is known. It reports whether svc is
// that latest version, and whether another Service may now get an address that it could not,
// because svc released one or its sharing may have changed.
func (l *Ledger) Observe(svc *corev1.Service) (latest, released bool) {
	name := types.NamespacedName{Namespace: svc.Namespace, Name: svc.Name}
	old := l.accounts[name]
	if old != nil {
		if order, err := resourceversion.CompareResourceVersion(svc.ResourceVersion, old.version); err == nil && order <= 0 {
			return order == 0, false
		}
		l.Forget(name)
	}
	a := &account{name: name, version: svc.ResourceVersion}
	if svc.Spec.Type == corev1.ServiceTypeLoadBalancer {
		a.request = readRequest(svc)
	}
	if l.Serves(svc) {
		a.granted = service.Granted(svc)
		a.inherited = without(service.Ingress(svc), a.granted.Addresses)
		a.erased = without(service.Recorded(svc).Addresses, a.granted.Addresses)
	} else {
		a.foreign, a.share = service.Ingress(svc), ""
	}
	for _, ip := range slices.Concat(svc.Spec.ClusterIPs, svc.Spec.ExternalIPs) {
		if addr, err := netip.ParseAddr(ip); err == nil {
			a.foreign = append(a.foreign, addr)
		}
	}
	l.accounts[name] = a
	enter(l.holders, a, a.all())
	enter(l.askers, a, a.wanted())
	if a.share != "" {
		l.sharing[a.share] = append(l.sharing[a.share], a)
	}
	if old == nil {
		return true, false
	}
	shares := old.share != "" || a.share != "" || slices.ContainsFunc(a.ours(), func(addr netip.Addr) bool { return len(l.holders[addr]) > 1 })
	return true, shares || len(without(old.all(), a.all())) > 0 || len(without(old.wanted(), a.wanted())) > 0
}

// Holds reports whether the named Service has, or asks for, any address.
func (l *Ledger) Holds(name types.NamespacedName) bool {
	a := l.accounts[name]
	return a != nil && len(a.all())+len(a.wanted()) > 0
}

// Forget frees the addresses of a Service that is gone.
func (l *Ledger) Forget(name types.NamespacedName) {
	a := l.accounts[name]
	if a == nil {
		return
	}
	delete(l.accounts, name)
	for _, addr := range a.all() {
		remove(l.holders, addr, a)
	}
	for _, addr := range a.wanted() {
		remove(l.askers, addr, a)
	}
	remove(l.sharing, a.share, a)
}

func enter(index map[netip.Addr][]*account, a *account, addrs []netip.Addr) {
	for _, addr := range addrs {
		if !slices.Contains(index[addr], a) {
			index[addr] = append(index[addr], a)
		}
	}
}

func remove[K comparable](index map[K][]*account, key K, a *account) {
	index[key] = slices.DeleteFunc(index[key], func(x *account) bool { return x == a })
	if len(index[key]) == 0 {
		delete(index, key)
	}
}
