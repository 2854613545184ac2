package agent

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync/atomic"
	"time"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce/bgp"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/health"
	"anyvip.dev/anyvip/internal/agent/hostnet"
	"anyvip.dev/anyvip/internal/agent/kube"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	localFile = "local.json"
	// startGrace bounds how long a predecessor's routes and addresses are kept on trust.
	startGrace = 10 * time.Second
	// settleWithin bounds the wait for a first status worth reporting.
	settleWithin = time.Second
	// hostRetry is the pause after the kernel refused a change.
	hostRetry = time.Second
)

// localState is what was decided on this node and must outlast the agent.
type localState struct {
	// Drain is the reason given to "anyvip drain --state-dir".
	Drain string `json:"drain,omitempty"`
	// BootstrapReady is true once a bootstrap machine's own API has been ready.
	BootstrapReady bool `json:"bootstrapReady,omitempty"`
}

// engine is one term as the node's speaker. One goroutine runs it; all that it
// watches only wakes that goroutine, which then works out the whole state afresh.
type engine struct {
	*agent
	started  time.Time
	requests chan func()
	status   atomic.Pointer[v1alpha1.NodeStatus]
	settled  atomic.Bool
	recorded *v1alpha1.NodeStatus // the status last logged and reported
	metrics  *metrics

	sources  *sources
	rollback rollback
	local    localState
	// unread has the errors of the state files that have not been replaced since.
	unread   map[string]error
	control  controlSocket
	saver    *statedir.Saver
	reporter *kube.Reporter // nil without the API

	network *hostnet.Watcher
	monitor *health.Monitor
	speaker *bgp.Speaker

	// The plan, made again when the config or the host changes.
	replan   bool
	host     *decide.Host
	config   spec.Config
	sessions []decide.Session
	planned  []decide.VIP

	vips     map[netip.Addr]*tracked
	onHost   addressSet
	defaults [2]defaultRoute
	sets     routeSets

	shuttingDown, yielding bool
	next                   time.Time // when to look again unprompted
}

func newEngine(ctx context.Context, a *agent) (*engine, error) {
	e := &engine{
		agent:    a,
		started:  time.Now(),
		requests: make(chan func()),
		sources:  newSources(a),
		monitor:  health.NewMonitor(a.wake.Send),
		speaker:  bgp.NewSpeaker(bgp.Options{Node: a.node.Name, Rival: hostnet.Rival, Changed: a.wake.Send}),
		vips:     map[netip.Addr]*tracked{},
		defaults: [2]defaultRoute{inheritDefault(true), inheritDefault(false)},
	}
	e.metrics = newMetrics(e.status.Load)
	e.unread = map[string]error{peersFile: a.dir.Load(peersFile, &e.rollback), localFile: a.dir.Load(localFile, &e.local)}
	var err error
	if e.network, err = hostnet.Watch(ctx, a.wake.Send); err != nil {
		return nil, err
	}
	if err = e.inheritAddresses(); a.follows || len(e.vips) > 0 {
		e.speaker.Resume()
	}
	return e, err
}

// run speaks until the node is handed over or drained for good.
func (e *engine) run(mayHandOver bool) (handedOver bool, err error) {
	slog.Info("speaking for this node")
	e.saver = e.dir.NewSaver(e.wake.Send)
	defer e.saver.Close()
	defer e.monitor.Set(nil, nil)
	e.startRouteSets()
	if e.api != nil {
		e.reporter = e.api.NewReporter()
		defer func() { e.reporter.Close(!handedOver) }()
	}
	timer := time.NewTimer(0)
	for stop := e.stopping.Done(); !e.yielding && e.hurrying.Err() == nil; {
		if stop != nil && e.stopping.Err() != nil {
			stop, e.shuttingDown = nil, true
			if e.yielding = mayHandOver && e.dir.HasWaiter(); e.yielding {
				break
			}
			slog.Info("shutting down")
		}
		e.reconcile(time.Now())
		if e.shuttingDown && e.idle() {
			break
		}
		if timer.Stop(); !e.next.IsZero() {
			timer.Reset(time.Until(e.next))
		}
		select {
		case <-e.wake:
		case <-timer.C:
		case request := <-e.requests:
			request()
		case <-stop:
		case <-e.hurrying.Done():
		}
	}
	for _, t := range e.vips {
		t.stopLooking()
	}
	if e.yielding {
		e.sets.worker.HandOver()
		e.speaker.HandOver()
		return true, nil
	}
	e.speaker.Close()
	for i := range e.sessions {
		e.sessions[i].Held = whyStopping
	}
	e.publish(time.Now())
	e.onHost.Set(nil, *e.network.Host())
	return false, errors.Join(e.onHost.Clear(), e.sets.worker.Close())
}

// do runs f in the engine's goroutine, and returns once it has.
func (e *engine) do(ctx context.Context, f func()) error {
	done := make(chan struct{})
	select {
	case e.requests <- func() { f(); close(done) }:
		<-done
		return nil
	case <-ctx.Done():
		return errors.New("the agent's main loop does not answer")
	}
}

func (e *engine) save(file string, v any) {
	delete(e.unread, file)
	e.saver.Save(file, v)
}

func (e *engine) wakeAt(t time.Time) {
	if !t.IsZero() && (e.next.IsZero() || t.Before(e.next)) {
		e.next = t
	}
}

// reconcile applies what the present calls for. Addresses go on before routes go
// out; the machines see to it that they come off only afterwards.
func (e *engine) reconcile(now time.Time) {
	e.next = time.Time{}
	starting := now.Before(e.started.Add(startGrace))
	if starting {
		e.wakeAt(e.started.Add(startGrace))
	}
	reconfigured := e.sources.refresh()
	if reconfigured {
		e.rollback.setLatest(now, e.sources.peers, e.sources.config.Secrets)
	}
	e.listen(now)
	e.endStandIn(now)
	host := e.network.Host()
	hostChanged := host != e.host
	if reconfigured || hostChanged || e.replan {
		e.host, e.replan = host, false
		e.config = e.rollback.inForce(e.sources.config)
		e.sessions = decide.Sessions(e.config.Peers, e.config.Secrets, e.sources.node, *host)
		e.planned = decide.VIPs(e.config.Advertisements, e.sources.node, *host, e.sessions)
		e.network.SeekRouters(decide.UnnumberedLinks(e.sessions))
		e.planRouteSets()
		e.track()
	}

	undecided := e.stepVIPs(now, starting && !e.sources.complete())
	e.placeAddresses(now, hostChanged)
	e.announce(starting && undecided)
	e.look()
	for i := range e.defaults {
		e.followDefault(&e.defaults[i], now, starting, hostChanged)
	}

	e.settle(now, undecided || !e.sets.worker.Report().Known)
	status := e.publish(now)
	changed, wake := e.rollback.observe(now, status.Sessions)
	if e.wakeAt(wake); changed {
		e.replan = true
		e.save(peersFile, &e.rollback)
		e.wake.Send()
	}
	if reconfigured && e.sources.snapshot != nil {
		e.save(objectsFile, &e.sources.state)
	}
}

func (e *engine) announce(partial bool) {
	announcements := e.announcements()
	var targets []bgp.Target
	feeds := e.feedRouteSets(partial)
	for _, s := range e.sessions {
		if s.Held.OK() {
			targets = append(targets, bgp.Target{Session: s, Routes: decide.Routes(s, e.sessions, announcements), Feed: feeds[s.ID()], Partial: partial})
		}
	}
	e.speaker.Set(targets)
}

// sessionStatus is the speaker's word on s, or why s is not with the speaker.
func (e *engine) sessionStatus(s decide.Session) bgp.Status {
	if !s.Held.OK() {
		return bgp.Status{Why: s.Held, BFD: v1alpha1.BFDDown}
	}
	return e.speaker.Status(s.ID())
}
