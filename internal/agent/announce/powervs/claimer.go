// Package powervs draws an address's traffic in IBM Power Virtual Server, where a virtual
// machine cannot speak BGP, by pointing a static route of the workspace at this node.
package powervs

import (
	"context"
	"maps"
	"net/http"
	"net/netip"
	"sync"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

// Claimer is the announcer of decide.PowerVS. Each address has a goroutine that calls
// the API, so no method waits for another host.
type Claimer struct {
	changed   func()
	transport http.RoundTripper
	running   sync.WaitGroup

	mu    sync.Mutex
	tasks map[netip.Addr]*task
	// states is replaced, and never changed.
	states map[netip.Addr]decide.ClaimState
}

// order is all that a task acts on. When it changes, a new task takes the old one's place.
type order struct {
	client  *client
	nextHop netip.Addr
	round   uint32
	remove  bool
}

// task is the goroutine that carries out one order.
type task struct {
	order
	cancel context.CancelFunc
	// claimed is false for a removal that has outlasted its Claim.
	claimed bool
	ended   bool
}

// New returns a Claimer that calls changed, from any goroutine, when Claimed has news.
func New(changed func()) *Claimer {
	return &Claimer{changed: changed, transport: newTransport(), tasks: map[netip.Addr]*task{}}
}

// Set starts and stops tasks to match the claims.
func (c *Claimer) Set(a decide.Announcements) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for addr, t := range c.tasks {
		t.claimed = concernsUs(a.Claims[addr])
	}
	for addr, claim := range a.Claims {
		if concernsUs(claim) {
			c.follow(addr, claim, a.Secrets)
		}
	}
	for addr := range c.tasks {
		c.dropIfUnclaimed(addr)
	}
}

func concernsUs(claim decide.Claim) bool {
	return claim.Medium == decide.PowerVS && claim.Action != decide.Watch &&
		claim.Advertisement != nil && claim.Advertisement.PowerVS != nil
}

// follow makes sure that a task is carrying out claim.
func (c *Claimer) follow(addr netip.Addr, claim decide.Claim, secrets spec.Secrets) {
	next := order{
		client:  c.clientFor(*claim.Advertisement.PowerVS, secrets),
		nextHop: claim.NextHop,
		round:   claim.Round,
		remove:  claim.Action == decide.Remove,
	}
	last := c.tasks[addr]
	if last != nil && last.order == next {
		return
	}
	delivered := false
	if last == nil {
		c.setState(addr, decide.ClaimState{Round: claim.Round, Why: reason.Because(reason.RouteMoving, "waiting for the workspace's API")})
	} else {
		last.cancel()
		// Until a look says otherwise, the route is as it was last seen, whatever the round or the key.
		sameRoute := last.nextHop == next.nextHop && last.client.workspace.CRN == next.client.workspace.CRN
		delivered = sameRoute && c.states[addr].Delivered
	}

	ctx, cancel := context.WithCancel(context.Background())
	t := &task{order: next, cancel: cancel, claimed: true}
	c.tasks[addr] = t
	k := &keeper{order: next, address: addr, delivered: delivered}
	c.running.Go(func() {
		k.run(ctx, func(state decide.ClaimState) { c.report(addr, t, state) })
		c.mu.Lock()
		defer c.mu.Unlock()
		t.ended = true
		c.dropIfUnclaimed(addr)
	})
}

// clientFor shares one client, and so one token and one rate limit, among a workspace's addresses.
// A client outlasts its Secret, which leaves the configuration together with an address whose
// route is still to be removed.
func (c *Claimer) clientFor(workspace spec.PowerVS, secrets spec.Secrets) *client {
	key, err := apiKey(workspace, secrets)
	for _, t := range c.tasks {
		if t.client.workspace == workspace && (err != nil || t.client.key == key) {
			return t.client
		}
	}
	return newClient(workspace, secrets, c.transport)
}

// dropIfUnclaimed forgets an address whose Claim has gone. Only a removal goes on.
func (c *Claimer) dropIfUnclaimed(addr netip.Addr) {
	t := c.tasks[addr]
	if t == nil || t.claimed {
		return
	}
	if _, shown := c.states[addr]; shown {
		c.states = maps.Clone(c.states)
		delete(c.states, addr)
	}
	if !t.remove || t.ended {
		t.cancel()
		delete(c.tasks, addr)
	}
}

// report takes the state of a task, unless another has replaced it.
func (c *Claimer) report(addr netip.Addr, t *task, state decide.ClaimState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tasks[addr] == t && t.claimed {
		c.setState(addr, state)
	}
}

func (c *Claimer) setState(addr netip.Addr, state decide.ClaimState) {
	last, shown := c.states[addr]
	if shown && last == state {
		return
	}
	states := map[netip.Addr]decide.ClaimState{}
	maps.Copy(states, c.states)
	states[addr] = state
	c.states = states
	c.changed()
}

// Claimed returns what has come of each Claim.
func (c *Claimer) Claimed() map[netip.Addr]decide.ClaimState {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.states
}

// Close cancels all calls, and leaves the routes as they are.
func (c *Claimer) Close() {
	c.mu.Lock()
	for _, t := range c.tasks {
		t.cancel()
	}
	c.mu.Unlock()
	c.running.Wait()
}
