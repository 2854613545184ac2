package cli

import (
	"fmt"
	"io"
	"maps"
	"slices"

	api "anyvip.dev/anyvip/api/v1alpha1"
)

// advice says what to do about some reasons.
type advice map[api.Reason]string

func (a advice) add(reason api.Reason) {
	if text := allAdvice[reason]; text != "" {
		a[reason] = text
	}
}

func (a advice) print(w io.Writer) {
	if len(a) > 0 {
		fmt.Fprintln(w, "\nWhat to do:")
	}
	for _, reason := range slices.Sorted(maps.Keys(a)) {
		fmt.Fprintf(w, "  %s: %s\n", reason, a[reason])
	}
}

var allAdvice = advice{
	api.ReasonCheckPending:       "Wait a moment: the first probe has not ended yet.",
	api.ReasonBackendRefused:     "Nothing listens on the checked port. Start the backend on the node, or correct the port in healthChecks.",
	api.ReasonBackendNotReady:    "The backend says that it is not ready. Read its log on the node; the route returns by itself.",
	api.ReasonBackendTimeout:     "The backend does not answer in time. See whether it hangs or the node is overloaded, or raise the check's timeout.",
	api.ReasonBackendSlow:        "The backend answers, but late. Take load off the node, or raise the check's timeout.",
	api.ReasonBackendError:       "The probe got no proper answer. Try the check's URL with curl on the node, and check http against https.",
	api.ReasonCheckUnauthorized:  "The backend wants credentials. Give the check a token, or a clientCert and clientKey, or allow anonymous access to its path.",
	api.ReasonCheckTLSError:      "The TLS handshake fails. Check the ca, and that the backend's certificate is valid for the URL's host.",
	api.ReasonWrongBackend:       "Another server answers on the checked port. If it is the right one, correct the check's serverName.",
	api.ReasonCredentialsMissing: "Supply the file or the Secret that the check names. The DaemonSet sees files under /etc/anyvip, and Secrets in its own namespace.",
	api.ReasonTargetNotLocal:     "A check may probe only the node itself. Use localhost in its URL.",

	api.ReasonRecovering:       "Wait: the checks pass again, and the route returns once they have done so for a while.",
	api.ReasonNotSelected:      "If the node should announce, label it to match the nodeSelector.",
	api.ReasonSuspended:        "Remove suspend from the VIPAdvertisement to announce again.",
	api.ReasonNodeDrained:      "Run anyvip undrain NODE. It names any other party that still drains the node.",
	api.ReasonShuttingDown:     "The agent was told to stop. The route returns when an agent runs on the node again.",
	api.ReasonRemoved:          "Nothing: the address was taken out of the configuration, and its route is on the way out.",
	api.ReasonBootstrapDone:    "Nothing: the bootstrap host has handed the VIP to the cluster, and can be removed.",
	api.ReasonAddressConflict:  "Something else on the node has this address. Keep it in one VIPAdvertisement, and off the node's own links.",
	api.ReasonTooManyProbes:    "Raise the interval of the checks, or make them equal so that they share their probes.",
	api.ReasonHostNetworkError: "The agent could not put the address on the node. Check that it has NET_ADMIN, and that the address's IP family is enabled.",
	api.ReasonNoPeer:           "Add a BGPPeer that the node can reach directly, or widen the peer's nodeSelector or the advertisement's peerSelector.",
	api.ReasonNoSession:        "The VIP is healthy, but there is no BGP session to carry it. Mend the sessions listed above.",
	api.ReasonNoNextHop:        "Give the node an address of the VIP's IP family on its link to the peer.",

	api.ReasonConnecting:        "Wait a moment: the session is being opened.",
	api.ReasonPeerUnreachable:   "The switch does not answer. Check the peer's address, the link and any filter on TCP port 179, and whether the switch wants a password.",
	api.ReasonPeerRefused:       "Nothing listens for BGP on the switch. Enable it there; anyvip render switch writes the configuration.",
	api.ReasonPeerClosed:        "The switch hangs up. Add the node's address or subnet to its neighbours.",
	api.ReasonPeerRejected:      "The switch ended the session for the reason shown. Its log has more.",
	api.ReasonPasswordMismatch:  "Make the Secret that passwordSecretRef names hold the same password as the switch.",
	api.ReasonWrongPeerASN:      "Set peerASN to the switch's AS number, or leave it out.",
	api.ReasonWrongLocalASN:     "Set localASN to the AS number that the switch expects of its nodes, or change that on the switch.",
	api.ReasonHoldTimeExpired:   "The switch fell silent. Check the link and the switch's load; the agent keeps trying.",
	api.ReasonBFDDown:           "BFD lost the switch. Check the link; if it is sound, raise bfd.interval.",
	api.ReasonProtocolError:     "The two ends disagree on the protocol. Compare the agent's log with the switch's.",
	api.ReasonSecretMissing:     "Create the Secret that passwordSecretRef names, in anyvip's namespace.",
	api.ReasonNoNeighbor:        "No router was found. Check the node's default route or, for an unnumbered peer, that the switch sends router advertisements.",
	api.ReasonDuplicatePeer:     "Two BGPPeers lead to the same switch. Remove one, or part them by nodeSelector.",
	api.ReasonTooManySessions:   "Give the peers a nodeSelector, so that each node has only its own.",
	api.ReasonSessionClash:      "Another BGP speaker on the node holds a session from the same address. Use sourceSubnet for a second address, or peer with that speaker.",
	api.ReasonBFDPortInUse:      "Another program on the node holds UDP port 3784. Stop it, or set bfd.enabled to false.",
	api.ReasonFamilyMissing:     "Activate the VIP's address family for this neighbour on the switch.",
	api.ReasonReversePathFilter: "Set rp_filter to 2 (loose) on the node's uplinks, or traffic from this switch is dropped.",

	api.ReasonInvalidConfig:  "Correct the node's files in /etc/anyvip; anyvip validate shows each fault.",
	api.ReasonInvalidObject:  "Correct or revert the edit. Until then the last valid version stays in force.",
	api.ReasonRolledBack:     "The edit cost the node its last session, so it uses the earlier version. Correct the edit, or make the same change on the switch.",
	api.ReasonAPIUnreachable: "The agent announces from the objects it last saw. Restore its way to the API server, and it catches up.",
	api.ReasonStateError:     "Check that /var/lib/anyvip on the node is writable and not full. A damaged local.json is replaced by anyvip drain or undrain with --state-dir.",

	api.ReasonProgressing:     "Wait a moment. If this lasts, the agent cannot reach the API: run anyvip status --state-dir /var/lib/anyvip on the node.",
	api.ReasonNoNodes:         "Label the nodes that should announce, or correct the nodeSelector.",
	api.ReasonNodeUnreachable: "Bring the node back, or delete it. If only its kubelet is down, it may still announce: ask the switch.",
	api.ReasonAgentNotReady:   "See why the node's anyvip-agent pod is missing or not ready, with kubectl describe pod and kubectl logs in anyvip's namespace.",

	api.ReasonOtherClass:        "Create the Service with type LoadBalancer and loadBalancerClass anyvip.dev/bgp. The class cannot be changed later.",
	api.ReasonAwaitingManager:   "Wait a moment. If this lasts, see whether the anyvip-manager pod runs, and read its log.",
	api.ReasonInvalidRequest:    "Correct the anyvip.dev/addresses annotation or spec.loadBalancerIP.",
	api.ReasonNoPool:            "Create an AddressPool that is open to the namespace, or name one in the anyvip.dev/pool annotation.",
	api.ReasonPoolExhausted:     "Add a CIDR to the AddressPool, delete a Service, or share an address by the anyvip.dev/share annotation.",
	api.ReasonAddressNotAllowed: "Ask for an address in a pool that is open to the namespace: kubectl get addresspools lists them.",
	api.ReasonAddressInUse:      "Ask for another address, or for none. The Service gets this one as soon as it is free.",
	api.ReasonSharingConflict:   "Give the Services that share an address different ports, and the same externalTrafficPolicy.",
	api.ReasonNotLabelled:       "The manager labels each Service, and Kubernetes copies that to its slices. Without a selector, label the slices or Endpoints yourself.",
	api.ReasonNoAdvertisement:   "Create a VIPAdvertisement with services: {}, or label the Service to match one.",
	api.ReasonNoEndpoints:       "See why no pod is ready, and that the Service's selector matches the pods.",
	api.ReasonNoLocalEndpoints:  "Nothing, if other nodes announce it. Otherwise run a ready pod on a selected node, or use externalTrafficPolicy Cluster.",
	api.ReasonNodeExcluded:      "Nothing, if other nodes announce it. Otherwise remove the label, or set services.includeExcludedNodes in the VIPAdvertisement.",
	api.ReasonProxyNotReady:     "See whether kube-proxy, or what stands in for it, runs on the node, and read its log.",
	api.ReasonNoCIDRs:           "For pods, have the controller manager allocate node CIDRs. For ClusterIPs, Kubernetes 1.33 or later is needed.",
	api.ReasonNeedsAPI:          "Install the operator, or give the agent a kubeconfig.",
}
