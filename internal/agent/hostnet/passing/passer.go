package passing

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/rawsock"
	"anyvip.dev/anyvip/internal/wake"
)

const (
	// renewEvery is how often the lease is renewed, which also finds out if the tables or the tunnel have gone.
	renewEvery = 2 * time.Second
	// batchSize is room for the rules for the most siblings, and for the kernel's answers.
	batchSize = 32 << 20
)

// Passer keeps the kernel's rules in line with what is wanted, in a goroutine of its own.
// Its methods are for one goroutine.
type Passer struct {
	id      decide.NodeID
	changed func()
	last    decide.Passing
	wanted  atomic.Pointer[decide.Passing]
	rules   atomic.Pointer[decide.Rules]
	wake    wake.Signal
	stop    context.CancelFunc
	running sync.WaitGroup
	kernel  kernel
}

// Open returns a Passer that takes over any tunnel that an earlier agent has left. It calls
// changed, from any goroutine, when Rules has news.
func Open(changed func()) *Passer {
	ctx, stop := context.WithCancel(context.Background())
	p := &Passer{changed: changed, wake: wake.New(), stop: stop, last: decide.Passing{Loading: true}}
	if tunnel, _ := findTunnel(); tunnel != nil {
		p.id, p.kernel.inherited = decide.NodeID(tunnel.HardwareAddr), true
	} else {
		_, _ = rand.Read(p.id[:]) // It never fails.
		p.id[0] = p.id[0]&^1 | 2  // This makes it a unicast address that no vendor has assigned.
	}
	p.kernel.id = p.id
	p.rules.Store(&decide.Rules{Inherited: p.kernel.inherited})
	p.running.Go(func() { p.run(ctx) })
	return p
}

// ID returns the node's ID.
func (p *Passer) ID() decide.NodeID { return p.id }

// Rules says what is in place.
func (p *Passer) Rules() decide.Rules { return *p.rules.Load() }

// Set replaces what is wanted, without waiting.
func (p *Passer) Set(want decide.Passing) {
	last := p.last
	p.last = want
	same := want.Loading == last.Loading && want.Searching == last.Searching && want.Returning == last.Returning && want.Local == last.Local &&
		slices.Equal(want.Uplinks, last.Uplinks) && maps.Equal(want.Static, last.Static) && maps.Equal(want.Held, last.Held) &&
		maps.EqualFunc(want.Sharers, last.Sharers, slices.Equal) && want.Siblings == last.Siblings && want.Services == last.Services && want.Intents == last.Intents
	if !same {
		p.wanted.Store(new(want))
		p.wake.Send()
	}
}

func (p *Passer) run(ctx context.Context) {
	var renew, rested <-chan time.Time
	for {
		renewing := false
		select {
		case <-ctx.Done():
			return
		case <-p.wake:
		case <-rested:
		case <-renew:
			renew, renewing = nil, true
		}
		want := p.wanted.Load()
		err := p.kernel.apply(want, renewing)
		if err != nil {
			// Something else may have removed or changed the tables, so the second try starts afresh.
			p.kernel.forget()
			err = p.kernel.apply(want, renewing)
		}
		if p.kernel.behind {
			rested = time.After(time.Until(p.kernel.restUntil))
		}
		rules := &decide.Rules{Inherited: p.kernel.inherited, Static: want.Static, Err: err, Blocked: p.Rules().Blocked}
		if renewing {
			rules.Blocked = p.kernel.blockedPorts(time.Now())
		}
		last := p.rules.Swap(rules)
		if fmt.Sprint(last.Err) != fmt.Sprint(err) || !slices.Equal(last.Blocked, rules.Blocked) ||
			!maps.EqualFunc(last.Static, rules.Static, func(_, _ decide.Welcome) bool { return true }) {
			p.changed()
		}
		if renew == nil && (err != nil || want.Local.IsValid()) {
			renew = time.After(renewEvery)
		}
	}
}

// HandOver stops, and leaves the tunnel and the rules to the next agent.
func (p *Passer) HandOver() {
	p.stop()
	p.running.Wait()
	p.kernel.forget()
}

// Close stops, and removes the tunnel and the rules.
func (p *Passer) Close() error {
	p.HandOver()
	defer p.kernel.forget()
	return p.kernel.apply(&decide.Passing{}, false)
}

// families are those that the kernel has.
var families = sync.OnceValue(func() []family {
	if _, err := os.Stat("/proc/sys/net/ipv6"); err != nil {
		return []family{ipv4}
	}
	return []family{ipv4, ipv6}
})

// connect opens a netlink socket that has room for the largest batch.
func connect(options ...nftables.ConnOption) (*nftables.Conn, error) {
	return nftables.New(append(options, nftables.WithSockOptions(func(conn *netlink.Conn) error {
		return rawsock.Do(conn, func(fd int) error {
			return errors.Join(unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, batchSize), unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, batchSize))
		})
	}))...)
}

// Counts returns how many packets of each kind the host's rules have counted. It is empty if there are no rules.
func Counts() map[string]uint64 {
	counts := map[string]uint64{}
	conn := &nftables.Conn{}
	for _, f := range families() {
		objects, _ := conn.GetObjects(newTable(conn, f).Table) // There may be no table.
		for _, object := range objects {
			if counter, ok := object.(*nftables.CounterObj); ok {
				counts[counter.Name] += counter.Packets
			}
		}
	}
	return counts
}
