// Package wake tells a goroutine to look again, without waiting for it.
package wake

// Signal is received from by one goroutine. Sends that it has yet to see count as one.
type Signal chan struct{}

// New returns a Signal that has not been sent.
func New() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
