package reason

var topic1 = &Topic{Title: "Why a health check fails, and with it a VIP."}

var (
	CheckPending       = topic1.define("CheckPending", Transient, "The first probe has not ended.", "Wait a moment: the first probe has not ended yet.")
	BackendRefused     = topic1.define("BackendRefused", Fault, "Nothing listens on the port.", "Nothing listens on the checked port. Start the backend on the node, or correct the port in healthChecks.")
	BackendNotReady    = topic1.define("BackendNotReady", Fault, "The status is not 2xx.", "The backend says that it is not ready. Read its log on the node; the route returns by itself.")
	BackendTimeout     = topic1.define("BackendTimeout", Fault, "No answer.", "The backend does not answer in time. See whether it hangs or the node is overloaded, or raise the check's timeout.")
	BackendSlow        = topic1.define("BackendSlow", Fault, "Answers come after `timeout`.", "The backend answers, but late. Take load off the node, or raise the check's timeout.")
	BackendError       = topic1.define("BackendError", Fault, "The connection broke, or the reply is not HTTP.", "The probe got no proper answer. Try the check's URL with curl on the node, and check http against https.")
	CheckUnauthorized  = topic1.define("CheckUnauthorized", Fault, "401 or 403.", "The backend wants credentials. Give the check a token, or a clientCert and clientKey, or allow anonymous access to its path.")
	CheckTLSError      = topic1.define("CheckTLSError", Fault, "The handshake failed.", "The TLS handshake fails. Check the ca, and that the backend's certificate is valid for the URL's host.")
	WrongBackend       = topic1.define("WrongBackend", Fault, "The certificate lacks `serverName`.", "Another server answers on the checked port. If it is the right one, correct the check's serverName.")
	CredentialsMissing = topic1.define("CredentialsMissing", Fault, "A file or Secret of the check cannot be read.", "Supply the file or the Secret that the check names. The DaemonSet sees files under /etc/anyvip, and Secrets in its own namespace.")
	TargetNotLocal     = topic1.define("TargetNotLocal", Fault, "The URL's address is not this node's.", "A check may probe only the node itself. Use localhost in its URL.")
)

var topic2 = &Topic{Title: "Why else a VIP is not announced."}

var (
	Recovering       = topic2.define("Recovering", Normal, "The checks must pass a while longer.", "Wait: the checks pass again, and the route returns once they have done so for a while.")
	NotSelected      = topic2.define("NotSelected", Normal, "The `nodeSelector` does not match.", "If the node should announce, label it to match the nodeSelector.")
	Suspended        = topic2.define("Suspended", Normal, "`suspend: true`.", "Remove suspend from the VIPAdvertisement to announce again.")
	NodeDrained      = topic2.define("NodeDrained", Normal, "The message says who drained the node.", "Run anyvip undrain NODE. It names any other party that still drains the node.")
	ShuttingDown     = topic2.define("ShuttingDown", Normal, "The agent is stopping.", "The agent was told to stop. The route returns when an agent runs on the node again.")
	Removed          = topic2.define("Removed", Normal, "The address has left the config, and is draining.", "Nothing: the address was taken out of the configuration, and its route is on the way out.")
	BootstrapDone    = topic2.define("BootstrapDone", Normal, "The bootstrap machine's API has stopped.", "Nothing: the bootstrap host has handed the VIP to the cluster, and can be removed.")
	AddressConflict  = topic2.define("AddressConflict", Fault, "The VIP is the node's, a peer's or another advertisement's address.", "Something else on the node has this address. Keep it in one VIPAdvertisement, and off the node's own links.")
	TooManyProbes    = topic2.define("TooManyProbes", Fault, "The node's checks would exceed 5,000 probes a second. Static addresses come first, then files and older objects.", "Raise the interval of the checks, or make them equal so that they share their probes.")
	HostNetworkError = topic2.define("HostNetworkError", Fault, "The kernel refused a change.", "The agent could not put the address on the node. Check that it has NET_ADMIN, and that the address's IP family is enabled.")
	NoPeer           = topic2.define("NoPeer", Fault, "No BGPPeer applies to this node.", "Add a BGPPeer that the node can reach directly, or widen the peer's nodeSelector or the advertisement's peerSelector.")
	NoSession        = topic2.define("NoSession", Fault, "All its sessions are down.", "The VIP is healthy, but there is no BGP session to carry it. Mend the sessions listed above.")
	NoNextHop        = topic2.define("NoNextHop", Fault, "The link has no address of the VIP's family.", "Give the node an address of the VIP's IP family on its link to the peer.")
)

var topic3 = &Topic{Title: "Why a session is down, or what an established one lacks."}

var (
	Connecting        = topic3.define("Connecting", Transient, "The first attempt is under way.", "Wait a moment: the session is being opened.")
	PeerUnreachable   = topic3.define("PeerUnreachable", Fault, "The link is down, or nothing answers. A wrong password gets no answer either.", "The switch does not answer. Check the peer's address, the link and any filter on TCP port 179, and whether the switch wants a password.")
	PeerRefused       = topic3.define("PeerRefused", Fault, "Nothing listens on the switch's port.", "Nothing listens for BGP on the switch. Enable it there; anyvip render switch writes the configuration.")
	PeerClosed        = topic3.define("PeerClosed", Fault, "The switch hung up without a word.", "The switch hangs up. Add the node's address or subnet to its neighbours.")
	PeerRejected      = topic3.define("PeerRejected", Fault, "The switch sent the notification in the message.", "The switch ended the session for the reason shown. Its log has more.")
	PasswordMismatch  = topic3.define("PasswordMismatch", Fault, "From `preflight`: the switch is there, but ignores BGP.", "Make the Secret that passwordSecretRef names hold the same password as the switch.")
	WrongPeerASN      = topic3.define("WrongPeerASN", Fault, "The message gives the switch's AS.", "Set peerASN to the switch's AS number, or leave it out.")
	WrongLocalASN     = topic3.define("WrongLocalASN", Fault, "The switch expects another AS.", "Set localASN to the AS number that the switch expects of its nodes, or change that on the switch.")
	HoldTimeExpired   = topic3.define("HoldTimeExpired", Fault, "One end stopped hearing the other.", "The switch fell silent. Check the link and the switch's load; the agent keeps trying.")
	BFDDown           = topic3.define("BFDDown", Fault, "One end stopped hearing the other.", "BFD lost the switch. Check the link; if it is sound, raise bfd.interval.")
	ProtocolError     = topic3.define("ProtocolError", Fault, "The peer sent something that is not BGP.", "The two ends disagree on the protocol. Compare the agent's log with the switch's.")
	SecretMissing     = topic3.define("SecretMissing", Fault, "The password's Secret or key is missing, or too long.", "Create the Secret that passwordSecretRef names, in anyvip's namespace.")
	NoNeighbor        = topic3.define("NoNeighbor", Fault, "No default gateway, or no router advertisement on an unnumbered link.", "No router was found. Check the node's default route or, for an unnumbered peer, that the switch sends router advertisements.")
	DuplicatePeer     = topic3.define("DuplicatePeer", Fault, "Two BGPPeers lead to one neighbour.", "Two BGPPeers lead to the same switch. Remove one, or part them by nodeSelector.")
	TooManySessions   = topic3.define("TooManySessions", Fault, "More than 64 sessions apply to the node.", "Give the peers a nodeSelector, so that each node has only its own.")
	SessionClash      = topic3.define("SessionClash", Fault, "Another speaker on the node has this session.", "Another BGP speaker on the node holds a session from the same address. Use sourceSubnet for a second address, or peer with that speaker.")
	BFDPortInUse      = topic3.define("BFDPortInUse", Fault, "BGP is up, but another program holds BFD's port.", "Another program on the node holds UDP port 3784. Stop it, or set bfd.enabled to false.")
	FamilyMissing     = topic3.define("FamilyMissing", Fault, "The switch has not enabled the VIP's family.", "Activate the VIP's address family for this neighbour on the switch.")
	ReversePathFilter = topic3.define("ReversePathFilter", Fault, "Strict `rp_filter` would drop clients on this uplink.", "Set rp_filter to 2 (loose) on the node's uplinks, or traffic from this switch is dropped.")
)

var topic4 = &Topic{Title: "Problems of the node as a whole, or of one object."}

var (
	InvalidConfig  = topic4.define("InvalidConfig", Fault, "The files changed and are invalid; the last good ones are in force.", "Correct the node's files in /etc/anyvip; anyvip validate shows each fault.")
	InvalidObject  = topic4.define("InvalidObject", Fault, "An object in the API is invalid or past a [limit](limits.md#sizes); its last valid version is in force.", "Correct or revert the edit. Until then the last valid version stays in force.")
	RolledBack     = topic4.define("RolledBack", Fault, "An edit to a peer cost the node its last session.", "The edit cost the node its last session, so it uses the earlier version. Correct the edit, or make the same change on the switch.")
	APIUnreachable = topic4.define("APIUnreachable", Fault, "The objects may be stale. Announcing goes on.", "The agent announces from the objects it last saw. Restore its way to the API server, and it catches up.")
	StateError     = topic4.define("StateError", Fault, "A file in the state folder cannot be read or written. Announcing goes on.", "Check that /var/lib/anyvip on the node is writable and not full. A damaged local.json is replaced by anyvip drain or undrain with --state-dir.")
)

var topic5 = &Topic{Title: "Reasons that only the view of the whole cluster can give."}

var (
	Announced       = topic5.define("Announced", Normal, "", "")
	Established     = topic5.define("Established", Normal, "", "")
	Progressing     = topic5.define("Progressing", Transient, "", "Wait a moment. If this lasts, the agent cannot reach the API: run anyvip status --state-dir /var/lib/anyvip on the node.")
	NoNodes         = topic5.define("NoNodes", Fault, "", "Label the nodes that should announce, or correct the nodeSelector.")
	NodeUnreachable = topic5.define("NodeUnreachable", Fault, "", "Bring the node back, or delete it. If only its kubelet is down, it may still announce: ask the switch.")
	AgentNotReady   = topic5.define("AgentNotReady", Fault, "", "See why the node's anyvip-agent pod is missing or not ready, with kubectl describe pod and kubectl logs in anyvip's namespace.")
)

var topic6 = &Topic{Title: "Why a Service has, or lacks, the address that it asks for, and why a pool is not ready."}

var (
	Allocated         = topic6.define("Allocated", Normal, "", "")
	OtherClass        = topic6.define("OtherClass", Fault, "The Service is not anyvip's, or the manager has not seen it.", "Create the Service with type LoadBalancer and loadBalancerClass anyvip.dev/bgp. The class cannot be changed later.")
	AwaitingManager   = topic6.define("AwaitingManager", Fault, "The Service is not anyvip's, or the manager has not seen it.", "Wait a moment. If this lasts, see whether the anyvip-manager pod runs, and read its log.")
	InvalidRequest    = topic6.define("InvalidRequest", Fault, "The requested address is malformed, or of a family that the Service does not have.", "Correct the anyvip.dev/addresses annotation or spec.loadBalancerIP.")
	NoPool            = topic6.define("NoPool", Fault, "No pool of the family is open to the namespace, or the named one is not.", "Create an AddressPool that is open to the namespace, or name one in the anyvip.dev/pool annotation.")
	PoolExhausted     = topic6.define("PoolExhausted", Fault, "The pools are full. The Service gets the next address to be freed.", "Add a CIDR to the AddressPool, delete a Service, or share an address by the anyvip.dev/share annotation.")
	AddressNotAllowed = topic6.define("AddressNotAllowed", Fault, "The address is in no pool that is open to the namespace. A Service that has it already keeps it.", "Ask for an address in a pool that is open to the namespace: kubectl get addresspools lists them.")
	AddressInUse      = topic6.define("AddressInUse", Fault, "It belongs to another Service, a static VIP, a node or a peer.", "Ask for another address, or for none. The Service gets this one as soon as it is free.")
	SharingConflict   = topic6.define("SharingConflict", Fault, "The Services that share it have a port in common, or different traffic policies.", "Give the Services that share an address different ports, and the same externalTrafficPolicy.")
	Available         = topic6.define("Available", Normal, "", "")
	PoolOverlap       = topic6.define("PoolOverlap", Fault, "", "")
)

var topic7 = &Topic{Title: "Why a node does not announce Services or a cluster's networks."}

var (
	NodeExcluded     = topic7.define("NodeExcluded", Normal, "The node has the exclusion label.", "Nothing, if other nodes announce it. Otherwise remove the label, or set services.includeExcludedNodes in the VIPAdvertisement.")
	ProxyNotReady    = topic7.define("ProxyNotReady", Fault, "The node's proxy does not forward it yet, or is failing.", "See whether kube-proxy, or what stands in for it, runs on the node, and read its log.")
	NoEndpoints      = topic7.define("NoEndpoints", Fault, "No endpoint serves, or none is ready on this node.", "See why no pod is ready, and that the Service's selector matches the pods.")
	NoLocalEndpoints = topic7.define("NoLocalEndpoints", Fault, "No endpoint serves, or none is ready on this node.", "Nothing, if other nodes announce it. Otherwise run a ready pod on a selected node, or use externalTrafficPolicy Cluster.")
	NoAdvertisement  = topic7.define("NoAdvertisement", Fault, "No advertisement selects the Service.", "Create a VIPAdvertisement with services: {}, or label the Service to match one.")
	NotLabelled      = topic7.define("NotLabelled", Fault, "The Service or a slice lacks `anyvip.dev/allocated`.", "The manager labels each Service, and Kubernetes copies that to its slices. Without a selector, label the slices or Endpoints yourself.")
	NoCIDRs          = topic7.define("NoCIDRs", Fault, "The node has no pod network, or the cluster no ServiceCIDR.", "For pods, have the controller manager allocate node CIDRs. For ClusterIPs, Kubernetes 1.33 or later is needed.")
	NeedsAPI         = topic7.define("NeedsAPI", Fault, "The agent runs from files alone.", "Install the operator, or give the agent a kubeconfig.")
)

var topic8 = &Topic{Title: "Why a HostSet is or is not ready."}

var (
	Provisioned      = topic8.define("Provisioned", Normal, "", "")
	Provisioning     = topic8.define("Provisioning", Fault, "", "")
	Releasing        = topic8.define("Releasing", Fault, "", "")
	ImageNotReady    = topic8.define("ImageNotReady", Fault, "", "")
	NotEnoughHosts   = topic8.define("NotEnoughHosts", Fault, "", "")
	ReplacementLimit = topic8.define("ReplacementLimit", Fault, "", "")
	RequestFailed    = topic8.define("RequestFailed", Fault, "", "")
)

var topic9 = &Topic{Title: "Why an OSImage is or is not ready."}

var (
	Stored           = topic9.define("Stored", Normal, "", "")
	Downloading      = topic9.define("Downloading", Fault, "", "")
	DownloadFailed   = topic9.define("DownloadFailed", Fault, "", "")
	ChecksumMismatch = topic9.define("ChecksumMismatch", Fault, "", "")
	WrongFormat      = topic9.define("WrongFormat", Fault, "", "")
	DiskFull         = topic9.define("DiskFull", Fault, "", "")
)

var topic10 = &Topic{Title: "What a host's cabling lacks."}

var (
	NoPeerForSwitches = topic10.define("NoPeerForSwitches", Fault, "", "")
	FewerSessions     = topic10.define("FewerSessionsThanUplinks", Fault, "", "")
)

var topic11 = &Topic{Title: "The reasons that an agent never gives."}

var (
	NoBFD             = topic11.define("NoBFD", Fault, "", "")
	NoGracefulRestart = topic11.define("NoGracefulRestart", Fault, "", "")
	NoDefaultRoute    = topic11.define("NoDefaultRoute", Fault, "", "")
	AgentRunning      = topic11.define("AgentRunning", Fault, "", "")
)
