package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// VIPAdvertisement makes the selected nodes announce addresses while their
// local health checks pass.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=vip;vips,categories=anyvip
// +kubebuilder:subresource:status
type VIPAdvertisement struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec VIPAdvertisementSpec `json:"spec"`
	// +optional
	Status VIPAdvertisementStatus `json:"status,omitzero"`
}

// VIPAdvertisementSpec says what to announce, from where, and when.
type VIPAdvertisementSpec struct {
	// Addresses are the VIPs: up to 64 IPv4 or IPv6 addresses, with no prefix length.
	// +optional
	Addresses []string `json:"addresses,omitempty"`

	// NodeSelector picks the nodes that announce. Left out, all do.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// PeerSelector picks, by their labels, the BGPPeers to announce to. Left out, all.
	// +optional
	PeerSelector *metav1.LabelSelector `json:"peerSelector,omitempty"`

	// HealthChecks, up to 8, must all pass on a node for it to announce.
	// +optional
	HealthChecks []HealthCheck `json:"healthChecks,omitempty"`
	// AlwaysHealthy announces with no checks.
	// +optional
	AlwaysHealthy bool `json:"alwaysHealthy,omitempty"`

	// Communities, up to 32, are each "65000:100", a large "4200000001:1:2",
	// no-export or no-advertise.
	// +optional
	Communities []string `json:"communities,omitempty"`
	// LocalPreference is sent to iBGP peers: 10 or more, by default 100.
	// +optional
	LocalPreference *int64 `json:"localPreference,omitempty"`
	// Standby, from 0 to 4, makes the route less preferred than any with a lower number.
	// +optional
	Standby int32 `json:"standby,omitempty"`
	// PreferredNodes names up to 3 nodes, best first. Traffic goes to the first
	// healthy one alone, and to the other nodes only if there is none.
	// +optional
	PreferredNodes []string `json:"preferredNodes,omitempty"`
	// Weight, from 1 to 1000, is each node's share of the traffic on switches
	// that honour the link-bandwidth community.
	// +optional
	Weight *int32 `json:"weight,omitempty"`
	// DrainTime is how long a leaving node announces at the lowest preference
	// before it withdraws: up to 10m, by default 5s.
	// +optional
	DrainTime Duration `json:"drainTime,omitempty"`
	// Suspend drains the addresses from every node.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// HealthCheck probes a backend on the node itself. Set exactly one of http and tcp.
type HealthCheck struct {
	// HTTP passes on a status from 200 to 299. Redirects are not followed.
	// +optional
	HTTP *HTTPCheck `json:"http,omitempty"`
	// TCP passes when a connection is accepted.
	// +optional
	TCP *TCPCheck `json:"tcp,omitempty"`
	// Interval between probes, from 20ms to 1m. The default is 250ms.
	// +optional
	Interval Duration `json:"interval,omitempty"`
	// Timeout of one probe, from 20ms to 1m. The default is 1s.
	// +optional
	Timeout Duration `json:"timeout,omitempty"`
	// FailureThreshold is how many probes in a row must fail, from 1 to 1000.
	// The default is 2. A refused connection counts at once.
	// +optional
	FailureThreshold *int32 `json:"failureThreshold,omitempty"`
}

// HTTPCheck is a GET request.
type HTTPCheck struct {
	// URL is http or https, to localhost or one of the node's own addresses.
	URL string `json:"url"`
	// CA verifies an https server. Without it, a loopback server is not
	// verified, and any other is verified against the system's roots.
	// +optional
	CA *Credential `json:"ca,omitempty"`
	// ClientCert is a PEM certificate to present. It needs ca and clientKey.
	// +optional
	ClientCert *Credential `json:"clientCert,omitempty"`
	// ClientKey is the PEM key of clientCert.
	// +optional
	ClientKey *Credential `json:"clientKey,omitempty"`
	// Token is sent as a bearer token. It needs ca.
	// +optional
	Token *Credential `json:"token,omitempty"`
}

// Credential says where to find a certificate, key or token. Set exactly one field.
type Credential struct {
	// File is an absolute path that the agent can read. Agents of the DaemonSet
	// see only the host's /etc/anyvip.
	// +optional
	File string `json:"file,omitempty"`
	// SecretRef names a key of a Secret.
	// +optional
	SecretRef *SecretKeyRef `json:"secretRef,omitempty"`
}

// TCPCheck connects to a port on localhost.
type TCPCheck struct {
	// Port to connect to.
	Port int32 `json:"port"`
}

// VIPAdvertisementStatus sums up the nodes' announcements.
type VIPAdvertisementStatus struct {
	// ObservedGeneration is the version of the spec that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Summary counts the selected nodes, as in "3/3 nodes announcing".
	// +optional
	Summary string `json:"summary,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// VIPAdvertisementList is a list of VIPAdvertisements.
//
// +kubebuilder:object:root=true
type VIPAdvertisementList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []VIPAdvertisement `json:"items"`
}

func init() { register(&VIPAdvertisement{}, &VIPAdvertisementList{}) }
