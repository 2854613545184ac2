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

	"anyvip.dev/anyvip/internal/agent/announce/powervs"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

const answerTimeout = 1500 * time.Millisecond

func vipFindings(ctx context.Context, vips []decide.VIP, sessions []decide.Session, secrets spec.Secrets, joining bool) []Finding {
	findings := make([]Finding, len(vips))
	var group errgroup.Group
	group.SetLimit(64)
	for i, v := range vips {
		group.Go(func() error {
			result, why := judgeVIP(ctx, v, sessions, secrets, joining)
			findings[i] = Finding{
				Result: result, Kind: "VIPAdvertisement", Name: v.Name, Address: v.Address.String(), Reason: why.Reason, Message: why.Message,
			}
			return nil
		})
	}
	_ = group.Wait() // none fails
	return findings
}

func judgeVIP(ctx context.Context, v decide.VIP, sessions []decide.Session, secrets spec.Secrets, joining bool) (Result, reason.Why) {
	// Before an install, a VIP that is taken matters whichever node is to serve it.
	taken := answers(ctx, v)
	switch {
	case v.Excluded.Reason == reason.AddressConflict:
		return Error, v.Excluded
	case taken && !joining:
		return Error, reason.Because(reason.AddressInUse, "something already answers on it; if that is this cluster's other nodes, give --joining")
	case !v.Excluded.OK():
		return Skipped, v.Excluded
	case v.PowerVS != nil:
		return judgeWorkspace(ctx, v, secrets)
	case len(sessions) > 0 && !slices.ContainsFunc(sessions, func(s decide.Session) bool { return s.Selected(v.Advertisement) }):
		return Error, reason.Because(reason.NoPeer, "the peerSelector %q matches none of this host's peers", v.Peers)
	case taken:
		return OK, reason.Why{Message: "it is being served"}
	}
	return OK, reason.Why{Message: "nothing answers on it yet"}
}

func judgeWorkspace(ctx context.Context, v decide.VIP, secrets spec.Secrets) (Result, reason.Why) {
	why := powervs.Inspect(ctx, *v.PowerVS, secrets, v.Address)
	if !why.OK() {
		return Error, why
	}
	return OK, reason.Why{Message: "the key can read the workspace's routes, and none is in the way"}
}

// answers reports whether some host has the address: it accepts or refuses a connection.
func answers(ctx context.Context, v decide.VIP) bool {
	port := uint16(443)
	if len(v.Checks) > 0 {
		port = v.Checks[0].Port
	}
	conn, err := (&net.Dialer{Timeout: answerTimeout}).DialContext(ctx, "tcp", netip.AddrPortFrom(v.Address, port).String())
	if err == nil {
		conn.Close()
	}
	return err == nil || errors.Is(err, syscall.ECONNREFUSED)
}
