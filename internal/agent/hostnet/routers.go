package hostnet

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/mdlayher/ndp"
	"golang.org/x/net/ipv6"

	"anyvip.dev/anyvip/internal/agent/decide"
)

const (
	seekInterval = time.Second
	// keepInterval is the pace once a router is known. Another takes its place
	// only after it has missed routerMisses of them.
	keepInterval = 4 * time.Second
	routerMisses = 3
)

// routerSeeker finds the router on an unnumbered link by its advertisements, and
// sends advertisements by which the router finds this node.
type routerSeeker struct {
	router atomic.Pointer[netip.Addr]
	stop   context.CancelFunc
}

func seekRouter(ctx context.Context, link decide.Link, changed func()) *routerSeeker {
	s := &routerSeeker{}
	s.router.Store(&netip.Addr{})
	ctx, s.stop = context.WithCancel(ctx)
	go func() {
		var last string
		for ctx.Err() == nil {
			err := s.listen(ctx, link, changed)
			if ctx.Err() == nil && err.Error() != last {
				last = err.Error()
				slog.Warn("cannot look for a router", "link", link.Name, "error", err)
			}
			time.Sleep(seekInterval)
		}
	}()
	return s
}

func (s *routerSeeker) found() netip.Addr { return *s.router.Load() }

// listen runs until it fails or ctx ends.
func (s *routerSeeker) listen(ctx context.Context, link decide.Link, changed func()) error {
	ifi, err := net.InterfaceByIndex(link.Index)
	if err != nil {
		return err
	}
	conn, _, err := ndp.Listen(ifi, ndp.LinkLocal)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var filter ipv6.ICMPFilter
	filter.SetAll(true)
	filter.Accept(ipv6.ICMPTypeRouterAdvertisement)
	if err := conn.SetICMPFilter(&filter); err != nil {
		return err
	}
	if err := conn.SetControlMessage(ipv6.FlagHopLimit, true); err != nil {
		return err
	}

	var heard time.Time
	for {
		if err := solicit(conn, ifi); err != nil {
			return err
		}
		interval := seekInterval
		if s.found().IsValid() {
			interval = keepInterval
		}
		if err := conn.SetReadDeadline(time.Now().Add(interval)); err != nil {
			return err
		}
		for {
			m, cm, from, err := conn.ReadFrom()
			if err != nil {
				break
			}
			ra, ok := m.(*ndp.RouterAdvertisement)
			// With neither a hop limit nor a lifetime, it is another node's.
			if !ok || cm.HopLimit != ndp.HopLimit || !from.IsLinkLocalUnicast() || ra.CurrentHopLimit == 0 && ra.RouterLifetime == 0 {
				continue
			}
			from = from.WithZone(link.Name)
			if from != s.found() && time.Since(heard) > routerMisses*keepInterval {
				s.router.Store(&from)
				changed()
			}
			if from == s.found() {
				heard = time.Now()
			}
		}
	}
}

// solicit asks for an advertisement, and sends one that offers no route.
func solicit(conn *ndp.Conn, ifi *net.Interface) error {
	var options []ndp.Option
	if len(ifi.HardwareAddr) == 6 {
		options = append(options, &ndp.LinkLayerAddress{Direction: ndp.Source, Addr: ifi.HardwareAddr})
	}
	if err := conn.WriteTo(&ndp.RouterAdvertisement{Options: options}, nil, netip.IPv6LinkLocalAllNodes()); err != nil {
		return err
	}
	return conn.WriteTo(&ndp.RouterSolicitation{Options: options}, nil, netip.IPv6LinkLocalAllRouters())
}
