package preflight

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

const answerTimeout = 1500 * time.Millisecond

func vipFindings(ctx context.Context, vips []decide.VIP, host decide.Host, sessions []decide.Session, secrets spec.Secrets, joining bool) []Finding {
	findings := make([]Finding, len(vips))
	var group errgroup.Group
	group.SetLimit(64)
	for i, v := range vips {
		group.Go(func() error {
			result, why := judgeVIP(ctx, v, host, sessions, secrets, joining)
			findings[i] = Finding{
				Result: result, Kind: "VIPAdvertisement", Name: v.Name, Address: v.Address.String(), Reason: why.Reason, Message: why.Message,
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
	return findings
}

func judgeVIP(ctx context.Context, v decide.VIP, host decide.Host, sessions []decide.Session, secrets spec.Secrets, joining bool) (Result, reason.Why) {
	// Before an install, a VIP that is taken matters whichever node is to serve it.
	near := host.IsNeighbour(v.Address)
	taken := answers(ctx, v, near)
	switch {
	case v.Excluded.Reason == reason.AddressConflict:
		return Error, v.Excluded
	case taken && !joining:
		return Error, reason.Because(reason.AddressInUse, "something already answers on it; if that is this cluster's other nodes, or what anyvip is to replace, give --joining")
	case !v.Excluded.OK():
		return Skipped, v.Excluded
	case v.PowerVS != nil:
		return judgeWorkspace(ctx, v, host, secrets)
	case !near && len(sessions) > 0 && !slices.ContainsFunc(sessions, func(s decide.Session) bool { return s.Selected(v.Advertisement) }):
		return Error, reason.Because(reason.NoPeer, "the peerSelector %q matches none of this host's peers", v.Peers)
	case taken:
		return OK, reason.Why{Message: "it is being served"}
	case near:
		return OK, reason.Why{Message: "it is in a subnet of this host, so it needs no peer; nothing answers on it yet"}
	}
	return OK, reason.Why{Message: "nothing answers on it yet"}
}

// answers reports whether some host has the address: it accepts or refuses a connection. Silence
// counts too if the address is near, in the host's own subnet, since the kernel would say that nobody has it.
func answers(ctx context.Context, v decide.VIP, near bool) bool {
	port := uint16(443)
	if len(v.Checks) > 0 {
		port = v.Checks[0].Port
	}
	dialer := net.Dialer{Timeout: answerTimeout}
	if near {
		dialer.Timeout = neighbourTimeout
	}
	conn, err := dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(v.Address, port).String())
	if err == nil {
		conn.Close()
	}
	netErr, _ := errors.AsType[net.Error](err)
	silent := netErr != nil && netErr.Timeout()
	return err == nil || errors.Is(err, syscall.ECONNREFUSED) || near && silent
}
