package v1alpha1

// Reason names why a VIP is not announced, a session is down or an object is not
// in force. Status, logs, events and metrics all use the same word.
type Reason string

// Why a health check fails, and with it a VIP.
const (
	ReasonCheckPending       Reason = "CheckPending"
	ReasonBackendRefused     Reason = "BackendRefused"
	ReasonBackendNotReady    Reason = "BackendNotReady"
	ReasonBackendTimeout     Reason = "BackendTimeout"
	ReasonBackendSlow        Reason = "BackendSlow"
	ReasonBackendError       Reason = "BackendError"
	ReasonCheckUnauthorized  Reason = "CheckUnauthorized"
	ReasonCheckTLSError      Reason = "CheckTLSError"
	ReasonWrongBackend       Reason = "WrongBackend"
	ReasonCredentialsMissing Reason = "CredentialsMissing"
	ReasonTargetNotLocal     Reason = "TargetNotLocal"
)

// Why else a VIP is not announced.
const (
	ReasonRecovering       Reason = "Recovering"
	ReasonNotSelected      Reason = "NotSelected"
	ReasonSuspended        Reason = "Suspended"
	ReasonNodeDrained      Reason = "NodeDrained"
	ReasonShuttingDown     Reason = "ShuttingDown"
	ReasonRemoved          Reason = "Removed"
	ReasonBootstrapDone    Reason = "BootstrapDone"
	ReasonAddressConflict  Reason = "AddressConflict"
	ReasonTooManyProbes    Reason = "TooManyProbes"
	ReasonHostNetworkError Reason = "HostNetworkError"
	ReasonNoPeer           Reason = "NoPeer"
	ReasonNoSession        Reason = "NoSession"
	ReasonNoNextHop        Reason = "NoNextHop"
)

// Why a session is down, or what an established one lacks.
const (
	ReasonConnecting        Reason = "Connecting"
	ReasonPeerUnreachable   Reason = "PeerUnreachable"
	ReasonPeerRefused       Reason = "PeerRefused"
	ReasonPeerClosed        Reason = "PeerClosed"
	ReasonPeerRejected      Reason = "PeerRejected"
	ReasonPasswordMismatch  Reason = "PasswordMismatch"
	ReasonWrongPeerASN      Reason = "WrongPeerASN"
	ReasonWrongLocalASN     Reason = "WrongLocalASN"
	ReasonHoldTimeExpired   Reason = "HoldTimeExpired"
	ReasonBFDDown           Reason = "BFDDown"
	ReasonProtocolError     Reason = "ProtocolError"
	ReasonSecretMissing     Reason = "SecretMissing"
	ReasonNoNeighbor        Reason = "NoNeighbor"
	ReasonDuplicatePeer     Reason = "DuplicatePeer"
	ReasonTooManySessions   Reason = "TooManySessions"
	ReasonSessionClash      Reason = "SessionClash"
	ReasonBFDPortInUse      Reason = "BFDPortInUse"
	ReasonFamilyMissing     Reason = "FamilyMissing"
	ReasonReversePathFilter Reason = "ReversePathFilter"
)

// Problems of the node as a whole, or of one object.
const (
	ReasonInvalidConfig  Reason = "InvalidConfig"
	ReasonInvalidObject  Reason = "InvalidObject"
	ReasonRolledBack     Reason = "RolledBack"
	ReasonAPIUnreachable Reason = "APIUnreachable"
	ReasonStateError     Reason = "StateError"
)
