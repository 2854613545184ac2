package bgp

import (
	"time"

	"github.com/osrg/gobgp/v4/pkg/packet/bfd"

	"anyvip.dev/anyvip/internal/spec"
)

// slowInterval is the fastest that a session which is not up may send.
const slowInterval = time.Second

// bfdState is RFC 5880's asynchronous mode, with no echo and no authentication.
type bfdState struct {
	timers spec.BFD
	// settled is the interval that the peer has confirmed, while a poll is under way.
	settled       time.Duration
	polling       bool
	state         bfd.StateType
	diagnostic    bfd.DiagnosticType
	discriminator uint32
	remote        bfd.BFDHeader // its last packet
	heard         bool
}

// receive applies a packet (section 6.8.6). It reports whether the packet was for
// this session, and whether it means that the path has failed.
func (b *bfdState) receive(p bfd.BFDHeader) (accepted, failed bool) {
	alive := p.State == bfd.StateInit || p.State == bfd.StateUp
	if p.Version != 1 || p.DetectTimeMultiplier == 0 || p.Multipoint || p.AuthPresent || p.MyDiscriminator == 0 ||
		p.YourDiscriminator == 0 && alive {
		return false, false
	}
	if !b.heard && alive && p.YourDiscriminator != b.discriminator {
		// The peer is still in session with our predecessor. Carry on in its place.
		b.discriminator = p.YourDiscriminator
		b.state = bfd.StateInit
	}
	if p.YourDiscriminator != 0 && p.YourDiscriminator != b.discriminator {
		return false, false
	}
	b.remote, b.heard = p, true
	if p.Final {
		b.polling = false
	}
	switch {
	case p.State == bfd.StateAdminDown && b.state != bfd.StateDown:
		b.down(bfd.DiagnosticNeighborSignaledSessionDown) // on purpose, so not a failure (RFC 5882)
	case p.State == bfd.StateDown && b.state == bfd.StateUp:
		b.down(bfd.DiagnosticNeighborSignaledSessionDown)
		failed = true
	case p.State == bfd.StateDown:
		b.state = bfd.StateInit
	case p.State == bfd.StateInit && b.state != bfd.StateUp, p.State == bfd.StateUp && b.state == bfd.StateInit:
		b.state, b.diagnostic = bfd.StateUp, bfd.DiagnosticNoDiagnostic
		b.polling, b.settled = true, b.timers.Interval
	}
	return true, failed
}

// expire applies the end of the detection time, and reports whether the path has failed.
func (b *bfdState) expire() (failed bool) {
	failed = b.state == bfd.StateUp
	b.down(bfd.DiagnosticControlDetectionTimeExpired)
	b.remote.MyDiscriminator = 0
	return failed
}

func (b *bfdState) down(diagnostic bfd.DiagnosticType) {
	b.state, b.diagnostic, b.polling = bfd.StateDown, diagnostic, false
}

// setTimers changes the timers in flight (section 6.8.3).
func (b *bfdState) setTimers(timers spec.BFD) {
	if b.state == bfd.StateUp && timers.Interval != b.timers.Interval {
		b.polling, b.settled = true, b.timers.Interval
	}
	b.timers = timers
}

func (b *bfdState) desiredInterval() time.Duration {
	if b.state != bfd.StateUp {
		return max(b.timers.Interval, slowInterval)
	}
	return b.timers.Interval
}

// sendInterval is the time between our packets, before jitter.
func (b *bfdState) sendInterval() time.Duration {
	ours := b.desiredInterval()
	if b.polling {
		ours = min(ours, b.settled)
	}
	return max(ours, time.Duration(b.remote.RequiredMinRxInterval)*time.Microsecond)
}

// detectionTime is how long the peer may be silent.
func (b *bfdState) detectionTime() time.Duration {
	ours := b.timers.Interval
	if b.polling {
		ours = max(ours, b.settled)
	}
	return time.Duration(b.remote.DetectTimeMultiplier) * max(ours, time.Duration(b.remote.DesiredMinTxInterval)*time.Microsecond)
}

func (b *bfdState) packet(final bool) bfd.BFDHeader {
	return bfd.BFDHeader{
		Version:               1,
		Diagnostic:            b.diagnostic,
		State:                 b.state,
		Poll:                  b.polling && !final,
		Final:                 final,
		DetectTimeMultiplier:  b.timers.Multiplier,
		MyDiscriminator:       b.discriminator,
		YourDiscriminator:     b.remote.MyDiscriminator,
		DesiredMinTxInterval:  uint32(b.desiredInterval().Microseconds()),
		RequiredMinRxInterval: uint32(b.timers.Interval.Microseconds()),
	}
}
