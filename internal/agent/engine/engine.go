// Package engine is the agent's loop. Whenever anything changes, it gathers the inputs, has
// package decide work out all that the node should have, and applies that. Start-up, repair,
// reload and shutdown therefore take one path.
package engine

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/report"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/reason"
)

// Engine speaks for the node, from when the agent gets the lock until it hands over or stops.
type Engine struct {
	Parts
	decider  *decide.Decider
	requests chan func()
	phase    decide.Phase
	missing  map[netip.Addr]error

	local  localState
	stored decide.Memory
	// unreadable has the errors of the state files that have not been replaced since.
	unreadable map[string]error
}

// localState is what was decided on this node and must outlast the agent.
type localState struct {
	// Drain is the reason given to "anyvip drain --state-dir".
	Drain string `json:"drain,omitempty"`
	// BootstrapReady is true once a bootstrap machine's own API has been ready.
	BootstrapReady bool `json:"bootstrapReady,omitempty"`
	// Proven and Terms are those of decide.Memory, and hold only during the boot that Boot names.
	Proven []netip.Addr          `json:"proven,omitempty"`
	Terms  map[netip.Addr]uint32 `json:"terms,omitempty"`
	Boot   string                `json:"boot,omitempty"`
}

// New returns an Engine that goes on from start, and from what the state folder has.
func New(parts Parts, start decide.Start) *Engine {
	e := &Engine{Parts: parts, requests: make(chan func())}
	peers, routes := &decide.PeerMemory{}, &decide.RouteMemory{}
	e.unreadable = map[string]error{
		statedir.PeersFile: e.Store.Load(statedir.PeersFile, peers),
		statedir.LocalFile: e.Store.Load(statedir.LocalFile, &e.local),
	}
	if start.Bootstrap || e.Store.Load(statedir.RoutesFile, routes) != nil {
		routes = &decide.RouteMemory{} // The API has it all, and the next save mends the file.
	}
	if e.local.Boot != statedir.BootID() {
		e.local.Proven, e.local.Terms = nil, nil
	}
	start.Memory = decide.Memory{BootstrapReady: e.local.BootstrapReady, Proven: e.local.Proven, Terms: e.local.Terms, Peers: peers, Routes: e.Services.Recall(routes)}
	e.decider = decide.New(start)
	return e
}

// Signals tell an Engine when to end.
type Signals struct {
	// Stop ends it in good order, and Hurry at once.
	Stop, Hurry <-chan struct{}
	// AgentWaits reports whether Stop should hand the node to another agent, and not drain it.
	AgentWaits func() bool
}

// Run returns once the node has been handed over, or drained for good.
func (e *Engine) Run(signals Signals) (handedOver bool, err error) {
	e.loop(signals)
	for _, claimer := range e.Claimers {
		defer claimer.Close()
	}
	defer e.Tester.Set(decide.ReachTests{})
	defer e.Monitor.Set(decide.Probes{})
	defer e.Services.Set(decide.ServiceWatch{})
	if e.phase == decide.HandingOver {
		e.Announcer.HandOver()
		e.Mesh.HandOver()
		e.Passer.HandOver()
		e.Network.HandOver()
		return true, nil
	}
	e.Announcer.Close()
	e.Mesh.Close()
	e.phase = decide.Stopped
	in := e.gather()
	e.record(in, e.decider.Decide(in), decide.Applied{})
	return false, errors.Join(e.Network.Close(), e.Passer.Close())
}

func (e *Engine) loop(signals Signals) {
	for {
		desired := e.reconcile()
		if desired.Finished {
			return
		}
		var due <-chan time.Time
		if !desired.Wake.IsZero() {
			due = time.After(time.Until(desired.Wake))
		}
		select {
		case <-e.Wake:
		case <-due:
		case request := <-e.requests:
			request()
		case <-signals.Stop:
			signals.Stop = nil
			e.beginStop(signals.AgentWaits)
		case <-signals.Hurry:
			return
		}
	}
}

func (e *Engine) beginStop(agentWaits func() bool) {
	if e.phase == decide.HandingOver || agentWaits() {
		e.phase = decide.HandingOver
		return
	}
	slog.Info("shutting down")
	e.phase = decide.Stopping
}

func (e *Engine) gather() decide.Inputs {
	return decide.Inputs{
		Phase:      e.phase,
		Config:     e.Source.Config(),
		Host:       e.Network.Host(),
		LocalDrain: e.local.Drain,
		Missing:    e.missing,
		Health:     e.Monitor.Health(),
		Announced:  e.announced(),
		Services:   e.Services.News(),
		Siblings:   e.Mesh.Siblings(),
		Rules:      e.Passer.Rules(),
		Reach:      e.Tester.Findings(),
		Listeners:  e.Network.Listeners,
		Now:        time.Now(),
	}
}

func (e *Engine) announced() decide.Announced {
	announced := e.Announcer.Announced()
	announced.Claims = map[netip.Addr]decide.ClaimState{}
	for _, claimer := range e.Claimers {
		maps.Copy(announced.Claims, claimer.Claimed())
	}
	return announced
}

// reconcile decides and applies once. Addresses go on before their routes go out, and come off
// before the VIP is probed through the fabric.
func (e *Engine) reconcile() decide.Desired {
	in := e.gather()
	desired := e.decider.Decide(in)
	applied := e.Network.Apply(desired.Network)
	e.missing = applied.Missing
	if !maps.EqualFunc(in.Missing, applied.Missing, func(_, _ error) bool { return true }) {
		// No route may go out for an address that the kernel has just refused.
		in.Missing = applied.Missing
		desired = e.decider.Decide(in)
		e.Wake.Send()
	}
	e.Mesh.Set(desired.Membership)
	e.Passer.Set(desired.Passing)
	e.Announcer.Set(desired.Announcements)
	for _, claimer := range e.Claimers {
		claimer.Set(desired.Announcements)
	}
	e.Monitor.Set(desired.Probes)
	e.Services.Set(desired.Services)
	e.Tester.Set(desired.Reach)
	e.record(in, desired, applied)
	return desired
}

// record stores what the next agent needs of a decision, and reports it.
func (e *Engine) record(in decide.Inputs, desired decide.Desired, applied decide.Applied) {
	memory := desired.Memory
	if memory.BootstrapReady != e.local.BootstrapReady {
		e.local.BootstrapReady = memory.BootstrapReady
		e.save(statedir.LocalFile, e.local)
	}
	// A file that cannot be read may hold a drain, so it stays until somebody decides on that.
	same := slices.Equal(memory.Proven, e.local.Proven) && maps.Equal(memory.Terms, e.local.Terms)
	if !same && e.unreadable[statedir.LocalFile] == nil {
		e.local.Proven, e.local.Terms, e.local.Boot = memory.Proven, memory.Terms, statedir.BootID()
		e.save(statedir.LocalFile, e.local)
	}
	if memory.Peers != e.stored.Peers {
		e.save(statedir.PeersFile, memory.Peers)
	}
	if memory.Routes != e.stored.Routes {
		e.save(statedir.RoutesFile, memory.Routes)
	}
	e.stored = memory

	problems := append(e.Source.Problems(), desired.Problems...)
	if err := errors.Join(e.unreadable[statedir.PeersFile], e.unreadable[statedir.LocalFile], e.Store.Err()); err != nil {
		problems = append(problems, v1alpha1.Problem{Reason: reason.StateError, Message: err.Error()})
	}
	if applied.Err != nil {
		problems = append(problems, v1alpha1.Problem{Reason: reason.HostNetworkError, Message: applied.Err.Error()})
	}
	e.Reporter.Report(report.Outcome{Inputs: in, Desired: desired, Problems: problems, Repaired: applied.Repaired})
}

func (e *Engine) save(file string, v any) {
	delete(e.unreadable, file)
	e.Store.Save(file, v)
}

// Ping returns nil once the loop has shown that it is not stuck. Any goroutine may call it.
func (e *Engine) Ping(ctx context.Context) error { return e.do(ctx, func() {}) }

// HandOver makes Run hand the node to another agent. Any goroutine may call it.
func (e *Engine) HandOver(ctx context.Context) error {
	return e.do(ctx, func() { e.phase = decide.HandingOver })
}

// Drain drains the node, across restarts, until it is called with no reason. Any goroutine may call it.
func (e *Engine) Drain(ctx context.Context, why string) error {
	return e.do(ctx, func() {
		e.local.Drain = why
		e.save(statedir.LocalFile, e.local)
	})
}

// do has the loop run f before its next decision.
func (e *Engine) do(ctx context.Context, f func()) error {
	select {
	case e.requests <- f:
		return nil
	case <-ctx.Done():
		return errors.New("the agent's main loop does not answer")
	}
}
