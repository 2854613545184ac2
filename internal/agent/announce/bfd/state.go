package bfd

import (
	"time"

	wire "github.com/osrg/gobgp/v4/pkg/packet/bfd"

	"anyvip.dev/anyvip/internal/spec"
)

// slowInterval is the fastest that a session which is not up may send.
const slowInterval = time.Second

// machine is RFC 5880's asynchronous mode, with no echo and no authentication.
type machine struct {
	timers spec.BFD
	// settled is the interval that the peer has confirmed, while a poll is under way.
	settled       time.Duration
	polling       bool
	state         wire.StateType
	diagnostic    wire.DiagnosticType
	discriminator uint32
	remote        wire.BFDHeader // its last packet
	heard         bool
}

// receive applies a packet (section 6.8.6). It reports whether the packet was for
// this session, and whether it means that the path has failed.
func (b *machine) receive(p wire.BFDHeader) (accepted, failed bool) {
	alive := p.State == wire.StateInit || p.State == wire.StateUp
	if p.Version != 1 || p.DetectTimeMultiplier == 0 || p.Multipoint || p.AuthPresent || p.MyDiscriminator == 0 ||
		p.YourDiscriminator == 0 && alive {
		return false, false
	}
	if !b.heard && alive && p.YourDiscriminator != b.discriminator {
		// The peer is still in session with the previous agent. Carry on in its place.
		b.discriminator = p.YourDiscriminator
		b.state = wire.StateInit
	}
	if p.YourDiscriminator != 0 && p.YourDiscriminator != b.discriminator {
		return false, false
	}
	b.remote, b.heard = p, true
	if p.Final {
		b.polling = false
	}
	switch {
	case p.State == wire.StateAdminDown && b.state != wire.StateDown:
		b.down(wire.DiagnosticNeighborSignaledSessionDown) // on purpose, so not a failure (RFC 5882)
	case p.State == wire.StateDown && b.state == wire.StateUp:
		b.down(wire.DiagnosticNeighborSignaledSessionDown)
		failed = true
	case p.State == wire.StateDown:
		b.state = wire.StateInit
	case p.State == wire.StateInit && b.state != wire.StateUp, p.State == wire.StateUp && b.state == wire.StateInit:
		b.state, b.diagnostic = wire.StateUp, wire.DiagnosticNoDiagnostic
		b.polling, b.settled = true, b.timers.Interval
	}
	return true, failed
}

// expire applies the end of the detection time, and reports whether the path has failed.
func (b *machine) expire() (failed bool) {
	failed = b.state == wire.StateUp
	if b.state != wire.StateDown {
		b.down(wire.DiagnosticControlDetectionTimeExpired)
	}
	b.remote.MyDiscriminator = 0
	return failed
}

func (b *machine) down(diagnostic wire.DiagnosticType) {
	b.state, b.diagnostic, b.polling = wire.StateDown, diagnostic, false
}

// setTimers changes the timers in flight (section 6.8.3).
func (b *machine) setTimers(timers spec.BFD) {
	if b.state == wire.StateUp && timers.Interval != b.timers.Interval {
		b.polling, b.settled = true, b.timers.Interval
	}
	b.timers = timers
}

func (b *machine) desiredInterval() time.Duration {
	if b.state != wire.StateUp {
		return max(b.timers.Interval, slowInterval)
	}
	return b.timers.Interval
}

// sendsPeriodically is false if the peer has asked for no packets but answers to its polls (section 6.8.7).
func (b *machine) sendsPeriodically() bool {
	demanded := b.remote.Demand && b.remote.State == wire.StateUp && b.state == wire.StateUp && !b.polling
	return !b.heard || b.remote.RequiredMinRxInterval > 0 && !demanded
}

// sendInterval is the time between our packets, before jitter.
func (b *machine) sendInterval() time.Duration {
	ours := b.desiredInterval()
	if b.polling {
		ours = min(ours, b.settled)
	}
	return max(ours, time.Duration(b.remote.RequiredMinRxInterval)*time.Microsecond)
}

// detectionTime is how long the peer may be silent.
func (b *machine) detectionTime() time.Duration {
	ours := b.timers.Interval
	if b.polling {
		ours = max(ours, b.settled)
	}
	return time.Duration(b.remote.DetectTimeMultiplier) * max(ours, time.Duration(b.remote.DesiredMinTxInterval)*time.Microsecond)
}

// packet sets the C bit, since the session outlasts a planned restart of BGP. A switch then takes a failure
// for a dead node and drops its routes, where it would otherwise keep them for a graceful restart.
func (b *machine) packet(final bool) wire.BFDHeader {
	return wire.BFDHeader{
		Version:                 1,
		Diagnostic:              b.diagnostic,
		State:                   b.state,
		Poll:                    b.polling && !final,
		Final:                   final,
		ControlPlaneIndependent: true,
		DetectTimeMultiplier:    b.timers.Multiplier,
		MyDiscriminator:         b.discriminator,
		YourDiscriminator:       b.remote.MyDiscriminator,
		DesiredMinTxInterval:    uint32(b.desiredInterval().Microseconds()),
		RequiredMinRxInterval:   uint32(b.timers.Interval.Microseconds()),
	}
}
