package hostnet

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"github.com/mdlayher/ndp"
	"golang.org/x/net/ipv6"

	"anyvip.dev/anyvip/internal/agent/decide"
)

const (
	// greetInterval is the fastest that RFC 4861 allows for both advertisements and solicitations.
	greetInterval = 4 * time.Second
	// routerTimeout is how long a router must be silent before another takes its place.
	routerTimeout = 3 * greetInterval
	// nodeWindow is how soon another node's solicitation follows its advertisement.
	nodeWindow = time.Second
)

// routerSeeker finds the router on an unnumbered link by its advertisements, and
// sends advertisements by which the router finds this node.
type routerSeeker struct {
	router atomic.Pointer[netip.Addr]
	stop   context.CancelFunc

	// These belong to the seeker's goroutine.
	choice  routerChoice
	greetAt time.Time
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
			time.Sleep(time.Second)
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
	filter.Accept(ipv6.ICMPTypeRouterSolicitation)
	err = errors.Join(conn.SetICMPFilter(&filter), conn.SetControlMessage(ipv6.FlagHopLimit, true), conn.JoinGroup(netip.IPv6LinkLocalAllRouters()))
	if err != nil {
		return err
	}

	packet := make([]byte, ifi.MTU)
	for {
		if !time.Now().Before(s.greetAt) {
			if err := greet(conn, ifi); err != nil {
				return err
			}
			s.greetAt = time.Now().Add(greetInterval)
		}
		// If this process was stalled, a solicitation may be waiting: it counts.
		wait := max(time.Until(s.choice.wakeBefore(s.greetAt)), 10*time.Millisecond)
		if err := conn.SetReadDeadline(time.Now().Add(wait)); err != nil {
			return err
		}
		// The library's parser drops a whole advertisement for one option that it dislikes.
		n, control, from, err := conn.ReadRaw(packet)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			s.choice.settle(time.Now())
		case err != nil:
			return err
		case control != nil && control.HopLimit == ndp.HopLimit && from.IsLinkLocalUnicast():
			s.choice.hear(time.Now(), from.WithZone(link.Name), packet[:n])
		}
		if router := s.choice.router; router != s.found() {
			s.router.Store(&router)
			changed()
		}
	}
}

// greet sends an advertisement that offers no route, and then asks for the router's.
func greet(conn *ndp.Conn, ifi *net.Interface) error {
	var options []ndp.Option
	if len(ifi.HardwareAddr) == 6 {
		options = append(options, &ndp.LinkLayerAddress{Direction: ndp.Source, Addr: ifi.HardwareAddr})
	}
	if err := conn.WriteTo(&ndp.RouterAdvertisement{Options: options}, nil, netip.IPv6LinkLocalAllNodes()); err != nil {
		return err
	}
	return conn.WriteTo(&ndp.RouterSolicitation{Options: options}, nil, netip.IPv6LinkLocalAllRouters())
}

// routerChoice picks a link's router among those that advertise themselves.
//
// An advertisement with neither a hop limit nor a lifetime is blank. Other nodes send those, and
// so do some routers. A node follows each with a solicitation, which a router does not.
type routerChoice struct {
	router  netip.Addr
	heardAt time.Time
	blank   bool
	// unproven has the senders of blank advertisements, each with the end of its nodeWindow.
	unproven map[netip.Addr]time.Time
}

// hear takes an ICMPv6 message from a neighbour.
func (c *routerChoice) hear(now time.Time, from netip.Addr, message []byte) {
	const maxUnproven = 1024
	switch {
	case len(message) > 0 && ipv6.ICMPType(message[0]) == ipv6.ICMPTypeRouterSolicitation:
		delete(c.unproven, from)
	case !validAdvertisement(message):
	case message[4] != 0 || message[6] != 0 || message[7] != 0: // the hop limit and the lifetime
		c.consider(now, from, false)
	case len(c.unproven) < maxUnproven && c.unproven[from].IsZero():
		if c.unproven == nil {
			c.unproven = map[netip.Addr]time.Time{}
		}
		c.unproven[from] = now.Add(nodeWindow)
	}
}

// settle takes for routers those that have sent no solicitation in time.
func (c *routerChoice) settle(now time.Time) {
	for from, end := range c.unproven {
		if !now.Before(end) {
			delete(c.unproven, from)
			c.consider(now, from, true)
		}
	}
}

func (c *routerChoice) consider(now time.Time, from netip.Addr, blank bool) {
	if from == c.router || now.Sub(c.heardAt) > routerTimeout || c.blank && !blank {
		c.router, c.heardAt, c.blank = from, now, blank
	}
}

// wakeBefore returns when settle is next due, or latest if that is sooner.
func (c *routerChoice) wakeBefore(latest time.Time) time.Time {
	for _, end := range c.unproven {
		if end.Before(latest) {
			latest = end
		}
	}
	return latest
}

// validAdvertisement applies the checks of RFC 4861, 6.1.2, to an ICMPv6 message.
func validAdvertisement(message []byte) bool {
	const headerLength, optionUnit = 16, 8
	if len(message) < headerLength || ipv6.ICMPType(message[0]) != ipv6.ICMPTypeRouterAdvertisement || message[1] != 0 {
		return false
	}
	for options := message[headerLength:]; len(options) > 0; options = options[int(options[1])*optionUnit:] {
		if len(options) < optionUnit || options[1] == 0 || int(options[1])*optionUnit > len(options) {
			return false
		}
	}
	return true
}
