package reach

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/rawip"
)

const (
	// readsPerSecond bounds the CPU that a busy link can take. What is read is a sample of the rest.
	readsPerSecond = 2000
	// maxDestinations bounds the addresses that are remembered.
	maxDestinations = 4096
)

// arrivals notes when clients last began to connect to each address.
type arrivals struct {
	mu sync.Mutex
	at map[netip.Addr]time.Time
}

// synFilter accepts the header of each TCP packet that opens a connection.
func synFilter(is4 bool) []bpf.Instruction {
	const flagsAt, syn, ack = 13, 0x02, 0x10
	flags := []bpf.Instruction{bpf.LoadAbsolute{Off: rawip.Header6 + flagsAt, Size: 1}}
	if is4 {
		flags = []bpf.Instruction{bpf.LoadMemShift{Off: 0}, bpf.LoadIndirect{Off: flagsAt, Size: 1}}
	}
	return slices.Concat(
		rawip.Require(layoutOf(is4).protocol, unix.IPPROTO_TCP),
		flags,
		rawip.Require(bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: syn | ack}, syn),
		[]bpf.Instruction{bpf.RetConstant{Val: rawip.Header6}},
	)
}

// watch leaves out the clients in the link's own subnets. Their switch may have no other route to offer them until the node has withdrawn.
func (a *arrivals) watch(ctx context.Context, link decide.Link, is4 bool) {
	socket, err := rawip.Listen(link.Index, rawip.EtherType(is4), synFilter(is4))
	if err != nil {
		return // The drain then ends on time.
	}
	context.AfterFunc(ctx, func() { socket.Close() })
	limiter, buffer := rate.NewLimiter(readsPerSecond, readsPerSecond), make([]byte, rawip.Header6)
	for limiter.Wait(ctx) == nil {
		n, _, err := socket.ReadFrom(buffer)
		if err != nil {
			continue
		}
		packet := rawip.Parse(buffer[:n])
		if !slices.ContainsFunc(link.Addrs, func(own netip.Prefix) bool { return own.Contains(packet.From) }) {
			a.note(packet.To)
		}
	}
}

func (a *arrivals) note(addr netip.Addr) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.at == nil || len(a.at) == maxDestinations {
		a.at = map[netip.Addr]time.Time{}
	}
	a.at[addr] = time.Now()
}

func (a *arrivals) latest() map[netip.Addr]time.Time {
	a.mu.Lock()
	defer a.mu.Unlock()
	return maps.Clone(a.at)
}

func (a *arrivals) forget() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at = nil
}
