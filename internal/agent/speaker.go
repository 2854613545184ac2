package agent

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/announce/bgp"
	"anyvip.dev/anyvip/internal/agent/announce/layer2"
	"anyvip.dev/anyvip/internal/agent/announce/powervs"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/engine"
	"anyvip.dev/anyvip/internal/agent/health"
	"anyvip.dev/anyvip/internal/agent/hostnet"
	"anyvip.dev/anyvip/internal/agent/hostnet/passing"
	"anyvip.dev/anyvip/internal/agent/reach"
	"anyvip.dev/anyvip/internal/agent/report"
	"anyvip.dev/anyvip/internal/agent/services"
	"anyvip.dev/anyvip/internal/agent/siblings"
	"anyvip.dev/anyvip/internal/nodeapi/control"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
)

// speaker is what an agent has while it speaks for the node.
type speaker struct {
	engine   *engine.Engine
	reporter *report.Reporter
}

// stateFolder counts a control socket that cannot be opened among the folder's faults.
type stateFolder struct {
	*statedir.Store
	socketErr atomic.Pointer[error]
}

func (f *stateFolder) Err() error { return errors.Join(f.Store.Err(), *f.socketErr.Load()) }

// speak runs an engine on the real host.
func (a *agent) speak(found inheritance, signals engine.Signals) (handedOver bool, err error) {
	changed := a.wake.Send
	network, left, err := hostnet.Open(changed)
	if err != nil {
		return false, err
	}
	slog.Info("speaking for this node")
	resumes := found.resumes || len(left.Addresses) > 0
	folder := &stateFolder{Store: a.dir.NewStore(changed)}
	folder.socketErr.Store(new(error))
	defer folder.Close()
	publish := func(*v1alpha1.NodeStatus) {}
	if a.api != nil {
		writer := a.api.NewReporter()
		defer func() { writer.Close(!handedOver) }()
		publish = writer.Report
	}

	passer := passing.Open(changed)
	s := &speaker{reporter: report.New(publish, passing.Counts, changed)}
	s.engine = engine.New(engine.Parts{
		Wake:      a.wake,
		Source:    a.newSource(found.stored, folder.Save),
		Network:   network,
		Announcer: bgp.NewSpeaker(bgp.Options{Node: a.node.Name, Resumes: resumes, AfterCrash: resumes && found.crashed, Rival: hostnet.Rival, Firewall: hostnet.Firewall{}, Changed: changed}),
		Claimers:  []engine.Claimer{layer2.New(changed), powervs.New(changed)},
		Monitor:   health.NewMonitor(changed),
		Services:  services.NewFollower(a.api, changed),
		Mesh:      siblings.NewMesh(passer.ID(), folder, changed),
		Passer:    passer,
		Tester:    reach.NewTester(changed),
		Store:     folder,
		Reporter:  s.reporter,
	}, decide.Start{Now: time.Now(), Bootstrap: a.Bootstrap, HasAPI: a.api != nil, Network: left})
	a.speaker.Store(s)
	defer a.speaker.Store(nil)

	ctx, stopServing := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	defer serving.Wait()
	defer stopServing()
	serving.Go(func() {
		listen := func() (net.Listener, error) { return control.Listen(control.Socket(a.StateDir)) }
		keepServing(ctx, a.controlRoutes(s), listen, func(err error) {
			folder.socketErr.Store(&err)
			changed()
		})
	})
	if a.MetricsAddress != "" {
		serving.Go(func() { a.serveMetrics(ctx, s) })
	}
	return s.engine.Run(signals)
}

func (a *agent) controlRoutes(s *speaker) *http.ServeMux {
	mux := http.NewServeMux()
	control.Handle(mux, control.StatusRoute, func(ctx context.Context, _ string) (any, error) {
		err := s.engine.Ping(ctx) // A stuck agent must not pass off an old status.
		return s.reporter.Status(), err
	})
	control.Handle(mux, control.HandOverRoute, func(ctx context.Context, asker string) (any, error) {
		if a.api != nil && asker != control.AskerUsesAPI {
			return nil, control.ErrOutranked
		}
		return nil, s.engine.HandOver(ctx)
	})
	control.Handle(mux, control.DrainRoute, func(ctx context.Context, why string) (any, error) {
		return nil, s.engine.Drain(ctx, why)
	})
	return mux
}

func (a *agent) serveMetrics(ctx context.Context, s *speaker) {
	mux := a.probeRoutes()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.reporter, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 4}))
	var warn sync.Once
	keepServing(ctx, mux, func() (net.Listener, error) { return net.Listen("tcp", a.MetricsAddress) }, func(err error) {
		if err != nil {
			warn.Do(func() { slog.Warn("cannot serve metrics yet", "error", err) })
		}
	})
}
