package engine

import (
	"net/netip"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/report"
	"anyvip.dev/anyvip/internal/wake"
)

// Parts are all that an Engine reads from and acts on. It calls them from its own goroutine only.
// Each Set or Apply takes the whole desired state, is safe to repeat, and waits for no other host.
type Parts struct {
	// Wake is sent by any part, from any goroutine, when what it would report has changed.
	Wake      wake.Signal
	Source    Source
	Network   Network
	Announcer Announcer
	Claimers  []Claimer
	Monitor   Monitor
	Services  Services
	Mesh      Mesh
	Passer    Passer
	Tester    Tester
	Store     Store
	Reporter  Reporter
}

// Source gives the configuration.
type Source interface {
	// Config returns a new pointer whenever the configuration may have changed.
	Config() *decide.Config
	Problems() []v1alpha1.Problem
}

// Network is the host's network.
type Network interface {
	// Host returns a new pointer whenever the host may have changed.
	Host() *decide.Host
	// Listeners asks the kernel each time.
	Listeners() decide.Listeners
	// Apply does all that it can. What fails is tried again at a later call, which the Network asks for.
	Apply(decide.Network) decide.Applied
	// HandOver leaves everything in place, and Close undoes it. One of them is the last call.
	HandOver()
	Close() error
}

// Announcer makes the network send traffic to this node.
type Announcer interface {
	Set(decide.Announcements)
	Announced() decide.Announced
	// HandOver stops so that the next agent can resume the routes, and Close withdraws them.
	HandOver()
	Close()
}

// Claimer is the announcer of one decide.Medium. It passes over the Claims of any other.
type Claimer interface {
	Set(decide.Announcements)
	// Claimed returns a map that is not changed afterwards.
	Claimed() map[netip.Addr]decide.ClaimState
	// Close stops, and leaves the network as it is.
	Close()
}

// Monitor runs health probes.
type Monitor interface {
	Set(decide.Probes)
	Health() decide.Health
}

// Services follows Services and the service proxy.
type Services interface {
	Set(decide.ServiceWatch)
	// News returns what has been learned since the last call.
	News() decide.ServiceNews
	// Recall returns memory if its routes can still be forwarded, and otherwise an empty one.
	Recall(memory *decide.RouteMemory) *decide.RouteMemory
}

// Mesh finds the node's siblings, and keeps in touch with them.
type Mesh interface {
	// Set greets any new VIP before it returns, since the node's own route would later draw that greeting.
	Set(decide.Membership)
	Siblings() *decide.Siblings
	// HandOver stops in silence, and Close tells the siblings that the node has left.
	HandOver()
	Close()
}

// Passer has the kernel pass packets to siblings.
type Passer interface {
	// Set keeps trying until the rules are in place.
	Set(decide.Passing)
	Rules() decide.Rules
	// HandOver leaves the rules in place, and Close removes them.
	HandOver()
	Close() error
}

// Tester finds out what the switches do with the node's routes.
type Tester interface {
	Set(decide.ReachTests)
	Findings() decide.ReachFindings
}

// Store is the state folder.
type Store interface {
	// Load leaves v alone if the file does not exist.
	Load(name string, v any) error
	// Save does not wait, and keeps trying. The value must not be changed afterwards.
	Save(name string, v any)
	// Err says what cannot be written now.
	Err() error
}

// Reporter shows the outcome of each decision to people.
type Reporter interface {
	Report(report.Outcome)
}
