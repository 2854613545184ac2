package agent

import (
	"context"
	"log/slog"
	"os"
	"sync/atomic"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/kube"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/version"
	"anyvip.dev/anyvip/internal/wake"
)

// agent is the process. For part of its life, perhaps several, it is the node's
// speaker and runs an engine.
type agent struct {
	Options
	node   decide.Node
	dir    *statedir.Dir
	files  *fileSource
	api    *kube.Client // nil without one
	wake   wake.Signal  // makes the engine look at everything again
	engine atomic.Pointer[engine]
	// follows is true if another agent has spoken since this one started.
	follows bool

	stopping context.Context // ends at the first signal
	hurrying context.Context // and at the second
}

// Run is the agent's life. The first signal on stop ends it in good order; a second skips the drain.
func Run(o Options, stop <-chan os.Signal) error {
	node, err := o.node()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	a := &agent{Options: o, node: node, wake: wake.New()}
	if a.files, err = watchFiles(ctx, o, a.wake.Send); err != nil {
		return err
	}
	if a.dir, err = statedir.Open(o.StateDir); err != nil {
		return err
	}
	if o.usesAPI() {
		a.api = kube.Start(ctx, o.API, a.wake.Send)
	}
	if err := a.serveProbes(ctx); err != nil {
		return err
	}
	var first, second context.CancelFunc
	a.stopping, first = context.WithCancel(ctx)
	a.hurrying, second = context.WithCancel(ctx)
	go func() {
		<-stop
		first()
		<-stop
		second()
	}()
	slog.Info("started", "version", version.Version, "node", node.Name, "api", a.api != nil)
	return a.live()
}
