package powervs

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/wake"
)

const (
	// The pauses between looks at the route grow. The first are short, since a
	// write of the last owner's may still be on its way.
	firstPoll = time.Second
	lastPoll  = 30 * time.Second
	// undeliveredPoll is the longest pause while the traffic does not come to this node.
	undeliveredPoll = 5 * time.Second

	firstRetry = 250 * time.Millisecond
	lastRetry  = 15 * time.Second

	// The waits before the route is taken back from another node grow too. In a partition each
	// side has an owner, and every move breaks connections. calmTime without a dispute resets them.
	firstTakeBack = 15 * time.Second
	lastTakeBack  = 16 * time.Minute
	calmTime      = time.Hour

	// failedAfter is how long calls must fail before a sibling should try, so that one lost call moves nothing.
	failedAfter = 2 * time.Second
	// deployTime is how long a route may take to come into force after a write.
	deployTime = 15 * time.Second
	// removalTime bounds the attempts to delete a route, whose key may have been revoked.
	removalTime = time.Hour
)

// keeper carries out one order for one address.
type keeper struct {
	order
	address netip.Addr
	// delivered is what the last successful look found.
	delivered bool
	// hadRoute is true once the route has pointed at this node. From then on, whoever moves it is a rival.
	hadRoute bool
	wroteAt  time.Time
	dispute  dispute
}

// run reports a state after each look. It returns when ctx ends, or when a removal is over.
func (k *keeper) run(ctx context.Context, report func(decide.ClaimState)) {
	look := k.keep
	if k.remove {
		look = k.removeRoute
	}
	started := time.Now()
	var poll, retry time.Duration
	var failingSince time.Time
	for {
		if retry == 0 {
			failingSince = time.Now()
		}
		state, err := look(ctx)
		if ctx.Err() != nil {
			return
		}
		var pause time.Duration
		if err == nil {
			k.delivered, retry = state.Delivered, 0
			poll = min(max(2*poll, firstPoll), lastPoll)
			pause = poll
			if !state.Delivered {
				pause = min(poll, undeliveredPoll)
			}
		} else {
			f := k.client.explain(err)
			state = decide.ClaimState{Delivered: k.delivered, Why: f.Why}
			// An owner that has the traffic loses nothing by a fault, so it is not to give way.
			state.Failed = f.local && !k.delivered && time.Since(failingSince) >= failedAfter
			retry = min(max(2*retry, firstRetry), lastRetry)
			pause = max(retry, time.Until(f.retryAt))
		}
		state.Round = k.round
		report(state)

		if k.remove && err == nil {
			return
		}
		if k.remove && time.Since(started) > removalTime {
			slog.Warn("cannot delete a PowerVS route: delete it by hand", "route", routeName(k.address), "reason", state.Why.Reason, "message", state.Why.Message)
			return
		}
		// The jitter keeps nodes and addresses from calling in step.
		if !wake.Sleep(ctx, pause+rand.N(pause/5)) {
			return
		}
	}
}

// keep looks at the route once, and changes it if that is due.
func (k *keeper) keep(ctx context.Context) (decide.ClaimState, error) {
	if !k.nextHop.Is4() {
		return decide.ClaimState{Failed: true, Why: reason.Because(reason.RouteNotDeployed, "this node has no IPv4 address for the route's next hop")}, nil
	}
	ours, foreign, err := k.client.routesTo(ctx, k.address)
	if err != nil {
		return decide.ClaimState{}, err
	}
	if len(ours) == 0 && len(foreign) > 0 {
		return decide.ClaimState{Why: k.client.inTheWay(foreign[0])}, nil
	}
	var current route
	if len(ours) > 0 {
		current = ours[0]
	}
	// This much is known even if a write now fails.
	k.delivered = current.delivers(k.nextHop)

	switch {
	case len(ours) == 0:
		current, err = k.client.create(ctx, k.address, k.nextHop)
		k.wroteAt = time.Now()
	case k.mayMove(current):
		current, err = k.client.point(ctx, current, k.nextHop)
		k.wroteAt = time.Now()
	}
	if err != nil {
		return decide.ClaimState{}, err
	}
	k.hadRoute = true
	if current.pointsAt(k.nextHop) {
		k.dispute.settle()
	}
	state := k.judge(current)
	k.delivered = state.Delivered

	// Nodes that created a route at the same moment all keep the first, and delete the others.
	for i := 1; i < len(ours); i++ {
		if err := k.client.delete(ctx, ours[i]); err != nil {
			return decide.ClaimState{}, err
		}
	}
	if state.Why.OK() && len(foreign) > 0 {
		state.Why = k.client.inTheWay(foreign[0])
	}
	return state, nil
}

// mayMove reports whether r needs a write that is due now.
func (k *keeper) mayMove(r route) bool {
	switch {
	case !r.Enabled:
		return true
	case r.pointsAt(k.nextHop):
		return false
	case !k.hadRoute:
		return true
	}
	return k.dispute.isDue()
}

func (k *keeper) judge(r route) decide.ClaimState {
	switch {
	case r.delivers(k.nextHop):
		return decide.ClaimState{Delivered: true}
	case !r.pointsAt(k.nextHop):
		return decide.ClaimState{Why: k.client.because(reason.RouteElsewhere, "the route %s points at %s", routeName(k.address), r.NextHop)}
	case time.Since(k.wroteAt) < deployTime:
		return decide.ClaimState{Why: reason.Because(reason.RouteMoving, "the route %s is not deployed yet", routeName(k.address))}
	}
	return decide.ClaimState{Failed: true, Why: k.client.because(reason.RouteNotDeployed,
		"the route %s is in the state %q: its next hop %v must be in a subnet of the workspace", routeName(k.address), r.State, k.nextHop)}
}

// removeRoute deletes anyvip's route, unless another node has taken it.
func (k *keeper) removeRoute(ctx context.Context) (decide.ClaimState, error) {
	ours, _, err := k.client.routesTo(ctx, k.address)
	for _, r := range ours {
		if err == nil && r.pointsAt(k.nextHop) {
			err = k.client.delete(ctx, r)
		}
	}
	return decide.ClaimState{}, err
}

// dispute spaces the times at which a route is taken back from a rival.
type dispute struct {
	wait time.Duration
	// due is when to take the route back. It is zero while the route points at this node.
	due time.Time
	// lost is when the route was last found to have moved.
	lost time.Time
}

// isDue is called whenever the route is found to point at a rival.
func (d *dispute) isDue() bool {
	now := time.Now()
	if d.due.IsZero() {
		if now.Sub(d.lost) > calmTime {
			d.wait = 0
		}
		d.wait = min(max(4*d.wait, firstTakeBack), lastTakeBack)
		d.lost, d.due = now, now.Add(d.wait)
	}
	return now.After(d.due)
}

// settle is called whenever the route points at this node.
func (d *dispute) settle() { d.due = time.Time{} }
