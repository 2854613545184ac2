package hostnet

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/wake"
)

const (
	// retryAfter is the pause after the kernel has refused a change.
	retryAfter = time.Second
	// guardInterval is how often to restore guard routes that something else removed.
	guardInterval = 10 * time.Second
)

// Network makes the host's network what it should be. Its methods are for one goroutine.
type Network struct {
	*Watcher
	link  vipLink
	retry *time.Timer

	// What was last applied, to which reading of the host, and how that went.
	want                     decide.Network
	host                     *decide.Host
	addresses                vipOutcome
	defaultErr4, defaultErr6 error

	// The guard may take thousands of routes, so a goroutine of its own sets it.
	guard     atomic.Pointer[decide.Guard]
	guardErr  atomic.Pointer[error]
	guardWake wake.Signal
	guarding  sync.WaitGroup
	stop      context.CancelFunc
}

// Open returns the host's Network, and what an earlier agent has left on it. The Network
// calls changed, from any goroutine, when Host or the result of Apply may have changed.
func Open(changed func()) (*Network, decide.Network, error) {
	ctx, stop := context.WithCancel(context.Background())
	n := &Network{guardWake: wake.New(), stop: stop}
	n.guardErr.Store(new(error))
	addresses, err := n.link.Addresses()
	if err == nil {
		n.Watcher, err = Watch(ctx, changed)
	}
	if err != nil {
		stop()
		return nil, decide.Network{}, err
	}
	left := decide.Network{Addresses: addresses}
	// Apply reports the same errors, if the routes are wanted.
	left.Default4, _ = defaultRoute{IPv4: true}.Hops()
	left.Default6, _ = defaultRoute{}.Hops()
	n.want = decide.Network{Default4: left.Default4, Default6: left.Default6}
	// After each new reading of the host, Apply checks everything again.
	n.retry = time.AfterFunc(retryAfter, n.dirty.Send)
	n.guarding.Go(func() { n.keepGuard(ctx) })
	return n, left, nil
}

// Apply changes what differs from want, and puts back what something else has removed.
func (n *Network) Apply(want decide.Network) decide.Applied {
	old, host := n.want, n.Host()
	recheck := host != n.host
	n.want, n.host = want, host
	n.SeekRouters(want.Unnumbered)
	if n.guard.Swap(want.Guard) != want.Guard {
		n.guardWake.Send()
	}

	var repaired []netip.Addr
	if recheck || !maps.Equal(want.Addresses, old.Addresses) {
		missing := n.addresses.Missing
		n.addresses = n.link.Set(slices.Collect(maps.Keys(want.Addresses)), *host)
		repaired = slices.DeleteFunc(n.addresses.Added, func(addr netip.Addr) bool { return !old.Addresses[addr] || missing[addr] != nil })
		n.retryIf(n.addresses.Err != nil || len(n.addresses.Missing) > 0)
	}
	setDefault := func(route defaultRoute, hops, oldHops []decide.Hop, err *error) {
		if !slices.Equal(hops, oldHops) || recheck && (len(hops) > 0 || *err != nil) {
			*err = route.Set(hops)
			n.retryIf(*err != nil)
		}
	}
	setDefault(defaultRoute{IPv4: true}, want.Default4, old.Default4, &n.defaultErr4)
	setDefault(defaultRoute{}, want.Default6, old.Default6, &n.defaultErr6)
	return decide.Applied{
		Missing:  n.addresses.Missing,
		Repaired: repaired,
		Err:      errors.Join(n.addresses.Err, n.defaultErr4, n.defaultErr6, *n.guardErr.Load()),
	}
}

func (n *Network) retryIf(failed bool) {
	if failed {
		n.retry.Reset(retryAfter)
	}
}

func (n *Network) keepGuard(ctx context.Context) {
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.guardWake:
		case <-n.ruleRemoved:
		case <-again:
		}
		again = nil
		guard := n.guard.Load()
		if guard == nil {
			continue
		}
		err := setGuard(cover(guard.Addresses), guard.Networks)
		if err != nil || len(guard.Addresses)+len(guard.Networks) > 0 {
			again = time.After(guardInterval)
		}
		if last := n.guardErr.Swap(&err); err != nil || *last != nil {
			n.changed()
		}
	}
}

// HandOver stops, and leaves everything to the next agent.
func (n *Network) HandOver() {
	n.stop()
	n.retry.Stop()
	n.guarding.Wait()
}

// Close stops, and undoes everything but the default routes. The node may need those to get a new agent.
func (n *Network) Close() error {
	n.HandOver()
	n.link.Set(nil, *n.Host()) // This aborts the node's own connections to the VIPs. Clear reports any failure.
	return errors.Join(n.link.Clear(), setGuard(nil, nil))
}
