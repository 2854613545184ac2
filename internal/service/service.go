// Package service reads what matters to anyvip from Services and EndpointSlices,
// for the manager, the agent and the CLI alike. It is pure.
package service

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Service is a Service with the addresses that the manager gave it.
type Service struct {
	types.NamespacedName
	Labels    labels.Set
	Addresses []netip.Addr
	// Local is true of externalTrafficPolicy: Local.
	Local bool
	// Port is one of its ports, by which to see whether a proxy has its rules.
	Port Port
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
	s := &Service{
		NamespacedName: types.NamespacedName{Namespace: svc.Namespace, Name: svc.Name},
		Labels:         svc.Labels,
		Addresses:      Granted(svc).Addresses,
		Local:          svc.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		HealthPort:     uint16(svc.Spec.HealthCheckNodePort),
	}
	for _, p := range Ports(svc) {
		if s.Port.Number == 0 || s.Port.Protocol == corev1.ProtocolSCTP {
			s.Port = p
		}
	}
	return s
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
