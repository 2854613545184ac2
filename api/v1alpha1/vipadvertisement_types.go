package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// VIPAdvertisement makes the selected nodes announce addresses while their
// local health checks pass.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=vip;vips,categories=anyvip
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Addresses",type=string,JSONPath=`.spec.addresses`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.summary`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Degraded")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Degraded")].message`,priority=1
type VIPAdvertisement struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec VIPAdvertisementSpec `json:"spec"`
	// +optional
	// +kubebuilder:default={"observedGeneration":-1}
	Status VIPAdvertisementStatus `json:"status,omitzero"`
}

// VIPAdvertisementSpec says what to announce, from where, and when.
//
// +kubebuilder:validation:XValidation:rule=`[has(self.addresses) && size(self.addresses) > 0, has(self.services), self.?podCIDRs.orValue(false), self.?serviceCIDRs.orValue(false)].exists_one(x, x)`,message=`set exactly one of addresses, services, podCIDRs and serviceCIDRs`
// +kubebuilder:validation:XValidation:rule=`!has(self.addresses) || size(self.addresses) == 0 || has(self.healthChecks) && size(self.healthChecks) > 0 || self.?alwaysHealthy.orValue(false)`,message=`add a check, or set alwaysHealthy: true to announce whatever the backend's state`,fieldPath=".healthChecks"
// +kubebuilder:validation:XValidation:rule=`!has(self.healthChecks) || size(self.healthChecks) == 0 || !self.?alwaysHealthy.orValue(false)`,message=`cannot be set together with healthChecks`,fieldPath=".alwaysHealthy"
// +kubebuilder:validation:XValidation:rule=`!has(self.healthChecks) || !has(self.addresses) || self.healthChecks.all(c, !has(c.http) || !isIP(c.http.url.find(r"//(\[[^\]]*|[^/:?]*)").replace("//[", "").replace("//", "")) || !(ip(c.http.url.find(r"//(\[[^\]]*|[^/:?]*)").replace("//[", "").replace("//", "")) in self.addresses.map(a, isIP(a), ip(a))))`,message=`a node holds the VIP only after its checks pass: use localhost`,fieldPath=".healthChecks"
// +kubebuilder:validation:XValidation:rule=`!has(self.powerVS) || has(self.addresses) && size(self.addresses) > 0 && self.addresses.all(a, !a.contains(":"))`,message=`needs addresses, and all of them must be IPv4`,fieldPath=".powerVS"
type VIPAdvertisementSpec struct {
	// Addresses are the VIPs: up to 64 IPv4 or IPv6 addresses, with no prefix length.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=45
	// +kubebuilder:validation:items:XValidation:rule=`isIP(self) && ip(self).isGlobalUnicast()`,message=`must be one routable unicast address, with no prefix length, port, spaces or leading zeros, and not IPv4-mapped`
	// +kubebuilder:validation:XValidation:rule=`self.all(a, !isIP(a) || self.exists_one(b, isIP(b) && ip(a) == ip(b)))`,message=`must hold no duplicate`
	Addresses []string `json:"addresses,omitempty"`
	// Services announces the addresses of LoadBalancer Services, as their endpoints allow.
	// +optional
	Services *ServiceSelection `json:"services,omitempty"`
	// PodCIDRs makes each node announce its own pod networks.
	// +optional
	PodCIDRs bool `json:"podCIDRs,omitempty"`
	// ServiceCIDRs announces the networks of the cluster's ClusterIPs.
	// +optional
	ServiceCIDRs bool `json:"serviceCIDRs,omitempty"`

	// NodeSelector picks the nodes that announce. Left out, all do.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// PeerSelector picks, by their labels, the BGPPeers to announce to. Left out, all.
	// +optional
	PeerSelector *metav1.LabelSelector `json:"peerSelector,omitempty"`

	// PowerVS draws the addresses' traffic with static routes of an IBM Power Virtual
	// Server workspace, and not with BGP. It needs addresses, and they must be IPv4.
	// +optional
	PowerVS *PowerVS `json:"powerVS,omitempty"`

	// HealthChecks, up to 8, must all pass on a node for it to announce.
	// +optional
	// +kubebuilder:validation:MaxItems=8
	HealthChecks []HealthCheck `json:"healthChecks,omitempty"`
	// AlwaysHealthy announces addresses with no checks.
	// +optional
	AlwaysHealthy bool `json:"alwaysHealthy,omitempty"`

	// Communities, up to 32, are each "65000:100", a large "4200000001:1:2",
	// no-export or no-advertise.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=32
	// +kubebuilder:validation:items:XValidation:rule=`self in ["no-export", "no-advertise"] || self.matches("^[0-9]+(:[0-9]+){1,2}$") && self.split(":", 3).all(n, int(n) <= (size(self.split(":")) == 2 ? 65535 : 4294967295))`,message=`must be two 16-bit numbers ("65000:100"), three 32-bit numbers ("4200000001:1:2"), no-export or no-advertise`
	Communities []string `json:"communities,omitempty"`
	// LocalPreference is sent to iBGP peers: 10 or more, by default 100.
	// +optional
	// +kubebuilder:default=100
	// +kubebuilder:validation:Minimum=10
	// +kubebuilder:validation:Maximum=4294967295
	LocalPreference *int64 `json:"localPreference,omitempty"`
	// Standby, from 0 to 4, makes the route less preferred than any with a lower number.
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4
	Standby int32 `json:"standby,omitempty"`
	// PreferredNodes names up to 3 nodes, best first. Traffic goes to the first
	// healthy one alone, and to the other nodes only if there is none.
	// +optional
	// +kubebuilder:validation:MaxItems=3
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	// +kubebuilder:validation:XValidation:rule=`self.all(a, self.exists_one(b, a == b))`,message=`must hold no duplicate`
	PreferredNodes []string `json:"preferredNodes,omitempty"`
	// Weight, from 1 to 1000, is each node's share of the traffic on switches
	// that honour the link-bandwidth community.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	Weight *int32 `json:"weight,omitempty"`
	// DrainTime is how long a leaving node announces at the lowest preference
	// before it withdraws: up to 10m, by default 5s.
	// +optional
	// +kubebuilder:default="5s"
	// +kubebuilder:validation:XValidation:rule=`string(self) == "" || duration(string(self)) >= duration("0s") && duration(string(self)) <= duration("10m")`,message=`must be a duration from 0s to 10m, with a unit`
	DrainTime Duration `json:"drainTime,omitempty"`
	// Suspend drains the addresses from every node.
	// +optional
	Suspend bool `json:"suspend,omitempty"`
}

// PowerVS has no field for a URL, so that whoever can edit an advertisement cannot
// have a Secret sent to a host of their choice.

// PowerVS names a workspace in which a static route points each address at one node.
type PowerVS struct {
	// WorkspaceCRN has the form crn:v1:bluemix:public:power-iaas:ZONE:a/ACCOUNT:WORKSPACE::
	// and is what "ibmcloud pi workspace list" shows. The zone decides which of IBM's hosts is called.
	// +kubebuilder:validation:MaxLength=160
	// +kubebuilder:validation:XValidation:rule=`self.matches("^crn:v1:bluemix:public:power-iaas:([a-z]{3}[0-9]{2}|[a-z]{2}-[a-z]{2,10}(-[0-9])?):a/[0-9a-f]{32}:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}::$")`,message=`must be a workspace's CRN: crn:v1:bluemix:public:power-iaas:ZONE:a/ACCOUNT:WORKSPACE::, with a zone such as dal10 or eu-de-1`
	WorkspaceCRN string `json:"workspaceCRN"`
	// APIKeySecretRef names an IBM Cloud API key that may change the workspace's routes.
	APIKeySecretRef SecretKeyRef `json:"apiKeySecretRef"`
	// PrivateEndpoints calls IBM Cloud over its private network, for nodes with no way to the Internet.
	// +optional
	PrivateEndpoints bool `json:"privateEndpoints,omitempty"`
}

// ServiceSelection picks among the Services that have an address from an AddressPool.
//
// +kubebuilder:validation:XValidation:rule=`!self.?aggregate.orValue(false) || has(self.pools) && size(self.pools) > 0`,message=`needs pools`,fieldPath=".aggregate"
// +kubebuilder:validation:XValidation:rule=`!self.?aggregate.orValue(false) || !has(self.selector)`,message=`draws the traffic of all the pools' Services, so it cannot have a selector`,fieldPath=".aggregate"
type ServiceSelection struct {
	// Pools names up to 64 AddressPools, whose addresses only the advertisements that name
	// them announce. Left out, it stands for every pool that no advertisement names.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:items:MaxLength=253
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`
	Pools []string `json:"pools,omitempty"`
	// Aggregate announces the pools as whole prefixes. Only Services with
	// externalTrafficPolicy Local then have host routes.
	// +optional
	Aggregate bool `json:"aggregate,omitempty"`
	// Selector picks Services by their labels. Left out, all.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
	// IncludeExcludedNodes announces from nodes that have the label
	// node.kubernetes.io/exclude-from-external-load-balancers too.
	// +optional
	IncludeExcludedNodes bool `json:"includeExcludedNodes,omitempty"`
}

// The CRD fills in no defaults inside a list's items: GitOps tools compare lists
// whole, and would report them as drift.

// HealthCheck probes a backend on the node itself. Set exactly one of http, tcp and grpc.
//
// +kubebuilder:validation:XValidation:rule=`[has(self.http), has(self.tcp), has(self.grpc)].exists_one(x, x)`,message=`set exactly one of http, tcp and grpc`
type HealthCheck struct {
	// HTTP passes on a status from 200 to 299. Redirects are not followed.
	// +optional
	HTTP *HTTPCheck `json:"http,omitempty"`
	// TCP passes when a connection is accepted.
	// +optional
	TCP *TCPCheck `json:"tcp,omitempty"`
	// GRPC passes when the standard health service answers SERVING.
	// +optional
	GRPC *GRPCCheck `json:"grpc,omitempty"`
	// Interval between probes, from 20ms to 1m. The default is 250ms.
	// +optional
	// +kubebuilder:validation:XValidation:rule=`string(self) == "" || duration(string(self)) >= duration("20ms") && duration(string(self)) <= duration("1m")`,message=`must be a duration from 20ms to 1m, with a unit`
	Interval Duration `json:"interval,omitempty"`
	// Timeout of one probe, from 20ms to 1m. The default is 1s.
	// +optional
	// +kubebuilder:validation:XValidation:rule=`string(self) == "" || duration(string(self)) >= duration("20ms") && duration(string(self)) <= duration("1m")`,message=`must be a duration from 20ms to 1m, with a unit`
	Timeout Duration `json:"timeout,omitempty"`
	// FailureThreshold is how many probes in a row must fail, from 1 to 1000.
	// The default is 2. A refused connection counts at once.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	FailureThreshold *int32 `json:"failureThreshold,omitempty"`
}

// HTTPCheck is a GET request.
//
// +kubebuilder:validation:XValidation:rule=`has(self.clientCert) == has(self.clientKey)`,message=`clientCert and clientKey go together`
// +kubebuilder:validation:XValidation:rule=`has(self.ca) || !has(self.clientCert) && !has(self.token)`,message=`credentials are sent only to a server that ca verifies`,fieldPath=".ca"
// +kubebuilder:validation:XValidation:rule=`!has(self.ca) || self.url.startsWith("https://")`,message=`needs an https URL`,fieldPath=".ca"
// +kubebuilder:validation:XValidation:rule=`!has(self.serverName) || self.serverName == "" || self.url.startsWith("https://")`,message=`needs an https URL`,fieldPath=`.serverName`
type HTTPCheck struct {
	// URL is http or https, to localhost or one of the node's own addresses.
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule=`isURL(self) && self.matches("^https?://[^/?@ #]+([/?][^ #]*)?$")`,message=`must be a URL such as https://localhost:6443/readyz, with no user or password`
	// +kubebuilder:validation:XValidation:rule=`!isURL(self) || [url(self).getPort()].all(p, p == "" || int(p) >= 1 && int(p) <= 65535)`,message=`the port must be from 1 to 65535`
	// +kubebuilder:validation:XValidation:rule=`self.find(r"//(\[[^\]]*|[^/:?]*)").replace("//[", "").replace("//", "") == "localhost" || isIP(self.find(r"//(\[[^\]]*|[^/:?]*)").replace("//[", "").replace("//", "")) && [ip(self.find(r"//(\[[^\]]*|[^/:?]*)").replace("//[", "").replace("//", ""))].all(a, a.isLoopback() || a.isGlobalUnicast())`,message=`the host must be localhost or one of the node's own addresses`
	URL string `json:"url"`
	// ServerName must be a name in the https server's certificate, even with no
	// ca. It tells the intended backend from another that uses the same port.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$`
	// +optional
	ServerName string `json:"serverName,omitempty"`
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
	// Headers, up to 16, are sent with the request. Host changes the name that is asked for, and not
	// where the request goes. Whoever can read the object can read them: a secret belongs in token.
	// +optional
	// +kubebuilder:validation:MaxItems=16
	Headers []Header `json:"headers,omitempty"`
}

// Header is one header of a check's request.
type Header struct {
	// Name is any but those that frame the request, such as Content-Length.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[-_.A-Za-z0-9]+$`
	// +kubebuilder:validation:XValidation:rule=`!(self.lowerAscii() in ["connection", "content-length", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"])`,message=`frames the request, and cannot be set`
	Name string `json:"name"`
	// Value is up to 1024 printable ASCII characters.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^[ -~]+$`
	Value string `json:"value"`
}

// GRPCCheck calls grpc.health.v1.Health/Check on a port of localhost.
//
// +kubebuilder:validation:XValidation:rule=`has(self.clientCert) == has(self.clientKey)`,message=`clientCert and clientKey go together`
// +kubebuilder:validation:XValidation:rule=`has(self.ca) || !has(self.clientCert)`,message=`credentials are sent only to a server that ca verifies`,fieldPath=".ca"
// +kubebuilder:validation:XValidation:rule=`self.?tls.orValue(false) || !has(self.ca) && self.?serverName.orValue("") == ""`,message=`must be true for ca or serverName`,fieldPath=".tls"
type GRPCCheck struct {
	// Port to connect to.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port"`
	// Service is the name to ask about. Left out, it is the server as a whole.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[ -~]*$`
	Service string `json:"service,omitempty"`
	// TLS encrypts the connection. The server is verified only if there is a ca.
	// +optional
	TLS bool `json:"tls,omitempty"`
	// ServerName must be a name in the server's certificate, even with no ca.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*)?$`
	// +optional
	ServerName string `json:"serverName,omitempty"`
	// CA verifies the server.
	// +optional
	CA *Credential `json:"ca,omitempty"`
	// ClientCert is a PEM certificate to present. It needs ca and clientKey.
	// +optional
	ClientCert *Credential `json:"clientCert,omitempty"`
	// ClientKey is the PEM key of clientCert.
	// +optional
	ClientKey *Credential `json:"clientKey,omitempty"`
	// Headers, up to 16, are sent as the call's metadata.
	// +optional
	// +kubebuilder:validation:MaxItems=16
	Headers []Header `json:"headers,omitempty"`
}

// Credential says where to find a certificate, key or token. Set exactly one field.
//
// +kubebuilder:validation:XValidation:rule=`(self.?file.orValue("") != "") != has(self.secretRef)`,message=`set exactly one of file and secretRef`
type Credential struct {
	// File is an absolute path that the agent can read. Agents of the DaemonSet
	// see only the host's /etc/anyvip.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	// +kubebuilder:validation:XValidation:rule=`self == "" || self.startsWith("/")`,message=`must be an absolute path`
	File string `json:"file,omitempty"`
	// SecretRef names a key of a Secret.
	// +optional
	SecretRef *SecretKeyRef `json:"secretRef,omitempty"`
}

// TCPCheck connects to a port on localhost.
type TCPCheck struct {
	// Port to connect to.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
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
