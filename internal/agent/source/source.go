// Package source gives the agent its configuration. It reads the files and the API, keeps the
// last good version of whatever becomes invalid, and lays the API's objects over the files'.
package source

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/kube"
	"anyvip.dev/anyvip/internal/nodeapi/statedir"
	"anyvip.dev/anyvip/internal/reason"
)

// ErrNotRead says that the agent has had no answer from the API.
var ErrNotRead = errors.New("the API has not been read yet")

// API is the cluster's side of the configuration.
type API interface {
	// Snapshot is nil until the API has been read, and then a new pointer after each change.
	Snapshot() *kube.Snapshot
	// Err says why the snapshot may be stale.
	Err() error
}

// Options are a Source's surroundings.
type Options struct {
	// Node is what the flags say of the node.
	Node      decide.Node
	Bootstrap bool
	// Files returns a new pointer after each reading.
	Files func() *Files
	// API is nil if there is none.
	API API
	// Save writes to the state folder, and must not wait.
	Save func(name string, v any)
}

// Source is the configuration in force. Its methods are for one goroutine.
type Source struct {
	Options
	files    *Files
	snapshot *kube.Snapshot

	api     objects
	node    *nodeState
	cached  bool  // The API's objects came from the state folder.
	loadErr error // Why they could not.
	// nodeSeen is true once the API has shown this agent a Node.
	nodeSeen bool

	// fileSecrets are the files' Secrets, with those that have gone but are still used.
	fileSecrets    []secretVersion
	secretProblems []v1alpha1.Problem
	hadFiles       bool

	config   *decide.Config
	refusals []v1alpha1.Problem
}

// New returns a Source that starts from what the state folder has of the API.
func New(o Options, stored *Stored) *Source {
	s := &Source{Options: o, loadErr: stored.apiErr}
	if stored.files != nil && !o.Bootstrap {
		s.fileSecrets, s.hadFiles = stored.files.secrets, true
	}
	if stored.api != nil && !o.Bootstrap {
		s.api, s.node, s.cached = *stored.api, stored.node, true
	}
	return s
}

// Config returns a new pointer whenever the configuration may have changed.
func (s *Source) Config() *decide.Config {
	files, snapshot := s.Files(), s.snapshot
	if s.API != nil {
		snapshot = s.API.Snapshot()
	}
	if files == s.files && snapshot == s.snapshot {
		return s.config
	}
	s.files, s.snapshot = files, snapshot
	if snapshot != nil {
		s.admitSnapshot()
	}

	merged := objects{peers: overlay(files.peers, s.api.peers), advertisements: overlay(files.advertisements, s.api.advertisements)}
	refs := merged.config().SecretRefs()
	s.admitSecrets(refs)
	if snapshot != nil {
		s.Save(statedir.ObjectsFile, s.toStore())
	}
	if !s.Bootstrap && (files.count() > 0 || s.hadFiles) {
		s.hadFiles = true
		s.Save(statedir.FilesFile, files.toStore(usedSecrets(s.fileSecrets, refs)))
	}
	merged.secrets = overlay(s.fileSecrets, s.api.secrets)
	s.config = &decide.Config{
		Config:               merged.config(),
		PeerObjects:          written(merged.peers),
		PeerOrigins:          origins(files.peers, s.api.peers),
		AdvertisementOrigins: origins(files.advertisements, s.api.advertisements),
		Node:                 s.node.describe(s.Node),
		Siblings:             s.siblingConfig(),
		Complete:             s.API == nil || snapshot != nil || s.cached,
	}
	if len(files.advertisements) > 0 && s.api.count() > 0 {
		s.config.FilesAlone = new(files.config())
	}
	if s.renamed() {
		s.config.Node.Name = s.node.Name
	}
	if s.Bootstrap {
		s.config.Advertisements = decide.ForBootstrap(s.config.Advertisements)
	}
	return s.config
}

// renamed reports whether the API knows this host by another name than the agent was given.
func (s *Source) renamed() bool {
	return s.snapshot != nil && s.snapshot.Node != nil && s.snapshot.Node.Name != s.Node.Name
}

// Problems says what is not in force, or may be stale, in the last Config.
func (s *Source) Problems() (problems []v1alpha1.Problem) {
	if err := s.files.err; err != nil {
		problems = append(problems, v1alpha1.Problem{Reason: reason.InvalidConfig, Message: fmt.Sprintf("the last good files stay in force: %.2000v", err)})
	}
	problems = slices.Concat(problems, s.refusals, s.secretProblems)
	if s.loadErr != nil {
		problems = append(problems, v1alpha1.Problem{Reason: reason.StateError, Message: "running from the files alone: " + s.loadErr.Error()})
	}
	if s.renamed() {
		problems = append(problems, v1alpha1.Problem{
			Reason:  reason.NodeRenamed,
			Message: fmt.Sprintf("the agent is named %s, but the host's Node is still %s, and it goes on under that name", s.Node.Name, s.node.Name),
		})
	}
	if s.API == nil {
		return problems
	}
	if err := s.API.Err(); err != nil || s.snapshot == nil {
		problems = append(problems, v1alpha1.Problem{
			Reason:  reason.APIUnreachable,
			Message: fmt.Sprintf("objects from the API may be stale, and the last good ones stay in force: %v", cmp.Or(err, ErrNotRead)),
		})
	}
	return problems
}
