package hostnet

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/wake"
)

// Watcher follows the host's network.
type Watcher struct {
	changed func()
	dirty   wake.Signal
	// ruleRemoved is sent when a routing rule goes, as all of ours do when systemd-networkd starts.
	ruleRemoved wake.Signal
	// These are sent for the routes of other programs, which only the next listing of routes can make use of.
	// A far route leads to a network behind a gateway. A host that routes has a stream of those.
	nearRouteChanged, farRouteChanged wake.Signal
	// defaultChanged is set while a default route may have changed since the last listing.
	defaultChanged atomic.Bool
	latest         atomic.Pointer[decide.Host]
	// These belong to the goroutine that reads.
	lingering lingering
	routes    routeCache

	ctx     context.Context
	mu      sync.Mutex
	seekers map[int]*routerSeeker // by link index
}

// Watch calls changed, from any goroutine, after any link, address, route or
// setting may have changed, until ctx ends.
func Watch(ctx context.Context, changed func()) (*Watcher, error) {
	events, err := nl.Subscribe(unix.NETLINK_ROUTE, unix.RTNLGRP_LINK, unix.RTNLGRP_IPV4_IFADDR, unix.RTNLGRP_IPV6_IFADDR,
		unix.RTNLGRP_IPV4_ROUTE, unix.RTNLGRP_IPV6_ROUTE, unix.RTNLGRP_IPV4_NETCONF, unix.RTNLGRP_IPV4_RULE, unix.RTNLGRP_IPV6_RULE)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, events.Close)
	w := &Watcher{changed: changed, dirty: wake.New(), ruleRemoved: wake.New(), nearRouteChanged: wake.New(), farRouteChanged: wake.New(), ctx: ctx, seekers: map[int]*routerSeeker{}}
	settings := readQuietSettings()
	if err := w.read(); err != nil {
		return nil, err
	}
	go func() {
		// Any event, and any overflow that loses some, leads to a fresh reading.
		for ctx.Err() == nil {
			messages, _, _ := events.Receive()
			if slices.ContainsFunc(messages, func(m syscall.NetlinkMessage) bool { return m.Header.Type == unix.RTM_DELRULE }) {
				w.ruleRemoved.Send()
			}
			switch {
			case len(messages) == 0 || slices.ContainsFunc(messages, changesDefaultRoute):
				w.defaultChanged.Store(true)
				w.dirty.Send()
			case slices.ContainsFunc(messages, isUrgent):
				w.dirty.Send()
			case slices.ContainsFunc(messages, lacksGateway):
				w.nearRouteChanged.Send()
			default:
				w.farRouteChanged.Send()
			}
		}
	}()
	go w.follow()
	go w.poll(settings)
	return w, nil
}

// Host returns the latest reading, which is a new pointer after each event.
func (w *Watcher) Host() *decide.Host { return w.latest.Load() }

func isRoute(m syscall.NetlinkMessage) bool {
	return m.Header.Type == unix.RTM_NEWROUTE || m.Header.Type == unix.RTM_DELROUTE
}

func changesDefaultRoute(m syscall.NetlinkMessage) bool {
	return isRoute(m) && nl.DeserializeRtMsg(m.Data).Dst_len == 0
}

// isUrgent is false for the change of another program's route.
func isUrgent(m syscall.NetlinkMessage) bool {
	return !isRoute(m) || nl.DeserializeRtMsg(m.Data).Protocol == uint8(protocol)
}

func lacksGateway(m syscall.NetlinkMessage) bool {
	attributes, _ := syscall.ParseNetlinkRouteAttr(&m) // A message that cannot be read has none.
	return !slices.ContainsFunc(attributes, func(a syscall.NetlinkRouteAttr) bool {
		return a.Attr.Type == unix.RTA_GATEWAY || a.Attr.Type == unix.RTA_VIA || a.Attr.Type == unix.RTA_MULTIPATH
	})
}

// follow reads the host again after each event. Those of far routes are gathered for a second at least.
func (w *Watcher) follow() {
	var due <-chan time.Time
	for {
		select {
		case <-w.ctx.Done():
			return
		case <-w.nearRouteChanged:
			due = time.After(time.Until(w.routes.nextListing))
			continue
		case <-w.farRouteChanged:
			if due == nil {
				due = time.After(max(time.Until(w.routes.nextListing), time.Second))
			}
			continue
		case <-due:
		case <-w.dirty:
		}
		due = nil
		began := time.Now()
		if w.read() == nil {
			w.changed()
		} else {
			w.dirty.Send()
		}
		if w.routes.stale {
			due = time.After(time.Until(w.routes.nextListing))
		}
		// However many pods come and go, reading takes a tenth of the time at most.
		time.Sleep(min(max(10*time.Since(began), 10*time.Millisecond), time.Second))
	}
}

// quietSettings are those that matter, and whose change comes with no event on the Watcher's socket.
type quietSettings struct {
	arpIgnore  int
	strictIPv6 bool
}

func readQuietSettings() quietSettings {
	return quietSettings{ownIPv4Setting("all", arpIgnore), filtersIPv6Strictly()}
}

func (w *Watcher) poll(last quietSettings) {
	for tick := time.Tick(time.Second); w.ctx.Err() == nil; <-tick {
		if now := readQuietSettings(); now != last {
			last = now
			w.dirty.Send()
		}
	}
}

func (w *Watcher) read() error {
	if err := w.routes.refresh(time.Now(), w.defaultChanged.Swap(false), listRoutes); err != nil {
		w.defaultChanged.Store(true)
		return err
	}
	host, err := readWith(w.routes.telling)
	if err != nil {
		return err
	}
	if last := w.latest.Load(); last != nil {
		if again := w.lingering.apply(time.Now(), last, &host); !again.IsZero() {
			time.AfterFunc(time.Until(again), w.dirty.Send)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, l := range host.Links {
		if s := w.seekers[l.Index]; s != nil {
			host.Links[i].Router = s.found()
		}
	}
	w.latest.Store(&host)
	return nil
}

// SeekRouters looks for routers on exactly these links, and fills in their Router.
func (w *Watcher) SeekRouters(links []decide.Link) {
	w.mu.Lock()
	defer w.mu.Unlock()
	next := map[int]*routerSeeker{}
	for _, l := range links {
		next[l.Index] = cmp.Or(next[l.Index], w.seekers[l.Index])
		if next[l.Index] == nil {
			next[l.Index] = seekRouter(w.ctx, l, w.dirty.Send)
		}
	}
	for index, s := range w.seekers {
		if next[index] == nil {
			s.stop()
		}
	}
	w.seekers = next
}
