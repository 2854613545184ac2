package vip

import (
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
)

// Siblings is what the other nodes that serve a VIP say of themselves.
type Siblings int

const (
	// NoSiblings means that the node hears from none.
	NoSiblings Siblings = iota
	// NoSiblingAnnounces means that all that it hears from are sick, drained or without a route.
	NoSiblingAnnounces
	// SiblingAnnounces means that one of them is healthy and has a route.
	SiblingAnnounces
)

// Fabric is what a probe of the VIP through the fabric found. A node with no siblings
// makes such probes while it has withdrawn its route and removed the address.
type Fabric int

const (
	// Unknown means that no probe has ended yet.
	Unknown Fabric = iota
	// Served means that another node serves the VIP.
	Served
	// Unserved means that nobody has the VIP, or that whoever has it is not ready.
	Unserved
)

// bootstrapRetry is how long a bootstrap machine with neither an API nor siblings stays a last resort.
const bootstrapRetry = 5 * time.Second

func (m *Machine) mayBeLastResort(in Input) bool {
	answers := in.Health == Passing || in.Health == Unready
	return m.proven && !in.Leave && (answers || in.Bootstrap && in.Health != Pending)
}

// needed reports whether the node is sick, and is known to be the best there is.
func (m *Machine) needed(in Input) bool {
	noneBetter := in.Siblings == NoSiblingAnnounces || m.ProbesFabric && in.Siblings == NoSiblings && in.Fabric == Unserved
	return noneBetter && m.mayBeLastResort(in)
}

// endDrain withdraws the route, unless the siblings say that it is needed.
func (m *Machine) endDrain(now time.Time, in Input) {
	if m.needed(in) {
		m.becomeLastResort(now, in)
	} else {
		m.withdraw(now, in)
	}
}

func (m *Machine) becomeLastResort(now time.Time, in Input) {
	m.enter(now, v1alpha1.VIPLastResort)
	if in.Bootstrap {
		m.deadline = now.Add(bootstrapRetry)
	}
}

func (m *Machine) advanceLastResort(now time.Time, in Input) {
	// A bootstrap machine's own calls to the API hang until it lets go of the VIP, and with no
	// siblings nothing else can tell it that a master is ready.
	mustProbe := in.Bootstrap && in.Health > Unready && in.Siblings == NoSiblings && !now.Before(m.deadline)
	// A backend that is passing again keeps its route while it waits out its hold-down.
	replaced := in.Siblings == SiblingAnnounces && in.Health != Passing
	if !m.mayBeLastResort(in) || replaced || mustProbe {
		m.withdraw(now, in)
	}
}
