package decide

import (
	"net/netip"
	"time"

	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/service"
	"anyvip.dev/anyvip/internal/spec"
)

// ServicesPerDecision bounds the work on Services in one decision, so that no number of
// them can delay a static VIP. The rest is left to the next decisions, which follow at once.
const ServicesPerDecision = 256

// ServiceWatch says what to follow in the API, and what to ask of the node's service proxy.
type ServiceWatch struct {
	Services, Pools, ServiceCIDRs bool
	// ClusterIPsRouted is true if any node may announce the Service networks.
	ClusterIPsRouted bool
	// Awaited has the addresses that are announced as soon as the proxy forwards them.
	Awaited map[netip.Addr]ProxyTarget
}

// ProxyTarget is what the service proxy must have for one address.
type ProxyTarget struct {
	// Port is zero if the proxy's rules cannot be looked for.
	Port service.Port
	// Health, if valid, must report a local endpoint.
	Health netip.AddrPort
	// Since is when the wait began.
	Since time.Time
}

// ServiceNews is what has been learned of Services since the last decision.
type ServiceNews struct {
	service.Changes
	// Pools is nil until the API has listed them, and then a new pointer whenever they change.
	Pools *[]spec.Pool
	// ServiceCIDRs is nil until the API has listed them.
	ServiceCIDRs *[]netip.Prefix
	Proxy        ProxyState
	// Outdated is true while the API cannot be asked for changes to Services.
	Outdated bool
	// Lacks says what the proxy lacks for each awaited address that was tried. If nothing, it forwards the address.
	Lacks map[netip.Addr]reason.Why
}

// ProxyState describes the service proxy as a whole.
type ProxyState struct {
	// Why says why no further address can get through.
	reason.Why
	// Tried is true once it is known whether the proxy has started.
	Tried bool
	// Started is true once the proxy has been seen to forward.
	Started bool
	// Canary is a ClusterIP and port for which the proxy has a netfilter rule. It is invalid for other proxies.
	Canary netip.AddrPort
	// Stale is true if the proxy has been failing for so long that its rules are in doubt.
	Stale bool
}
