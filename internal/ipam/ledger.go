// Package ipam gives Services their addresses. It is pure. The Services'
// status is the only record: a Ledger is rebuilt from it after any restart.
package ipam

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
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
	defaultClass bool

	accounts map[types.NamespacedName]*account
	holders  map[netip.Addr][]*account
	sharing  map[shareKey][]*account
}

type shareKey struct{ namespace, value string }

// account is what the Ledger knows of one Service.
type account struct {
	request
	name    types.NamespacedName
	version string
	// granted is what the Service's status says that anyvip gave it.
	granted service.Grant
	// leaving are those of granted that the last decision left out.
	leaving []netip.Addr
	// pending were given to this version of the Service, and may be on their way to its status.
	pending []netip.Addr
	// inherited were put in its ingress by another controller, before anyvip served it.
	inherited []netip.Addr
	// foreign are its externalIPs, and its ingress if it is not ours to serve.
	foreign []netip.Addr
}

func (a *account) ours() []netip.Addr {
	return slices.Concat(a.granted.Addresses, a.pending, a.inherited)
}
func (a *account) all() []netip.Addr { return append(a.ours(), a.foreign...) }

// NewLedger returns an empty Ledger, which must Observe every Service before it
// decides. With defaultClass it also serves those that name no class.
func NewLedger(defaultClass bool) *Ledger {
	return &Ledger{
		defaultClass: defaultClass,
		accounts:     map[types.NamespacedName]*account{},
		holders:      map[netip.Addr][]*account{},
		sharing:      map[shareKey][]*account{},
	}
}

// Serves reports whether svc is for anyvip to give an address.
func (l *Ledger) Serves(svc *corev1.Service) bool {
	if svc.Spec.Type != corev1.ServiceTypeLoadBalancer {
		return false
	}
	if class := svc.Spec.LoadBalancerClass; class != nil {
		return *class == v1alpha1.LoadBalancerClass
	}
	// One that has our address keeps it, should anyvip cease to be the default.
	return l.defaultClass || len(service.Granted(svc).Addresses) > 0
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
	if l.Serves(svc) {
		a.request = readRequest(svc)
		a.granted = service.Granted(svc)
		a.inherited = without(service.Ingress(svc), a.granted.Addresses)
	} else {
		a.foreign = service.Ingress(svc)
	}
	for _, ip := range svc.Spec.ExternalIPs {
		if addr, err := netip.ParseAddr(ip); err == nil {
			a.foreign = append(a.foreign, addr)
		}
	}
	l.accounts[name] = a
	l.hold(a, a.all())
	if a.share != "" {
		key := shareKey{a.namespace, a.share}
		l.sharing[key] = append(l.sharing[key], a)
	}
	return true, old != nil && (old.share != "" || a.share != "" || len(without(old.all(), a.all())) > 0)
}

// Holds reports whether the named Service has any address.
func (l *Ledger) Holds(name types.NamespacedName) bool {
	a := l.accounts[name]
	return a != nil && len(a.all()) > 0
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
	remove(l.sharing, shareKey{a.namespace, a.share}, a)
}

func (l *Ledger) hold(a *account, addrs []netip.Addr) {
	for _, addr := range addrs {
		if !slices.Contains(l.holders[addr], a) {
			l.holders[addr] = append(l.holders[addr], a)
		}
	}
}

func remove[K comparable](index map[K][]*account, key K, a *account) {
	index[key] = slices.DeleteFunc(index[key], func(x *account) bool { return x == a })
	if len(index[key]) == 0 {
		delete(index, key)
	}
}
