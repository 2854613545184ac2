package agent

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"anyvip.dev/anyvip/api/v1alpha1"
	"anyvip.dev/anyvip/internal/agent/decide"
	"anyvip.dev/anyvip/internal/agent/kube"
	"anyvip.dev/anyvip/internal/reason"
	"anyvip.dev/anyvip/internal/spec"
)

const (
	objectsFile = "objects.json"
	// maxProblems keeps the node's report small, however many objects are refused.
	maxProblems = 100
)

// apiState is the last good of what the API said. It is kept on disk, where an
// agent with no API honours it too.
type apiState struct {
	Peers          lenient[v1alpha1.BGPPeer]          `json:"peers"`
	Advertisements lenient[v1alpha1.VIPAdvertisement] `json:"advertisements"`
	Secrets        spec.Secrets                       `json:"secrets"`
	Node           *nodeState                         `json:"node"`
}

// sources lays the API's objects over the files'.
type sources struct {
	agent    *agent
	files    *loadedFiles
	snapshot *kube.Snapshot
	state    apiState
	cached   bool  // state came from disk
	loadErr  error // why it could not

	// The result.
	config   spec.Config
	peers    []v1alpha1.BGPPeer // as written, in the order of config.Peers
	node     decide.Node
	drain    reason.Why
	problems []v1alpha1.Problem
}

func newSources(a *agent) *sources {
	s := &sources{agent: a}
	var state *apiState
	if s.loadErr = a.dir.Load(objectsFile, &state); s.loadErr == nil && state != nil && !a.Bootstrap {
		s.state, s.cached = *state, true
	}
	return s
}

// complete reports whether any object can still be unknown.
func (s *sources) complete() bool { return s.agent.api == nil || s.snapshot != nil || s.cached }

// refresh brings the result up to date, and reports whether it may have changed.
func (s *sources) refresh() bool {
	files, snapshot := s.agent.files.latest.Load(), s.snapshot
	if s.agent.api != nil {
		snapshot = s.agent.api.Snapshot()
	}
	if files == s.files && snapshot == s.snapshot {
		return false
	}
	s.files, s.snapshot, s.problems = files, snapshot, nil
	if files.err != nil {
		s.problems = append(s.problems, v1alpha1.Problem{
			Reason:  reason.InvalidConfig,
			Message: fmt.Sprintf("the last good files stay in force: %.2000v", files.err),
		})
	}
	if snapshot != nil {
		s.loadErr = nil
		var tally spec.Tally
		s.state.Peers = admit(s, v1alpha1.KindBGPPeer, snapshot.Peers, s.state.Peers, func(obj *v1alpha1.BGPPeer) field.ErrorList {
			_, errs := spec.ParsePeer(obj)
			return append(errs, tally.Peer()...)
		})
		s.state.Advertisements = admit(s, v1alpha1.KindVIPAdvertisement, snapshot.Advertisements, s.state.Advertisements,
			func(obj *v1alpha1.VIPAdvertisement) field.ErrorList {
				adv, errs := spec.ParseAdvertisement(obj)
				return slices.Concat(errs, s.checkTokens(adv), tally.Advertisement(adv))
			})
		s.state.Node = observeNode(snapshot.Node, s.state.Node)
		// Nothing would be left to lift a drain. The labels stay, since the files select on them.
		if snapshot.Uninstalled && s.state.Node != nil {
			s.state.Node.Drains = nil
		}
	}

	s.peers, s.config.Peers = overlay(files.Peers, files.Config.Peers, s.state.Peers, spec.ParsePeer)
	_, s.config.Advertisements = overlay(files.Advertisements, files.Config.Advertisements, s.state.Advertisements, spec.ParseAdvertisement)
	if s.agent.Bootstrap {
		s.config.Advertisements = decide.ForBootstrap(s.config.Advertisements)
	}
	if snapshot != nil {
		s.state.Secrets = usedSecrets(snapshot, s.config.SecretRefs())
	}
	s.config.Secrets = maps.Clone(files.Config.Secrets)
	maps.Copy(s.config.Secrets, s.state.Secrets)

	s.node, s.drain = s.agent.node, reason.Why{}
	if n := s.state.Node; n != nil {
		s.node.Labels, s.drain = n.Labels, n.drain()
	}
	return true
}

// checkTokens is a rule for the API's objects: writing one must not make the agent send out a file.
func (s *sources) checkTokens(adv spec.Advertisement) (errs field.ErrorList) {
	for i, c := range adv.Checks {
		allowed := c.Token.File == "" || slices.ContainsFunc(s.files.Config.Advertisements, func(a spec.Advertisement) bool {
			return slices.ContainsFunc(a.Checks, func(local spec.Check) bool { return local.Token == c.Token })
		})
		if !allowed {
			errs = append(errs, field.Forbidden(field.NewPath("spec", "healthChecks").Index(i).Child("http", "token", "file"),
				"only a token file that the node's own config files name may be used: use secretRef"))
		}
	}
	return errs
}

type object[T any] interface {
	*T
	metav1.Object
}

// admit returns the valid objects, and the last valid version of each that is not.
func admit[T any, P object[T]](s *sources, kind string, latest []P, lastGood []T, check func(P) field.ErrorList) []T {
	var good []T
	last := map[string]T{}
	for _, old := range lastGood {
		last[P(&old).GetName()] = old
	}
	for _, obj := range latest {
		errs := check(obj)
		if len(errs) == 0 {
			good = append(good, *obj)
			continue
		}
		if len(s.problems) < maxProblems {
			s.problems = append(s.problems, v1alpha1.Problem{
				Reason: reason.InvalidObject, Message: fmt.Sprintf("%.2000v", errs.ToAggregate()),
				Kind: kind, Name: obj.GetName(), Generation: obj.GetGeneration(),
			})
		}
		if old, ok := last[obj.GetName()]; ok {
			good = append(good, old)
		}
	}
	return good
}

// overlay replaces the files' objects with those of the same name from the API, and adds the rest.
func overlay[T, M any, P object[T]](files []T, parsed []M, api []T, parse func(P) (M, field.ErrorList)) ([]T, []M) {
	objects, models := slices.Clone(files), slices.Clone(parsed)
	index := map[string]int{}
	for i := range files {
		index[P(&files[i]).GetName()] = i
	}
	for _, obj := range api {
		// A newer agent may have cached what this one cannot use.
		m, errs := parse(&obj)
		if i, ok := index[P(&obj).GetName()]; ok && errs == nil {
			objects[i], models[i] = obj, m
		} else if errs == nil {
			objects, models = append(objects, obj), append(models, m)
		}
	}
	return objects, models
}

// usedSecrets keeps only the keys that are referred to, so that no others reach the disk.
func usedSecrets(snapshot *kube.Snapshot, refs []v1alpha1.SecretKeyRef) spec.Secrets {
	used := spec.Secrets{}
	for _, secret := range snapshot.Secrets {
		for _, ref := range refs {
			if ref.Name == secret.Name {
				used.Set(ref, secret.Data[ref.Key])
			}
		}
	}
	return used
}

// standing lists the problems of the sources that come and go between refreshes.
func (s *sources) standing() []v1alpha1.Problem {
	problems := slices.Clone(s.problems)
	if s.loadErr != nil {
		problems = append(problems, v1alpha1.Problem{Reason: reason.StateError, Message: "running from the files alone: " + s.loadErr.Error()})
	}
	if api := s.agent.api; api != nil && (s.snapshot == nil || api.Err() != nil) {
		problems = append(problems, v1alpha1.Problem{
			Reason:  reason.APIUnreachable,
			Message: fmt.Sprintf("objects from the API may be stale, and the last good ones stay in force: %v", cmp.Or(api.Err(), errNotRead)),
		})
	}
	return problems
}
