package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/wake"
)

// hearSiblings is how long it takes at most to hear that a sibling has begun to drain too.
const hearSiblings = 500 * time.Millisecond

// siblingGuard drains the agent on this host, unless none of its siblings announces one of its VIPs.
//
// With no API there is nowhere to mark an intent. So it drains, and steps back if the siblings
// turn out to have done the same. A route that has only begun to drain still carries traffic.
type siblingGuard struct {
	set    func(ctx context.Context, reason string) error
	report func(ctx context.Context) (v1alpha1.NodeStatus, error)
}

func (g siblingGuard) drain(ctx context.Context, reason string) error {
	return retryWhileContended(ctx, func() (bool, error) { return g.try(ctx, reason) })
}

func (g siblingGuard) try(ctx context.Context, reason string) (contended bool, err error) {
	status, err := g.report(ctx)
	if err != nil {
		return false, err
	}
	served := map[route]bool{}
	for _, v := range status.VIPs {
		if lostByDrain(v) {
			served[route{v.Advertisement, v.Address}] = true
		}
	}
	if lost := withoutSibling(status, served); lost != nil {
		cause := ""
		if status.Siblings.Reason != "" {
			cause = " (" + because(status.Siblings.Reason, status.Siblings.Message) + ")"
		}
		return false, fmt.Errorf("%s knows of no other node that announces %s%s, which may become unreachable; --force drains it all the same",
			status.Node, nameSome(lost), cause)
	}
	if err := g.set(ctx, reason); err != nil {
		return false, err
	}
	// A node that serves nothing may have been drained before, and must not be undrained.
	for end := time.Now().Add(hearSiblings); len(served) > 0 && time.Now().Before(end); wake.Sleep(ctx, 10*time.Millisecond) {
		status, err = g.report(ctx)
		if err != nil || withoutSibling(status, served) != nil {
			err = errors.Join(err, g.set(context.WithoutCancel(ctx), ""))
			return err == nil, err
		}
	}
	return false, nil
}

// route tells the entries of a node's status apart.
type route struct{ advertisement, address string }

// withoutSibling lists those of the served addresses that no sibling announces.
func withoutSibling(status v1alpha1.NodeStatus, served map[route]bool) (lost []string) {
	for _, v := range status.VIPs {
		if served[route{v.Advertisement, v.Address}] && v.AnnouncingSiblings == 0 {
			lost = append(lost, v.Address)
		}
	}
	return lost
}
