package passing

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/hostnet"
)

// maxRest bounds how long a change in the siblings waits for the rules to be rewritten.
const maxRest = 3 * time.Second

// kernel applies a decide.Passing, and remembers what is in place so that it sends only changes.
type kernel struct {
	id decide.NodeID
	// inherited is true while the rules are an earlier agent's, and used if there may be any rules.
	inherited, used bool
	// restUntil is when the rules may next be rewritten, and behind is true if that is due.
	restUntil time.Time
	behind    bool
	knocks    knocks
	installed
}

type installed struct {
	conn       *nftables.Conn
	want       *decide.Passing
	layout     *layout
	sets       addressSets
	neighbours map[decide.NodeID]netip.Addr
	chains     []*nftables.Chain
}

// forget makes the next apply replace everything.
func (k *kernel) forget() {
	if k.conn != nil {
		_ = k.conn.CloseLasting() // Nothing is pending on it.
	}
	k.installed = installed{}
}

func (k *kernel) apply(want *decide.Passing, renew bool) (err error) {
	k.behind = false
	if k.inherited && want.Loading {
		return nil
	}
	k.used, k.inherited = k.used || k.inherited, false
	if !want.Local.IsValid() && !k.used {
		return nil
	}
	if k.conn == nil {
		k.conn, err = connect(nftables.AsLasting())
		if err != nil {
			return err
		}
	}
	if !want.Local.IsValid() {
		return k.remove()
	}
	k.used = true
	return k.install(want, renew)
}

func (k *kernel) remove() error {
	// The tunnel goes first, since without the rules it would let in any packet.
	if err := removeTunnel(); err != nil {
		return err
	}
	removeReturnRule()
	for _, f := range families() {
		newTable(k.conn, f).remove()
	}
	err := k.conn.Flush()
	k.forget()
	k.used = err != nil
	return err
}

func (k *kernel) install(want *decide.Passing, renew bool) error {
	outer := ipv6
	if want.Local.Is4() {
		outer = ipv4
	}
	tunnel, err := makeTunnel(k.id, outer.is4)
	if err != nil {
		return err
	}
	index := tunnel.Attrs().Index
	if k.layout != nil && (index != k.layout.tunnel || tunnel.Attrs().RawFlags&unix.IFF_UP == 0) {
		return fmt.Errorf("something else has removed %s, or taken it down", hostnet.TunnelName)
	}
	l, sets := layOut(want, index, innerMTU(want.Uplinks, outer)), k.sets
	began, rewrite := time.Now(), !reflect.DeepEqual(l, k.layout)
	k.behind = rewrite && k.layout != nil && began.Before(k.restUntil)
	if k.behind || !rewrite {
		l, rewrite = k.layout, false
	}
	if want != k.want {
		sets = setsFor(want, k.id, sync.OnceValue(hostnet.ListenAddresses))
	}
	neighbours := map[decide.NodeID]netip.Addr{}
	for _, sibling := range want.Siblings.Nodes {
		if sibling.Address.Is4() == outer.is4 {
			neighbours[sibling.ID] = sibling.Address
		}
	}

	fresh := k.layout == nil
	if !fresh {
		if err := setNeighbours(tunnel, families(), k.neighbours, neighbours); err != nil {
			return err
		}
	}
	chains, err := k.commit(want, l, sets, changes{fresh: fresh, rules: rewrite, lease: fresh || renew})
	if err != nil {
		return fmt.Errorf("set the nftables rules: %w", err)
	}
	if rewrite {
		// The rules grow with the siblings, and so does the rate of news. One rewrite then takes in many changes.
		k.restUntil = time.Now().Add(min(time.Since(began)*time.Duration(len(l.siblings)/4), maxRest))
	}
	if fresh {
		if err := errors.Join(raiseTunnel(tunnel, len(families()) > 1), setNeighbours(tunnel, families(), nil, neighbours)); err != nil {
			return err
		}
	}
	if fresh || renew {
		addReturnRoute(index)
	}
	// Older kernels cannot delete a chain in the batch that removes the last rule which leads to it.
	for _, old := range k.chains {
		if !slices.ContainsFunc(chains, func(c *nftables.Chain) bool { return c.Name == old.Name && c.Table.Family == old.Table.Family }) {
			k.conn.DelChain(old)
		}
	}
	k.installed = installed{k.conn, want, l, sets, neighbours, chains}
	return k.conn.Flush()
}

// changes says which parts of the tables to replace.
type changes struct{ fresh, rules, lease bool }

// commit changes the tables in one transaction, and returns the chains that are then in use.
func (k *kernel) commit(want *decide.Passing, l *layout, sets addressSets, replace changes) (chains []*nftables.Chain, err error) {
	for _, f := range families() {
		t := newTable(k.conn, f)
		if replace.fresh {
			t.create()
		}
		if replace.lease {
			t.renewLease()
		}
		if replace.fresh || !slices.Equal(want.Uplinks, k.want.Uplinks) {
			links := [][]byte{native(uint32(l.tunnel))}
			for _, index := range want.Uplinks {
				links = append(links, native(uint32(index)))
			}
			t.fill(inbound, links...)
		}
		if want != k.want {
			for name, content := range sets {
				t.change(name, k.sets[name], content)
			}
		}
		if !replace.fresh && slices.ContainsFunc(k.layout.reachable, func(id decide.NodeID) bool { return !slices.Contains(l.reachable, id) }) {
			t.fill(owners) // The connections of the remaining siblings are asked for again.
		}
		if replace.rules {
			t.replaceRules(l)
			chains = slices.AppendSeq(chains, maps.Values(t.chains))
		}
		err = errors.Join(err, t.err)
	}
	if !replace.rules {
		chains = k.chains
	}
	if err != nil {
		return nil, err
	}
	return chains, k.conn.Flush()
}
