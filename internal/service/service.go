// Package service reads what matters to anyvip from Services and EndpointSlices,
// for the manager, the agent and the CLI alike. It is pure.
package service

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
)

// LoadBalancers selects the Services that can have an address. The API server applies it.
var LoadBalancers = fields.OneTermEqualSelector("spec.type", string(corev1.ServiceTypeLoadBalancer))

// Service is a Service with the addresses that the manager gave it.
type Service struct {
	types.NamespacedName
	Labels    Labels
	Addresses []netip.Addr
	// Origins names the pool of each of the Addresses, as the manager recorded it.
	Origins []string
	// Local is true of externalTrafficPolicy: Local.
	Local bool
	// Port is one of its ports, by which to see whether a proxy has its rules.
	Port Port
	// BeyondTCP is true if any of its ports has another protocol.
	BeyondTCP bool
	// HealthPort is where each node's proxy says whether it has a local endpoint; 0 if nowhere.
	HealthPort uint16
}

// Port is a port of one protocol.
type Port struct {
	Protocol corev1.Protocol
	Number   uint16
}

// Read reduces svc.
func Read(svc *corev1.Service) *Service {
	grant := Granted(svc)
	s := &Service{
		NamespacedName: types.NamespacedName{Namespace: svc.Namespace, Name: svc.Name},
		Labels:         LabelsOf(svc.Labels),
		Addresses:      grant.Addresses,
		Local:          svc.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		HealthPort:     uint16(svc.Spec.HealthCheckNodePort),
	}
	for _, addr := range grant.Addresses {
		s.Origins = append(s.Origins, grant.Origins[addr])
	}
	for _, p := range Ports(svc) {
		if s.Port.Number == 0 || s.Port.Protocol == corev1.ProtocolSCTP {
			s.Port = p
		}
		s.BeyondTCP = s.BeyondTCP || p.Protocol != corev1.ProtocolTCP
	}
	return s
}

func (s *Service) origin(addr netip.Addr) string {
	if i := slices.Index(s.Addresses, addr); i >= 0 && i < len(s.Origins) {
		return s.Origins[i]
	}
	return ""
}

// Ports lists the ports of svc.
func Ports(svc *corev1.Service) (ports []Port) {
	for _, p := range svc.Spec.Ports {
		ports = append(ports, Port{p.Protocol, uint16(p.Port)})
	}
	return ports
}

// Ingress lists the addresses in the status of svc, whoever wrote them.
func Ingress(svc *corev1.Service) (addrs []netip.Addr) {
	for _, in := range svc.Status.LoadBalancer.Ingress {
		if a, err := netip.ParseAddr(in.IP); err == nil {
			addrs = append(addrs, a)
		}
	}
	return addrs
}
