// Package agent is the process that runs on each node. It takes turns with the node's other
// agents, and while it speaks for the node it joins the packages below it into an engine.
package agent

import (
	"context"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/engine"
	"anyvip.dev/anyvip/internal/agent/kube"
	"anyvip.dev/anyvip/internal/agent/source"
	"anyvip.dev/anyvip/internal/nodeapi/control"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/version"
	"anyvip.dev/anyvip/internal/wake"
)

// agent holds what lasts as long as the process, whether it speaks or waits.
type agent struct {
	Options
	node  decide.Node
	dir   *statedir.Dir
	files func() *source.Files
	api   *kube.Client // It is nil if there is none.
	wake  wake.Signal
	// stored is the state folder as it was at the start. It is nil if another agent may have written to it since.
	stored  *source.Stored
	hasLock atomic.Bool
	speaker atomic.Pointer[speaker] // It is nil while the agent waits.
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
	a.dir, err = statedir.Open(o.StateDir)
	if err != nil {
		return err
	}
	hadSpeaker := a.dir.HasSpeaker()
	stored := source.ReadStored(a.dir.Load)
	if !hadSpeaker {
		a.stored = stored
	}
	a.files, err = source.WatchFiles(ctx, source.FileOptions{Paths: o.Config, Bootstrap: o.Bootstrap, MayBeEmpty: o.usesAPI()}, stored, a.wake.Send)
	if err != nil {
		return err
	}
	if o.usesAPI() {
		o.API.FormerNode = stored.NodeName()
		a.api = kube.Start(ctx, o.API, a.wake.Send)
	}
	if err := a.serveProbes(ctx); err != nil {
		return err
	}
	stopping, firstSignal := context.WithCancel(ctx)
	hurrying, secondSignal := context.WithCancel(ctx)
	go func() {
		<-stop
		firstSignal()
		<-stop
		secondSignal()
		time.Sleep(hurryTime)
		giveUp("the agent has not stopped after the second signal")
	}()
	if err := a.exitWhenStuck(ctx); err != nil {
		return err
	}
	slog.Info("started", "version", version.Version, "node", node.Name, "api", a.api != nil)
	return turns{
		lock:        a.dir,
		other:       control.Agent{StateDir: o.StateDir},
		usesAPI:     a.api != nil,
		canTakeOver: a.canTakeOver,
		speak:       a.takeNode,
		stopping:    stopping,
		hurrying:    hurrying,
	}.take()
}

// inheritance is what an agent finds when it gets the node's lock.
type inheritance struct {
	stored *source.Stored
	// resumes is true if another agent has just spoken for the node, and crashed if the last one did not end in good order.
	resumes, crashed bool
}

// takeNode speaks for the node, whose lock the agent has just got.
func (a *agent) takeNode(resumes bool, signals engine.Signals) (handedOver bool, err error) {
	a.hasLock.Store(true)
	defer a.hasLock.Store(false)
	found := inheritance{stored: a.stored, resumes: resumes, crashed: control.SpeakerCrashed(a.StateDir)}
	a.stored = nil
	disallow, err := control.AllowEviction(a.StateDir)
	if err != nil {
		slog.Warn("no other agent can take over if this one freezes", "error", err)
	} else {
		defer disallow()
	}
	if resumes || found.stored == nil {
		found.stored = source.ReadStored(a.dir.Load)
	}
	if found.stored.OfAnotherCluster(a.files()) {
		slog.Warn("forgetting the state of another cluster", "error", a.dir.Forget())
		found.stored = &source.Stored{}
	}
	return a.speak(found, signals)
}

func (a *agent) newSource(stored *source.Stored, save func(name string, v any)) *source.Source {
	options := source.Options{Node: a.node, Bootstrap: a.Bootstrap, Files: a.files, Save: save}
	if a.api != nil {
		options.API = a.api
	}
	return source.New(options, stored)
}
