package vip

import "time"

// Fabric is what a probe of the VIP through the fabric found. A node can make such a
// probe only while it has withdrawn its route and removed the address.
type Fabric int

const (
	// Unknown means that no probe has ended yet.
	Unknown Fabric = iota
	// Served means that another node serves the VIP.
	Served
	// Unserved means that whoever has the VIP is not ready.
	Unserved
	// Unrouted means that nobody has it.
	Unrouted
)

const (
	// Slots is how many nodes can withdraw for a probe one after another without overlapping.
	Slots = 4
	// A last resort probes in its own slot of each ownPeriod. Sick nodes behind one
	// switch find only each other that way, so all probe at once each jointPeriod.
	ownPeriod   = 15 * time.Second
	jointPeriod = time.Minute
	// bootstrapPeriod is the pace of a bootstrap machine that has no API.
	bootstrapPeriod = 5 * time.Second
)

func (m *Machine) mayBeLastResort(in Input) bool {
	answers := in.Health == Passing || in.Health == Unready
	return m.proven && !in.Leave && (answers || in.Bootstrap && in.Health != Pending)
}

func (m *Machine) advanceLastResort(now time.Time, in Input) {
	if !m.mayBeLastResort(in) || !now.Before(m.deadline) {
		m.withdraw(now, in)
		m.Covered = now.Sub(now.Truncate(jointPeriod)) > time.Second
	}
}

// nextFabricProbe returns when a last resort withdraws again to probe the VIP.
func (m *Machine) nextFabricProbe(now time.Time, in Input) time.Time {
	if in.Bootstrap && in.Health > Unready {
		// Its own calls to the API hang until it lets go, and its other clients retry.
		return now.Add(bootstrapPeriod)
	}
	if in.Fabric == Unrouted {
		// Each probe by the only survivor is an outage.
		return nextSlot(now.Add(jointPeriod/2), jointPeriod, 0)
	}
	own := nextSlot(now.Add(ownPeriod/2), ownPeriod, in.Slot)
	joint := nextSlot(now, jointPeriod, 0)
	if m.Covered && joint.Before(own) {
		return joint
	}
	return own
}

// nextSlot returns the first start of the given slot from t on. Periods are laid
// on the wall clock, which nodes share.
func nextSlot(t time.Time, period time.Duration, slot int) time.Time {
	if period <= 0 {
		return t
	}
	into := t.Sub(t.Truncate(period))
	return t.Add((period*time.Duration(slot)/Slots - into + period) % period)
}
