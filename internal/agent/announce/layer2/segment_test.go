package layer2

import (
	"net/netip"
	"testing"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
)

var vip = netip.MustParseAddr("10.1.0.200")

// lan joins segments with no sockets, in simulated time.
type lan struct {
	now   time.Time
	hosts []*host
	queue []frame
}

type frame struct {
	message
	to decide.MAC
}

type host struct {
	*segment
	*lan
	link decide.Link
	// The kernel answers for the host's own address, unless that is down too.
	agentDown, kernelDown bool
	sent                  int
}

func (l *lan) add() *host {
	n := byte(len(l.hosts) + 1)
	h := &host{lan: l, link: decide.Link{MAC: decide.MAC{2, 0, 0, 0, 0, n}, Addrs: []netip.Prefix{netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 1, 0, n}), 24)}}}
	h.segment = newSegment(h)
	l.hosts = append(l.hosts, h)
	return h
}

func (h *host) own() netip.Addr { return h.link.Addrs[0].Addr() }

func (h *host) send(to decide.MAC, m message) {
	m.from = h.link.MAC
	h.queue, h.sent = append(h.queue, frame{m, to}), h.sent+1
}

func (h *host) ask(addr, source netip.Addr, to decide.MAC) {
	h.send(to, message{asks: addr, source: source})
}
func (h *host) probe(addr netip.Addr)    { h.ask(addr, netip.IPv4Unspecified(), decide.MAC{}) }
func (h *host) announce(addr netip.Addr) { h.send(decide.MAC{}, message{has: addr}) }
func (h *host) answer(q message)         { h.send(q.from, message{has: q.asks, solicited: true}) }

// claim gives the host the same claim on each of n addresses, counting from vip.
func (h *host) claim(n int, action decide.Action, owner netip.Addr) {
	wanted := claims{}
	for addr := vip; len(wanted) < n; addr = addr.Next() {
		wanted[addr] = decide.Claim{Action: action, Round: uint32(action), Link: h.link, Owner: owner}
	}
	h.set(h.now, wanted)
}

func (l *lan) pass(d time.Duration) {
	for end := l.now.Add(d); l.now.Before(end); l.now = l.now.Add(5 * time.Millisecond) {
		for _, h := range l.hosts {
			if !h.agentDown {
				h.advance(l.now)
			}
		}
		for ; len(l.queue) > 0; l.queue = l.queue[1:] {
			f := l.queue[0]
			for _, h := range l.hosts {
				switch {
				case h.link.MAC == f.from || f.to != (decide.MAC{}) && f.to != h.link.MAC:
				case f.asks == h.own() && !h.kernelDown:
					h.answer(f.message)
				case !h.agentDown:
					h.receive(l.now, f.message)
				}
			}
		}
	}
}

func (h *host) count(fits func(decide.ClaimState) bool) (n int) {
	for _, a := range h.addresses {
		if fits(a.state()) {
			n++
		}
	}
	return n
}

func silent(s decide.ClaimState) bool    { return s.Silent }
func delivered(s decide.ClaimState) bool { return s.Delivered }

func TestWatchCostsTheSameForAnyNumberOfAddresses(t *testing.T) {
	for _, n := range []int{1, 50} {
		for phase := time.Duration(0); phase < watchInterval; phase += 15 * time.Millisecond {
			l := &lan{now: time.Unix(1, 0)}
			owner, watcher := l.add(), l.add()
			owner.claim(n, decide.TakeOver, netip.Addr{})
			watcher.claim(n, decide.Watch, owner.own())
			l.pass(5*time.Second + phase)
			watcher.sent = 0
			l.pass(time.Second)
			if watcher.sent != 10 || watcher.count(silent) > 0 {
				t.Fatalf("for %d addresses, the watcher sends %d frames a second and finds %d silent", n, watcher.sent, watcher.count(silent))
			}
			owner.agentDown, owner.kernelDown = true, true
			l.pass(205 * time.Millisecond)
			if got := watcher.count(silent); got != n {
				t.Fatalf("205 ms after the owner has died, %d of %d addresses are found silent", got, n)
			}
		}
	}
}

func TestOwnerWhoseKernelAnswersGetsMoreTime(t *testing.T) {
	l := &lan{now: time.Unix(1, 0)}
	owner, watcher := l.add(), l.add()
	owner.claim(1, decide.TakeOver, netip.Addr{})
	watcher.claim(1, decide.Watch, owner.own())
	for _, c := range []struct {
		pause  time.Duration
		silent int
	}{{900 * time.Millisecond, 0}, {1200 * time.Millisecond, 1}} {
		owner.agentDown = false
		l.pass(time.Second)
		owner.agentDown = true
		l.pass(c.pause)
		if got := watcher.count(silent); got != c.silent {
			t.Errorf("after a pause of %v, %d addresses are found silent; want %d", c.pause, got, c.silent)
		}
	}
}

func TestLateAnswerMakesTheWatcherWary(t *testing.T) {
	l := &lan{now: time.Unix(1, 0)}
	owner, watcher := l.add(), l.add()
	owner.claim(1, decide.TakeOver, netip.Addr{})
	watcher.claim(1, decide.Watch, owner.own())
	l.pass(time.Second)
	for _, c := range []struct {
		pause  time.Duration
		silent int
	}{{60 * time.Millisecond, 0}, {340 * time.Millisecond, 0}, {460 * time.Millisecond, 1}} {
		owner.agentDown, owner.kernelDown = true, true
		l.pass(c.pause)
		if got := watcher.count(silent); got != c.silent {
			t.Errorf("after a pause of %v, %d addresses are found silent; want %d", c.pause, got, c.silent)
		}
		owner.agentDown, owner.kernelDown = false, false
		l.pass(time.Second)
	}
}

func TestStrangersThatStartTogetherLeaveOneAnswering(t *testing.T) {
	l := &lan{now: time.Unix(1, 0)}
	hosts := []*host{l.add(), l.add(), l.add()}
	for _, h := range hosts {
		h.claim(1, decide.Acquire, netip.Addr{})
	}
	for i, h := range hosts {
		l.pass(time.Second)
		if h.count(delivered) != 1 {
			t.Fatalf("host %d does not answer", i)
		}
		for _, other := range hosts[i+1:] {
			if state := other.addresses[vip].state(); state.Delivered || state.Why.Reason != reason.ForeignHost {
				t.Fatalf("beside host %d, another has %+v", i, state)
			}
		}
		h.agentDown = true
	}
}

func TestStrayUseOfTheAddressIsSetRight(t *testing.T) {
	l := &lan{now: time.Unix(1, 0)}
	owner, stray := l.add(), l.add()
	owner.claim(1, decide.Acquire, netip.Addr{})
	l.pass(5 * time.Second)
	owner.sent = 0
	stray.announce(vip)
	l.pass(challengeTime + 10*time.Millisecond)
	if owner.count(delivered) != 1 || owner.sent != 2 {
		t.Fatalf("the owner has %+v, and has sent %d frames; want a question and an announcement", owner.addresses[vip].state(), owner.sent)
	}
}

func FuzzMessages(f *testing.F) {
	f.Add([]byte("\x00\x01\x08\x00\x06\x04\x00\x02\x02\x00\x00\x00\x00\x01\x0a\x01\x00\xc8\x02\x00\x00\x00\x00\x02\x0a\x01\x00\x02"))
	f.Add(append([]byte{0x60, 0, 0, 0, 0, 24, 58, 255, 40: 135}, make([]byte, 23)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		if m := (arpPort{}).parse(data, decide.MAC{}); m.has.Is6() || m.asks.Is6() {
			t.Errorf("ARP has given %+v", m)
		}
		if m := (ndpPort{}).parse(data, decide.MAC{}); m.has.Is4() || m.asks.Is4() {
			t.Errorf("NDP has given %+v", m)
		}
	})
}
