package reason

var sessions = &Topic{
	Title: "Sessions",
	Intro: "Why a BGP session is down, or what an established one lacks.",
}

// The reasons of the topic "Sessions".
var (
	Connecting = sessions.define("Connecting", Transient,
		"The first attempt to connect is under way.",
		"Wait a moment: the session is being opened.")
	PeerUnreachable = sessions.define("PeerUnreachable", Fault,
		"The link is down, or nothing answers. A wrong password gets no answer either.",
		"The switch does not answer. Check the peer's address, the link and any filter on TCP port 179, and whether the switch wants a password. Run anyvip preflight to tell these apart.")
	PeerRefused = sessions.define("PeerRefused", Fault,
		"Nothing listens on the switch's port: BGP is off.",
		"Nothing listens for BGP on the switch. Enable it there; anyvip render switch writes the configuration.")
	PeerClosed = sessions.define("PeerClosed", Fault,
		"The switch closed the connection with no notification: it has no neighbour or listen range for this node.",
		"The switch hangs up. Add the node's address or subnet to its neighbours.")
	PeerRejected = sessions.define("PeerRejected", Fault,
		"The switch sent the notification that the message shows, with its administrator's text if any. A prefix limit is a common cause.",
		"The switch ended the session for the reason shown. Its log has more.")
	WrongPeerASN = sessions.define("WrongPeerASN", Fault,
		"The switch is in another AS than `peerASN`. The message gives its AS.",
		"Set peerASN to the switch's AS number, or leave it out.")
	WrongLocalASN = sessions.define("WrongLocalASN", Fault,
		"The switch expects the node to be in another AS.",
		"Set localASN to the AS number that the switch expects of its nodes, or change that on the switch.")
	HoldTimeExpired = sessions.define("HoldTimeExpired", Fault,
		"One end stopped hearing the other's BGP messages.",
		"The switch fell silent. Check the link and the switch's load; the agent keeps trying. Look for packet loss, or a CPU limit on the agent.")
	BFDDown = sessions.define("BFDDown", Fault,
		"One end stopped hearing the other's BFD packets.",
		"BFD lost the switch. Check the link; if it is sound, raise bfd.interval. Look for packet loss, or a CPU limit on the agent.")
	ProtocolError = sessions.define("ProtocolError", Fault,
		"The peer sent something that is not BGP.",
		"The two ends disagree on the protocol. Compare the agent's log with the switch's. Check the BGPPeer's port too.")
	PrefixLimit = sessions.define("PrefixLimit", Fault,
		"The node has more routes than the peer takes, so some are left out. Static VIPs go first.",
		"Raise the limit on the switch, and then give it as the BGPPeer's maxPrefixes. Aggregating a pool takes fewer routes.")
	SecretMissing = sessions.define("SecretMissing", Fault,
		"The password's Secret or key is missing, or the password is too long.",
		"Create the Secret that passwordSecretRef names, in anyvip's namespace.")
	BadNodeValue = sessions.define("BadNodeValue", Fault,
		"The label or annotation that `localASNFrom` or `routerIDFrom` names is missing or invalid on this node.",
		"Correct the label or annotation that the message names. Before the Node exists, give a label with --node-labels.")
	AwaitingPeer = sessions.define("AwaitingPeer", Fault,
		"The BGPPeer is `passive`, and the switch has not dialled the node.",
		"Add the node's address to the switch's neighbours, and check that both ends have the same password.")
	CannotListen = sessions.define("CannotListen", Fault,
		"The BGPPeer is `passive`, but another program holds the port, or the agent may not bind it.",
		"Give the BGPPeer another port, or stop the program that holds it. A port below 1024 needs CAP_NET_BIND_SERVICE.")
	PortBlocked = sessions.define("PortBlocked", Fault,
		"The node's own firewall drops the port that the message names. See [Hosts](hosts.md#ports).",
		"Open the port that the message names in the node's firewall.")
	NoNeighbor = sessions.define("NoNeighbor", Fault,
		"The node has no default gateway, or hears no router advertisement on an unnumbered link.",
		"No router was found. Check the node's default route or, for an unnumbered peer, that the switch sends router advertisements.")
	DuplicatePeer = sessions.define("DuplicatePeer", Fault,
		"Two BGPPeers lead to one neighbour.",
		"Two BGPPeers lead to the same switch. Remove one, or part them by nodeSelector.")
	TooManySessions = sessions.define("TooManySessions", Fault,
		"More than 64 sessions apply to the node.",
		"Give the peers a nodeSelector, so that each node has only its own.")
	SessionClash = sessions.define("SessionClash", Fault,
		"Another BGP speaker on the node has this session. See [Fabrics](fabrics.md).",
		"Another BGP speaker on the node holds a session from the same address. Use sourceSubnet for a second address, or peer with that speaker.")
	BFDPortInUse = sessions.define("BFDPortInUse", Fault,
		"BGP is up, but another program holds BFD's port.",
		"Another program on the node holds UDP port 3784. Stop it, or set bfd.enabled to false. If it is a BGP speaker, you can relay through it instead.")
	FamilyMissing = sessions.define("FamilyMissing", Fault,
		"The switch has not enabled the VIP's address family, so the session cannot carry the VIP.",
		"Activate the VIP's address family for this neighbour on the switch.")
	ReversePathFilter = sessions.define("ReversePathFilter", Fault,
		"Strict `rp_filter`, or firewalld's `IPv6_rpfilter`, would drop all or some clients on this uplink.",
		"Set rp_filter to 2 (loose) on the node's uplinks, or traffic from this switch is dropped. Setting acceptDefaultRoute in the BGPPeer works too. For IPv6, loosen IPv6_rpfilter in firewalld.conf.")
)

var preflight = &Topic{
	Title: "Preflight",
	Intro: "Only [`anyvip preflight`](fabrics.md#check-from-a-host) gives these. It gives many of the reasons above too.",
}

// The reasons of the topic "Preflight".
var (
	PasswordMismatch = preflight.define("PasswordMismatch", Fault,
		"The switch is on the link but ignores BGP, or answers only without a password. A filter on port 179 looks the same.",
		"Make the Secret that passwordSecretRef names hold the same password as the switch. If it does, check the switch's filters.")
	NoBFD = preflight.define("NoBFD", Fault,
		"The peer does not answer BFD, so failover after a node dies is slower.",
		"Enable BFD for the nodes on the switch; anyvip render switch writes the configuration.")
	NoGracefulRestart = preflight.define("NoGracefulRestart", Fault,
		"The peer offers no graceful restart, so replacing the agent briefly withdraws the node's routes.",
		"Enable graceful restart for the nodes on the switch; anyvip render switch writes the configuration.")
	NoDefaultRoute = preflight.define("NoDefaultRoute", Fault,
		"`acceptDefaultRoute` is set, but the peer sent no default route.",
		"Have the switch send a default route to the nodes, or remove acceptDefaultRoute.")
	AgentRunning = preflight.define("AgentRunning", Normal,
		"The running agent has this session, so preflight reports the agent's status instead of trying it.",
		"Nothing, unless the message says that the agent uses other AS numbers. Then find out which configuration is right.")
)
